"""Labelled shapes, and their rasterisation. Pixel (x, y) covers [x, x + 1) × [y, y + 1)."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

Size = tuple[int, int]
_ELLIPSE_VERTEX_COUNT = 360


class Shape(NamedTuple):
    """One labelled object.

    Attributes:
        label: As the file gives it; None in a contour file, which has no labels.
        draw: Returns the bool H×W region for a (width, height); None for a box, point or line, which outlines nothing.
        extent: The largest x and y of a polygon.
    """

    label: str | None
    draw: Callable[[Size], np.ndarray] | None = None
    extent: tuple[float, float] = (0, 0)


class Annotation(NamedTuple):
    """The `shapes` of one image, with its name and (width, height) if the file gives them."""

    shapes: list[Shape]
    image_name: str = ""
    image_size: Size | None = None


def create_polygon_shape(label: str | None, polygons: Sequence[ArrayLike]) -> Shape:
    """Return the union of `polygons`, each of N×2 or 2N coordinates in the order x, y."""
    arrays = [np.asarray(polygon, float).reshape(-1, 2) for polygon in polygons]
    if not all(np.isfinite(array).all() for array in arrays):
        raise ValueError(f"a coordinate of {label or 'the contour'} is not a number")
    arrays = [array for array in arrays if len(array) >= 3]
    if not arrays:
        return Shape(label)
    right, bottom = np.concatenate(arrays).max(axis=0)
    return Shape(label, lambda size: np.any([fill_polygon(array, size) for array in arrays], axis=0), (right, bottom))


def create_ellipse_shape(label: str, centre: ArrayLike, radii: ArrayLike, rotation_deg: float = 0) -> Shape:
    """Return an ellipse with (x, y) `centre` and `radii`, rotated clockwise as displayed."""
    angles = np.linspace(0, 2 * np.pi, _ELLIPSE_VERTEX_COUNT, endpoint=False)
    cosine, sine = np.cos(np.radians(rotation_deg)), np.sin(np.radians(rotation_deg))
    points = np.column_stack([np.cos(angles), np.sin(angles)]) * np.asarray(radii)
    return create_polygon_shape(label, [points @ np.array([[cosine, sine], [-sine, cosine]]) + np.asarray(centre)])


def create_bitmap_shape(label: str, decode_bitmap: Callable[[], np.ndarray], left: int = 0, top: int = 0) -> Shape:
    """Return a shape whose bool pixels `decode_bitmap` gives on demand, with their corner at (`left`, `top`)."""
    return Shape(label, partial(_paste_bitmap, decode_bitmap, left, top))


def decode_run_lengths(counts: Sequence[int], shape: tuple[int, int]) -> np.ndarray:
    """Return the bool array of `shape` whose row-major runs alternate from False, with the lengths `counts`."""
    if sum(counts) != shape[0] * shape[1] or min(counts) < 0:
        raise ValueError(f"its run lengths add up to {sum(counts)}, not to {shape[0]}×{shape[1]} pixels")
    return np.repeat(np.arange(len(counts)) % 2 == 1, counts).reshape(shape)


def fill_polygon(points: np.ndarray, size: Size) -> np.ndarray:
    """Return the bool H×W pixels whose centres have a non-zero winding number in the N×2 polygon `points`.

    OpenCV and Pillow also fill every pixel that the boundary touches, which enlarges a small cup measurably.
    """
    width, height = size
    region = np.zeros((height, width), bool)
    left, top = np.floor(points.min(axis=0).clip(0, size)).astype(int)
    right, bottom = np.ceil(points.max(axis=0).clip(0, size)).astype(int)
    start, end = points, np.roll(points, -1, axis=0)
    centres = np.arange(top, bottom)[:, None] + 0.5
    rows, edges = np.nonzero((start[:, 1] <= centres) != (end[:, 1] <= centres))
    step = (end - start)[edges]
    crossings = start[edges, 0] + (centres[rows, 0] - start[edges, 1]) * step[:, 0] / step[:, 1]
    columns = np.ceil(crossings - 0.5).clip(left, right).astype(int) - left
    winding = np.zeros((bottom - top, right - left + 1), np.int16)
    np.add.at(winding, (rows, columns), np.sign(step[:, 1]).astype(np.int16))
    region[top:bottom, left:right] = winding.cumsum(axis=1, dtype=np.int16)[:, :-1] != 0
    return region


def _paste_bitmap(decode_bitmap: Callable[[], np.ndarray], left: int, top: int, size: Size) -> np.ndarray:
    region = np.zeros(size[::-1], bool)
    bitmap = decode_bitmap()[max(-top, 0) :, max(-left, 0) :]
    window = region[max(top, 0) :, max(left, 0) :][: bitmap.shape[0], : bitmap.shape[1]]
    window[:] = bitmap[: window.shape[0], : window.shape[1]]
    return region
