"""Read the rows of a results directory, and record decisions about them, one photo at a time."""

from __future__ import annotations

import hashlib
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from cupdisc.batch.decided_rows import describe_size_mismatch
from cupdisc.batch.edits import import_edit
from cupdisc.batch.open_directory import OpenDirectory
from cupdisc.batch.outputs import Outputs, identify_photo
from cupdisc.batch.photo_source import PhotoNotFoundError
from cupdisc.batch.records import Job, Prediction, Record
from cupdisc.batch.shared_directory import SharedDirectory
from cupdisc.errors import FileError, InputError
from cupdisc.measurement.label_map import CroppedLabelMap
from cupdisc.photos.masks import CUP, read_mask
from cupdisc.photos.photo import Photo
from cupdisc.results.checksum import read_edited_file
from cupdisc.results.decisions import Decision, format_time
from cupdisc.results.label_map_codec import decode_label_map, encode_label_map
from cupdisc.results.measurements import MEASUREMENT_COLUMNS, complete_row
from cupdisc.results.run_record import RunRecord

__all__ = ["ConflictError", "PhotoNotFoundError", "PhotoState", "ReviewStore"]

MAX_TEXT_LENGTH = 2000
_MAX_SYNCHRONOUS_ROWS = 300  # above it, a background thread writes the reports
_FLUSH_DELAY_PER_ROW_S = 1e-4  # longer than writing takes, so that the thread is mostly idle
_RETRY_DELAY_S = 5
_LOST_PREDICTION_REASON = "the model's outline is not stored; run the command that wrote this directory again"


class PhotoState(NamedTuple):
    """One photo as the user sees it.

    Attributes:
        row: Every column of `MEASUREMENT_COLUMNS`; None for an empty cell.
        version: Changes with each decision and each new outline. A decision must quote it.
        label_map: The current outline, also of an excluded photo.
        model_label_map: The model's own, if it has one and that is stored.
        rotation_deg: 0, or 90 if `correct` measures the vertical along the x axis of the photo.
        can_undo: Whether there is a decision to take back.
        duplicate_rows: After a decision, the other rows that it changed, because they are the same photo.
    """

    row: dict[str, Any]
    version: str
    label_map: CroppedLabelMap | None
    model_label_map: CroppedLabelMap | None
    rotation_deg: int
    can_undo: bool
    duplicate_rows: Sequence[dict[str, Any]] = ()


class ConflictError(FileError):
    """A photo has changed since the caller read it. `state` is its current state."""

    def __init__(self, state: PhotoState) -> None:
        super().__init__(state.row["file"], "was changed meanwhile, in another tab, an image editor or a new run")
        self.state = state


