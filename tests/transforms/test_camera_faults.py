import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from synthetic_masks import draw_mask

from cupdisc.transforms.camera import RandColourd, RandUnderexposured
from cupdisc.transforms.clutter import RandFieldEdged


def make_batch(batch_size=32):
    mask = draw_mask((96, 96), (60, 40), (10, 10), (5, 5))
    label = torch.from_numpy(np.stack([mask > 0, mask > 1])).float().repeat(batch_size, 1, 1, 1)
    return {"image": (0.5 + 0.3 * label[:, :1] + 0.15 * label[:, 1:]).repeat(1, 3, 1, 1), "label": label}


def count_hidden_cups(overexposure):
    image = RandColourd(prob=1, overexposure=overexposure).set_random_state(0)(make_batch())["image"]
    return int((image[:, :, 40, 60] == image[:, :, 40, 68]).any(1).sum())


def test_only_overexposure_clips_the_cup_to_the_rims_brightness():
    assert count_hidden_cups(overexposure=0) == 0
    assert count_hidden_cups(overexposure=1) >= 8


def test_underexposure_darkens_without_going_black():
    batch = make_batch()
    image = RandUnderexposured(prob=1).set_random_state(0)(batch)["image"]
    assert (image.mean((1, 2, 3)) < 0.7 * batch["image"].mean()).all()
    assert image.amax((1, 2, 3)).min() > 0.15


@given(st.integers(0, 2**31 - 1))
def test_the_field_edge_cuts_photo_and_mask_alike_and_leaves_about_half_the_disc_or_more(seed):
    batch = make_batch()
    output = RandFieldEdged(prob=1).set_random_state(seed)(batch)
    assert torch.equal(output["label"], batch["label"] * (output["image"][:, :1] > 0))
    visible_fraction = output["label"][:, 0].sum((1, 2)) / batch["label"][0, 0].sum()
    assert 0.42 < visible_fraction.min() < 0.95
