"""Reading a spreadsheet of per-photo metadata: diagnosis, patient, eye and split."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from cupdisc.data.columns import MISSING_VALUES, find_column, find_matching_columns, normalize_header, parse_cell
from cupdisc.data.tables import Table, read_tables
from cupdisc.errors import FileError, InputError

NO_PATIENT_COLUMN = "none"
"""The --patient-column that makes each photo a patient of its own."""
DICOM_PATIENT_COLUMN = "dicom"
"""The --patient-column that takes the ids from the photos' headers, which are otherwise not read."""

_METADATA_ROLES = ("glaucoma", "patient", "eye", "split", "fovea_x", "fovea_y")
# Headers that have a role only if their cells are that role's words, as in DRISHTI-GS's `Total`.
_GENERIC_HEADERS = {
    "glaucoma": ("total|label|class|group|category|status|dx", "(non?.?)?glaucoma.*|normal|healthy|suspect"),
    "split": ("set|dataset|group|usage|phase", "train.*|val|valid.*|test.*"),
}
_ID_HEADER = re.compile(r"(\b|_|(?-i:(?<=[a-z])(?=[A-Z])))(id|no|nr|num|number|code)\b|#|°", re.IGNORECASE)
_NON_ID_HEADER = re.compile(
    r"age|year|date|time|dob|birth|visit|iop|cct|pressure|rnfl|grade|score|icd|fold|site|camera|device|width|height|px"
)


class NoHeaderError(FileError):
    """A table has none of the columns of a label table."""


class LabelRow(NamedTuple):
    """One table row: its `source_location` for messages, the `photo` name, and the `cells` of known columns.

    `possible_patient_header` names a column of unknown meaning whose values repeat as patient ids do.
    """

    source_location: str
    photo: str
    cells: dict[str, str]
    possible_patient_header: str | None = None

    def parse_metadata(self) -> dict[str, Any]:
        """Return the cells as `parse_cell` converts them, without missing values."""
        values = {column: parse_cell(column, cell, self.source_location) for column, cell in self.cells.items()}
        return {column: value for column, value in values.items() if value is not None}

    def drop_columns(self, columns: Sequence[str]) -> LabelRow:
        """Return a copy without the cells of `columns`."""
        return self._replace(cells={column: cell for column, cell in self.cells.items() if column not in columns})


def read_label_table(path: Path, patient_column: str | None = None) -> list[LabelRow]:
    """Return the rows of a CSV file or workbook whose header has a photo column and a known column.

    Args:
        path: the table.
        patient_column: the header of the patient ids, or `NO_PATIENT_COLUMN`; by default a usual name for them.
    """
    tables = read_tables(path, lambda cells: sum(map(bool, cells)) > 1 and bool(find_matching_columns(cells, "photo")))
    rows = [row for table in tables for row in _parse_rows(table, patient_column)]
    if not rows:
        raise NoHeaderError(
            path,
            f"found no rows under a header with `id` or `file` and one of {', '.join(_METADATA_ROLES)}; "
            'save the table as "CSV UTF-8" or .xlsx',
        )
    return rows


def read_origa_table(path: Path, patient_column: str | None = None) -> list[LabelRow]:
    """As `read_label_table`, with the split of `OrigaList.csv`, whose `Set` A is for training and B for testing."""
    rows = read_label_table(path, patient_column)
    splits = {}
    for table in read_tables(path, lambda cells: "set" in map(normalize_header, cells)):
        cells = table.get_column(list(map(normalize_header, table.header)).index("set"))
        for row_index, cell in enumerate(cells):
            splits[table.describe_row(row_index)] = {"a": "training", "b": "test"}.get(cell.casefold(), cell)
    return [
        row._replace(cells={"split": splits[row.source_location]} | row.cells) if row.source_location in splits else row
        for row in rows
    ]


