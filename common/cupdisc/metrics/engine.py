"""The scores as ignite metrics, for an evaluator that decollates its output.

Each score lands in `engine.state.metrics` under its own name, so "dice" or "map50" can be the key metric.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from ignite.exceptions import NotComputableError
from ignite.metrics import Metric

from cupdisc.geometry import compute_box_iou
from cupdisc.metrics.detection import compute_detection_scores
from cupdisc.metrics.scores import score_masks


class PerPhotoMetric(Metric):
    """Keeps one row per photo, so that any number of processes gives the result of one."""

    def __init__(self) -> None:
        super().__init__(metrics_result_mode="flatten")

    def reset(self) -> None:
        self.rows: list[Any] = []

    def gather_rows(self) -> list[Any]:
        """Return the rows of all processes."""
        parts = [self.rows]
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            parts *= torch.distributed.get_world_size()
            torch.distributed.all_gather_object(parts, self.rows)
        rows = [row for part in parts for row in part]
        if not rows:
            raise NotComputableError("There are no photos to score.")
        return rows


class SegmentationMetric(PerPhotoMetric):
    """Mean Dice, HD95 (in pixels) and vCDR error (from 0 to 1)."""

    def update(self, output: Sequence[Mapping[str, Any]]) -> None:
        """Score a batch.

        Args:
            output: for each photo, `pred` and `label` as 2×H×W masks or probabilities (disc, cup), and `has_cup`.
        """
        for sample in output:
            prediction, ground_truth = ((sample[key] >= 0.5).contiguous().cpu().numpy() for key in ("pred", "label"))
            row = score_masks(prediction, ground_truth, bool(sample["has_cup"]))
            if "vcdr_error" in row:
                # The two channels are independent, so a raw cup can be taller than its disc.
                true_vcdr = min(row["true_vcdr"], 1)
                error = abs(min(row["vcdr"], 1) - true_vcdr) if "vcdr" in row else row["vcdr_error"]
                row["vcdr_error"] = min(error, 1)
            self.rows.append(row)

    def compute(self) -> dict[str, float]:
        rows = self.gather_rows()
        means = {}
        for name in ("disc_dice", "cup_dice", "disc_hd95", "cup_hd95", "vcdr_error"):
            # Sorted, so that the sum does not depend on which process saw which photo.
            if values := sorted(row[name] for row in rows if name in row):
                means[name] = float(np.mean(values))
        return {"dice": (means["disc_dice"] + means.get("cup_dice", means["disc_dice"])) / 2, **means}


class DetectionMetric(PerPhotoMetric):
    """mAP@0.5, precision, recall and mean IoU of each photo's best box.

    Args:
        threshold: the score, from 0 to 1, at which precision and recall are computed.
    """

    def __init__(self, threshold: float = 0.25) -> None:
        super().__init__()
        self.threshold = threshold

    def update(self, output: Sequence[Mapping[str, Any]]) -> None:
        """Score a batch.

        Args:
            output: for each photo, `pred` as N×5 (left, top, right, bottom, score) and `label` as one box, in pixels.
        """
        boxes, true_boxes = (torch.stack([sample[key] for sample in output]) for key in ("pred", "label"))
        best = boxes[torch.arange(len(boxes)), boxes[..., 4].argmax(1)]
        self.rows += torch.cat([best.float(), true_boxes.float()], 1).tolist()

    def compute(self) -> dict[str, float]:
        rows = np.array(sorted(self.gather_rows()))
        boxes, scores, true_boxes = rows[:, :4], rows[:, 4], rows[:, 5:]
        overlaps = compute_box_iou(boxes, true_boxes)[true_boxes.any(axis=1)]
        mean_iou = float(overlaps.mean()) if len(overlaps) else 0.0
        return {**compute_detection_scores(boxes, scores, true_boxes, self.threshold), "box_iou": mean_iou}


class LandmarkMetric(PerPhotoMetric):
    """How often the disc is recognised, and how often the likeliest cell of the fovea is in its region."""

    def update(self, output: Sequence[Mapping[str, Any]]) -> None:
        """Score a batch.

        Args:
            output: for each photo, `pred` from `PolarNet` and `label` from `LandmarkTargets`.
        """
        for sample in output:
            logits, target = sample["pred"], sample["label"]
            self.rows.append([bool(target[2 + logits[1:].argmax()] > 0), bool((logits[0] > 0) == target[0])])

    def compute(self) -> dict[str, float]:
        fovea_accuracy, disc_accuracy = np.mean(self.gather_rows(), 0).tolist()
        return {"fovea_accuracy": fovea_accuracy, "disc_accuracy": disc_accuracy}
