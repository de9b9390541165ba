"""Overlap and boundary distance between two boolean H×W masks.

Two empty masks agree perfectly. One empty mask is a miss: no overlap, and the image's diagonal as the distance.
"""

from __future__ import annotations

import math

import cv2
import numpy as np
from scipy.spatial import KDTree

from cupdisc.measurement.label_map import box_to_slices, compute_bounding_box

_CROSS_KERNEL = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


def compute_dice(prediction: np.ndarray, ground_truth: np.ndarray) -> float:
    """Return the Dice coefficient, from 0 to 1, of the bool H×W masks `prediction` and `ground_truth`."""
    total = np.count_nonzero(prediction) + np.count_nonzero(ground_truth)
    return float(2 * np.count_nonzero(prediction & ground_truth) / total) if total else 1.0


def compute_iou(prediction: np.ndarray, ground_truth: np.ndarray) -> float:
    """Return the intersection over union, from 0 to 1, of the bool H×W masks `prediction` and `ground_truth`."""
    union = np.count_nonzero(prediction | ground_truth)
    return float(np.count_nonzero(prediction & ground_truth) / union) if union else 1.0


def find_boundary_pixels(mask: np.ndarray) -> np.ndarray:
    """Return the N×2 (row, column) pixels of a bool H×W `mask` that have a 4-neighbour outside it."""
    box = compute_bounding_box(mask)
    if box is None:
        return np.empty((0, 2), int)
    inside = mask[box_to_slices(box)].astype(np.uint8)
    interior = cv2.erode(inside, _CROSS_KERNEL, borderType=cv2.BORDER_CONSTANT, borderValue=(0,))
    return np.column_stack(np.divmod(np.flatnonzero(inside > interior), int(box.width))) + np.array([box.top, box.left])


def compute_nearest_distances(points: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return the Euclidean distance from each of N×2 `points` to the nearest of M×2 `targets`."""
    return KDTree(targets, leafsize=32, balanced_tree=False, compact_nodes=False).query(points)[0]


def compute_hd95_variants(
    prediction: np.ndarray, ground_truth: np.ndarray, shape: tuple[int, ...] | None = None
) -> tuple[float, float]:
    """Return the 95th-percentile Hausdorff distance in pixels, by MONAI's definition and by MedPy's.

    MONAI takes the larger of the two directed percentiles, and MedPy the percentile of both directions pooled.

    Args:
        prediction: bool H×W.
        ground_truth: bool H×W.
        shape: the image's (height, width), if the masks are a crop of it.
    """
    predicted_boundary, reference_boundary = find_boundary_pixels(prediction), find_boundary_pixels(ground_truth)
    if not (len(predicted_boundary) and len(reference_boundary)):
        distance = (
            math.hypot(*shape or ground_truth.shape) if len(predicted_boundary) or len(reference_boundary) else 0.0
        )
        return distance, distance
    forward_distances, backward_distances = (
        compute_nearest_distances(predicted_boundary, reference_boundary),
        compute_nearest_distances(reference_boundary, predicted_boundary),
    )
    directed = max(np.percentile(forward_distances, 95), np.percentile(backward_distances, 95))
    return float(directed), float(np.percentile(np.concatenate([forward_distances, backward_distances]), 95))


def compute_hd95(prediction: np.ndarray, ground_truth: np.ndarray) -> float:
    """Return the larger of the two directed 95th percentiles of boundary distance, in pixels."""
    return compute_hd95_variants(prediction, ground_truth)[0]
