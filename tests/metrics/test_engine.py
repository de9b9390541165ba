import numpy as np
import pytest
import torch
from ignite.engine import Engine
from synthetic_masks import draw_mask

from cupdisc.metrics.engine import DetectionMetric, SegmentationMetric
from cupdisc.metrics.scores import split_disc_and_cup


def make_channels(cup_heights):
    return torch.tensor(np.array([split_disc_and_cup(draw_mask(cup=(16, height))) for height in cup_heights])).float()


def make_output(predictions, labels, has_cup=None):
    rows = zip(predictions, labels, has_cup or [True] * len(labels), strict=True)
    return [dict(zip(("pred", "label", "has_cup"), row, strict=True)) for row in rows]


def run_metric(metric, name, batches):
    engine = Engine(lambda _, batch: make_output(*batch))
    metric.attach(engine, name)
    return engine.run(batches).metrics


def test_segmentation_scores_skip_cups_that_were_not_drawn():
    masks, labels = make_channels([18, 3]), make_channels([12, 12])
    scores = run_metric(SegmentationMetric(), "dice", [(masks, labels, [True, False])])
    assert scores["disc_dice"] == 1
    assert scores["cup_dice"] == pytest.approx(0.8, abs=0.01)
    assert scores["dice"] == pytest.approx(0.9, abs=0.005)
    assert scores["vcdr_error"] == pytest.approx(0.2)
    assert run_metric(SegmentationMetric(), "dice", [(masks[1:], labels[1:], [False])]) == {
        "dice": 1,
        "disc_dice": 1,
        "disc_hd95": 0,
    }


def test_a_cup_taller_than_its_disc_counts_as_a_vcdr_of_one():
    labels, masks = make_channels([12]), torch.zeros_like(make_channels([12]))
    masks[0, 0, 10:12, 10:12] = masks[0, 1] = 1
    true_vcdr = labels[0, 1].any(1).sum() / labels[0, 0].any(1).sum()
    assert run_metric(SegmentationMetric(), "dice", [(masks, labels)])["vcdr_error"] == pytest.approx(1 - true_vcdr)


def test_detection_scores_take_the_best_box():
    boxes = torch.tensor([[[0, 0, 4, 4, 0.2], [10, 10, 20, 18, 0.9]], [[10, 10, 20, 20, 0.1], [0, 0, 4, 4, 0.05]]])
    scores = run_metric(DetectionMetric(), "map50", [(boxes, torch.tensor([[10, 10, 20, 20]] * 2))])
    assert scores == pytest.approx({"map50": 1, "precision": 1, "recall": 0.5, "box_iou": 0.9})


def make_updated_metric(cup_heights):
    metric = SegmentationMetric()
    metric.update(make_output(make_channels(cup_heights), make_channels([12] * len(cup_heights))))
    return metric


def test_unequal_shards_of_two_processes_give_the_scores_of_one(monkeypatch):
    expected, first, second = (
        make_updated_metric([9, 14, 20]).compute(),
        make_updated_metric([14]),
        make_updated_metric([20, 9]),
    )

    def gather(parts, own):
        parts[:] = [own, second.rows]

    monkeypatch.setattr(torch.distributed, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.distributed, "get_world_size", lambda: 2)
    monkeypatch.setattr(torch.distributed, "all_gather_object", gather)
    assert first.compute() == expected