def read_papila_table(path: Path, patient_column: str | None = None) -> list[LabelRow]:
    """As `read_label_table`, or for PAPILA's `patient_data_od.xlsx` and `patient_data_os.xlsx` their diagnoses."""
    if not (file_match := re.fullmatch("patient_data_(o[ds])", path.stem.casefold())):
        return read_label_table(path, patient_column)
    rows = []
    for table in read_tables(path, lambda cells: "Diagnosis" in cells):
        diagnoses = table.get_column(table.header.index("Diagnosis"))
        for row_index, (cell, diagnosis) in enumerate(zip(table.get_column(0), diagnoses, strict=True)):
            if match := re.fullmatch(r"#?(\d+) *(o[ds])?", cell.casefold()):
                photo = f"RET{int(match[1]):03}{(match[2] or file_match[1]).upper()}"
                cells = {"glaucoma": "suspect" if diagnosis == "2" else diagnosis}
                rows.append(LabelRow(table.describe_row(row_index), photo, cells))
    return rows or read_label_table(path, patient_column)


def _parse_rows(table: Table, patient_column: str | None) -> Iterator[LabelRow]:
    indices = _find_columns(table, patient_column)
    is_patient_unknown = "patient" not in indices and patient_column is None
    possible_patient_header = _find_possible_patient_header(table, indices) if is_patient_unknown else None
    if len(indices) == 1 and not possible_patient_header:
        return
    columns = {role: table.get_column(index) for role, index in indices.items()}
    for row_index in range(len(table.rows)):
        cells = {role: column[row_index] for role, column in columns.items()}
        if any("\n" in cell for cell in cells.values()):
            raise InputError(f"{table.describe_row(row_index)}: a cell has several lines; is a closing quote missing?")
        if photo := cells.pop("photo").removesuffix("'"):  # DRISHTI-GS's names end in an apostrophe
            yield LabelRow(table.describe_row(row_index), photo, cells, possible_patient_header)


def _find_columns(table: Table, patient_column: str | None) -> dict[str, int]:
    """Return the index of the photo column and of each known column, by role."""
    location = f"{table.location}, line {table.header_line_number}"
    names = list(map(normalize_header, table.header))
    roles = [role for role in ("photo", *_METADATA_ROLES) if role != "patient" or patient_column is None]
    indices = {role: index for role in roles if (index := find_column(table.header, role, location)) is not None}
    if (
        patient_column not in (None, NO_PATIENT_COLUMN, DICOM_PATIENT_COLUMN)
        and normalize_header(patient_column) in names
    ):
        indices["patient"] = names.index(normalize_header(patient_column))
    rows = [row for row in table.rows if row[indices["photo"]]]
    for role, (header_pattern, value_pattern) in _GENERIC_HEADERS.items():
        for index, name in enumerate(names):
            if role not in indices and re.fullmatch(header_pattern, name):
                values = {row[index].casefold() for row in rows} - set(MISSING_VALUES)
                if values and all(re.fullmatch(value_pattern, value) for value in values):
                    indices[role] = index
    return indices


def _find_possible_patient_header(table: Table, known_indices: dict[str, int]) -> str | None:
    """Return the header of an unknown column that groups the rows as patient ids would."""
    for index, header in enumerate(table.header):
        if index in known_indices.values() or _NON_ID_HEADER.search(header.casefold()):
            continue
        cells = [row[index] for row in table.rows if row[index].casefold() not in MISSING_VALUES]
        value_count = len(set(cells))
        repeat_count = len(cells) - value_count
        if value_count < max(3, len(table.rows) / 20) or repeat_count < max(1, len(table.rows) / 10):
            continue
        if not all(re.fullmatch(r"[\w#/ -]*\d[\w#/ -]*", cell) for cell in cells):
            continue
        if any(re.match(r"\d{1,4}[-/]\d\d?[-/]\d", cell) for cell in cells):  # dates
            continue
        is_sorted = sum(first == second for first, second in pairwise(cells)) >= 0.8 * repeat_count and value_count >= 5
        if _ID_HEADER.search(header) or is_sorted or all(len(cell) >= 4 or not cell.isdecimal() for cell in cells):
            return header
    return None
