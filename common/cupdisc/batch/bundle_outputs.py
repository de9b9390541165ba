"""The masks and table of `monai.bundle run`, which keep edits and added columns as a results directory does.

Such a directory has no journal, so its last table says which photo each mask was written for.
"""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from cupdisc import layout
from cupdisc.batch.edited_mask import read_edited_mask
from cupdisc.batch.edits import compute_edit_hash, import_edit, withdraw_deleted_edit
from cupdisc.batch.outputs import OutputWriter
from cupdisc.batch.records import Job, Prediction, Record
from cupdisc.errors import FileError
from cupdisc.measurement.label_map import CroppedLabelMap
from cupdisc.measurement.measures import compute_measures
from cupdisc.photos.reading import read_photo
from cupdisc.results.archive import archive_edited_table
from cupdisc.results.checksum import read_edited_file, write_mask_with_checksum
from cupdisc.results.decisions import DecisionLog
from cupdisc.results.measurements import complete_row, read_measurements, write_measurements
from cupdisc.results.naming import get_collision_key, get_output_stem
from cupdisc.results.photo_identity import PhotoIdentity, compute_content_hash
from cupdisc.results.user_columns import UserColumns

_SHAPE_COLUMNS = ("disc_x", "disc_y", "disc_area_px2", "cup_area_px2", "rim_superior_px", "thinnest_rim_ratio")


class BundleOutputs:
    """The outputs of one run in `output_directory`. Creating it records the edits made since the last run."""

    def __init__(self, output_directory: Path) -> None:
        self._directory = output_directory
        self._stems_by_name: dict[str, str] = {}
        self._collision_keys: set[str] = set()
        self._previous_records: dict[str, Record] = {}
        with closing(DecisionLog(output_directory)) as decisions:
            for row in read_measurements(output_directory):
                name = row.pop("file")
                record = Record(name, row)
                edited_file = decisions.get_linked_decision(record.identity).edited_file
                job = Job(
                    name, Path(name), self._get_stem(name), record._replace(edit_hash=compute_edit_hash(edited_file))
                )
                _restore_checksum(output_directory / job.mask_path, row)
                self._previous_records[name] = import_edit(output_directory, job, decisions)
        with self._read_user_columns():  # a table that cannot be kept stops the run now
            pass

    def write_mask(self, name: str, path: Path, row: dict[str, Any], mask: np.ndarray | None) -> dict[str, Any]:
        """Write a photo's mask unless the user has edited it, and return its row, measured from the mask that is kept.

        Args:
            name: The table's `file` column.
            path: The photo.
            row: The model's result.
            mask: Its H×W mask of 0/1/2, if it has one.
        """
        job = Job(name, path, self._get_stem(name), self._previous_records.get(name))
        prediction = Prediction(row, None if mask is None else CroppedLabelMap.from_mask(mask))
        content_hash, writer = compute_content_hash(path), OutputWriter(self._directory, row.get("mm_per_pixel"))
        with closing(DecisionLog(self._directory)) as decisions:
            withdraw_deleted_edit(self._directory, job, decisions, lambda job: content_hash)
            may_be_edited = decisions.get_last_revision() or read_edited_file(self._directory / job.mask_path)
            photo = read_photo(path) if may_be_edited and content_hash and row["status"] != "unreadable" else None
            outputs = writer.build_outputs(job, content_hash, photo, prediction, decisions)
            record = writer.write_files(job, outputs._replace(photo=None))
            decisions.add_links([(record.identity, record.revision)])
        return complete_row({"file": name, **record.row, "overlay": None})

    def write_table(self, rows: Iterable[Mapping[str, Any]]) -> None:
        """Write measurements.csv from the rows that `write_mask` returned, with the columns that the user added."""
        with self._read_user_columns() as user_columns:
            if user_columns.names:
                archive_edited_table(self._directory)  # the only copy of the cells of absent photos
            merged_rows = (
                {**row, **user_columns.find_cells(PhotoIdentity(row["file"], content_hash=row.get("content_hash", "")))}
                for row in rows
            )
            write_measurements(self._directory, merged_rows, user_columns.names)

    @contextmanager
    def _read_user_columns(self) -> Iterator[UserColumns]:
        with closing(sqlite3.connect(":memory:")) as database:
            database.executescript(UserColumns.SCHEMA)
            user_columns, table_path = UserColumns(database), self._directory / layout.TABLE_FILENAME
            if table_path.exists():
                user_columns.import_cells(table_path, PhotoIdentity)
            yield user_columns

    def _get_stem(self, name: str) -> str:
        if name not in self._stems_by_name:
            has_collision = get_collision_key(get_output_stem(name)) in self._collision_keys
            self._stems_by_name[name] = get_output_stem(name, append_hash=has_collision)
            self._collision_keys.add(get_collision_key(self._stems_by_name[name]))
        return self._stems_by_name[name]


def _restore_checksum(mask_path: Path, row: Mapping[str, Any]) -> None:
    """Mark a mask as unedited if it still gives the model's `row`. Earlier releases wrote no checksum here."""
    if row["status"] not in ("ok", "review") or "reviewed_at" in row or not read_edited_file(mask_path):
        return
    with suppress(FileError):
        label_map, is_exact = read_edited_mask(mask_path)
        measures = compute_measures(label_map, is_sideways=bool(row.get("rotation_deg"))) if label_map else {}
        if is_exact and all(
            abs(measures.get(column, np.inf) - row[column]) < (0.06 if column.endswith(("_x", "_y", "_px")) else 1e-4)
            for column in _SHAPE_COLUMNS
            if column in row
        ):
            write_mask_with_checksum(mask_path, label_map)
