"""Interpret the edited masks of a results directory of format version 1."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np

from cupdisc.batch.edited_mask import read_edited_mask
from cupdisc.batch.records import Record, get_file_signature
from cupdisc.data.orientation import read_nontrivial_geometry
from cupdisc.errors import FileError
from cupdisc.measurement.label_map import CroppedLabelMap
from cupdisc.photos.photo import Photo
from cupdisc.photos.reading import read_photo
from cupdisc.results.photo_identity import build_thumbnail_matcher, compute_content_hash, compute_thumbnail


def was_saved_unchanged(record: Record, mask_path: Path) -> bool:
    """Return whether the run that wrote `record` found the model's outline in the edited mask at `mask_path`."""
    return (
        record.row["status"] in ("ok", "review")
        and record.outdated_edit_signature is None
        and f"|{get_file_signature(mask_path)}|" in record.file_signature
    )


def convert_dicom_edit(record: Record, photo_path: Path, mask_path: Path) -> tuple[Record, CroppedLabelMap] | None:
    """Return a record that identifies the photo, and its edit as displayed, for a mirrored, rotated or stretched DICOM.

    Format version 1 ignored that geometry, so its masks and thumbnails show the stored pixels. For any other photo, or
    if the edit is unusable, return None.
    """
    with suppress(FileError, OSError):
        if record.path or not (geometry := read_nontrivial_geometry(photo_path)):
            return None
        photo, label_map = read_photo(photo_path), read_edited_mask(mask_path).label_map
        pixels = np.dstack([photo.to_stored_orientation(plane) for plane in cv2.split(photo.to_array())])
        shows_photo = build_thumbnail_matcher(Photo(cv2.resize(pixels, geometry.stored_size)))
        if label_map and label_map.size == geometry.stored_size and shows_photo(record.identity.thumbnail):
            displayed_label_map = CroppedLabelMap.from_mask(geometry.to_display_grid(label_map.to_mask()))
            assert displayed_label_map
            row = record.row | {"content_hash": compute_content_hash(photo_path)}
            return Record(
                record.name, row, thumbnail=compute_thumbnail(photo), path=str(photo_path)
            ), displayed_label_map
    return None
