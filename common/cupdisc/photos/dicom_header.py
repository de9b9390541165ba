"""Read a DICOM header. Patient details leave this module only through `read_dicom_identity`."""

from __future__ import annotations

import datetime
import io
import math
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import cv2
import numpy as np
import pydicom
from pydicom import Dataset, uid

from cupdisc.errors import InputError, UnreadableFileError
from cupdisc.photos.formats import detect_file_format
from cupdisc.photos.photo import Photo

CORRUPT_MESSAGE = "the DICOM file is truncated or corrupt"
_PREAMBLE_BYTES, _PREFIX = 128, b"DICM"
_EYES = {"L": "left", "R": "right", "OS": "left", "OD": "right", "LEFT": "left", "RIGHT": "right"}
# Patient Orientation names the directions of the stored x and y axes. A fundus is displayed as L\F: x runs to the
# patient's left, and y to the feet. Each value is the EXIF orientation that displays it so.
_EXIF_ORIENTATIONS = {"LF": 1, "RF": 2, "RH": 3, "LH": 4, "FL": 5, "FR": 6, "HR": 7, "HL": 8}
_ASPECT_RATIO_KEYWORDS = ("ImagerPixelSpacing", "NominalScannedPixelSpacing", "PixelAspectRatio")
_MAX_ASPECT_RATIO = 8
_SQUARE_TOLERANCE = 0.01
# The content date of an exported copy may be that of the export, so it comes last.
_DATE_KEYWORDS = ("AcquisitionDateTime", "AcquisitionDate", "StudyDate", "SeriesDate", "ContentDate")


class DicomIdentity(NamedTuple):
    """Whose eye a DICOM photo shows, and when. A field is None if the header lacks it or it is invalid."""

    patient_id: str | None
    eye: str | None
    acquisition_date: datetime.date | None


class DicomGeometry(NamedTuple):
    """How the stored pixels of a DICOM file become the displayed photo.

    Attributes:
        stored_size: Columns and Rows.
        square_size: The width and height after stretching to square pixels, before `orientation`.
        orientation: The EXIF orientation, 1 to 8, that is equivalent to Patient Orientation.
        mm_per_pixel: The side of a square pixel, if the header has a Pixel Spacing.
    """

    stored_size: tuple[int, int]
    square_size: tuple[int, int]
    orientation: int
    mm_per_pixel: float | None

    def to_display_grid(self, mask: np.ndarray) -> np.ndarray:
        """Return the uint8 Rows×Columns `mask`, drawn on the stored pixels, on the grid of the displayed photo."""
        stretched = cv2.resize(mask, self.square_size, interpolation=cv2.INTER_NEAREST_EXACT)
        return np.ascontiguousarray(Photo(stretched, orientation=self.orientation).to_display_orientation(stretched))


def read_dicom_identity(path: str | os.PathLike[str]) -> DicomIdentity | None:
    """Return the patient id, eye and date of a DICOM file without decoding its pixels, or None for another format.

    Call it only on the user's explicit request, because the result identifies a patient.

    Raises:
        UnreadableFileError: The file cannot be opened, or its header is corrupt.
    """
    with _open_header(path) as header:
        if header is None:
            return None
        patient_id = header.get("PatientID") or ""
        # pydicom splits a value at each backslash.
        patient_id = patient_id if isinstance(patient_id, str) else "\\".join(patient_id)
        return DicomIdentity(patient_id.strip() or None, get_eye(header), _get_acquisition_date(header))


def read_dicom_geometry(path: str | os.PathLike[str]) -> DicomGeometry | None:
    """Return the geometry of a DICOM file without decoding its pixels, or None for another format.

    Raises:
        UnreadableFileError: The file cannot be opened, or its header is corrupt.
    """
    with _open_header(path) as header:
        return None if header is None else get_geometry(header)


def read_dataset(file: BinaryIO, *, stop_before_pixels: bool = False) -> Dataset:
    """Parse a DICOM `file` from its start. It may lack the preamble, the "DICM" prefix and the file meta group."""
    file.seek(0)
    if file.read(len(_PREFIX)) == _PREFIX:  # pydicom accepts the prefix only after a preamble
        file = io.BytesIO(bytes(_PREAMBLE_BYTES) + _PREFIX + file.read())
    file.seek(0)
    dataset = pydicom.dcmread(file, stop_before_pixels=stop_before_pixels, force=True)
    if not dataset.file_meta.get("TransferSyntaxUID"):
        is_implicit, is_little_endian = dataset.original_encoding
        explicit_syntax = uid.ExplicitVRLittleEndian if is_little_endian else uid.ExplicitVRBigEndian
        dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if is_implicit else explicit_syntax
    return dataset


