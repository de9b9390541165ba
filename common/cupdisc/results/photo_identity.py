"""Recognise a photo by its content, whatever its name and file times."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cupdisc.files import compute_sha256
from cupdisc.measurement.label_map import CroppedLabelMap
from cupdisc.photos.photo import Photo

_THUMBNAIL_SIZE_PX = 16
_FORMAT_1_THUMBNAIL_SIZE_PX = 8
_THUMBNAIL_TOLERANCE = 2  # grey levels by which another encoder's or machine's rounding may differ
_MAX_HASHED_BYTES = 10**9  # more than any readable photo has


class PhotoIdentity(NamedTuple):
    """What identifies the photo of a row. A field is empty where it is unknown.

    Attributes:
        name: The table's `file` column.
        path: The file's absolute path.
        content_hash: Its `compute_content_hash`; format version 1 recorded none.
        thumbnail: Its `compute_thumbnail`, which survives a change of the file's metadata or encoding.
        file_size: In bytes. With the thumbnail, it stands in for a missing `content_hash`.
    """

    name: str
    path: str = ""
    content_hash: str = ""
    thumbnail: str = ""
    file_size: str = ""

    def replaces_file(self, name: str, path: str) -> bool:
        """Return whether this photo is at `path`, or has `name` and no file remains at `path`."""
        return path == self.path or (name == self.name and not (path and Path(path).exists()))


def compute_content_hash(path: Path) -> str:
    """Return the SHA-256 of a photo's file; empty if it cannot be read."""
    try:
        return compute_sha256(path) if path.is_file() and path.stat().st_size <= _MAX_HASHED_BYTES else ""
    except OSError:
        return ""


def compute_mask_hash(name: str, label_map: CroppedLabelMap | None, photo_path: Path | None) -> str:
    """Return the content hash of another tool's outline and its photo. Without an outline, `name` stands for it."""
    digest = hashlib.sha256(compute_content_hash(photo_path).encode() if photo_path else b"")
    if label_map:
        digest.update(np.array([*label_map.box, *label_map.size], "<i4").tobytes() + label_map.labels.tobytes())
    else:
        digest.update(os.fsencode(name))
    return digest.hexdigest()


def compute_thumbnail(photo: Photo) -> str:
    """Return the size of `photo` and its green channel at 16×16 pixels, as "WIDTHxHEIGHT:HEX"."""
    return "{}x{}:{}".format(*photo.size, _encode_green_channel(photo, _THUMBNAIL_SIZE_PX))


def build_thumbnail_matcher(photo: Photo) -> Callable[[str], bool]:
    """Return a function that tells whether a thumbnail, from `compute_thumbnail` or format version 1, shows `photo`."""

    @cache
    def compute_comparable_thumbnail(is_format_1: bool) -> str:
        return _encode_green_channel(photo, _FORMAT_1_THUMBNAIL_SIZE_PX) if is_format_1 else compute_thumbnail(photo)

    return lambda thumbnail: is_similar_thumbnail(thumbnail, compute_comparable_thumbnail(":" not in thumbnail))


def is_similar_thumbnail(first: str, second: str) -> bool:
    """Return whether two thumbnails are known, and equal but for rounding."""
    (first_size, _, first_pixels), (second_size, _, second_pixels) = first.rpartition(":"), second.rpartition(":")
    if not first or first_size != second_size or len(first_pixels) != len(second_pixels):
        return False
    pixel_pairs = zip(bytes.fromhex(first_pixels), bytes.fromhex(second_pixels), strict=True)
    return all(abs(first_level - second_level) <= _THUMBNAIL_TOLERANCE for first_level, second_level in pixel_pairs)


def _encode_green_channel(photo: Photo, size_px: int) -> str:
    return photo.view(photo.box, size_px, refine=False)[..., 1].tobytes().hex()
