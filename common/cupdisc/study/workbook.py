"""Write tables as the sheets of an .xlsx workbook.

openpyxl writes the workbook with its headers and styles. The data rows are streamed into its sheets as XML, because
a large study has over twenty million cells, for which a cell-by-cell writer needs minutes.
"""

from __future__ import annotations

import io
import re
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

import openpyxl
from openpyxl.styles import Font
from openpyxl.utils import get_column_letter
from openpyxl.worksheet.worksheet import Worksheet

from cupdisc.study.cell_formatting import Dialect, EncodedColumn, iter_row_chunks

MAX_SHEET_ROWS = 1_048_575  # Excel's limit, without the header
_MAX_CELL_CHARACTERS = 32_767
_MAX_COLUMN_WIDTH = 100
_INVALID_XML_CHARACTERS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def write_workbook(path: Path, tables: Mapping[str, list[EncodedColumn]]) -> None:
    """Write a sheet for each of `tables`. One that exceeds `MAX_SHEET_ROWS` continues in "NAME 2", and so on."""
    workbook = openpyxl.Workbook()
    contents: dict[str, tuple[list[EncodedColumn], range, str]] = {}
    workbook.remove(workbook.active)
    for name, columns in tables.items():
        all_rows = range(len(columns[0].codes))
        for number, start in enumerate(all_rows[::MAX_SHEET_ROWS] or [0], 1):
            rows = all_rows[start : start + MAX_SHEET_ROWS]
            sheet = workbook.create_sheet(name if number == 1 else f"{name} {number}")
            _write_header(sheet, columns, len(rows))
            contents[f"xl/worksheets/sheet{len(contents) + 1}.xml"] = columns, rows, sheet.auto_filter.ref
    dialect = Dialect(_format_cells, missing_text="<c/>", row_start="<row>", separator="", row_end="</row>")
    skeleton = io.BytesIO()
    workbook.save(skeleton)
    with (
        zipfile.ZipFile(skeleton) as source,
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as target,
    ):
        for member in source.namelist():
            if member not in contents:
                target.writestr(member, source.read(member))
                continue
            columns, rows, cell_range = contents[member]
            head, end_tag, tail = source.read(member).partition(b"</sheetData>")
            # Not every spreadsheet program reads ZIP64, so it is used only where a sheet might exceed 2 GB.
            with target.open(member, "w", force_zip64=len(rows) * len(columns) > 40_000_000) as file:
                file.write(re.sub(rb'(?<=<dimension ref=")[^"]*', cell_range.encode(), head))
                file.writelines(iter_row_chunks(columns, dialect, rows))
                file.write(end_tag + tail)


def _write_header(sheet: Worksheet, columns: list[EncodedColumn], row_count: int) -> None:
    for number, column in enumerate(columns, 1):
        cell = sheet.cell(1, number, _clean_text(column.name))
        cell.data_type, cell.font = "s", Font(bold=True)  # "s" keeps a header such as =A1 from becoming a formula
        width = max([len(column.name) + 2, *(len(str(value)) for value in column.values[:200])])
        sheet.column_dimensions[cell.column_letter].width = min(width + 2, _MAX_COLUMN_WIDTH)
    sheet.freeze_panes = "B2"
    sheet.auto_filter.ref = f"A1:{get_column_letter(len(columns))}{row_count + 1}"


def _format_cells(column: EncodedColumn, values: list[Any]) -> list[str]:
    if column.is_numeric:
        return [f"<c><v>{value}</v></c>" for value in values]
    if all(isinstance(value, bool) for value in values):
        return [f'<c t="b"><v>{value:d}</v></c>' for value in values]
    texts = [str(value)[:_MAX_CELL_CHARACTERS] for value in values]
    if (joined := "".join(texts)) != escape(joined) or not joined.isprintable():
        texts = [escape(_clean_text(text)) for text in texts]
    return [f'<c t="inlineStr"><is><t>{text}</t></is></c>' for text in texts]


def _clean_text(text: str) -> str:
    return _INVALID_XML_CHARACTERS.sub("\N{REPLACEMENT CHARACTER}", text)
