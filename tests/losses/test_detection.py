import pytest
import torch
from torchvision.ops import complete_box_iou

from cupdisc.losses.detection import YOLOv10Loss, assign_targets, compute_complete_iou, find_candidates
from cupdisc.networks.yolov10 import YOLOv10, decode_boxes, flatten_levels


def make_blank_outputs(batch):
    return [torch.zeros(batch, 65, side, side, requires_grad=True) for side in (8, 4, 2) * 2]


def test_complete_iou_matches_torchvision():
    torch.manual_seed(0)
    starts = torch.rand(12, 2) * 20
    boxes = torch.cat([starts, starts + 1 + torch.rand(12, 2) * 20], 1)
    torch.testing.assert_close(compute_complete_iou(boxes[:6, None], boxes[6:]), complete_box_iou(boxes[:6], boxes[6:]))


def test_candidates_lie_strictly_inside_or_are_the_nearest_fine_anchor():
    _, anchors, strides = flatten_levels(make_blank_outputs(1)[:3])
    boxes = torch.tensor([[4.0, 4, 20, 13], [21, 13, 23.5, 15], [0, 0, 0, 0]])
    found = find_candidates(anchors, strides, boxes[:, None])
    assert [anchors[row].tolist() for row in found] == [[[12, 12], [8, 8]], [[20, 12]], []]


def test_targets_follow_the_alignment():
    predicted = torch.tensor([[[0.0, 0, 10, 10], [1, 1, 9, 9], [0.5, 0.5, 9.5, 9.5], [0, 0, 10, 10]]])
    scores, candidates = torch.tensor([[0.01, 0.9, 0.64, 1]]), torch.tensor([[True, True, True, False]])
    chosen, weights = assign_targets(predicted, scores, predicted[:, :1], candidates, 4)
    alignment = torch.tensor([0.8 * 0.81**6, 0.1, 0.9**0.5 * 0.64**6, 0])
    assert chosen.tolist() == [[2, 0, 1, 3]]
    torch.testing.assert_close(weights[0], alignment / alignment[0])


def test_without_a_disc_only_the_scores_are_pushed_down():
    outputs = make_blank_outputs(2)
    loss = YOLOv10Loss()(outputs, torch.zeros(2, 4))
    loss.backward()
    assert loss.item() == pytest.approx(2 * 2 * 0.5 * (2 * 84) * 0.693147, rel=1e-4)  # batch, heads, weight, points
    assert all(not level.grad[:, :64].any() and (level.grad[:, 64] > 0).all() for level in outputs)


def test_descent_leaves_one_confident_point_with_the_true_box():
    outputs, target = make_blank_outputs(3), torch.tensor([[10.0, 20, 40, 45], [21, 13, 27, 19], [0, 0, 0, 0]])
    optimiser = torch.optim.Adam(outputs, 0.3, betas=(0.9, 0.9))
    for _ in range(120):
        optimiser.zero_grad()
        YOLOv10Loss()(outputs, target).backward()
        optimiser.step()
    values, anchors, strides = flatten_levels(outputs[3:])
    scores = values[:, :, -1].sigmoid()
    assert (scores > 0.25).sum(1).tolist() == [1, 1, 0]
    best = decode_boxes(values, anchors, strides)[[0, 1], scores[:2].argmax(1)]
    torch.testing.assert_close(best, target[:2], atol=1.5, rtol=0)


def test_mixed_precision_reaches_every_parameter():
    network = YOLOv10().to(memory_format=torch.channels_last)
    with torch.autocast("cpu", torch.bfloat16):
        loss = YOLOv10Loss()(network(torch.rand(2, 3, 64, 64)), torch.tensor([[10.0, 20, 40, 45], [0, 0, 0, 0]]))
    loss.backward()
    assert loss.dtype == torch.float32
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters())
