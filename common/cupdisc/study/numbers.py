"""Parse numbers as spreadsheets write them, with a decimal point or a decimal comma."""

from __future__ import annotations

import re
from collections.abc import Callable

import pandas as pd

from cupdisc.data.columns import MISSING_VALUES, normalize_name
from cupdisc.errors import InputError
from cupdisc.study.series import map_unique

_NUMBER = re.compile(r"[-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?")
_IDENTIFIER = re.compile(r"0\d.*|\d{16,}|\+\d+|\d+e\d+")  # would not survive conversion to a float
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2},\d{3}")


def parse_number(text: str) -> float | None:
    """Return the value of `text`, whose one comma or point is the decimal mark; None if it is not a number."""
    text = normalize_name(text).replace("−", "-")
    return float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None


def parse_ratios(cells: pd.Series, describe_cell: Callable[[int], str]) -> pd.Series:
    """Return the text `cells` as floats from 0 to 1; "45%" is 0.45.

    Args:
        cells: text, or missing.
        describe_cell: returns the location of the cell with an index label, for error messages.

    Raises:
        InputError: a cell is not such a ratio.
    """

    def parse_ratio(text: str) -> float | None:
        if text.casefold() in MISSING_VALUES:
            return None
        number, divisor = parse_number(text.removesuffix("%").strip()), 100 if text.endswith("%") else 1
        if number is None or not 0 <= number <= divisor:
            location = describe_cell(cells.index[cells == text][0])
            raise InputError(f"{location}: {text!r} is not a ratio from 0 to 1; correct it, or leave it empty")
        return number / divisor

    return map_unique(cells, parse_ratio).astype(float)


def convert_numeric_column(cells: pd.Series) -> pd.Series:
    """Return the text `cells` as floats if all are numbers, and otherwise unchanged.

    A column stays text if it has an id such as 007, or if its commas may be thousands separators, as in 1,234.
    """
    texts = cells.dropna().unique().tolist()
    if any(parse_number(text) is None or _IDENTIFIER.fullmatch(text.lower()) for text in texts):
        return cells
    with_comma = [text for text in texts if "," in text]
    if with_comma and all(_THOUSANDS.fullmatch(text) for text in with_comma):
        return cells
    return map_unique(cells, parse_number).astype(float)
