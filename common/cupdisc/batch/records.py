"""The values that pass between a run and its workers."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from cupdisc.measurement.label_map import CroppedLabelMap
from cupdisc.results.label_map_codec import decode_label_map
from cupdisc.results.naming import get_mask_path, get_overlay_path
from cupdisc.results.photo_identity import PhotoIdentity

_FORMAT_1_SIGNATURE = re.compile(r"(?P<path>.*?)\|(?P<size>\d+) -?\d+ -?\d+\|", re.DOTALL)


class Prediction(NamedTuple):
    """A file's result before any decision: the model's, or that of another tool's mask.

    Attributes:
        row: The values of `RESULT_COLUMNS`, and "photo" after `cupdisc measure`.
        label_map: The outline, if there is one.
        is_lost: The journal did not hold the result, and `row` is a placeholder.
    """

    row: dict[str, Any]
    label_map: CroppedLabelMap | None = None
    is_lost: bool = False


class Record(NamedTuple):
    """The result of one file. The journal stores the fields as a JSON array, so their order is part of its format.

    Format version 1 had the first five.

    Attributes:
        name: The table's `file` column.
        row: The other columns that are not empty.
        file_signature: The state of the file and the task when `row` was computed; empty if it must be computed again.
        thumbnail: See `PhotoIdentity`.
        outdated_edit_signature: Set by format version 1 if the edited mask was made for another photo.
        mask_signature: The `get_file_signature` of the mask as it was left; None if the next run must inspect the mask.
        path: The file's absolute path.
        model_row: The prediction's row, if it differs from `row`.
        model_label_map: The prediction's outline, from `encode_label_map`; None if the prediction is not stored.
        revision: That of the decision that `row` reflects; 0 for none.
        edit_hash: The SHA-256 of the edited file at the mask's path, if the decisions hold a copy of that file.
    """

    name: str
    row: dict[str, Any]
    file_signature: str = ""
    thumbnail: str = ""
    outdated_edit_signature: str | None = None
    mask_signature: str | None = None
    path: str = ""
    model_row: dict[str, Any] | None = None
    model_label_map: str | None = None
    revision: int = 0
    edit_hash: str = ""

    @property
    def identity(self) -> PhotoIdentity:
        """What identifies the photo that `row` describes."""
        thumbnail = "" if self.outdated_edit_signature else self.thumbnail
        if not self.path and (match := _FORMAT_1_SIGNATURE.match(self.file_signature)):
            return PhotoIdentity(self.name, match["path"], "", thumbnail, match["size"])
        return PhotoIdentity(self.name, self.path, self.row.get("content_hash", ""), thumbnail)

    def get_prediction(self) -> Prediction | None:
        """Return the result before any decision, if it is stored."""
        if self.model_label_map is None:
            return None
        return Prediction(self.model_row or self.row, decode_label_map(self.model_label_map))


class Job(NamedTuple):
    """One file to measure.

    Attributes:
        name: The table's `file` column.
        path: The file's absolute path.
        stem: The stem of its mask and overlay.
        previous_record: Its result from an earlier run, if any.
    """

    name: str
    path: Path
    stem: str
    previous_record: Record | None = None

    @property
    def mask_path(self) -> str:
        """The mask's path, relative to the results directory."""
        return get_mask_path(self.stem)

    @property
    def overlay_path(self) -> str:
        """The overlay's path, relative to the results directory."""
        return get_overlay_path(self.stem)


class Task(Protocol):
    """The computation for each file. It is pickled to worker processes, and called from several threads at once."""

    @property
    def identity(self) -> dict[str, Any]:
        """The "models" of run.json. A directory never mixes the results of two identities."""

    @property
    def settings(self) -> dict[str, Any]:
        """The "settings" of run.json, which may change between runs."""

    @property
    def batch_size(self) -> int:
        """The number of jobs per call; more than one means that the task runs on a GPU."""

    @property
    def chosen_bundles(self) -> dict[str, str]:
        """The models that the user named, by role, as a shipped name or an absolute path. They may replace others."""

    def check_models(self) -> None:
        """Raise InputError if the task's models cannot be loaded."""

    def is_current(self, job: Job) -> bool:
        """Return whether the file and the task are as they were for the job's previous record."""

    def compute_content_hash(self, job: Job) -> str:
        """Return the job's `content_hash` column."""

    def write_failure(self, job: Job, reason: str) -> Record:
        """Remove the outputs of a file that cannot be measured, and return its record."""

    def __call__(self, jobs: Sequence[Job]) -> list[Record]:
        """Write the jobs' masks and overlays, and return one record per job, in any order."""


def get_file_signature(path: str | Path) -> str:
    """Return a string that changes whenever the file does; empty if there is no file."""
    try:
        status = os.stat(path)  # noqa: PTH116 (building a Path costs more than the call)
    except OSError:
        return ""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
