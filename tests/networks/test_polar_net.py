import numpy as np
import pytest
import torch

from cupdisc.geometry import Box
from cupdisc.inference.polar import ANGLE_COUNT, RING_COUNT, make_polar_grid
from cupdisc.losses.landmarks import LandmarkLoss
from cupdisc.networks.polar_net import PolarNet
from cupdisc.training.fovea_regions import draw_fovea_region
from cupdisc.training.targets import LandmarkTargets
from cupdisc.transforms.candidates import RandCandidated

DISC = Box(90, 90, 110, 110)


def make_batch(item, size_px, scale, count=1):
    region = torch.from_numpy(draw_fovea_region(item, DISC, DISC.square(scale), size_px)) / 255
    offsets = (torch.arange(size_px) + 0.5) / size_px - 0.5
    disc = (torch.hypot(offsets, offsets[:, None]) < 0.5 / scale).float()
    label = torch.stack([disc, region]).expand(count, -1, -1, -1)
    return {
        "image": torch.full((count, 3, size_px, size_px), 0.4),
        "label": label,
        "has_fovea": torch.full((count,), "fovea" in item),
    }


def test_rotating_the_image_rotates_the_heatmap():
    torch.manual_seed(0)
    image = torch.nn.functional.interpolate(torch.rand(1, 3, 20, 20), 160, mode="bicubic").clamp(0.1, 1)
    network = PolarNet().eval()
    original, rotated = (
        network(view)[0, 1:].view(RING_COUNT, ANGLE_COUNT) for view in (image, image.rot90(-1, (2, 3)))
    )
    assert (original.roll(ANGLE_COUNT // 4, 1) - rotated).abs().mean() < 0.1 * (original - rotated).abs().mean()


@pytest.mark.parametrize(
    ("item", "expected"), [({"fovea": [150, 110]}, (2.5, 0.5)), ({"eye": "right"}, (-2.4, 0)), ({}, (0, 0))]
)
def test_the_target_marks_where_the_fovea_may_lie(item, expected):
    _, (target,) = LandmarkTargets()(make_batch(item, 160, 8))
    assert target[:2].tolist() == [1, "fovea" in item]
    assert np.average(4 * make_polar_grid().reshape(-1, 2), 0, target[2:]) == pytest.approx(expected, abs=0.15)


def test_any_peak_inside_a_sector_is_right_and_one_outside_is_wrong():
    _, target = LandmarkTargets()(make_batch({"eye": "left"}, 160, 8))
    losses = []
    for index in (target[0, 2:].argmax(), target[0, 2:].argmin()):
        logits = torch.zeros(1, target.shape[1] - 1)
        logits[0, [0, 1 + index]] = 20
        losses.append(LandmarkLoss()(logits, target).item())
    assert losses[0] < 0.01 and losses[1] > 10


@pytest.mark.parametrize("decoys", [0, 1])
def test_only_a_decoy_is_centred_away_from_the_disc(decoys):
    transform = RandCandidated(160, 8, decoys).set_random_state(0)
    _, target = LandmarkTargets()(transform(make_batch({}, 240, 12, count=16)))
    assert target[:, 0].tolist() == [1 - decoys] * 16
