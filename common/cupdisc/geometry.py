"""Boxes in continuous pixel coordinates: pixel (x, y) covers [x, x + 1) × [y, y + 1)."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike


class Box(NamedTuple):
    """An axis-aligned rectangle, which may extend beyond its photo."""

    left: float
    top: float
    right: float
    bottom: float

    @classmethod
    def from_mask(cls, mask: np.ndarray) -> Box | None:
        """Return the bounding box of the non-zero pixels of an H×W mask, or None if there are none."""
        rows = np.flatnonzero(mask.any(axis=1))
        if not rows.size:
            return None
        columns = np.flatnonzero(mask[rows[0] : rows[-1] + 1].any(axis=0))
        return cls(int(columns[0]), int(rows[0]), int(columns[-1]) + 1, int(rows[-1]) + 1)

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.bottom - self.top

    @property
    def centre(self) -> tuple[float, float]:
        return (self.left + self.right) / 2, (self.top + self.bottom) / 2

    def transpose(self) -> Box:
        """Return the box with its x and y axes swapped."""
        return Box(self.top, self.left, self.bottom, self.right)

    def square(self, scale: float = 1.0) -> Box:
        """Return the square with the same centre whose side is `scale` times the longer side."""
        x, y = self.centre
        half_side = scale * max(self.width, self.height) / 2
        return Box(x - half_side, y - half_side, x + half_side, y + half_side)


def compute_box_iou(boxes: ArrayLike, other_boxes: ArrayLike) -> np.ndarray:
    """Return the IoU of two broadcastable ...×4 arrays of boxes (left, top, right, bottom), element by element."""
    a, b = np.asarray(boxes, float), np.asarray(other_boxes, float)

    def compute_area(low: np.ndarray, high: np.ndarray) -> np.ndarray:
        return (high - low).clip(min=0).prod(-1)

    intersection = compute_area(np.maximum(a[..., :2], b[..., :2]), np.minimum(a[..., 2:], b[..., 2:]))
    union = compute_area(a[..., :2], a[..., 2:]) + compute_area(b[..., :2], b[..., 2:]) - intersection
    return intersection / np.maximum(union, 1e-12)
