"""Checking a mask against the disc that the localiser finds, which reveals a transposed, flipped or foreign mask."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from cupdisc.geometry import Box, compute_box_iou
from cupdisc.inference.bundles import DEFAULT_LOCALISER, Bundle
from cupdisc.inference.loaded_model import LoadedModel
from cupdisc.inference.locate import locate_discs
from cupdisc.inference.settings import LocaliserSettings
from cupdisc.photos.photo import Photo

_MIN_DETECTION_SCORE = 0.5
_MAX_DISJOINT_IOU = 0.1
_MIN_MATCHING_IOU = 0.5
SKIP_ADVICE = "correct it, or give --skip-disc-check if it is right"


class Misalignment(NamedTuple):
    """Why a mask does not lie on the detected disc. Unless it `is_certain`, the localiser may be the one that errs."""

    reason: str
    is_certain: bool


class DiscChecker:
    """Runs the shipped localiser. Its method may be called from several threads."""

    def __init__(self) -> None:
        model = LoadedModel(Bundle(DEFAULT_LOCALISER), LocaliserSettings, threads=1)
        self._network, self._settings = model.network, model.settings

    def find_disc(self, photo: Photo) -> Box | None:
        """Return the disc's box, or None unless the localiser is confident."""
        (detection,) = locate_discs(self._network, [photo], self._settings)
        return detection.box if detection.score >= _MIN_DETECTION_SCORE else None


@cache
def load_disc_checker() -> DiscChecker:
    """Return the process's one `DiscChecker`."""
    return DiscChecker()


def find_misalignment(mask: np.ndarray, disc_box: Box) -> Misalignment | None:
    """Return None if the H×W `mask` overlaps the disc in `disc_box`."""
    mask_box = Box.from_mask(mask)
    if mask_box is None or compute_box_iou(mask_box, disc_box) > _MAX_DISJOINT_IOU:
        return None
    for description, box in _iter_reoriented_boxes(mask_box, (mask.shape[1], mask.shape[0])):
        if compute_box_iou(box, disc_box) >= _MIN_MATCHING_IOU:
            return Misalignment(f"does not lie on the disc, but would if it were {description}", is_certain=True)
    x, y = disc_box.centre
    return Misalignment(f"does not lie on the disc that was detected, which is at x {x:.0f}, y {y:.0f}", False)


def _iter_reoriented_boxes(box: Box, size: tuple[int, int]) -> Iterator[tuple[str, Box]]:
    width, height = size

    def mirror_x(box: Box) -> Box:
        return Box(width - box.right, box.top, width - box.left, box.bottom)

    def mirror_y(box: Box) -> Box:
        return Box(box.left, height - box.bottom, box.right, height - box.top)

    yield "transposed (x and y exchanged)", box.transpose()
    yield "mirrored left to right", mirror_x(box)
    yield "flipped top to bottom", mirror_y(box)
    yield "rotated by 180°", mirror_x(mirror_y(box))
    if width == height:
        yield "rotated by 90° clockwise", mirror_x(box.transpose())
        yield "rotated by 90° anticlockwise", mirror_y(box.transpose())
