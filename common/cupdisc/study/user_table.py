"""Interpret a user's table: which columns name a photo, patient, eye, visit or date, and what the others hold."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from cupdisc.data.columns import (
    EYE_PATTERNS,
    MISSING_VALUES,
    find_column,
    find_matching_columns,
    normalize_header,
    parse_cell,
)
from cupdisc.data.tables import Table, read_tables
from cupdisc.errors import FileError, InputError
from cupdisc.study.dates import looks_like_date, parse_dates
from cupdisc.study.numbers import parse_ratios
from cupdisc.study.series import map_unique

BOTH_EYES = "both"
_BOTH_EYES_WORDS = ("both", "botheyes", "ou", "be", "bilateral")
_EVENT = "(visit|exam|examination|study|photo|image|imaging|acquisition|capture|scan)"
_TIME_HEADERS = {
    "visit": ("visit(id|no|nr|num|number|name|code|label)?", "timepoint|wave|session|visite|visita|redcapeventname"),
    "date": (f"{_EVENT}date(time)?|date(of)?{_EVENT}|datetaken", "date|datetime|datum|fecha"),
}
_MISSING_ATTRIBUTES = frozenset(MISSING_VALUES) - {"none", "unknown"}  # these two can be levels of a group


@dataclass
class UserTable:
    """A table whose columns have been given their roles.

    Attributes:
        source: the cells as they were read.
        key_columns: the column index by role: "photo", "patient", "eye", "visit" or "date".
        date_order: one of `DATE_ORDERS`, for ambiguous dates.
    """

    source: Table
    key_columns: dict[str, int]
    date_order: str | None = None

    @classmethod
    def from_table(cls, source: Table, date_order: str | None) -> UserTable:
        """Find the key columns of `source` by their headers."""
        location = f"{source.location}, line {source.header_line_number}"
        columns = {role: find_column(source.header, role, location) for role in ("photo", "patient", "eye")}
        columns |= {role: _find_time_column(source.header, role, location) for role in _TIME_HEADERS}
        return cls(source, {role: index for role, index in columns.items() if index is not None}, date_order)

    def get_cells(self, column_index: int) -> pd.Series:
        """Return a column's text, with None for a missing value."""
        cells = pd.Series(self.source.get_column(column_index), dtype=object)
        return map_unique(cells, lambda text: None if text.casefold() in _MISSING_ATTRIBUTES else text)

    def describe_cell(self, column_index: int) -> Callable[[int], str]:
        """Return a function from a row index to the location of its cell in a column."""
        return lambda row_index: f"{self.source.describe_row(row_index)}, column {self.source.header[column_index]!r}"

    def parse_keys(self, roles: Sequence[str]) -> pd.DataFrame:
        """Return the key columns among `roles`, as `parse_key_columns` does."""
        cells = {role: self.get_cells(self.key_columns[role]) for role in roles if role in self.key_columns}
        return parse_key_columns(
            pd.DataFrame(cells, range(len(self.source.rows))),
            lambda role: self.describe_cell(self.key_columns[role]),
            self.date_order,
        )

    def parse_attributes(self, key_roles: Sequence[str], reference: str | None) -> pd.DataFrame:
        """Return the text of each named column that has none of `key_roles`, by header.

        The column `reference`, or the pair with that name plus an eye, is parsed as ratios.

        Raises:
            InputError: two columns have the same header, or a ratio is invalid.
        """
        key_indices = [self.key_columns.get(role) for role in key_roles]
        columns: dict[str, pd.Series] = {}
        for index, header in enumerate(self.source.header):
            if index in key_indices or not header:
                continue
            if header in columns:
                raise InputError(f"{self.source.location}: two columns are named {header!r}; rename one")
            columns[header] = self.get_cells(index)
            if reference and any(is_same_header(reference, name) for name in (header, split_eye_header(header)[0])):
                columns[header] = parse_ratios(columns[header], self.describe_cell(index))
        return pd.DataFrame(columns, range(len(self.source.rows)))


def read_user_tables(path: Path, date_order: str | None) -> list[UserTable]:
    """Return each sheet of `path` that has a photo or a patient column, or raise an InputError if none has."""
    tables = read_tables(path, lambda cells: any(find_matching_columns(cells, role) for role in ("photo", "patient")))
    if not any(table.rows for table in tables):
        raise FileError(
            path,
            "found no rows under a header with a `file` or a `patient` column; "
            'name the column so, and save the table as "CSV UTF-8" or .xlsx',
        )
    return [UserTable.from_table(table, date_order) for table in tables if table.rows]


def parse_key_columns(
    cells: pd.DataFrame, describe_cell: Callable[[str], Callable[[int], str]], date_order: str | None
) -> pd.DataFrame:
    """Return `cells` with eyes as "left", "right" or `BOTH_EYES`, and dates as ISO 8601, also those that name a visit.

    Args:
        cells: text columns, of which "patient", "eye", "visit" and "date" are parsed if present.
        describe_cell: given a column's name and then a row index, returns the cell's location.
        date_order: one of `DATE_ORDERS`, for ambiguous dates.
    """
    keys = cells.copy()
    for role in {"patient", "visit", "date"} & set(cells):
        keys[role] = map_unique(cells[role], lambda text: None if text.casefold() in MISSING_VALUES else text)
    if "eye" in cells:

        def parse_eye(text: str) -> str | None:
            if normalize_header(text) in _BOTH_EYES_WORDS:
                return BOTH_EYES
            return parse_cell("eye", text, describe_cell("eye")(cells.index[cells["eye"] == text][0]))

        keys["eye"] = map_unique(cells["eye"], parse_eye)
    if "date" in cells:
        keys["date"] = parse_dates(keys["date"], describe_cell("date"), date_order)
    if "visit" in cells and (is_date := map_unique(keys["visit"], looks_like_date).astype(bool)).any():
        dates = parse_dates(keys["visit"].where(is_date), describe_cell("visit"), date_order)
        keys["visit"] = dates.where(is_date, keys["visit"])
        keys["date"] = keys["date"].where(keys["date"].notna(), dates) if "date" in cells else dates
    return keys


def is_same_header(header: str, other_header: str) -> bool:
    """Return whether two headers are equal apart from letter case, spaces and punctuation."""
    return normalize_header(header) == normalize_header(other_header)


def split_eye_header(header: str) -> tuple[str, str | None]:
    """Return ("IOP", "right") for a header such as "IOP OD", "right_IOP" or "IOP (R)", and else (`header`, None)."""
    for eye, words in EYE_PATTERNS.items():
        word = rf"\(?(?:{words})(?:[-_ ]eye)?\)?"
        if match := re.fullmatch(rf"{word}[-_ .]+(.+)|(.+?)[-_ .,]+{word}", header, re.IGNORECASE):
            return match[1] or match[2], eye
    return header, None


def _find_time_column(header: Sequence[str], role: str, location: str) -> int | None:
    for pattern in _TIME_HEADERS[role]:
        indices = [index for index, cell in enumerate(header) if re.fullmatch(pattern, normalize_header(cell))]
        if len(indices) > 1:
            raise InputError(
                f"{location}: both {header[indices[0]]!r} and {header[indices[1]]!r} could give the {role}"
            )
        if indices:
            return indices[0]
    return None