class ReviewStore:
    """A results directory, for any number of threads. It is locked only during a call, so a run may come between.

    A method that records a decision returns only when that is on disk, and raises only if nothing was recorded:
    `ConflictError` for a stale `version`, `DirectoryBusyError` during a run, `PhotoNotFoundError`, another
    `InputError` for a bad argument, or `OSError`. `name` is always a row's `file`; an unknown one raises KeyError.
    A `note` or `eye` of None keeps the present one.

    Args:
        directory: A results directory of any release.
        photo_directory: Where the photos are, if they have moved.

    Attributes:
        report_error: Why the masks, overlays, table or review page lag behind the decisions, if they do.

    Raises:
        FileError: `directory` is not a results directory, or its last run did not finish.
    """

    def __init__(self, directory: str | Path, photo_directory: str | Path | None = None) -> None:
        self.directory = Path(directory)
        self.report_error: str | None = None
        self._shared = SharedDirectory(self.directory, photo_directory)
        self._flush_lock = threading.Lock()
        self._timer: threading.Timer | None = None
        self._is_closed = False
        with self._shared.open_exclusively() as opened:
            is_stale = opened.has_stale_reports() or opened.list_unapplied_hashes()  # after a killed process
        if is_stale:
            self._flush_or_retry()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def run_record(self) -> RunRecord:
        """The contents of run.json."""
        return self._shared.run_record

    @property
    def photo_directory(self) -> Path | None:
        """The directory that the `photo` column is relative to; None after `cupdisc measure` without photos."""
        return self._shared.photos.directory

    def get_generation(self) -> str:
        """Return a string that changes whenever a run rewrites the directory."""
        return self._shared.get_generation()

    def list_rows(self, columns: Sequence[str]) -> list[dict[str, Any]]:
        """Return `columns`, which are among `MEASUREMENT_COLUMNS`, of all rows in order of `file`; None if empty."""
        if unknown_columns := set(columns) - set(MEASUREMENT_COLUMNS):
            raise InputError(f"the table has no column {min(unknown_columns)!r}")
        stored_columns = list({*columns, "status", "vcdr", "content_hash"} - {"file"})
        with self._shared.open_exclusively() as opened:
            rows = (complete_row(row) for page in opened.journal.iter_row_pages(stored_columns) for row in page)
            return [{column: row[column] for column in columns} for row in rows]

    def get_state(self, name: str) -> PhotoState:
        """Return a photo's state, after measuring its mask if that was edited since the last run."""
        with self._shared.open_exclusively() as opened:
            job, is_changed = self._refresh_job(opened, self._get_job(opened, name))
            state = self._build_state(opened, job)
        if is_changed:
            self._publish_changes()
        return state

    def get_photo_path(self, name: str) -> Path:
        """Return the path of a row's photo, or raise PhotoNotFoundError if that file is missing or another photo."""
        return self._shared.photos.find_path(self._read_record(name))

    def read_photo(self, name: str) -> Photo:
        """Return the photo at `get_photo_path`. The last few are cached, which spares a decision from decoding."""
        return self._shared.photos.read_photo(self._read_record(name))

    def import_edited_masks(self) -> None:
        """Measure all masks that were edited since the last run."""
        with self._shared.open_exclusively() as opened:
            for job in opened.journal.iter_jobs_with_changed_masks():
                if read_edited_file(self.directory / job.mask_path) and opened.journal.get_listed_job(job.name):
                    self._refresh_job(opened, job)
        self.flush()

    def accept(self, name: str, version: str, note: str | None = None, eye: str | None = None) -> PhotoState:
        """Fix the current outline, so that no later model replaces it. A corrected photo stays `corrected`."""

        def accept_outline(decision: Decision, state: PhotoState, photo: Photo | None) -> Decision:
            if state.label_map is None:
                raise FileError(name, "has no outline to accept; draw one, or exclude the photo")
            if decision.outline == "corrected" or (state.row["status"] == "review" and state.row["vcdr"] is None):
                _check_cup(name, state.label_map)
            if not decision.outline:
                decision = decision.replace_outline("accepted", encode_label_map(state.label_map), state.rotation_deg)
            return decision._replace(exclusion_reason="")

        return self._record_decision(name, version, note, eye, accept_outline)

    def correct(
        self,
        name: str,
        version: str,
        mask: np.ndarray | CroppedLabelMap,
        note: str | None = None,
        eye: str | None = None,
        rotation_deg: int | None = None,
    ) -> PhotoState:
        """Replace the outline with `mask`: a label map, or uint8 H×W of 0/1/2 at the photo's displayed size.

        It is measured with `rotation_deg`, 0 or 90, which by default is that of the photo's state.
        """
        if rotation_deg not in (None, 0, 90):
            raise InputError(f"rotation_deg must be 0 or 90, not {rotation_deg!r}")
        label_map = mask if isinstance(mask, CroppedLabelMap) else CroppedLabelMap.from_mask(mask)

        def correct_outline(decision: Decision, state: PhotoState, photo: Photo | None) -> Decision:
            if photo is None:
                raise FileError(name, "has no readable photo to outline")
            if label_map is None:
                raise FileError(name, "the outline is empty; draw the disc and the cup, or exclude the photo")
            if mismatch := describe_size_mismatch(label_map.size, photo):
                raise FileError(name, f"the mask cannot be used: {mismatch}")
            _check_cup(name, label_map)
            rotation = state.rotation_deg if rotation_deg is None else rotation_deg
            decision = decision.replace_outline("corrected", encode_label_map(label_map), rotation)
            return decision._replace(exclusion_reason="")

        return self._record_decision(name, version, note, eye, correct_outline)

    def exclude(
        self, name: str, version: str, reason: str, note: str | None = None, eye: str | None = None
    ) -> PhotoState:
        """Reject a photo for `reason`, which empties its measures."""
        if not (reason := _check_text("reason", reason)):
            raise FileError(name, "an exclusion needs a reason")
        return self._record_decision(
            name, version, note, eye, lambda decision, *_: decision._replace(exclusion_reason=reason)
        )

    def set_eye(self, name: str, version: str, eye: str | None, note: str | None = None) -> PhotoState:
        """Set the eye to "left" or "right", or with None leave it to the model again. The status stays."""
        return self._record_decision(name, version, note, eye or "", lambda decision, *_: decision)

    def undo(self, name: str, version: str) -> PhotoState:
        """Take back the photo's last decision. Repeated, this ends at the model's result."""
        return self._record_decision(name, version, None, None, None)

    def flush(self) -> None:
        """Bring the masks, overlays, table and review page up to date with the decisions."""
        with self._flush_lock, self._shared.keep_open() as opened:
            with self._shared.lock:
                self._apply_decisions(opened)
                is_stale = opened.has_stale_reports()
            if is_stale:
                opened.write_reports(self._shared.lock)
            self.report_error = None

    def close(self) -> None:
        """Stop the background thread, and write what it has not."""
        with self._shared.lock:
            timer, self._timer, self._is_closed = self._timer, None, True
        if timer:
            timer.cancel()
            self.flush()
        with self._flush_lock:  # waits for a flush that has started
            pass

    def _record_decision(
        self,
        name: str,
        version: str,
        note: str | None,
        eye: str | None,
        change_decision: Callable[[Decision, PhotoState, Photo | None], Decision] | None,
    ) -> PhotoState:
        """Store the result of `change_decision`, or with None undo the last decision, and write the outputs."""
        if eye not in (None, "", "left", "right"):
            raise InputError(f'the eye must be "left" or "right", not {eye!r}')
        changes: dict[str, Any] = {"decided_at": format_time()}
        changes |= ({} if eye is None else {"eye": eye}) | ({} if note is None else {"note": _check_text("note", note)})
        with self._shared.open_exclusively() as opened:
            job, is_changed = self._refresh_job(opened, self._get_job(opened, name))
            if is_changed:
                self._schedule_flush(0)
            state = self._build_state(opened, job)
            if state.version != version:
                raise ConflictError(state)
            photo, content_hash = self._read_inputs(job)
            identity = identify_photo(job, content_hash, photo)
            decision = self._shared.writer.find_decision(job, identity, photo, opened.decisions)
            if change_decision:
                decision = change_decision(decision, state, photo)._replace(**changes)
            elif not state.can_undo:
                raise FileError(name, "has no decision to undo")
            self._shared.upgrade_format()
            (opened.decisions.add_revision if change_decision else opened.decisions.undo_revision)(identity, decision)

            outputs = self._build_outputs(opened, job)
            state = self._build_state(opened, job._replace(previous_record=outputs.record))
            try:
                self._write_outputs(opened, job, outputs)
                state = state._replace(duplicate_rows=self._apply_decisions(opened))
            except (OSError, InputError) as error:  # the decision is saved, and a flush writes the rest
                self.report_error = str(error)
                self._schedule_flush(_RETRY_DELAY_S)
                return state
        self._publish_changes()
        return state

    def _apply_decisions(self, opened: OpenDirectory) -> list[dict[str, Any]]:
        """Rewrite the outputs of the photos whose rows lag behind their decisions, and return the new rows."""
        rows = []
        for content_hash in opened.list_unapplied_hashes():
            for stale_job in opened.journal.find_listed_jobs(content_hash):
                job, is_changed = self._refresh_job(opened, stale_job)
                rows += [_get_full_row(_get_record(job))] * is_changed
        opened.mark_decisions_applied()
        return rows

    def _refresh_job(self, opened: OpenDirectory, job: Job) -> tuple[Job, bool]:
        """Record a new edit of the job's mask, and apply its decision. Return the job, and whether its row changed."""
        record = _get_record(job)
        if read_edited_file(self.directory / job.mask_path):
            self._shared.upgrade_format()
            job = job._replace(previous_record=import_edit(self.directory, job, opened.decisions))
            if job.previous_record != record:
                opened.journal.store_records([_get_record(job)])
        revision = opened.decisions.find_decision(record.identity).revision
        if revision != record.revision:
            with suppress(PhotoNotFoundError):  # the next run applies the decision
                new_record = self._write_outputs(opened, job, self._build_outputs(opened, job))
                return job._replace(previous_record=new_record), True
        return job, False

    def _build_state(self, opened: OpenDirectory, job: Job) -> PhotoState:
        record, prediction = _get_record(job), self._get_prediction(job)
        decision = opened.decisions.find_decision(record.identity)
        label_map = decode_label_map(decision.label_map) if decision.outline else prediction.label_map
        rotations = (record.row.get("rotation_deg"), decision.rotation_deg, prediction.row.get("rotation_deg"), 0)
        rotation_deg = next(rotation for rotation in rotations if rotation is not None)
        description = f"{decision.revision} {record.row['status']} {rotation_deg} {encode_label_map(label_map)}"
        return PhotoState(
            _get_full_row(record),
            hashlib.sha256(description.encode()).hexdigest()[:16],
            label_map,
            prediction.label_map,
            rotation_deg,
            can_undo=decision.previous_revision is not None,
        )

    def _get_prediction(self, job: Job) -> Prediction:
        """Return the stored prediction or, for a record of format version 1 or from the table, what is left of it."""
        record, mask_path = _get_record(job), self.directory / job.mask_path
        if prediction := record.get_prediction():
            return prediction
        is_model_row = not record.model_row and record.row["status"] not in ("accepted", "corrected", "excluded")
        if is_model_row and not read_edited_file(mask_path):
            with suppress(FileError):
                label_map = CroppedLabelMap.from_mask(read_mask(mask_path)) if "mask" in record.row else None
                return Prediction(record.row, label_map)
        row = _get_full_row(record)
        kept_values = {column: row[column] for column in ("eye", "rotation_deg")} | {"photo": record.row.get("photo")}
        placeholder = {"status": "no_disc", "reason": _LOST_PREDICTION_REASON, "model_vcdr": row["model_vcdr"]}
        return Prediction(placeholder | kept_values, is_lost=True)

    def _read_inputs(self, job: Job) -> tuple[Photo | None, str]:
        """Return the job's photo, or None if it was measured without one, and its content hash."""
        record = _get_record(job)
        photo = self._shared.photos.read_photo(record) if "overlay" in record.row else None
        if photo is None and record.thumbnail:  # format version 1 drew no overlay for an unusable edit
            with suppress(FileError):
                photo = self._shared.photos.read_photo(record)
        return photo, record.identity.content_hash or self._shared.photos.compute_content_hash(
            record, self._get_prediction(job).label_map
        )

    def _build_outputs(self, opened: OpenDirectory, job: Job) -> Outputs:
        photo, content_hash = self._read_inputs(job)
        return self._shared.writer.build_outputs(job, content_hash, photo, self._get_prediction(job), opened.decisions)

    def _write_outputs(self, opened: OpenDirectory, job: Job, outputs: Outputs) -> Record:
        previous_record = _get_record(job)
        file_signature = previous_record.file_signature if previous_record.path else ""
        record = self._shared.writer.write_files(job, outputs)._replace(file_signature=file_signature)
        opened.store_records([record])
        return record

    def _publish_changes(self) -> None:
        if self._shared.row_count <= _MAX_SYNCHRONOUS_ROWS:
            self._flush_or_retry()
        else:
            self._schedule_flush(self._shared.row_count * _FLUSH_DELAY_PER_ROW_S)

    def _schedule_flush(self, delay_s: float) -> None:
        def run_flush() -> None:
            with self._shared.lock:
                if self._is_closed:
                    return
                self._timer = None
            self._flush_or_retry()

        with self._shared.lock:
            if self._timer is None:
                self._timer = threading.Timer(delay_s, run_flush)
                self._timer.daemon = True
                self._timer.start()

    def _flush_or_retry(self) -> None:
        try:
            self.flush()
        except (OSError, InputError) as error:
            self.report_error = str(error)
            self._schedule_flush(_RETRY_DELAY_S)

    def _read_record(self, name: str) -> Record:
        with self._shared.open_exclusively() as opened:
            return _get_record(self._get_job(opened, name))

    @staticmethod
    def _get_job(opened: OpenDirectory, name: str) -> Job:
        if (job := opened.journal.get_listed_job(name)) is None:
            raise KeyError(name)
        return job


def _get_record(job: Job) -> Record:
    assert job.previous_record  # every listed file has one
    return job.previous_record


def _get_full_row(record: Record) -> dict[str, Any]:
    return complete_row(dict.fromkeys(MEASUREMENT_COLUMNS) | record.row | {"file": record.name})


def _check_cup(name: str, label_map: CroppedLabelMap) -> None:
    if not (label_map.labels == CUP).any():
        raise FileError(name, "the outline has no cup; draw one, however small")


def _check_text(parameter: str, text: str) -> str:
    if len(text) > MAX_TEXT_LENGTH:
        raise InputError(f"the {parameter} has {len(text)} characters; the limit is {MAX_TEXT_LENGTH}")
    return text.encode(errors="replace").decode().strip()  # SQLite rejects lone surrogates
