"""Convert between label maps and the page's outlines.

A region travels as runs of pixels, each [y, x_start, x_stop). The page computes its ratios from the same runs that it
saves, and returns an outline that was not edited as it received it.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from cupdisc.errors import InputError
from cupdisc.measurement.label_map import CroppedLabelMap
from cupdisc.photos.masks import CUP, RIM
from cupdisc.review.curves import fit_control_points

type Run = tuple[int, int, int]


def encode_outlines(label_map: CroppedLabelMap | None) -> dict[str, Any]:
    """Return the "disc" and the "cup" of `label_map`: None, or "points" and "runs" in the photo's pixels."""
    outlines: dict[str, Any] = {"disc": None, "cup": None}
    if label_map is None:
        return outlines
    left, top = int(label_map.box.left), int(label_map.box.top)
    for name, label in (("disc", RIM), ("cup", CUP)):
        region = label_map.labels >= label
        if region.any():
            rows, columns = np.nonzero(np.diff(np.pad(region, ((0, 0), (1, 1))), axis=1))
            runs = np.column_stack([rows[::2] + top, columns[::2] + left, columns[1::2] + left])
            points = np.add(fit_control_points(region), (left, top))
            outlines[name] = {"points": points.round(2).tolist(), "runs": runs.tolist()}
    return outlines


def decode_runs(disc_runs: Sequence[Run], cup_runs: Sequence[Run], size: tuple[int, int]) -> np.ndarray:
    """Return the uint8 H×W mask of 0/1/2, without any part of the cup that is outside the disc.

    Args:
        disc_runs: The disc's runs, which include the cup.
        cup_runs: The cup's runs.
        size: The photo's width and height.

    Raises:
        InputError: A run is empty or extends beyond the photo.
    """
    width, height = size
    mask = np.zeros((height, width), np.uint8)
    for label, runs in ((RIM, disc_runs), (CUP, cup_runs)):
        for y, start, stop in runs:
            if not (0 <= y < height and 0 <= start < stop <= width):
                raise InputError(f"the run {[y, start, stop]} is not inside the photo of {width}×{height} pixels")
            pixels = mask[y, start:stop]
            pixels[pixels == label - 1] = label
    return mask
