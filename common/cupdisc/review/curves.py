"""Fit a smooth closed curve with few control points to a region of a mask.

The curve is the periodic cubic spline through its control points, parametrised by chord length. The page evaluates
the same spline in static/curves.js.
"""

from __future__ import annotations

import cv2
import numpy as np
from scipy.interpolate import CubicSpline
from scipy.spatial import KDTree

# Multiples of four put control points near the top, bottom, left and right, which determine the ratios.
# Each count has a factor on the tolerance: more than 16 points are tedious to edit, so only a poor fit justifies them.
POINT_COUNTS = {8: 1, 12: 1, 16: 2, 24: 2, 32: 2}
MAX_RELATIVE_ERROR = 0.0045  # mean distance from the boundary, in diameters; the Dice loss is about twice this
MIN_ERROR_PX = 0.26  # the mean distance of a pixelated boundary from the smooth curve that it samples
_EXTENT_TOLERANCE_PX = 0.42  # below half a pixel, so that the curve covers the region's rows and columns
_EXTREME_WEIGHT = 3.0
_SAMPLE_COUNT = 512
_ITERATION_COUNT = 3


def fit_control_points(region: np.ndarray) -> np.ndarray:
    """Return the fewest control points whose spline follows the boundary of `region`.

    Args:
        region: A bool H×W mask with one connected component and no holes.

    Returns:
        N×2 continuous (x, y) coordinates, clockwise from the top.
    """
    boundary, contour = _get_boundary_points(region), _trace_contour(region)
    is_extreme = ((boundary == boundary.min(0)) | (boundary == boundary.max(0))).any(1)
    weights = np.where(is_extreme, _EXTREME_WEIGHT, 1.0)  # so that the curve keeps the region's height and width
    diameter = 2 * np.sqrt(np.count_nonzero(region) / np.pi)
    tolerance = max(MAX_RELATIVE_ERROR * diameter, MIN_ERROR_PX)
    for point_count, tolerance_factor in POINT_COUNTS.items():
        points = contour[np.arange(point_count) * len(contour) // point_count]
        for _ in range(_ITERATION_COUNT):
            points, mean_error = _refine_points(points, boundary, weights)
        if mean_error <= tolerance_factor * tolerance or len(contour) < 6 * point_count:
            break
    return _match_extents(points, boundary)


def _get_boundary_points(region: np.ndarray) -> np.ndarray:
    """Return the M×2 midpoints of the pixel edges between `region` and its complement."""
    padded = np.pad(region, 1)
    horizontal_edges = np.argwhere(np.diff(padded[:, 1:-1], axis=0))[:, ::-1] + np.array([0.5, 0])
    vertical_edges = np.argwhere(np.diff(padded[1:-1], axis=1))[:, ::-1] + np.array([0, 0.5])
    return np.concatenate([horizontal_edges, vertical_edges])


def _trace_contour(region: np.ndarray) -> np.ndarray:
    """Return a dense M×2 polygon just inside the boundary, evenly spaced and clockwise from the middle of its top."""
    scale = 4 if region.size < 64**2 else 1  # a region of a few pixels needs enough distinct vertices
    enlarged = np.pad(region.repeat(scale, 0).repeat(scale, 1), 1).view(np.uint8)
    contours, _ = cv2.findContours(enlarged, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    contour = (max(contours, key=len)[::-1, 0] - 0.5) / scale
    top_indices = np.flatnonzero(contour[:, 1] == contour[:, 1].min())
    start = top_indices[np.argsort(contour[top_indices, 0])[len(top_indices) // 2]]
    contour = np.roll(contour, -start, 0)
    knots = _compute_knots(contour)
    positions = np.linspace(0, knots[-1], max(round(knots[-1]), 32), endpoint=False)
    return np.column_stack([np.interp(positions, knots[:-1], values, period=knots[-1]) for values in contour.T])


def _compute_knots(points: np.ndarray) -> np.ndarray:
    """Return the N + 1 cumulative chord lengths of the closed polygon `points`."""
    chords = np.linalg.norm(np.roll(points, -1, 0) - points, axis=1)
    return np.concatenate([[0], np.maximum(chords, 1e-3).cumsum()])


def _build_basis_spline(points: np.ndarray) -> CubicSpline:
    """Return the spline whose value, multiplied by the N×2 `points`, is the curve through them."""
    identity = np.eye(len(points))
    return CubicSpline(_compute_knots(points), np.vstack([identity, identity[:1]]), bc_type="periodic")


def _match_extents(points: np.ndarray, boundary: np.ndarray) -> np.ndarray:
    """Stretch the curve to the bounding box of `boundary`, so that the first edit does not make a ratio jump."""
    spline = _build_basis_spline(points)
    curve = spline(np.linspace(0, spline.x[-1], _SAMPLE_COUNT)) @ points
    extents, box = (np.array([values.min(0), values.max(0)]) for values in (curve, boundary))
    targets = extents.clip(box - _EXTENT_TOLERANCE_PX, box + _EXTENT_TOLERANCE_PX)
    return targets[0] + (points - extents[0]) * np.ptp(targets, axis=0) / np.ptp(extents, axis=0)


def _refine_points(points: np.ndarray, boundary: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, float]:
    """Move `points` along their normals by one least-squares step; return them and the mean distance that remains."""
    spline = _build_basis_spline(points)
    knots = spline.x

    def compute_normals(parameters: np.ndarray) -> np.ndarray:
        tangents = spline(parameters, 1) @ points
        return tangents[:, ::-1] * (1, -1) / np.maximum(np.linalg.norm(tangents, axis=1, keepdims=True), 1e-9)

    samples = np.linspace(0, knots[-1], _SAMPLE_COUNT, endpoint=False)
    nearest = samples[KDTree(spline(samples) @ points).query(boundary)[1]]
    basis, normals, point_normals = spline(nearest), compute_normals(nearest), compute_normals(knots[:-1])
    distances = ((boundary - basis @ points) * normals).sum(1)
    jacobian = basis * (normals @ point_normals.T)
    weighted = jacobian.T * weights
    # The damping holds still a point that no part of the boundary is nearest to.
    steps = np.linalg.solve(weighted @ jacobian + 0.1 * np.eye(len(points)), weighted @ distances)
    return points + steps[:, None] * point_normals, float(abs(distances - jacobian @ steps).mean())
