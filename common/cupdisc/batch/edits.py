"""Turn the masks that a user has edited or deleted into decisions, before anything can overwrite them."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from pathlib import Path

from cupdisc.batch.edited_mask import PAINT_ADVICE, read_edited_mask
from cupdisc.batch.format_1_edits import convert_dicom_edit, was_saved_unchanged
from cupdisc.batch.records import Job, Record
from cupdisc.errors import FileError
from cupdisc.measurement.label_map import CroppedLabelMap
from cupdisc.results.checksum import read_edited_file, write_mask_with_checksum
from cupdisc.results.decisions import Decision, DecisionLog, format_time
from cupdisc.results.label_map_codec import decode_label_map, encode_label_map, is_same_label_map

_NO_EFFECT_ERROR = f"the strokes change neither outline; {PAINT_ADVICE}, in whole areas, or delete the file"


def compute_edit_hash(edited_file: bytes | None) -> str:
    """Return the `Record.edit_hash` of a file's bytes; empty for None."""
    return hashlib.sha256(edited_file).hexdigest() if edited_file else ""


def is_edit_recorded(edited_file: bytes, record: Record | None, decision: Decision) -> bool:
    """Return whether the decisions hold `edited_file`, given its path's last `record` and its photo's `decision`."""
    return edited_file == decision.edited_file or bool(record and record.edit_hash == compute_edit_hash(edited_file))


def apply_edit(decision: Decision, mask_path: Path, model_label_map: CroppedLabelMap | None) -> Decision | None:
    """Return `decision` with the outline of the edited mask at `mask_path`; None if that was saved unchanged.

    Args:
        decision: The photo's decision so far.
        mask_path: An edited mask.
        model_label_map: The model's outline, which the file held unless `decision` has one.
    """
    edited_file, edit_time = mask_path.read_bytes(), format_time(mask_path.stat().st_mtime)
    label_map, error = None, ""
    try:
        label_map, is_exact = read_edited_mask(mask_path)
    except FileError as read_error:
        error = read_error.reason
    else:
        is_model_outline = is_same_label_map(label_map, model_label_map)
        is_unchanged = is_same_label_map(label_map, decode_label_map(decision.label_map))
        if is_exact and (is_unchanged if decision.outline else is_model_outline):
            return None
        if is_exact and is_model_outline:
            return decision.replace_outline("")._replace(decided_at=edit_time)
        if not is_exact and (is_model_outline or (is_unchanged and not decision.edited_file)):
            label_map, error = None, _NO_EFFECT_ERROR
    return decision.replace_outline("corrected", encode_label_map(label_map))._replace(
        edited_file=edited_file, edit_error=error, exclusion_reason="", decided_at=edit_time
    )


def import_edit(output_directory: Path, job: Job, decisions: DecisionLog) -> Record:
    """Record a new edit of the job's mask as a decision about the photo that the mask was written for.

    Args:
        output_directory: A locked results directory.
        job: A file with a previous record.
        decisions: The directory's.

    Returns:
        The previous record, updated. Its row does not reflect the edit yet.
    """
    record, mask_path = job.previous_record, output_directory / job.mask_path
    assert record
    edited_file, identity = read_edited_file(mask_path), record.identity
    is_unreadable = (record.model_row or record.row)["status"] == "unreadable"
    is_identified = record.thumbnail or (identity.content_hash and not is_unreadable)
    if edited_file is None or not is_identified:
        return record
    decision = decisions.get_linked_decision(identity)
    if not is_edit_recorded(edited_file, record, decision):
        if was_saved_unchanged(record, mask_path):
            write_mask_with_checksum(mask_path, read_edited_mask(mask_path).label_map)
            return record
        model_label_map = decode_label_map(record.model_label_map or "")
        if converted := convert_dicom_edit(record, job.path, mask_path):
            record, label_map = converted
            decision = decisions.get_linked_decision(record.identity)
            decision = decision.replace_outline("corrected", encode_label_map(label_map))
            decisions.add_revision(
                record.identity, decision._replace(decided_at=format_time(mask_path.stat().st_mtime))
            )
        elif edited_decision := apply_edit(decision, mask_path, model_label_map):
            decisions.add_revision(identity, edited_decision)
        elif not decision.outline:
            write_mask_with_checksum(mask_path, model_label_map)  # so that it cannot outlive its model as an edit
            return record
    return record._replace(edit_hash=compute_edit_hash(edited_file))


def withdraw_deleted_edit(
    output_directory: Path, job: Job, decisions: DecisionLog, compute_content_hash: Callable[[Job], str]
) -> None:
    """Give a photo the model's outline back if the user has deleted its edited mask. This can be undone.

    Args:
        output_directory: A locked results directory.
        job: A file with a previous record.
        decisions: The directory's.
        compute_content_hash: The task's. Deleting the mask under a photo's former name withdraws nothing.
    """
    record = job.previous_record
    if not (record and record.edit_hash) or read_edited_file(output_directory / job.mask_path):
        return
    decision = decisions.get_linked_decision(record.identity)
    if (
        compute_edit_hash(decision.edited_file) == record.edit_hash
        and compute_content_hash(job) == record.identity.content_hash
    ):
        decisions.add_revision(record.identity, decision.replace_outline("")._replace(decided_at=format_time()))
