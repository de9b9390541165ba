"""Decode every kind of JPEG, JPEG-LS, JPEG 2000, HTJ2K and JPEG XL with imagecodecs, at the full bit depth."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

import imagecodecs
import numpy as np

from cupdisc.errors import InputError
from cupdisc.photos import jpeg
from cupdisc.photos.formats import HEADER_BYTES, detect_format
from cupdisc.photos.pixels import ANIMATION_MESSAGE, check_channel_count, check_image_size


class DecodedFrame(NamedTuple):
    """H×W or H×W×C `pixels`, their declared bits per sample, and whether they are YCbCr instead of RGB."""

    pixels: np.ndarray
    bit_depth: int | None
    is_ycbcr: bool = False


def decode_codestream(data: bytes, is_ycbcr: bool | None = None) -> DecodedFrame:
    """Decode one compressed image, whose codec is detected from its signature.

    Args:
        data: A file's contents, or a frame of a DICOM file.
        is_ycbcr: Whether the DICOM header declares YCbCr samples; None outside DICOM.

    Raises:
        InputError: The image is too large, truncated, an animation, or in an unsupported variant.
    """
    match detect_format(data[:HEADER_BYTES]):
        case "JPEG" if jpeg.read_frame_header(data).process == "JPEG-LS":
            bit_depth = _check_metadata(imagecodecs.jpegls_info(data))
            return DecodedFrame(imagecodecs.jpegls_decode(data, planar=False), bit_depth, bool(is_ycbcr))
        case "JPEG":
            return _decode_jpeg(data, is_ycbcr)
        case "JPEG2000":
            bit_depth = _check_metadata(imagecodecs.jpeg2k_info(data))
            pixels = imagecodecs.jpeg2k_decode(data, planar=False, keepcolorspace=bool(is_ycbcr), numthreads=1)
            return DecodedFrame(pixels, bit_depth, bool(is_ycbcr))
        case "JPEGXL":
            bit_depth = _check_metadata(imagecodecs.jpegxl_info(data))
            pixels = imagecodecs.jpegxl_decode(data, planar=False, numthreads=1)
            # Lossy compression takes floats slightly out of range.
            return DecodedFrame(pixels.clip(0, 1) if pixels.dtype.kind == "f" else pixels, bit_depth)
    raise InputError("the compressed pixels are corrupt: they have no JPEG, JPEG 2000 or JPEG XL signature")


def _check_metadata(metadata: dict[str, Any]) -> int:
    """Apply the limits to an image's `metadata` before its pixels are allocated, and return its bits per sample."""
    if metadata.get("frames", 1) > 1:
        raise InputError(ANIMATION_MESSAGE)
    if re.search("CMYK|YCCK", repr(metadata.get("colorspace"))):
        raise InputError("CMYK is not supported in this format; export the photo as RGB")
    shape = metadata["shape"]
    # The channel axis is first or last, depending on how the image is stored.
    channel_count, *size = sorted(shape) if len(shape) > 2 else (1, *shape)
    check_image_size(size[-1], size[-2])
    check_channel_count(channel_count)
    return metadata["bitspersample"]


def _decode_jpeg(data: bytes, is_ycbcr: bool | None) -> DecodedFrame:
    frame_header = jpeg.read_frame_header(data)
    if frame_header.process == "unsupported":
        raise InputError("this kind of JPEG is not supported; export the photo as baseline JPEG, PNG or TIFF")
    metadata = imagecodecs.jpeg_info(data)
    bit_depth = _check_metadata(metadata)
    is_lossless = frame_header.process == "lossless"
    options: dict[str, Any] = {}
    if metadata["num_components"] == 3 and (
        is_lossless or (is_ycbcr is False and not jpeg.declares_ycbcr(data) and not frame_header.is_subsampled)
    ):
        options = {"colorspace": "RGB", "outcolorspace": "RGB"}  # no conversion
    pixels = imagecodecs.jpeg_decode(data, **options)
    if bit_depth == 8:
        jpeg.check_jpeg(data)
    # That check cannot decode every variant. libjpeg silently fills missing rows with the mid-range value.
    if not frame_header.is_common and (pixels[-1] == 2 ** (bit_depth - 1)).all():
        raise InputError("the file is truncated or corrupt (the last rows are missing)")
    return DecodedFrame(pixels, bit_depth, is_lossless and bool(is_ycbcr))
