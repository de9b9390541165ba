"""Reading a user's CSV file or workbook as text cells, with the position of each for error messages."""

from __future__ import annotations

import csv
import datetime
import io
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from cupdisc.errors import FileError, InputError

MAX_TABLE_BYTES = 50 << 20
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
TABLE_SUFFIXES = (".csv", ".tsv", *_WORKBOOK_SUFFIXES)
_MAX_HEADER_LINES = 30
_DELIMITERS = ",;\t|"
_TEXT_MARKERS = re.compile(r"""^'(.*?)'?$|^="(.*)"$""", re.DOTALL)  # how spreadsheets keep 007 from becoming 7

HeaderPredicate = Callable[[list[str]], bool]
_NumberedRow = tuple[int, list[str]]


@dataclass
class Table:
    """A CSV file or one sheet of a workbook, from its header down.

    Attributes:
        location: the file, and the sheet if it has any, for messages.
        header: the header's cells as written.
        header_line_number: counted from 1.
        delimiter: of a CSV file; None for a workbook.
        rows: the non-empty rows as stripped text, each as long as `header`. A workbook's numbers are in their
            shortest form, and its dates in ISO 8601.
        line_numbers: of each row.
    """

    location: str
    header: list[str]
    header_line_number: int
    delimiter: str | None
    rows: list[list[str]] = field(default_factory=list)
    line_numbers: list[int] = field(default_factory=list)

    def describe_row(self, row_index: int) -> str:
        """Return the file, sheet and line of `rows[row_index]`."""
        return f"{self.location}, line {self.line_numbers[row_index]}"

    def get_column(self, column_index: int) -> list[str]:
        """Return one cell of each row, or raise an `InputError` if one is not valid UTF-8."""
        cells = [row[column_index] for row in self.rows]
        for row_index, cell in enumerate(cells):
            if "\N{REPLACEMENT CHARACTER}" in cell:
                location = self.describe_row(row_index)
                raise InputError(f'{location}: is not UTF-8; save the table as "CSV UTF-8" or .xlsx')
        return cells


def read_tables(path: Path, is_header: HeaderPredicate) -> list[Table]:
    """Return a table for each sheet of `path` that has a header; a CSV file counts as one sheet.

    Args:
        path: a workbook, or a UTF-8 file delimited by commas, semicolons, tabs or bars.
        is_header: is given each of a sheet's first 30 rows. The rows above the header are skipped.

    Raises:
        InputError: the file is missing, damaged or too large, or a row is malformed.
    """
    try:
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise FileError(path, f"a table may have at most {MAX_TABLE_BYTES >> 20} MB")
        read_file = _read_workbook if path.suffix.lower() in _WORKBOOK_SUFFIXES else _read_csv
        return list(read_file(path, is_header))
    except InputError:
        raise
    except Exception as error:  # the workbook reader raises all kinds of errors on damaged files
        raise FileError(path, f"cannot be read as a table ({error})") from error


def _read_csv(path: Path, is_header: HeaderPredicate) -> Iterator[Table]:
    # An undecodable byte matters only in a column that is used, and `Table.get_column` refuses it there.
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    headers = {
        delimiter: header
        for delimiter in _DELIMITERS
        if (header := _find_header(_parse_csv(path, text, delimiter, is_strict=False), is_header))
    }
    if headers:
        delimiter = max(headers, key=lambda delimiter: sum(map(bool, headers[delimiter][1])))
        line_number, header_cells = headers[delimiter]
        rows = _parse_csv(path, text, delimiter, is_strict=True, skipped_line_count=line_number - 1)
        yield _build_table(Table(str(path), header_cells, line_number, delimiter), rows)


def _parse_csv(
    path: Path, text: str, delimiter: str, is_strict: bool, skipped_line_count: int = 0
) -> Iterator[_NumberedRow]:
    """Yield each row with the number of its first line. With `is_strict`, an unclosed quote is an error."""
    lines: Iterator[str] = itertools.islice(io.StringIO(text), skipped_line_count, None)
    padding = re.compile(rf'" +(?={re.escape(delimiter)}|$)')  # which a strict reader refuses after a closing quote
    lines = (padding.sub('"', line) if '" ' in line else line for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=is_strict)
    line_number = skipped_line_count + 1
    try:
        for cells in reader:
            yield line_number, [_clean_cell(cell) for cell in cells]
            line_number = skipped_line_count + reader.line_num + 1
    except csv.Error as error:
        if is_strict:
            raise InputError(f"{path}, line {line_number}: is a closing quote missing? ({error})") from None


def _read_workbook(path: Path, is_header: HeaderPredicate) -> Iterator[Table]:
    from python_calamine import CalamineWorkbook

    has_merged_cells = path.suffix.lower() != ".ods"  # the reader does not support them there
    with CalamineWorkbook.from_path(path) as workbook:
        sheets = [workbook.get_sheet_by_name(name, load_merged_cells=has_merged_cells) for name in workbook.sheet_names]
    for sheet in sheets:
        cells = [[_format_value(value) for value in row] for row in sheet.to_python(skip_empty_area=False)]
        for (top, left), (bottom, _) in sheet.merged_cell_ranges or []:  # such as one patient id beside both eyes
            for row in cells[top + 1 : bottom + 1]:
                row[left : left + 1] = cells[top][left : left + 1]
        if header := _find_header(enumerate(cells, 1), is_header):
            yield _build_table(Table(f"{path}, sheet {sheet.name}", header[1], header[0], None), enumerate(cells, 1))


def _find_header(rows: Iterable[_NumberedRow], is_header: HeaderPredicate) -> _NumberedRow | None:
    """Return the first header of several cells, or else the first of one cell, which may also be a title."""
    headers = [row for row in itertools.islice(rows, _MAX_HEADER_LINES) if is_header(row[1])]
    return max(headers, key=lambda row: sum(map(bool, row[1])) > 1, default=None)


def _build_table(table: Table, rows: Iterable[_NumberedRow]) -> Table:
    """Return `table` with those of `rows` that lie below its header and are neither empty nor the header again."""
    column_count = len(table.header)
    for line_number, cells in rows:
        if line_number <= table.header_line_number or not any(cells) or cells == table.header:
            continue
        if any(cells[column_count:]):
            raise InputError(
                f"{table.location}, line {line_number}: has more cells than the header; "
                "put quotes around a cell with a separator"
            )
        table.rows.append(cells[:column_count] + [""] * (column_count - len(cells)))
        table.line_numbers.append(line_number)
    return table


def _format_value(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    elif isinstance(value, datetime.datetime) and value.time() == datetime.time():
        value = value.date()
    return _clean_cell(str(value))


def _clean_cell(cell: str) -> str:
    cell = cell.strip()
    return _TEXT_MARKERS.sub(r"\1\2", cell) if cell.startswith(("'", "=")) else cell
