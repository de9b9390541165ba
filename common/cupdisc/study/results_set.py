"""Pool the results directories of a study, which must come from one model and one convention."""

from __future__ import annotations

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from cupdisc.batch.photo_source import PhotoSource
from cupdisc.conventions import CONSENSUS
from cupdisc.data.tables import Table
from cupdisc.errors import FileError, InputError
from cupdisc.photos.discovery import to_absolute_path
from cupdisc.results.measurements import MEASUREMENT_COLUMNS
from cupdisc.results.model_identity import ModelIdentity, is_same_model
from cupdisc.results.run_record import RunRecord, get_convention, read_run_record
from cupdisc.study.identification import OwnTable
from cupdisc.study.results_table import find_results_table, read_results_table
from cupdisc.study.user_table import UserTable


@dataclass
class ResultsSet:
    """The rows of one or more results directories.

    Attributes:
        photos: the `MEASUREMENT_COLUMNS`, and `results` (the directory as given), `name` (for messages), `path` (the
            photo's) and `relative_path` (from the common parent of the input directories).
        records: the run.json of each directory that has one.
        own_tables: the columns that the user added to the tables.
        photo_directory: where the photos are now, if they have moved.
    """

    photos: pd.DataFrame
    records: list[RunRecord]
    own_tables: list[OwnTable]
    photo_directory: Path | None

    def get_model(self, role: str) -> ModelIdentity | None:
        """Return the identity of the "segmenter" or the "localiser"; None if no model is recorded."""
        return self.records[0]["models"].get(role) if self.records else None

    @property
    def convention(self) -> str:
        """The grading convention of all rows."""
        return (get_convention(self.records[0]) if self.records else None) or CONSENSUS


def read_results_set(paths: Sequence[Path], photo_directory: Path | None, date_order: str | None) -> ResultsSet:
    """Read and pool results directories.

    Args:
        paths: results directories, or their tables.
        photo_directory: replaces the input directory that a single results directory records.
        date_order: one of `DATE_ORDERS`, for ambiguous dates in the user's own columns.

    Raises:
        InputError: a table is missing, empty or invalid, or two directories differ in model or convention.
    """
    table_paths = list({path.resolve(): path for path in map(find_results_table, paths)}.values())
    if photo_directory and len(table_paths) > 1:
        raise InputError("--photos needs a single results directory; run `cupdisc segment` on each moved directory")
    records = {path.parent: read_run_record(path.parent) for path in table_paths}
    _check_same_model({directory: record for directory, record in records.items() if record})
    input_directories = [
        _find_photo_directory(path.parent, records[path.parent], photo_directory) for path in table_paths
    ]
    common_prefix = posixpath.commonprefix([f"{directory}/" for directory in input_directories])
    common_length = common_prefix.rfind("/") + 1
    frames, own_tables, photo_count = [], [], 0
    for table_path, input_directory in zip(table_paths, input_directories, strict=True):
        frame = read_results_table(table_path)
        if frame.empty:
            raise FileError(table_path, "has no rows")
        if own_columns := list(frame.columns[len(MEASUREMENT_COLUMNS) :]):
            rows = frame[own_columns].fillna("").map(str.strip).to_numpy().tolist()
            table = Table(str(table_path), own_columns, 1, ",", rows, list(range(2, len(rows) + 2)))
            user_table = UserTable.from_table(table, date_order)
            user_table.key_columns.pop("photo", None)
            own_tables.append((user_table, photo_count + np.arange(len(frame))))
        directory, photo_names = table_path.parent.as_posix(), frame["photo"].fillna(frame["file"])
        columns = {
            "results": directory,
            "name": f"{directory}: " + frame["file"] if len(table_paths) > 1 else frame["file"],
            "path": f"{input_directory.rstrip('/')}/" + photo_names,
            "relative_path": f"{input_directory}/"[common_length:] + photo_names,
        }
        frames.append(pd.concat([frame.drop(columns=own_columns), pd.DataFrame(columns)], axis=1))
        photo_count += len(frame)
    photos = pd.concat(frames, ignore_index=True)
    return ResultsSet(photos, list(filter(None, records.values())), own_tables, photo_directory)


def _find_photo_directory(results_directory: Path, record: RunRecord | None, override: Path | None) -> str:
    """Return the POSIX path that the `photo` column is relative to, also for a run on another system."""
    if record is None:
        return to_absolute_path(override).as_posix() if override else "."
    source = PhotoSource(results_directory, record, override)
    # An absolute Windows path would count as relative here, so the recorded one is not made absolute.
    directory = source.directory if override or not source.is_input else None
    return str(directory or source.input_directory).replace("\\", "/")


def _check_same_model(records: dict[Path, RunRecord]) -> None:
    directories = list(records)
    for directory in directories[1:]:
        pair = records[directories[0]], records[directory]
        first, second = (record["models"].get("segmenter") for record in pair)
        conventions = [get_convention(record) or CONSENSUS for record in pair]
        if not (is_same_model(first, second) if first and second else first == second):
            difference = "by different models"
        elif conventions[0] != conventions[1]:
            difference = f"under the conventions {conventions[0]} and {conventions[1]}"
        else:
            continue
        raise InputError(
            f"{directories[0]} and {directory} were measured {difference}, so their ratios are not comparable; "
            "segment all photos with one --model and one --convention"
        )
