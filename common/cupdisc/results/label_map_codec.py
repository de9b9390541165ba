"""Store a label map as short text, for the journal and the decisions."""

from __future__ import annotations

import base64
import zlib

import numpy as np

from cupdisc.geometry import Box
from cupdisc.measurement.label_map import CroppedLabelMap


def encode_label_map(label_map: CroppedLabelMap | None) -> str:
    """Return "LEFT TOP RIGHT BOTTOM WIDTH HEIGHT LABELS", or "" for None. LABELS is uint8 in zlib and Base64."""
    if label_map is None:
        return ""
    compressor = zlib.compressobj(1, strategy=zlib.Z_RLE)
    compressed = compressor.compress(label_map.labels.astype(np.uint8).tobytes()) + compressor.flush()
    numbers = (str(int(number)) for number in (*label_map.box, *label_map.size))
    return " ".join([*numbers, base64.b64encode(compressed).decode()])


def decode_label_map(text: str) -> CroppedLabelMap | None:
    """Return the label map that `encode_label_map` encoded as `text`."""
    if not text:
        return None
    *numbers, compressed = text.split()
    left, top, right, bottom, width, height = map(int, numbers)
    labels = np.frombuffer(bytearray(zlib.decompress(base64.b64decode(compressed))), np.uint8)
    return CroppedLabelMap(labels.reshape(bottom - top, right - left), Box(left, top, right, bottom), (width, height))


def is_same_label_map(first: CroppedLabelMap | None, second: CroppedLabelMap | None) -> bool:
    """Return whether both label maps exist and give the same mask."""
    if first is None or second is None:
        return False
    return (first.box, first.size) == (second.box, second.size) and np.array_equal(first.labels, second.labels)
