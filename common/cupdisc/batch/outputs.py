"""Write one file's mask and overlay. The user's decision takes precedence over the computed result."""

from __future__ import annotations

from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from cupdisc.batch.decided_rows import apply_decision, flag_replaced_photo
from cupdisc.batch.edits import apply_edit, compute_edit_hash, is_edit_recorded
from cupdisc.batch.records import Job, Prediction, Record, get_file_signature
from cupdisc.files import write_atomically
from cupdisc.measurement.label_map import CroppedLabelMap
from cupdisc.photos.photo import Photo
from cupdisc.results.archive import archive_edited_mask
from cupdisc.results.checksum import read_edited_file, write_mask_with_checksum
from cupdisc.results.decisions import Decision, DecisionLog
from cupdisc.results.label_map_codec import encode_label_map
from cupdisc.results.overlay import render_overlay_jpeg
from cupdisc.results.photo_identity import PhotoIdentity, compute_thumbnail


class Outputs(NamedTuple):
    """A file's record, and all that `OutputWriter.write_files` needs.

    Attributes:
        record: Complete but for its signatures.
        photo: The photo to draw the overlay on, if any.
        label_map: The outline that the row measures, if any.
        edited_file: What the mask's path must hold instead of `label_map`, if the outline came from an editor.
    """

    record: Record
    photo: Photo | None
    label_map: CroppedLabelMap | None
    edited_file: bytes | None


class OutputWriter(NamedTuple):
    """Writes the outputs of single files, in any process.

    Attributes:
        output_directory: The results directory, which the run has locked.
        mm_per_pixel: The scale at which to measure a decided outline; by default the photo's.
        inputs_are_photos: False if the files are masks, of which several may share a photo.
    """

    output_directory: Path
    mm_per_pixel: float | None
    inputs_are_photos: bool = True

    def write_outputs(self, job: Job, content_hash: str, photo: Photo | None, prediction: Prediction) -> Record:
        """Write the mask and overlay of a file, and return its record. See `build_outputs` for the arguments."""
        with closing(DecisionLog(self.output_directory)) as decisions:
            outputs = self.build_outputs(job, content_hash, photo, prediction, decisions)
        return self.write_files(job, outputs)

    def write_failure(self, job: Job, content_hash: str, reason: str) -> Record:
        """Delete the overlay and unedited mask of a file that cannot be measured, and return its record."""
        return self.write_outputs(job, content_hash, None, Prediction({"status": "unreadable", "reason": reason}))

    def find_decision(self, job: Job, identity: PhotoIdentity, photo: Photo | None, decisions: DecisionLog) -> Decision:
        """Return the decision about a file. Images are compared only if the file is new or has changed."""
        is_unchanged = job.previous_record and job.previous_record.identity.content_hash == identity.content_hash
        return decisions.find_decision(identity, None if is_unchanged else photo, self.inputs_are_photos)

    def build_outputs(
        self, job: Job, content_hash: str, photo: Photo | None, prediction: Prediction, decisions: DecisionLog
    ) -> Outputs:
        """Apply the user's decision about a file to its prediction, and write nothing.

        Args:
            job: The file.
            content_hash: Its `content_hash` column.
            photo: Its photo; without one, there is no overlay.
            prediction: Its computed result.
            decisions: The directory's.
        """
        identity = identify_photo(job, content_hash, photo)
        decision = self.find_decision(job, identity, photo, decisions)
        mask_path = self.output_directory / job.mask_path
        edited_file = read_edited_file(mask_path)
        is_recorded = edited_file is None or is_edit_recorded(edited_file, job.previous_record, decision)
        if prediction.row["status"] != "unreadable":  # else the file stays, until it is known whose mask it is
            # An edit that is not recorded was made during this run or before the first, and the next run records it.
            edited_decision = None if is_recorded else apply_edit(decision, mask_path, prediction.label_map)
            decision, is_recorded = edited_decision or decision, edited_decision is None
            edited_file = decision.edited_file

        row, label_map = apply_decision(prediction, decision, photo, self.mm_per_pixel)
        if not decision.revision and decision.is_blank and decisions.has_decision_on_replaced_photo(identity):
            row = flag_replaced_photo(row)
        row |= {
            "mask": job.mask_path if label_map else None,
            "overlay": job.overlay_path if photo else None,
            "photo": prediction.row.get("photo"),
            "content_hash": content_hash or None,
        }
        is_model_row = decision == Decision() and row.get("reason") == prediction.row.get("reason")
        record = Record(
            job.name,
            _drop_empty_values(row),
            thumbnail=identity.thumbnail,
            path=identity.path,
            model_row=None if is_model_row else _drop_empty_values(prediction.row),
            model_label_map=None if prediction.is_lost else encode_label_map(prediction.label_map),
            revision=decision.revision,
            edit_hash=compute_edit_hash(edited_file) if is_recorded else "",
        )
        return Outputs(record, photo, label_map, edited_file)

    def write_files(self, job: Job, outputs: Outputs) -> Record:
        """Write the job's mask and overlay, and return its record. A superseded edited mask is archived."""
        mask_path, overlay_path = self.output_directory / job.mask_path, self.output_directory / job.overlay_path
        mask_signature, existing_edit = get_file_signature(mask_path), read_edited_file(mask_path)
        if existing_edit is None or existing_edit != outputs.edited_file:
            if existing_edit:
                archive_edited_mask(self.output_directory, job.stem, existing_edit)
            if outputs.edited_file:
                with write_atomically(mask_path) as temporary_path:
                    temporary_path.write_bytes(outputs.edited_file)
            else:
                write_mask_with_checksum(mask_path, outputs.label_map)
            mask_signature = get_file_signature(mask_path)
        if outputs.photo:
            with write_atomically(overlay_path) as temporary_path:
                temporary_path.write_bytes(render_overlay_jpeg(outputs.photo, outputs.label_map, outputs.record.row))
        else:
            overlay_path.unlink(missing_ok=True)
        is_recorded = outputs.edited_file is None or outputs.record.edit_hash
        return outputs.record._replace(mask_signature=mask_signature if is_recorded else None)


def identify_photo(job: Job, content_hash: str, photo: Photo | None) -> PhotoIdentity:
    """Return the identity of the job's file as it is now, given its hash and its photo, if any."""
    file_size = get_file_signature(job.path).partition(" ")[0]
    return PhotoIdentity(job.name, str(job.path), content_hash, compute_thumbnail(photo) if photo else "", file_size)


def _drop_empty_values(row: dict[str, object]) -> dict[str, object]:
    return {column: value for column, value in row.items() if value is not None}
