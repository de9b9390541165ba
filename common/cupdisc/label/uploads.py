"""Check the photos and labels that a client uploads, before MONAI Label stores them."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK

from cupdisc.errors import FileError, InputError, UnreadableFileError
from cupdisc.label.datastore import FILE_PATTERNS
from cupdisc.photos.formats import is_nifti_path, is_volume_path
from cupdisc.photos.masks import BACKGROUND, CUP, RIM, read_mask_values, write_mask
from cupdisc.photos.photo import Photo
from cupdisc.photos.reading import read_checked_photo, read_photo

_SEGMENT_VALUES = {"rim": RIM, "cup": CUP}
_UNKNOWN_SEGMENT = 255
_THUMBNAIL_SIZE_PX = 128
_MAX_DECODER_DIFFERENCE = 8  # grey levels, between ITK's decoding of a JPEG and ours


def check_uploaded_photo(path: Path, image_id: str, existing_path: Path | None) -> None:
    """Raise InputError unless the upload at `path` can be stored as `image_id`, or is the photo of that id already.

    Args:
        path: the uploaded file, with the suffix that the client gave it.
        image_id: the name without a suffix, under which to store it.
        existing_path: the photo that has this id, if any.
    """
    suffix = next((pattern[1:] for pattern in FILE_PATTERNS if path.name.endswith(pattern[1:])), None)
    if suffix is None:
        raise FileError(path, "upload a photo as JPEG, PNG, TIFF, BMP or .nii.gz")
    if not image_id or image_id.startswith(".") or suffix in image_id or set(image_id) & set("/\\:\0"):
        raise InputError(f"the id {image_id!r} must be a file name without a directory and without {suffix}")
    photo = read_checked_photo(path)
    if existing_path and not _has_same_pixels(photo, read_photo(existing_path)):
        raise InputError(f"the id {image_id!r} belongs to a different photo, {existing_path.name}; use another id")


def prepare_label(path: Path, photo_path: Path, segments: Any = None) -> Path:
    """Check a submitted label against its photo, and return the file to store.

    That is `path`, unless another program would misread it without the request or the photo's EXIF orientation.
    Then it is a PNG beside `path`, in the photo's display orientation.

    Args:
        path: a PNG of the displayed photo, or a volume on the grid of its stored pixels.
        photo_path: the label's photo.
        segments: Slicer's `label_info`: a `name` for each value of a volume, from 1 up.

    Raises:
        InputError: the label is a stack, has another size than the photo, or holds values other than rim and cup.
    """
    photo = read_photo(photo_path)
    if is_volume_path(path):
        values = _read_volume_label(path, photo_path, photo)
        mask = photo.to_display_orientation(_renumber_segments(values, segments))
    else:
        mask = values = read_mask_values(path)
        _check_size(path, values.shape[1::-1], photo.size, photo_path)
    if mask.ndim != 2 or mask.min() < BACKGROUND or mask.max() > CUP:
        raise FileError(path, "a label must hold only 0 (background), 1 (rim) and 2 (cup); remove any other segment")
    is_storable = is_nifti_path(path) or path.suffix.lower() == ".png"
    with suppress(UnreadableFileError):  # the affine of an uploaded photo may be one that a mask alone may not have
        if is_storable and np.array_equal(mask, values) and np.array_equal(mask, read_mask_values(path)):
            return path
    png_path = path.with_name("converted.png")
    write_mask(png_path, np.ascontiguousarray(mask))
    return png_path


def _read_volume_label(path: Path, photo_path: Path, photo: Photo) -> np.ndarray:
    """Return the H×W values of a one-slice volume, on the grid of the photo's stored pixels."""
    reader = SimpleITK.ImageFileReader()
    reader.SetFileName(str(path))
    try:
        reader.ReadImageInformation()
        width, height, *other_extents = reader.GetSize()
        if (slice_count := int(np.prod(other_extents)) * reader.GetNumberOfComponents()) > 1:
            raise FileError(
                path,
                f"the label has {slice_count} slices or layers, but {photo_path.name} is one photo. Slicer stacks "
                "numbered photos: open the photo with Next Sample, or with Single File in Add Data's options",
            )
        stored_size = photo.to_stored_orientation(np.broadcast_to(0, photo.size[::-1])).shape[::-1]
        if is_nifti_path(path) and not is_nifti_path(photo_path):
            values = read_mask_values(path)
            _check_size(path, values.shape[::-1], stored_size, photo_path)
            return values
        _check_size(path, (width, height), stored_size, photo_path)
        return SimpleITK.GetArrayFromImage(reader.Execute()).reshape(height, width)
    except RuntimeError as error:
        raise FileError(path, "cannot be read as a volume") from error


def _check_size(path: Path, size: tuple[int, ...], expected_size: tuple[int, ...], photo_path: Path) -> None:
    if size != expected_size:
        actual, expected = ("×".join(map(str, extents)) for extents in (size, expected_size))
        raise FileError(path, f"the label is {actual} pixels, but {photo_path.name} is {expected}")


def _renumber_segments(values: np.ndarray, segments: Any) -> np.ndarray:
    """Give each named segment its own value. Slicer numbers segments in the order of its list, which users change."""
    is_valid = isinstance(segments, list) and all(isinstance(segment, dict) for segment in segments)
    names = [str(segment.get("name")).strip().lower() for segment in segments] if is_valid else []
    if not _SEGMENT_VALUES.keys() & names:
        return values
    renumbered = np.where(values == BACKGROUND, BACKGROUND, _UNKNOWN_SEGMENT).astype(np.uint8)
    for value, name in enumerate(names, 1):
        renumbered[values == value] = _SEGMENT_VALUES.get(name, _UNKNOWN_SEGMENT)
    return renumbered


def _has_same_pixels(first: Photo, second: Photo) -> bool:
    """Compare the stored pixels, because a volume that Slicer has saved has lost the EXIF orientation."""
    first_green, second_green = (
        photo.to_stored_orientation(photo.view(photo.box, _THUMBNAIL_SIZE_PX)[..., 1]).astype(int)
        for photo in (first, second)
    )
    has_same_size = sorted(first.size) == sorted(second.size)
    return has_same_size and abs(first_green - second_green).max() <= _MAX_DECODER_DIFFERENCE
