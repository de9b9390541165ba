import pytest
import torch
from monai import losses

from cupdisc.losses.masking import PartialLabelLoss
from cupdisc.losses.segmentation import BceDiceLoss

HAS_CUP = torch.tensor([True, False, True])
LOSSES = [
    BceDiceLoss(),
    losses.DiceLoss(sigmoid=True),
    losses.DiceLoss(sigmoid=True, batch=True, weight=[1, 2]),
    losses.DiceCELoss(sigmoid=True),
    losses.DiceFocalLoss(sigmoid=True),
    losses.FocalLoss(),
    losses.GeneralizedDiceLoss(sigmoid=True),
    losses.TverskyLoss(sigmoid=True),
    losses.DeepSupervisionLoss(losses.DiceLoss(sigmoid=True)),
    torch.nn.BCEWithLogitsLoss(),
]


@pytest.fixture
def logits():
    return torch.randn(3, 2, 8, 8, generator=torch.Generator().manual_seed(0), requires_grad=True)


@pytest.fixture
def target():
    return (torch.rand(3, 2, 8, 8, generator=torch.Generator().manual_seed(1)) > 0.5).float()


@pytest.mark.parametrize("loss", LOSSES, ids=lambda loss: type(loss).__name__)
def test_an_unknown_cup_adds_neither_value_nor_gradient(loss, logits, target):
    value = PartialLabelLoss(loss)(logits, target, HAS_CUP)
    (gradient,) = torch.autograd.grad(value, logits)
    assert gradient.flatten(2).any(2).tolist() == [[True, True], [True, False], [True, True]]
    assert 0 < value < 3
    changed_logits, changed_target = logits.detach().clone(), target.clone()
    changed_logits[1, 1], changed_target[1, 1] = 7, 1 - target[1, 1]
    assert PartialLabelLoss(loss)(changed_logits, changed_target, HAS_CUP) == value
    assert PartialLabelLoss(loss)(logits, target, torch.ones(3, dtype=torch.bool)) == loss(logits, target)


def test_dice_loss_sums_the_labelled_channels_only(logits, target):
    probability = logits.sigmoid()
    terms = 1 - 2 * (probability * target).sum((2, 3)) / (probability + target).sum((2, 3))
    value = PartialLabelLoss(losses.DiceLoss(sigmoid=True, reduction="sum"))(logits, target, HAS_CUP)
    torch.testing.assert_close(value, terms.sum() - terms[1, 1])


@pytest.mark.parametrize("step", [1, -1], ids=["finest_first", "coarsest_first"])
def test_a_stock_loss_gets_the_prediction_among_side_outputs(logits, target, step):
    outputs, dice = [logits, logits[..., :4, :4]][::step], losses.DiceLoss(sigmoid=True)
    assert PartialLabelLoss(dice)(outputs, target, HAS_CUP) == PartialLabelLoss(dice)(logits, target, HAS_CUP)
    deep_supervision, has_cup = losses.DeepSupervisionLoss(dice), torch.ones(3, dtype=torch.bool)
    assert PartialLabelLoss(deep_supervision)(outputs, target, has_cup) == deep_supervision(outputs[::step], target)


def test_a_custom_loss_gets_every_output_masked(logits, target):
    def sum_probabilities(outputs, _):
        return sum(output.sigmoid().sum() for output in outputs)

    expected = logits.sigmoid().sum() - logits[1, 1].sigmoid().sum()
    torch.testing.assert_close(PartialLabelLoss(sum_probabilities)([logits, logits], target, HAS_CUP), 2 * expected)


def test_masking_reads_no_values_so_a_gpu_is_not_synchronised(logits, target):
    arguments = (tensor.to("meta") for tensor in (logits, target, HAS_CUP))
    assert PartialLabelLoss(losses.DiceLoss(sigmoid=True))(*arguments).is_meta
