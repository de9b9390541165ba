import math

import pytest
import torch

from cupdisc.losses.multiscale import MultiScaleLoss


def test_value_by_hand():
    target = torch.zeros(1, 2, 8, 8)
    target[..., :2, :2] = 1  # a quarter of one cell at 2×2, which sampling would lose or inflate
    full = (math.log(2) + 1 - (2 * 2 + 1) / (32 + 4 + 1)) / 2
    side = (math.log(2) + 1 - (2 * 0.125 + 1) / (2 + 0.25 + 1)) / 2
    outputs = [torch.zeros(1, 2, 8, 8), torch.zeros(1, 2, 2, 2)]
    assert MultiScaleLoss()(outputs, target).item() == pytest.approx(full + side)
    assert MultiScaleLoss()(outputs[0], target).item() == pytest.approx(full)


def test_an_unknown_cup_gets_no_gradient_at_any_scale():
    target = torch.ones(2, 2, 8, 8)
    outputs = [torch.zeros(2, 2, side, side, requires_grad=True) for side in (8, 2)]
    MultiScaleLoss()(outputs, target, torch.tensor([False, True])).backward()
    for output in outputs:
        assert not output.grad[0, 1].any()
        assert output.grad[0, 0].all() and output.grad[1].all()
