"""Scores of a localiser that gives one box a photo. Boxes are (left, top, right, bottom); all zero means no disc."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from cupdisc.geometry import compute_box_iou

MATCH_IOU_THRESHOLD = 0.5


def compute_detection_scores(
    boxes: ArrayLike, scores: ArrayLike, ground_truth_boxes: ArrayLike, threshold: float
) -> dict[str, float]:
    """Return the average precision over all scores (`map50`), and `precision` and `recall` at `threshold`.

    A box is a true positive when its IoU is at least 0.5. Average precision is the area under the precision
    envelope, as in PASCAL VOC from 2010; a disc that no box hits keeps recall below 1.

    Args:
        boxes: N×4, each photo's best box.
        scores: N confidences.
        ground_truth_boxes: N×4, in the same pixels.
        threshold: the lowest score that counts as a detection.
    """
    disc_count = int(np.asarray(ground_truth_boxes).any(axis=1).sum())
    confidences = np.nan_to_num(np.asarray(scores, float))
    return compute_ranking_scores(
        compute_box_iou(boxes, ground_truth_boxes), confidences, confidences >= threshold, disc_count
    )


def compute_ranking_scores(
    ious: np.ndarray, scores: np.ndarray, is_detected: np.ndarray, disc_count: int
) -> dict[str, float]:
    """Return the scores of `compute_detection_scores` from precomputed IoUs.

    Args:
        ious: N, of each photo's best box.
        scores: N confidences.
        is_detected: N bools; whether each box counts as a detection.
        disc_count: the number of ground-truth discs.
    """
    from sklearn.metrics import precision_recall_curve

    hits = ious >= MATCH_IOU_THRESHOLD
    if not hits.any():
        return {"map50": 0.0, "precision": 0.0, "recall": 0.0}
    precision, hit_recall, _ = precision_recall_curve(hits, scores)
    area = -np.diff(hit_recall) @ np.maximum.accumulate(precision)[:-1]
    return {
        "map50": float(area * hits.sum() / disc_count),
        "precision": float(hits[is_detected].sum() / max(is_detected.sum(), 1)),
        "recall": float(hits[is_detected].sum() / disc_count),
    }
