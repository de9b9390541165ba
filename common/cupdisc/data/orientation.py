"""Bringing a mask that was drawn on a photo's stored pixels onto the grid of the displayed photo."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import ExifTags, Image

from cupdisc.errors import FileError
from cupdisc.photos.formats import detect_file_format
from cupdisc.photos.photo import Photo

if TYPE_CHECKING:
    from cupdisc.photos.dicom_header import DicomGeometry


def to_display_grid(mask: np.ndarray, mask_path: Path, photo_path: Path, drawn_on: str | None) -> np.ndarray:
    """Return the uint8 H×W `mask` as its photo is displayed, after an EXIF orientation or a DICOM header's geometry.

    Args:
        mask: as its file gives it.
        mask_path: that file. If it has an EXIF orientation of its own, that has been applied.
        photo_path: the photo.
        drawn_on: "displayed" or "stored", for a mask whose size does not reveal which; None makes that an error.
    """
    if geometry := read_nontrivial_geometry(photo_path):
        orientation, stored_size, square_size = geometry.orientation, geometry.stored_size, geometry.square_size
    else:
        orientation, stored_size = _read_exif_orientation(photo_path)
        square_size = stored_size
        if orientation == 1 or _read_exif_orientation(mask_path)[0] != 1:
            return mask
    if stored_size != (square_size[::-1] if orientation >= 5 else square_size):
        drawn_on = "stored" if mask.shape[::-1] == stored_size else "displayed"
    if drawn_on is None:
        raise FileError(
            photo_path,
            f"its header rotates or mirrors it, and the size of {mask_path} does not show whether that was drawn "
            "before or after; give --drawn-on stored or --drawn-on displayed",
        )
    if drawn_on == "displayed" or mask.shape[::-1] != stored_size:
        return mask
    if geometry:
        return geometry.to_display_grid(mask)
    return np.ascontiguousarray(Photo(mask, orientation=orientation).to_display_orientation(mask))


def read_stored_size(photo_path: Path) -> tuple[int, int] | None:
    """Return the stored (width, height) of a photo that is displayed otherwise than it is stored, or else None."""
    if geometry := read_nontrivial_geometry(photo_path):
        return geometry.stored_size
    orientation, stored_size = _read_exif_orientation(photo_path)
    return None if orientation == 1 else stored_size


def read_nontrivial_geometry(photo_path: Path) -> DicomGeometry | None:
    """Return the geometry of a DICOM file that is rotated, mirrored or stretched for display, or else None."""
    if detect_file_format(photo_path) != "DICOM":
        return None
    from cupdisc.photos.dicom_header import read_dicom_geometry

    geometry = read_dicom_geometry(photo_path)
    is_trivial = geometry is None or (geometry.orientation == 1 and geometry.stored_size == geometry.square_size)
    return None if is_trivial else geometry


def _read_exif_orientation(path: Path) -> tuple[int, tuple[int, int]]:
    """Return a file's EXIF orientation (1 is upright) and its stored (width, height)."""
    try:
        with Image.open(path) as image:
            # Without this test, Pillow decodes a whole PNG to look for a tag behind its pixels.
            has_tags = image.format != "PNG" or "exif" in image.info
            orientation = image.getexif().get(ExifTags.Base.Orientation, 1) if has_tags else 1
            is_transposed = image.format == "TIFF" and orientation in range(5, 9)  # Pillow gives the displayed size
            size = (image.height, image.width) if is_transposed else image.size
            return (orientation if orientation in range(1, 9) else 1), size
    except OSError:  # DICOM, NIfTI and annotation files have no such tag
        return 1, (0, 0)
