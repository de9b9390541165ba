"""Read DICOM photos. Only the pixels, their geometry and the eye leave this module."""

from __future__ import annotations

from typing import BinaryIO

import cv2
import numpy as np
from pydicom import Dataset, uid
from pydicom.encaps import get_frame
from pydicom.pixels import apply_color_lut, pixel_array

from cupdisc.errors import InputError
from cupdisc.photos.codestreams import DecodedFrame, decode_codestream
from cupdisc.photos.defects import BOTH_EYES_DEFECT, TWO_COLOUR_DEFECT, find_channel_defects
from cupdisc.photos.dicom_header import (
    CORRUPT_MESSAGE,
    get_eye,
    get_geometry,
    get_laterality,
    hide_parser_errors,
    read_dataset,
)
from cupdisc.photos.photo import Photo
from cupdisc.photos.pixels import check_image_size, convert_to_rgb

_JPEG_XL_SYNTAXES = ("1.2.840.10008.1.2.4.110", "1.2.840.10008.1.2.4.111", "1.2.840.10008.1.2.4.112")
_CODESTREAM_SYNTAXES = (
    *uid.JPEGTransferSyntaxes,
    *uid.JPEGLSTransferSyntaxes,
    *(uid.JPEG2000Lossless, uid.JPEG2000, uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K),
    *_JPEG_XL_SYNTAXES,
)
_SUPPORTED_SYNTAXES = (*uid.UncompressedTransferSyntaxes, uid.RLELossless, *_CODESTREAM_SYNTAXES)
_PHOTOMETRIC_INTERPRETATIONS = (
    *("MONOCHROME1", "MONOCHROME2", "PALETTE COLOR", "RGB"),
    *("YBR_FULL", "YBR_FULL_422", "YBR_ICT", "YBR_RCT", "XYB"),
)


def read_dicom(file: BinaryIO) -> Photo:
    """Return the photo in a single-frame DICOM `file`, or raise an InputError that quotes nothing of the patient."""
    with hide_parser_errors():
        header = read_dataset(file, stop_before_pixels=True)
        _check_header(header)
        geometry = get_geometry(header)
        check_image_size(*geometry.square_size)
        has_pixel_element = bool(file.read(1))  # the parser stopped at that element, or at the end of the file
        dataset = read_dataset(file)
        if not any(keyword in dataset for keyword in ("PixelData", "FloatPixelData", "DoubleFloatPixelData")):
            raise InputError(CORRUPT_MESSAGE if has_pixel_element else "the DICOM file has a header but no pixel data")
        pixels = _decode_rgb_pixels(dataset)
        if pixels.shape[1::-1] != geometry.stored_size:
            raise InputError("the size of the DICOM file's compressed image differs from its Rows and Columns")
        if geometry.square_size != geometry.stored_size:
            pixels = cv2.resize(pixels, geometry.square_size, interpolation=cv2.INTER_CUBIC)
        defects = (TWO_COLOUR_DEFECT,) if header.get("SamplesPerPixelUsed") == 2 else find_channel_defects(pixels)
        defects += (BOTH_EYES_DEFECT,) * (get_laterality(header) == "B")
        return Photo(
            pixels,
            orientation=geometry.orientation,
            eye=get_eye(header),
            mm_per_pixel=geometry.mm_per_pixel,
            defects=defects,
        )


def _check_header(header: Dataset) -> None:
    """Raise InputError with the cause, unless `header` describes one image in a supported encoding."""
    if "Rows" not in header:
        sop_class = uid.UID(header.get("SOPClassUID") or header.file_meta.get("MediaStorageSOPClassUID") or "")
        kind = f" (its class is {sop_class.name})" if sop_class.keyword else ""
        raise InputError(f"the DICOM file holds no image{kind}")
    check_image_size(header.Columns, header.Rows)
    if (frame_count := int(header.get("NumberOfFrames") or 1)) > 1:
        raise InputError(f"the DICOM file holds {frame_count} frames, not one photo")
    if (syntax := header.file_meta.TransferSyntaxUID) not in _SUPPORTED_SYNTAXES:
        name = f"the transfer syntax {syntax.name}" if syntax.keyword else "a private or unknown transfer syntax"
        raise InputError(f"DICOM in {name} is not supported; export the photo uncompressed or as JPEG")
    if header.get("PhotometricInterpretation") not in _PHOTOMETRIC_INTERPRETATIONS:
        raise InputError("the DICOM file's Photometric Interpretation is not supported; export the photo as RGB")


def _decode_rgb_pixels(dataset: Dataset) -> np.ndarray:
    """Return uint8 Rows×Columns×3."""
    photometric = dataset.PhotometricInterpretation
    pixels, bit_depth, is_ycbcr = _decode_frame(dataset)
    if photometric == "PALETTE COLOR":
        return convert_to_rgb(apply_color_lut(pixels, dataset))
    if pixels.dtype.kind == "i":
        pixels = pixels.astype(np.int32) - min(0, int(pixels.min()))
        bit_depth = None  # the sign bit may be unused
    elif bit_depth and (stored_bit_depth := dataset.get("BitsStored")):
        bit_depth = min(bit_depth, stored_bit_depth)
    pixels = convert_to_rgb(pixels, bit_depth)
    if is_ycbcr:
        return cv2.cvtColor(pixels[..., (0, 2, 1)], cv2.COLOR_YCrCb2RGB)
    return 255 - pixels if photometric == "MONOCHROME1" else pixels


def _decode_frame(dataset: Dataset) -> DecodedFrame:
    is_ycbcr = dataset.PhotometricInterpretation.startswith("YBR_FULL")
    is_encapsulated = "PixelData" in dataset and dataset["PixelData"].is_undefined_length
    if is_encapsulated and dataset.file_meta.TransferSyntaxUID != uid.RLELossless:
        return decode_codestream(get_frame(dataset.PixelData, 0, number_of_frames=1), is_ycbcr)
    pixels = pixel_array(dataset, raw=True, allow_excess_frames=False)
    return DecodedFrame(pixels, dataset.get("BitsStored"), is_ycbcr)
