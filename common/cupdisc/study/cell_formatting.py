"""Turn a table into rows of text, formatting each distinct value of a column once."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cupdisc.study.dictionary import describe_column

_CHUNK_ROW_COUNT = 2000


class EncodedColumn(NamedTuple):
    """A column as its distinct values, and each row's index among them; −1 is a missing value.

    Attributes:
        is_numeric: the `values` are the text of numbers. Otherwise they are text or bools.
    """

    name: str
    codes: np.ndarray
    values: list[Any]
    is_numeric: bool


class Dialect(NamedTuple):
    """The text of a row. `format_values` returns the cell for each of some `values` of a column."""

    format_values: Callable[[EncodedColumn, list[Any]], list[str]]
    missing_text: str
    row_start: str
    separator: str
    row_end: str


def encode_columns(table: pd.DataFrame) -> list[EncodedColumn]:
    """Return the columns of `table`. cupdisc's own measures are rounded to four decimals."""
    columns = []
    for name, cells in table.items():
        is_numeric = cells.dtype.kind in "fi"
        if is_numeric and describe_column(name) and name != "mm_per_pixel":
            cells = cells.round(1 if name.endswith(("_px", "_px2")) else 4) + 0  # adding 0 turns −0 into 0
        codes, uniques = pd.factorize(cells)
        values = [f"{value:.15g}" for value in uniques.tolist()] if is_numeric else uniques.tolist()
        columns.append(EncodedColumn(name, codes.astype(np.int32), values, is_numeric))
    return columns


def iter_row_chunks(columns: list[EncodedColumn], dialect: Dialect, rows: range) -> Iterator[bytes]:
    """Yield the `rows` of a table as UTF-8, in chunks.

    The cells are gathered from arrays of NUL-padded bytes, and the padding is then deleted. That needs no Python
    object per cell, which is several times faster than joining strings.
    """

    def encode_texts(index: int, values: list[Any]) -> np.ndarray:
        prefix = dialect.separator if index else dialect.row_start
        suffix = dialect.row_end if index == len(columns) - 1 else ""
        texts = [*dialect.format_values(columns[index], values), dialect.missing_text]
        return np.array([f"{prefix}{text}{suffix}".encode(errors="backslashreplace") for text in texts])

    # In a column such as `file` each value occurs once, so keeping its text would only cost memory.
    cached_texts = {
        index: encode_texts(index, column.values)
        for index, column in enumerate(columns)
        if column.is_numeric or len(column.values) <= _CHUNK_ROW_COUNT
    }
    for start in rows[::_CHUNK_ROW_COUNT]:
        blocks = []
        for index, column in enumerate(columns):
            codes = column.codes[start : min(start + _CHUNK_ROW_COUNT, rows.stop)]
            if (texts := cached_texts.get(index)) is None:
                texts = encode_texts(index, [column.values[code] for code in codes.tolist()])
                codes = np.where(codes < 0, -1, np.arange(len(codes)))
            blocks.append(texts.take(codes).view(np.uint8).reshape(len(codes), -1))
        yield np.hstack(blocks).tobytes().translate(None, b"\0")
