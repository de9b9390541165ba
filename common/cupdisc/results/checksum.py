"""Distinguish the masks that cupdisc wrote from those that a user has edited, by their contents alone.

Each mask carries a checksum of itself in a text chunk, which saving in any editor invalidates. The distinction
therefore survives a crash, a copy of the directory and the loss of the journal.
"""

from __future__ import annotations

import zlib
from pathlib import Path

from cupdisc.files import write_atomically
from cupdisc.measurement.label_map import CroppedLabelMap
from cupdisc.photos.masks import encode_mask_png
from cupdisc.photos.png import build_png_chunk

_IEND_LENGTH = 12  # bytes in a PNG's last chunk


def write_mask_with_checksum(path: Path, label_map: CroppedLabelMap | None) -> None:
    """Write the whole photo's mask atomically, as a PNG that holds its own checksum; for None, remove the file."""
    if label_map is None:
        path.unlink(missing_ok=True)
        return
    png = encode_mask_png(label_map.labels, label_map.box, label_map.size)
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(
            png[:-_IEND_LENGTH] + _build_checksum_chunk(png[:-_IEND_LENGTH]) + png[-_IEND_LENGTH:]
        )


def read_edited_file(path: Path) -> bytes | None:
    """Return the contents of the file at `path` if there is one and it lacks a valid checksum.

    An empty file, which a power failure can leave, is not an edit.
    """
    try:
        png = path.read_bytes()
    except FileNotFoundError:
        return None
    body = png[: -_IEND_LENGTH - len(_build_checksum_chunk(b""))]
    return png if png and png[len(body) : -_IEND_LENGTH] != _build_checksum_chunk(body) else None


def _build_checksum_chunk(body: bytes) -> bytes:
    return build_png_chunk(b"tEXt", b"cupdisc\0%08x" % zlib.crc32(body))
