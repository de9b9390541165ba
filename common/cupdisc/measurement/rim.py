"""The width of the neuroretinal rim, along rays from the centre of the disc."""

from __future__ import annotations

import math
from typing import NamedTuple

import cv2
import numpy as np

from cupdisc.measurement.label_map import compute_centroid
from cupdisc.photos.masks import CUP

RAY_COUNT, RAY_STEPS = 120, 256
# Clockwise from the upper right diagonal, so that each quarter of the rays is one sector.
_ANGLES = (np.arange(RAY_COUNT)[:, None] + 0.5) * 2 * np.pi / RAY_COUNT - np.pi / 4
_RADII = (np.arange(RAY_STEPS) + 0.5) / RAY_STEPS
_X, _Y = (np.cos(_ANGLES) * _RADII).astype(np.float32), (np.sin(_ANGLES) * _RADII).astype(np.float32)
_NEIGHBOUR_WEIGHTS = np.cos(_ANGLES - _ANGLES.T).clip(0) ** 2


class RimWidths(NamedTuple):
    """Mean widths in pixels in the four 90° sectors of the photo, and the minimum ratio of rim to disc diameter.

    `thinnest_angle_deg` is the direction of that minimum, clockwise from the right of the photo.
    """

    right: float
    bottom: float
    left: float
    top: float
    thinnest_ratio: float
    thinnest_angle_deg: float


def measure_rim(labels: np.ndarray) -> RimWidths:
    """Measure the rim of H×W `labels` of 0/1/2."""
    radii, widths = _cast_rays(labels)
    ratios = widths / np.maximum(radii + np.roll(radii, RAY_COUNT // 2), 1e-6)
    right, bottom, left, top = widths.reshape(4, -1).mean(1).tolist()
    # Where the cup touches the edge over an arc, its middle is the thinnest point.
    thinnest_index = np.lexsort((_NEIGHBOUR_WEIGHTS @ ratios, ratios))[0]
    return RimWidths(right, bottom, left, top, float(ratios.min()), math.degrees(_ANGLES[thinnest_index, 0]))


def compute_rim_profile(labels: np.ndarray, eye: str) -> tuple[np.ndarray, np.ndarray]:
    """Return `RAY_COUNT` ascending angles (see `to_tsnit_angle`) and the rim's width in pixels at each.

    Args:
        labels: H×W of 0/1/2 with one disc, from an upright photo.
        eye: "left" or "right".
    """
    angles = to_tsnit_angle(np.degrees(_ANGLES[:, 0]), eye)
    order = angles.argsort()
    return angles[order], _cast_rays(labels)[1][order]


def to_tsnit_angle[T: (float, np.ndarray)](angle_deg: T, eye: str) -> T:
    """Convert an angle clockwise from the right of the photo to 0 temporal, 90 superior, 180 nasal, 270 inferior."""
    return (angle_deg + 180 if eye == "right" else -angle_deg) % 360


def _cast_rays(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the disc's radius and the rim's width in pixels, along each ray from the centroid."""
    (height, width), (x, y) = labels.shape, compute_centroid(labels)
    ray_length = math.hypot(max(x, width - x), max(y, height - y))
    rays = cv2.remap(labels, _X * ray_length + (x - 0.5), _Y * ray_length + (y - 0.5), cv2.INTER_NEAREST)
    disc, cup = _find_outermost_steps(rays > 0), _find_outermost_steps(rays == CUP)
    return disc * ray_length / RAY_STEPS, (disc - cup) * ray_length / RAY_STEPS


def _find_outermost_steps(in_region: np.ndarray) -> np.ndarray:
    """Return each ray's step count up to its last sample in the region; 0 if it has none."""
    return (RAY_STEPS - in_region[:, ::-1].argmax(1)) * in_region.any(1)
