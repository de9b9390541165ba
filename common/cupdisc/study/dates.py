"""Parse a column of dates, in which one order of day, month and year must hold for all cells."""

from __future__ import annotations

import contextlib
import datetime
import re
import unicodedata
from collections.abc import Callable

import pandas as pd

from cupdisc.errors import InputError
from cupdisc.study.series import map_unique

DATE_ORDERS = ("dmy", "mdy", "ymd")
# Prefixes in English, German, French, Spanish, Italian, Portuguese and Dutch, without accents.
_MONTH_PATTERNS = (
    *("jan|ene|gen", "feb|fev", "mar|maer|mrz|mrt|maart", "apr|avr|abr", "may|mai|mag|mei", "jun|juin|giu"),
    *("jul|juil|lug", "aug|aou|ago", "sep|set", "oct|okt|ott|out", "nov", "dec|dez|dic"),
)
_MONTH_NAME = rf"(?:{'|'.join(_MONTH_PATTERNS)})[a-z]*"
DATE_PATTERN = (
    r"(?:\d{4}[-_./]\d\d?[-_./]\d\d?|\d\d?[-_./]\d\d?[-_./]\d{4}|\d\d?[-./]\d\d?[-./]\d\d|\d{8}"
    rf"|\d\d?[-_. ]*{_MONTH_NAME}[-_. ]*\d\d(?:\d\d)?|{_MONTH_NAME}[-_. ]*\d\d?[-_, ]+\d{{4}})"
)
"""A case-insensitive regular expression for text that is recognisable as a date without being declared one."""

_TIME = re.compile(r"(?:t|,? +)\d\d?:\d\d.*$|(?<=\d{8})[t_ ]?\d{6}$")
_FILLER_WORDS = re.compile(r"(?<=\d)(?:st|nd|rd|th)\b|\b(?:of|de|(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*)\b")
_SPREADSHEET_EPOCH = datetime.date(1899, 12, 30)


def looks_like_date(text: str) -> bool:
    """Return whether `text` matches `DATE_PATTERN`, apart from a time of day."""
    return bool(re.fullmatch(DATE_PATTERN, _normalize_date(text)))


def parse_dates(cells: pd.Series, describe_cell: Callable[[int], str], date_order: str | None = None) -> pd.Series:
    """Return `cells` as ISO 8601 text. A cell such as 13/02/2024 settles the order for 01/02/2024.

    Args:
        cells: text, or missing.
        describe_cell: returns the location of the cell with an index label, for error messages.
        date_order: one of `DATE_ORDERS`, for the cells that can be read in several orders.

    Raises:
        InputError: a cell is no date, or is ambiguous.
    """
    readings = {text: _list_readings(text) for text in cells.dropna().unique()}
    possible_orders = set(DATE_ORDERS).intersection(*filter(None, readings.values()))

    def select_date(text: str) -> str:
        dates = readings[text]
        orders = {date_order} if date_order in dates else possible_orders
        if {"dmy", "mdy"} <= orders and re.match(r"\d\d?\. ?\d\d?\.", text):
            orders = {"dmy"}  # no locale writes month.day.year
        candidates = sorted({dates[order].isoformat() for order in orders or dates if order in dates})
        if len(candidates) == 1:
            return candidates[0]
        location = describe_cell(cells.index[cells == text][0])
        if not candidates:
            raise InputError(f"{location}: {text!r} is not a date; write it as YYYY-MM-DD, or leave it empty")
        raise InputError(
            f"{location}: the date {text!r} is ambiguous ({' or '.join(candidates)}); "
            f"give --date-order {' or '.join(dates)}, or write dates as YYYY-MM-DD"
        )

    return map_unique(cells, select_date)


def _normalize_date(text: str) -> str:
    without_accents = re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text)).lower()
    return _FILLER_WORDS.sub("", _TIME.sub("", without_accents)).strip(" ,.")


def _list_readings(text: str) -> dict[str, datetime.date]:
    """Return the date that `text` means under each order that fits it. A spelling with one meaning fits all orders."""
    text = _normalize_date(text)
    if re.fullmatch(r"[2-5]\d{4}(?:[.,]\d+)?", text):  # a spreadsheet's date that lost its number format
        return dict.fromkeys(DATE_ORDERS, _SPREADSHEET_EPOCH + datetime.timedelta(int(text[:5])))
    parts = re.findall(r"\d+|[a-z]+", text)
    if re.fullmatch(r"(?:19|20)\d\d(?:0[1-9]|1[0-2])\d\d", text):
        parts = [text[:4], text[4:6], text[6:]]
    elif re.fullmatch(r"\d{6}|\d{8}", text):
        parts = [text[:2], text[2:4], text[4:]]
    if len(parts) != 3:
        return {}
    if len(parts[0]) == 4 and parts[0].isdigit():
        fixed_order = "ymd"
    elif parts[0].isalpha() or parts[1].isalpha():
        fixed_order = "mdy" if parts[0].isalpha() else "dmy"
    else:
        # A two-digit year comes first only in 24-01-15 and 240115.
        orders = DATE_ORDERS if re.fullmatch(r"\d\d[-_]?\d\d[-_]?\d\d", text) else DATE_ORDERS[:2]
        return {order: date for order in orders if (date := _build_date(parts, order))}
    date = _build_date(parts, fixed_order)
    return dict.fromkeys(DATE_ORDERS, date) if date else {}


def _build_date(parts: list[str], order: str) -> datetime.date | None:
    year, month, day = (parts[order.index(letter)] for letter in "ymd")
    month = next((str(number) for number, name in enumerate(_MONTH_PATTERNS, 1) if re.match(name, month)), month)
    with contextlib.suppress(ValueError):
        year_format = "%y" if len(year) == 2 else "%Y"
        date = datetime.date.strptime(f"{year} {month} {day}", f"{year_format} %m %d")
        return date if 1900 <= date.year < 2100 else None
    return None
