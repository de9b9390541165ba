"""The columns of measurements.csv, and its reader and writer."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from cupdisc import layout
from cupdisc.measurement.measures import Measures
from cupdisc.results.table import read_saved_table, unescape_formula, write_table

STATUSES = ("ok", "review", "accepted", "corrected", "ungradable", "excluded", "no_disc", "unreadable")
_RARE_STATUSES = ("accepted", "ungradable", "excluded")

RESULT_COLUMNS = ("status", "reason", *(field.name for field in fields(Measures)))
"""The columns that do not name a file."""

_PATH_INDEX = RESULT_COLUMNS.index("eye") + 1
_REVIEW_COLUMNS = ("model_vcdr", "eye_source", "review_note", "reviewed_at", "content_hash")
MEASUREMENT_COLUMNS = (
    "file",
    *RESULT_COLUMNS[:_PATH_INDEX],
    "mask",
    "overlay",
    *RESULT_COLUMNS[_PATH_INDEX:],
    "photo",
    *_REVIEW_COLUMNS,
)
"""All columns, in order. A release may add a column, but never removes or renames one."""

FORMAT_1_COLUMNS = (*MEASUREMENT_COLUMNS[: MEASUREMENT_COLUMNS.index("rim_temporal_mm") + 1], "photo")
"""The columns of format version 1. Any other in such a table is the user's, even if it has one of today's names."""

_TEXT_COLUMNS = {"file", "status", "reason", "eye", "mask", "overlay", "photo", *_REVIEW_COLUMNS} - {"model_vcdr"}


def complete_row(row: dict[str, Any]) -> dict[str, Any]:
    """Fill in the cells of a stored `row` that follow from others, in place, and return it."""
    if row.get("photo") is None:
        row["photo"] = row["file"]
    if not row.get("content_hash") and row["status"] in ("ok", "review"):  # format version 1
        row["model_vcdr"] = row.get("vcdr")
    return row


def read_measurements(output_directory: Path) -> Iterator[dict[str, Any]]:
    """Yield the rows of measurements.csv, if it exists, with typed values and without empty cells or added columns."""
    path = output_directory / layout.TABLE_FILENAME
    lines = read_saved_table(path) if path.exists() else iter(())
    indices = find_own_columns(next(lines, []))
    for line in lines:
        cells = {column: line[index] for column, index in indices.items() if index < len(line) and line[index]}
        if cells.get("file") and cells.get("status") in STATUSES:
            values = {column: _parse_cell(column, cell) for column, cell in cells.items()}
            yield {"photo": ""} | {column: value for column, value in values.items() if value is not None}


def find_own_columns(header: Sequence[str]) -> dict[str, int]:
    """Return the index of each column in `header` that cupdisc wrote, by name."""
    columns = MEASUREMENT_COLUMNS if len(set(_REVIEW_COLUMNS) & set(header)) > 1 else FORMAT_1_COLUMNS
    return {column: header.index(column) for column in columns if column in header}


def write_measurements(
    output_directory: Path, rows: Iterable[Mapping[str, Any]], user_columns: Sequence[str] = ()
) -> dict[str, int]:
    """Write measurements.csv atomically, in constant memory.

    Args:
        output_directory: The directory to write to; created if missing.
        rows: Mappings from `MEASUREMENT_COLUMNS` to values, each with at least "file" and "status". A missing value
            or None is an empty cell, except that a missing "photo" defaults to "file".
        user_columns: Further columns, which follow ours.

    Returns:
        The row count of each of `STATUSES`, in that order.
    """
    status_counts = Counter(dict.fromkeys(STATUSES, 0))

    def iter_counted_rows() -> Iterator[dict[str, Any]]:
        for row in rows:
            status_counts[row["status"]] += 1
            yield {"photo": row["file"], **row}

    write_table(output_directory / layout.TABLE_FILENAME, (*MEASUREMENT_COLUMNS, *user_columns), iter_counted_rows())
    return dict(status_counts)


def format_status_counts(status_counts: Mapping[str, int]) -> str:
    """Return the counts from `write_measurements` as "3 ok, 1 review, ...", without rare statuses that are absent."""
    return ", ".join(
        f"{count} {status}" for status, count in status_counts.items() if count or status not in _RARE_STATUSES
    )


def _parse_cell(column: str, cell: str) -> Any:
    if column in _TEXT_COLUMNS:
        return unescape_formula(column, cell)
    try:
        value = json.loads(cell.lower().replace(",", "."))  # a spreadsheet may write TRUE and 0,5
    except ValueError:
        return None
    return value if isinstance(value, int | float) else None
