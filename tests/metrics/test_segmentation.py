import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from medpy.metric import binary
from monai import metrics as monai_metrics
from synthetic_masks import draw_mask

from cupdisc.geometry import compute_box_iou
from cupdisc.metrics.detection import compute_detection_scores
from cupdisc.metrics.scores import score_masks, split_disc_and_cup
from cupdisc.metrics.segmentation import compute_dice, compute_hd95, compute_hd95_variants, compute_iou

masks = arrays(bool, (13, 17)).filter(np.any)


@given(masks, masks)
def test_metrics_equal_monai_and_medpy(prediction, ground_truth):
    tensors = [torch.tensor(mask)[None, None] for mask in (prediction, ground_truth)]
    assert compute_dice(prediction, ground_truth) == pytest.approx(monai_metrics.compute_dice(*tensors).item())
    assert compute_iou(prediction, ground_truth) == pytest.approx(monai_metrics.compute_iou(*tensors).item())
    assert compute_hd95(prediction, ground_truth) == pytest.approx(
        monai_metrics.compute_hausdorff_distance(*tensors, True, percentile=95).item(), 1e-5
    )
    assert compute_dice(prediction, ground_truth) == pytest.approx(binary.dc(prediction, ground_truth))
    assert compute_hd95_variants(prediction, ground_truth)[1] == pytest.approx(binary.hd95(prediction, ground_truth))


def test_concentric_circles():
    outer, inner = split_disc_and_cup(draw_mask((300, 260), (150, 130), (100, 100), (80, 80)))
    assert compute_iou(inner, outer) == pytest.approx(0.64, abs=0.002)
    assert compute_dice(inner, outer) == pytest.approx(2 * 0.64 / 1.64, abs=0.002)
    assert compute_hd95(inner, outer) == pytest.approx(20, abs=0.7)


def test_vcdr_is_vertical():
    ground_truth, prediction = (split_disc_and_cup(draw_mask(disc=(26, 30), cup=(16, height))) for height in (12, 18))
    row = score_masks(prediction, ground_truth)
    assert (row["true_vcdr"], row["vcdr"], row["vcdr_error"]) == pytest.approx((0.4, 0.6, 0.2))
    assert row["disc_dice"] == row["background_dice"] == 1


def test_a_miss_gets_the_worst_scores_but_background_dice_hides_it():
    ground_truth = draw_mask()
    row = score_masks(split_disc_and_cup(0 * ground_truth), split_disc_and_cup(ground_truth))
    assert row["disc_dice"] == row["cup_iou"] == 0
    assert row["disc_hd95"] == row["cup_hd95_pooled"] == math.hypot(320, 240)
    assert row["disc_missed"] == row["cup_missed"] == 1
    assert "vcdr" not in row
    assert row["vcdr_error"] == pytest.approx(0.6)
    assert row["background_dice"] > 0.98


def test_two_empty_cups_agree():
    masks = split_disc_and_cup(draw_mask(cup=None))
    row = score_masks(masks, masks)
    assert (row["cup_dice"], row["cup_iou"], row["cup_hd95"], row["cup_missed"], row["vcdr"]) == (1, 1, 0, 0, 0)


def test_a_cup_that_was_not_drawn_is_not_scored():
    row = score_masks(split_disc_and_cup(draw_mask()), split_disc_and_cup(draw_mask(cup=None)), has_cup=False)
    assert not {"cup_dice", "cup_hd95", "true_vcdr", "vcdr_error"} & row.keys()


@given(arrays(int, (2, 2, 2), elements=st.integers(0, 12)))
def test_box_iou_equals_the_iou_of_rasterised_boxes(corners):
    boxes = np.sort(corners, axis=1).reshape(2, 4)
    rasters = np.zeros((2, 12, 12), bool)
    for canvas, (left, top, right, bottom) in zip(rasters, boxes, strict=True):
        canvas[top:bottom, left:right] = True
    assert compute_box_iou(*boxes) == pytest.approx(compute_iou(*rasters) if rasters.any() else 0)


def test_detection_scores_of_a_worked_example():
    disc, shifted_box, empty_box = (0, 0, 10, 10), (6, 0, 16, 10), (0, 0, 0, 0)
    # By falling score: hit, miss, a box on a photo without a disc, hit, hit. Precision at the hits is 1, 2/4 and 3/5.
    boxes, ground_truth_boxes = [disc, shifted_box, disc, disc, disc], [disc, disc, empty_box, disc, disc]
    scores = compute_detection_scores(boxes, [0.9, 0.8, 0.7, 0.6, 0.1], ground_truth_boxes, threshold=0.25)
    assert scores == pytest.approx({"map50": (1 + 0.6 + 0.6) / 4, "precision": 2 / 4, "recall": 2 / 4})
    assert compute_detection_scores([shifted_box], [0.9], [disc], 0.25) == {"map50": 0, "precision": 0, "recall": 0}


@given(arrays(np.uint8, (2, 5, 7), elements=st.integers(0, 2)), st.integers(0, 9), st.integers(0, 9))
def test_scoring_a_window_gives_the_scores_of_the_whole_masks(labels, top, left):
    prediction, ground_truth = map(split_disc_and_cup, np.pad(labels, ((0, 0), (top, 3), (left, 0))))
    row = score_masks(prediction, ground_truth)
    assert row["background_dice"] == pytest.approx(compute_dice(~prediction[0], ~ground_truth[0]))
    one_hot_masks = (np.stack([~disc, disc & ~cup, cup]) for disc, cup in (prediction, ground_truth))
    assert row["three_class_dice"] == pytest.approx(compute_dice(*one_hot_masks))
    for name, predicted_mask, reference_mask in zip(("disc", "cup"), prediction, ground_truth, strict=True):
        assert (row[f"{name}_dice"], row[f"{name}_hd95"]) == pytest.approx(
            (compute_dice(predicted_mask, reference_mask), compute_hd95(predicted_mask, reference_mask))
        )