@contextmanager
def hide_parser_errors() -> Iterator[None]:
    """Replace pydicom's errors by an InputError, because they quote the header, which may hold patient details."""
    try:
        yield
    except InputError, MemoryError:
        raise
    except Exception:
        raise InputError(CORRUPT_MESSAGE) from None


def get_eye(header: Dataset) -> str | None:
    """Return "left" or "right", or None if the header names no single eye."""
    return _EYES.get(get_laterality(header))


def get_laterality(header: Dataset) -> str:
    """Return the laterality code of the image, else of its frame, else of its series. "B" means both eyes."""
    values = (
        header.get("ImageLaterality"),
        *_iter_frame_values(header, "FrameAnatomySequence", "FrameLaterality"),
        header.get("Laterality"),
    )
    return next((str(value).strip().upper() for value in values if value), "")


def get_geometry(header: Dataset) -> DicomGeometry:
    """Return the geometry that `header` describes. The axis with the longer pixel side is stretched."""
    spacings = (*_iter_frame_values(header, "PixelMeasuresSequence", "PixelSpacing"), header.get("PixelSpacing"))
    spacing = next(filter(None, map(_parse_positive_pair, spacings)), None)
    # A spacing at the detector is not one on the retina, so these give only the shape of a pixel.
    pairs = (spacing, *(_parse_positive_pair(header.get(keyword)) for keyword in _ASPECT_RATIO_KEYWORDS))
    ratios = (pair[0] / pair[1] for pair in pairs if pair)
    # 1\1 is a common placeholder, so it does not override another attribute.
    ratio = next((ratio for ratio in ratios if abs(ratio - 1) > _SQUARE_TOLERANCE), 1.0)
    if not 1 / _MAX_ASPECT_RATIO <= ratio <= _MAX_ASPECT_RATIO:
        raise InputError(
            f"the DICOM header gives a pixel aspect ratio of {ratio:.3g}, beyond the limit of {_MAX_ASPECT_RATIO} to 1"
        )
    width, height = int(header.Columns), int(header.Rows)
    is_consistent = spacing and math.isclose(spacing[0] / spacing[1], ratio, rel_tol=_SQUARE_TOLERANCE)
    directions = "".join(direction[:1] for direction in header.get("PatientOrientation") or ())
    return DicomGeometry(
        stored_size=(width, height),
        square_size=(round(width * max(1, 1 / ratio)), round(height * max(1, ratio))),
        orientation=_EXIF_ORIENTATIONS.get(directions.upper(), 1),
        mm_per_pixel=spacing[ratio > 1] if spacing and is_consistent else None,
    )


@contextmanager
def _open_header(path: str | os.PathLike[str]) -> Iterator[Dataset | None]:
    """Yield the header, or None if `path` is not DICOM. pydicom parses lazily, so errors of the body are handled."""
    try:
        if detect_file_format(Path(path)) != "DICOM":
            yield None
            return
        with Path(path).open("rb") as file, hide_parser_errors():
            yield read_dataset(file, stop_before_pixels=True)
    except OSError as error:
        raise UnreadableFileError(path, f"the file cannot be read ({error.strerror})") from error
    except InputError as error:
        raise UnreadableFileError(path, str(error)) from None


def _iter_frame_values(header: Dataset, sequence_keyword: str, keyword: str) -> Iterator[Any]:
    """Yield the values of `keyword` in the functional group `sequence_keyword`, the per-frame one first."""
    for groups_keyword in ("PerFrameFunctionalGroupsSequence", "SharedFunctionalGroupsSequence"):
        for group in header.get(groups_keyword) or ():
            for item in group.get(sequence_keyword) or ():
                yield item.get(keyword)


def _parse_positive_pair(values: Any) -> tuple[float, float] | None:
    """Return the vertical and horizontal value of a spacing or an aspect ratio, or None unless both are positive."""
    try:
        vertical, horizontal = map(float, values)
    except TypeError, ValueError:
        return None
    return (vertical, horizontal) if 0 < vertical < math.inf and 0 < horizontal < math.inf else None


def _get_acquisition_date(header: Dataset) -> datetime.date | None:
    for keyword in _DATE_KEYWORDS:
        if match := re.match(r"(\d{4})[.-]?(\d\d)[.-]?(\d\d)", str(header.get(keyword) or "")):
            with suppress(ValueError):
                return datetime.date(*map(int, match.groups()))
    return None
