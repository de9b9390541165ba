"""Decode JPEG at a reduced scale, and detect corruption that other decoders ignore."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import simplejpeg

from cupdisc.errors import InputError
from cupdisc.photos.defects import find_channel_defects
from cupdisc.photos.photo import Photo

# With this many pixels across the shorter side, the disc of a 45° photo has enough for the segmenters.
_MIN_DECODED_SIZE_PX = 800
_CORRUPTION_MESSAGE = re.compile(
    r"premature end|bad \w+ code|instead of RST|progression|marker 0xd[0-79]", re.IGNORECASE
)
_EXTRANEOUS_BYTES_MESSAGE = re.compile(r"(\d+) extraneous bytes before marker 0xd9")
_MARKER = re.compile(rb"\xff[\xc0-\xfe]")
_START_OF_IMAGE, _START_OF_SCAN, _END_OF_IMAGE = b"\xff\xd8", b"\xff\xda", b"\xff\xd9"
_READ_AHEAD_BYTES = 32  # more zeros than this before the extraneous ones were decoded as pixels
_YCBCR_SEGMENT = re.compile(rb"\xff\xe0..JFIF|\xff\xee..Adobe.{6}\x01", re.DOTALL)
# The second byte of each start-of-frame marker. libjpeg decodes neither hierarchical nor arithmetic lossless JPEG.
_PROCESSES = {
    **dict.fromkeys(b"\xc0\xc1\xc2\xc9\xca", "DCT"),
    **dict.fromkeys(b"\xc5\xc6\xc7\xcb\xcd\xce\xcf\xde", "unsupported"),
    0xC3: "lossless",
    0xF7: "JPEG-LS",
}


class FrameHeader(NamedTuple):
    """A JPEG's coding process ("DCT", "lossless", "JPEG-LS" or "unsupported"), bits per sample and chroma sampling."""

    process: str
    bit_depth: int
    is_subsampled: bool

    @property
    def is_common(self) -> bool:
        """Whether this is 8-bit DCT, the only kind that `read_jpeg` accepts."""
        return self.process == "DCT" and self.bit_depth == 8


def read_frame_header(data: bytes) -> FrameHeader:
    """Return the frame header of the JPEG `data`, or raise InputError if it has none."""
    for segment in _iter_header_segments(data):
        if (process := _PROCESSES.get(segment[1])) and len(segment) > 11:
            has_height = any(segment[5:7])  # else a DNL marker gives it after the pixels, which libjpeg cannot read
            return FrameHeader(process if has_height else "unsupported", segment[4], len(set(segment[11::3])) > 1)
    raise InputError("the file's header is truncated or corrupt")


def declares_ycbcr(data: bytes) -> bool:
    """Return whether the JPEG `data` has a JFIF segment, or an Adobe segment with the YCbCr transform."""
    return any(_YCBCR_SEGMENT.match(segment) for segment in _iter_header_segments(data))


def read_exif(data: bytes) -> bytes:
    """Return the EXIF block of the JPEG `data`, which is empty if there is none."""
    return next((bytes(segment[4:]) for segment in _iter_header_segments(data) if segment[4:10] == b"Exif\0\0"), b"")


def read_jpeg(data: bytes, size: tuple[int, int], orientation: int) -> Photo | None:
    """Return the photo in a JPEG file, or None if it is intact but needs a more lenient decoder.

    Args:
        data: The file's contents.
        size: The stored (width, height) in pixels.
        orientation: The EXIF orientation, 1 to 8.

    Raises:
        InputError: The compressed pixels are truncated or corrupt.
    """
    reduction = next((factor for factor in (8, 4, 2) if min(size) >= _MIN_DECODED_SIZE_PX * factor), 1)
    data = _strip_extraneous_header_bytes(data)
    decode = partial(_decode_pixels, data, size)
    try:
        pixels = decode(reduction)
    except ValueError as error:
        _raise_if_corrupt(data, str(error))
        return None
    defects = find_channel_defects(pixels)
    return Photo(pixels, orientation=orientation, defects=defects, reduction=reduction, stored_size=size, decode=decode)


def check_jpeg(data: bytes) -> None:
    """Raise InputError if the compressed pixels of an 8-bit JPEG are truncated or corrupt."""
    min_size = int(read_frame_header(data).is_common)  # 0 keeps the full size, since a lossless JPEG cannot be scaled
    try:
        simplejpeg.decode_jpeg(_strip_extraneous_header_bytes(data), min_width=min_size, min_height=min_size)
    except ValueError as error:
        _raise_if_corrupt(data, str(error))


def _decode_pixels(data: bytes, size: tuple[int, int], reduction: int) -> np.ndarray:
    if reduction == 1:  # with a minimum size, a tiny photo would be decoded at 7/8 scale
        return simplejpeg.decode_jpeg(data)
    width, height = (-(-extent // reduction) for extent in size)
    return simplejpeg.decode_jpeg(data, min_width=width, min_height=height)


def _iter_header_segments(data: bytes) -> Iterator[memoryview]:
    """Yield each segment with its marker. The last one runs from the first scan to the end of `data`."""
    position = len(_START_OF_IMAGE)
    while marker := _MARKER.search(data, position):
        start = marker.start()
        length = len(data) if marker[0] == _START_OF_SCAN else int.from_bytes(data[start + 2 : start + 4], "big")
        position = start + 2 + length
        yield memoryview(data)[start:position]


def _strip_extraneous_header_bytes(data: bytes) -> bytes:
    """Remove bytes between header segments. The decoder reports only its first warning, which they would cause."""
    segments: list[bytes | memoryview] = [_START_OF_IMAGE, *_iter_header_segments(data)]
    return data if sum(map(len, segments)) == len(data) else b"".join(segments)


def _raise_if_corrupt(data: bytes, message: str) -> None:
    # libjpeg reports the cause only as text. Extraneous bytes mean that the decoder lost synchronisation, unless they
    # are the zero padding that some cameras write.
    match = _EXTRANEOUS_BYTES_MESSAGE.search(message)
    if match:
        zero_count = int(match[1])
        if (
            bytes(zero_count) + _END_OF_IMAGE in data
            and bytes(zero_count + _READ_AHEAD_BYTES) + _END_OF_IMAGE not in data
        ):
            return
    if _CORRUPTION_MESSAGE.search(message):
        raise InputError(f"the file is truncated or corrupt ({message})")
