"""Write a table as CSV, in the dialect of measurements.csv."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from cupdisc.results.table import escape_formula
from cupdisc.study.cell_formatting import Dialect, EncodedColumn, iter_row_chunks

_NEEDS_QUOTES = re.compile(r'[,"\r\n]')


def write_csv(path: Path, columns: list[EncodedColumn]) -> None:
    """Write `columns` to `path`, escaping text that a spreadsheet would evaluate.

    Each distinct value is quoted once; `csv.writer` would scan every cell, which takes most of a large table's time.
    """
    header = ",".join(_quote_text(escape_formula("", column.name)) for column in columns)
    with path.open("wb") as file:
        file.write(f"{header}\r\n".encode("utf-8-sig", "backslashreplace"))
        dialect = Dialect(_format_cells, missing_text="", row_start="", separator=",", row_end="\r\n")
        file.writelines(iter_row_chunks(columns, dialect, range(len(columns[0].codes))))


def _format_cells(column: EncodedColumn, values: list[Any]) -> list[str]:
    if column.is_numeric:
        return values
    texts = [escape_formula(column.name, str(value)) for value in values]
    return list(map(_quote_text, texts)) if _NEEDS_QUOTES.search("".join(texts)) else texts


def _quote_text(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
