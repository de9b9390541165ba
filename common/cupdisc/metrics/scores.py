"""One photo's scores, shared by every command, config and validation run."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from cupdisc.geometry import Box
from cupdisc.measurement.label_map import box_to_slices
from cupdisc.measurement.measures import compute_vcdr
from cupdisc.metrics.segmentation import compute_dice, compute_hd95_variants, compute_iou

DiscAndCup = np.ndarray | Sequence[np.ndarray]
"""Two boolean H×W masks: the disc (cup included) and the cup."""


def split_disc_and_cup(mask: np.ndarray) -> DiscAndCup:
    """Return the bool disc and cup of an H×W `mask` of 0/1/2."""
    return mask > 0, mask > 1


def score_masks(
    prediction: DiscAndCup, ground_truth: DiscAndCup, has_cup: bool = True, image_shape: tuple[int, int] | None = None
) -> dict[str, float]:
    """Return Dice, IoU, HD95 (in pixels) and misses by structure, and the vCDR error.

    A missed disc has no `vcdr`, and gets the largest error that a ratio from 0 to 1 could have.

    Args:
        prediction: bool H×W disc and cup.
        ground_truth: likewise.
        has_cup: False for a disc-only label, which omits the cup's scores and the vCDR error.
        image_shape: the image's height and width, if the masks are a crop of it.
    """
    row: dict[str, float] = {}
    shape = image_shape or ground_truth[0].shape
    pixel_count = shape[0] * shape[1]
    foreground = prediction[0] | prediction[1] | ground_truth[0] | ground_truth[1]
    roi = box_to_slices(Box.from_mask(foreground) or Box(0, 0, 1, 1))
    prediction, ground_truth = (
        [np.ascontiguousarray(mask[roi]) for mask in masks] for masks in (prediction, ground_truth)
    )
    for name, predicted_mask, reference_mask in zip(
        ("disc", "cup") if has_cup else ("disc",), prediction, ground_truth, strict=False
    ):
        row[f"{name}_dice"], row[f"{name}_iou"] = (
            compute_dice(predicted_mask, reference_mask),
            compute_iou(predicted_mask, reference_mask),
        )
        row[f"{name}_hd95"], row[f"{name}_hd95_pooled"] = compute_hd95_variants(predicted_mask, reference_mask, shape)
        row[f"{name}_missed"] = int(reference_mask.any() and not predicted_mask.any())
    background_area = int(2 * pixel_count - np.count_nonzero(prediction[0]) - np.count_nonzero(ground_truth[0]))
    row["background_dice"] = float(1 - np.count_nonzero(prediction[0] ^ ground_truth[0]) / max(background_area, 1))
    if has_cup:
        is_misclassified = (prediction[0] ^ ground_truth[0]) | (prediction[1] ^ ground_truth[1])
        row["three_class_dice"] = float(1 - np.count_nonzero(is_misclassified) / pixel_count)
    if (vcdr := compute_vcdr(*prediction)) is not None:
        row["vcdr"] = vcdr
    if has_cup and (true_vcdr := compute_vcdr(*ground_truth)) is not None:
        row["true_vcdr"] = true_vcdr
        row["vcdr_error"] = max(true_vcdr, 1 - true_vcdr) if vcdr is None else abs(vcdr - true_vcdr)
    return row
