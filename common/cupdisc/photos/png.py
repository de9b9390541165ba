"""Encode and decode 2-bit palette PNGs that are blank outside one box, several times faster than Pillow does."""

from __future__ import annotations

import struct
import zlib
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from cupdisc.geometry import Box
from cupdisc.photos.pixels import check_image_size

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_HEADER = struct.Struct(">II5s")  # width, height and the pixel format
_PIXEL_FORMAT = bytes([2, 3, 0, 0, 0])  # 2 bits per pixel, indexed colour, not interlaced
_SHIFTS = np.array([6, 4, 2, 0], np.uint8)
_ZLIB_HEADER, _FINAL_EMPTY_BLOCK = b"\x78\x01", b"\x03\x00"
_ADLER_MODULUS = 65521


def encode_sparse_png(indices: np.ndarray, box: Box, size: tuple[int, int], palette: np.ndarray) -> bytes:
    """Return a PNG whose pixels are `indices` within `box`, and index 0 elsewhere.

    Args:
        indices: uint8 H×W of 0 to 3.
        box: Their region of the image, in integer pixels.
        size: The image's width and height.
        palette: uint8 N×3 colours, at most four.
    """
    (left, top, right, bottom), (width, height) = map(int, box), size
    aligned = np.pad(indices, ((0, 0), (left % 4, -right % 4)))
    row_length = 1 + (width + 3) // 4  # each row starts with its filter type, 0
    rows = np.zeros((bottom - top, row_length), np.uint8)
    rows[:, 1 + left // 4 : 1 + (right + 3) // 4] = (
        aligned[:, ::4] << 6 | aligned[:, 1::4] << 4 | aligned[:, 2::4] << 2 | aligned[:, 3::4]
    )
    chunks = {
        b"IHDR": _HEADER.pack(width, height, _PIXEL_FORMAT),
        b"PLTE": _pad_palette(palette),
        b"IDAT": _compress_between_zeros(top * row_length, rows.tobytes(), (height - bottom) * row_length),
        b"IEND": b"",
    }
    return _SIGNATURE + b"".join(build_png_chunk(*chunk) for chunk in chunks.items())


def decode_sparse_png(path: Path, palette: np.ndarray) -> np.ndarray | None:
    """Return the uint8 H×W indices of a file as `encode_sparse_png` writes it with `palette`; None for any other."""
    with path.open("rb") as file:
        start = file.read(len(_SIGNATURE) + 8 + _HEADER.size)
        if not (start.startswith(_SIGNATURE) and start.endswith(_PIXEL_FORMAT)):
            return None
        png = start + file.read()
    chunks, offset = {}, len(_SIGNATURE)
    while offset + 12 <= len(png):
        length, chunk_type = struct.unpack_from(">I4s", png, offset)
        if chunk_type in chunks:
            return None
        chunks[chunk_type] = png[offset + 8 : offset + 8 + length]
        offset += 12 + length
    if chunks.keys() - {b"tEXt"} != {b"IHDR", b"PLTE", b"IDAT", b"IEND"} or chunks[b"PLTE"] != _pad_palette(palette):
        return None
    width, height, _ = _HEADER.unpack(chunks[b"IHDR"])
    check_image_size(width, height)
    byte_count = height * (1 + (width + 3) // 4)
    if len(data := _inflate(chunks[b"IDAT"], byte_count)) != byte_count:
        return None
    rows = np.frombuffer(data, np.uint8).reshape(height, -1)
    if rows[:, 0].any():  # filtered
        return None
    indices = np.zeros((height, width), np.uint8)
    x, top, box_width, box_height = cv2.boundingRect(rows)
    if box_width:
        packed = rows[top : top + box_height, x : x + box_width, None]
        region = indices[top : top + box_height, 4 * (x - 1) : 4 * (x - 1 + box_width)]
        region[:] = (packed >> _SHIFTS & 3).reshape(box_height, -1)[:, : region.shape[1]]
        if region.max(initial=0) >= len(palette):
            return None
    return indices


def build_png_chunk(chunk_type: bytes, data: bytes) -> bytes:
    """Return `data` framed as a PNG chunk of the four-letter `chunk_type`."""
    return struct.pack(">I", len(data)) + chunk_type + data + struct.pack(">I", zlib.crc32(chunk_type + data))


def _inflate(stream: bytes, max_byte_count: int) -> bytes | bytearray | memoryview:
    """Return the data of a zlib `stream`; empty if it is corrupt or too long. zlib is much slower on long runs."""
    import imagecodecs

    try:
        return imagecodecs.deflate_decode(stream, out=max_byte_count)
    except imagecodecs.DeflateError:
        return b""


def _pad_palette(palette: np.ndarray) -> bytes:
    return palette.tobytes().ljust(12, b"\0")


def _compress_between_zeros(leading_count: int, data: bytes, trailing_count: int) -> bytes:
    """Return the zlib stream of `data` between two runs of zero bytes, whose deflate blocks are cached."""
    leading, trailing = (
        b"".join(_deflate_zeros(1 << bit) for bit in range(count.bit_length()) if count >> bit & 1)
        for count in (leading_count, trailing_count)
    )
    # A zero byte keeps Adler-32's low sum, and adds that to its high sum.
    high, low = divmod(zlib.adler32(data, (leading_count % _ADLER_MODULUS) << 16 | 1), 1 << 16)
    checksum = struct.pack(">HH", (high + trailing_count * low) % _ADLER_MODULUS, low)
    return _ZLIB_HEADER + leading + _deflate(data) + trailing + _FINAL_EMPTY_BLOCK + checksum


@cache
def _deflate_zeros(count: int) -> bytes:
    return _deflate(bytes(count))


def _deflate(data: bytes) -> bytes:
    """Return raw deflate blocks that end on a byte boundary and refer to nothing before them."""
    compressor = zlib.compressobj(1, wbits=-zlib.MAX_WBITS, strategy=zlib.Z_RLE)
    return compressor.compress(data) + compressor.flush(zlib.Z_SYNC_FLUSH)
