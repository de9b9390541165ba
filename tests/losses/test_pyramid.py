import pytest
import torch

from cupdisc.losses.pyramid import AggregatedPyramidLoss


def make_stage_logits():
    torch.manual_seed(0)
    return [torch.randn(2, 2, side, side, requires_grad=True) for side in (2, 4, 8, 16)]


@pytest.mark.parametrize("weights", [(0.2, 0.3, 0.5, 1), (1, 1, 1, 1), (0.25,) * 4])
def test_matches_the_formula(weights):
    outputs, target = make_stage_logits(), (torch.rand(2, 2, 16, 16) > 0.5).float()
    expected = 0
    for weight, logits in zip(weights, outputs, strict=True):
        p = torch.nn.functional.interpolate(logits, 16, mode="bilinear").sigmoid()
        dice = 1 - (2 * (p * target).sum((0, 2, 3)) + 1) / ((p + target).sum((0, 2, 3)) + 1)
        expected += weight * (torch.nn.functional.binary_cross_entropy(p, target) + dice.mean())
    torch.testing.assert_close(AggregatedPyramidLoss(weights)(outputs, target), expected)


def test_an_unknown_cup_gets_no_gradient():
    outputs, target = make_stage_logits(), torch.ones(2, 2, 16, 16)
    AggregatedPyramidLoss()(outputs, target, torch.tensor([False, True])).backward()
    assert all(not logits.grad[0, 1].any() and logits.grad[1, 1].all() for logits in outputs)


def test_a_wrong_number_of_weights_is_refused():
    with pytest.raises(ValueError, match="3 weights"):
        AggregatedPyramidLoss((1, 1, 1))(make_stage_logits(), torch.ones(2, 2, 16, 16))
