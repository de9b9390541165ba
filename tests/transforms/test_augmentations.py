import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from skimage.color import rgb2lab
from synthetic_masks import draw_mask

from cupdisc.geometry import Box
from cupdisc.training.targets import MaskTargets
from cupdisc.transforms.boxes import compute_disc_boxes
from cupdisc.transforms.camera import RandColourd, RandFocusd, RandLightingd, RandNoised
from cupdisc.transforms.clutter import RandClutterd, RandEdgesd, RandNoDiscd, RandSurroundd
from cupdisc.transforms.cutmix import RandCutMixd
from cupdisc.transforms.stain import RandStainNAd, lab_to_rgb, rgb_to_lab
from cupdisc.transforms.warps import RandFieldOfViewd, RandWarpd

seeds = st.integers(0, 2**31 - 1)


def make_painted_batch(count=6, side=96):
    """Photos whose red channel is the disc and whose green channel is the cup, so misalignment shows."""
    masks = np.stack([draw_mask((side, side), (40 + 3 * n, 50), (18, 24), (11, 8)) for n in range(count)])
    label = torch.from_numpy(np.stack([masks > 0, masks > 1], 1)).float()
    blue = torch.linspace(0, 0.4, side).expand(count, 1, side, side)
    return {"image": torch.cat([label, blue], 1), "label": label, "has_cup": torch.ones(count, dtype=torch.bool)}


def make_photo_batch():
    return torch.rand(8, 3, 8, 8, generator=torch.Generator().manual_seed(0)) * torch.linspace(0.3, 1, 8).view(
        8, 1, 1, 1
    )


SPATIAL_TRANSFORMS = [
    RandWarpd(96, rotate=1, zoom=1.3, stretch=1.2, shift=0.1, elastic=1),
    RandFieldOfViewd(96),
    RandCutMixd(1),
    RandEdgesd(1, depth=0.4),
]
INTENSITY_TRANSFORMS = [
    *(kind(prob=1) for kind in (RandColourd, RandLightingd, RandFocusd, RandNoised, RandSurroundd, RandClutterd)),
    RandStainNAd([make_photo_batch()], prob=1),
]


def get_transform_name(transform):
    return type(transform).__name__


@pytest.mark.parametrize("transform", SPATIAL_TRANSFORMS, ids=get_transform_name)
@given(seed=seeds)
def test_mask_moves_with_its_photo_and_stays_binary(transform, seed):
    out = transform.set_random_state(seed)(make_painted_batch())
    assert torch.equal(out["image"][:, :2].round(), out["label"])
    assert (out["label"][:, 1] <= out["label"][:, 0]).all()


@pytest.mark.parametrize("transform", INTENSITY_TRANSFORMS, ids=get_transform_name)
def test_recolouring_leaves_the_mask(transform):
    batch = make_painted_batch()
    assert torch.equal(transform.set_random_state(0)(batch)["label"], batch["label"])


@pytest.mark.parametrize(
    "transform", [*SPATIAL_TRANSFORMS, *INTENSITY_TRANSFORMS, RandNoDiscd(1)], ids=get_transform_name
)
def test_changes_are_seeded_in_range_and_spare_plain_views(transform):
    batch = make_painted_batch() | {"plain": np.arange(6) == 2}
    first, again, other = (transform.set_random_state(seed)(batch)["image"] for seed in (1, 1, 2))
    assert torch.equal(batch["image"], make_painted_batch()["image"])
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
    assert first.min() >= 0
    assert first.max() <= 1 + 1e-6
    assert (first[2] - batch["image"][2]).abs().mean() < 0.01  # the localiser's views are slightly smoothed


def test_one_sample_works_without_a_batch_axis():
    sample = {key: make_painted_batch()[key][0] for key in ("image", "label")}
    out = RandWarpd(64, flip=(1, 0), rotate=0)(sample)
    assert torch.equal(out["label"], sample["label"][:, 16:80, 16:80].flip(2))


def test_lab_matches_scikit_image_and_inverts():
    lab = rgb_to_lab(make_photo_batch())
    np.testing.assert_allclose(lab.numpy(), rgb2lab(make_photo_batch().numpy(), channel_axis=1), atol=0.02)
    torch.testing.assert_close(lab_to_rgb(lab), make_photo_batch(), atol=1e-4, rtol=0)


def test_stain_template_without_spread_is_the_training_photos_mean():
    training = 0.3 + 0.3 * make_photo_batch()
    out = RandStainNAd([training], prob=1, spread=0)({"image": 0.2 + 0.2 * make_photo_batch()})["image"]
    expected = rgb_to_lab(training).mean((0, 2, 3)).expand(8, 3)
    torch.testing.assert_close(rgb_to_lab(out).mean((2, 3)), expected, atol=0.1, rtol=0)


def test_a_mix_with_a_disc_only_photo_has_no_cup_target():
    batch = make_painted_batch() | {"has_cup": torch.arange(6) != 1}
    mixed = RandCutMixd(1)(batch)
    assert mixed["has_cup"].tolist() == [True, False, False, True, True, True]
    assert not MaskTargets()(mixed)[1][1:3, 1].any()


@given(seed=seeds)
def test_boxes_are_tight_and_zero_without_a_disc(seed):
    label = RandFieldOfViewd(64, elsewhere=0.5).set_random_state(seed)(make_painted_batch())["label"]
    expected = [list(Box.from_mask(mask[0].numpy() > 0) or (0, 0, 0, 0)) for mask in label]
    assert compute_disc_boxes(label).tolist() == expected


def test_bulge_resizes_the_cup_and_spares_the_disc():
    mask = draw_mask((192, 192), (96, 96), (60, 60), (28, 28))
    label = torch.from_numpy(np.stack([mask > 0, mask > 1])).float().repeat(24, 1, 1, 1)
    warp = RandWarpd(192, rotate=0, bulge=0.45).set_random_state(0)
    warped = warp({"image": label[:, [0, 1, 1]], "label": label})["label"]
    disc, cup = (warped.sum((2, 3)) / label.sum((2, 3))).sqrt().T
    assert cup.min() < 0.85 and cup.max() > 1.15
    assert disc.min() > 0.88 and disc.max() < 1.07
