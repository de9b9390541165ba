"""A perceptual hash, which recognises a photo after it is resized, compressed, mirrored or rotated by 90°."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import cv2
import numpy as np

from cupdisc.files import compute_sha256
from cupdisc.photos.photo import Photo
from cupdisc.photos.reading import read_photo

MAX_HAMMING_DISTANCE = 20
"""Of 256 bits. Among 4,000 public photos, resized copies differed in up to 13, and other photos in at least 25."""

_VIEW_SIZE_PX = 64
_VIEW_FRACTION = 0.7  # of the shorter side, to exclude the edge of the field, which all of a camera's photos share
_FREQUENCIES = np.arange(6, 22)  # those of vessels; lower ones describe illumination, and higher ones noise
_WINDOW = np.outer(*[np.hanning(_VIEW_SIZE_PX) ** 0.5] * 2).astype(np.float32)
_CHUNK_ROW_COUNT = 256
_MAX_FIRST_WORD_DISTANCE = 14


def compute_photo_hash(photo: Photo) -> str | None:
    """Return the signs of 16×16 cosine coefficients in hexadecimal, or None for an image without texture."""
    box = photo.box.square(_VIEW_FRACTION * min(photo.size) / max(photo.size))
    green = photo.view(box, _VIEW_SIZE_PX)[..., 1]
    if np.mean(green[1:, 1:] == green[:-1, :-1]) > 0.8:
        return None
    brightness = np.log(green.astype(np.float32) + 16)
    coefficients = cv2.dct((brightness - cv2.GaussianBlur(brightness, (0, 0), 4)) * _WINDOW)
    return np.packbits(coefficients[np.ix_(_FREQUENCIES, _FREQUENCIES)] > 0).tobytes().hex()


def get_item_hash(item: Mapping[str, Any], photo: Photo | None = None) -> str:
    """Return a dataset item's `photo_hash`, computed if it stores none; the SHA-256 for an image without texture.

    Args:
        item: with an absolute `image` path.
        photo: that image, if it is already decoded.
    """
    photo_hash = item.get("photo_hash") or compute_photo_hash(photo or read_photo(item["image"]))
    return photo_hash or compute_sha256(item["image"])


def find_matching_hashes(hashes: Sequence[str], other_hashes: Sequence[str]) -> Iterator[tuple[int, int]]:
    """Yield the indices into `hashes` and `other_hashes` of each pair that denotes the same photo."""
    if not hashes or not other_hashes:
        return
    bits, other_bits = _unpack_hashes(hashes), _unpack_hashes(other_hashes)
    other_words = _pack_words(other_bits)
    first_words = other_words[:, 0].copy()
    is_odd = _FREQUENCIES % 2 == 1  # a mirror negates the odd frequencies along its axis
    for oriented_bits in (bits, bits.swapaxes(1, 2)):
        for negated in (False, is_odd, is_odd[:, None], is_odd ^ is_odd[:, None]):
            words = _pack_words(oriented_bits ^ negated)
            for start in range(0, len(words), _CHUNK_ROW_COUNT):
                chunk = words[start : start + _CHUNK_ROW_COUNT]
                # The first 64 bits reject nearly every pair.
                rows, columns = np.nonzero(np.bitwise_count(chunk[:, :1] ^ first_words) <= _MAX_FIRST_WORD_DISTANCE)
                is_match = np.bitwise_count(chunk[rows] ^ other_words[columns]).sum(axis=1) <= MAX_HAMMING_DISTANCE
                yield from zip((rows[is_match] + start).tolist(), columns[is_match].tolist(), strict=True)


def _unpack_hashes(hashes: Sequence[str]) -> np.ndarray:
    return np.unpackbits(np.frombuffer(bytes.fromhex("".join(hashes)), np.uint8)).reshape(-1, 16, 16).astype(bool)


def _pack_words(bits: np.ndarray) -> np.ndarray:
    return np.packbits(bits.reshape(-1, 256), axis=1).view(np.uint64)
