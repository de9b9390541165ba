import numpy as np
import pytest
import torch
from monai import transforms

from cupdisc.transforms.camera import RandNoised
from cupdisc.transforms.compose import BatchCompose
from cupdisc.transforms.cutmix import RandCutMixd

KEYS = ["image", "label"]


@pytest.fixture
def batch():
    pixels = torch.rand(16, 5, 8, 8, generator=torch.Generator().manual_seed(0))
    return {"image": pixels[:, :3], "label": pixels[:, 3:], "has_cup": torch.arange(16) % 3 > 0}


def test_a_stock_flip_mirrors_the_rows_of_some_samples(batch):
    result = BatchCompose(transforms.RandFlipd(KEYS, 0.5, spatial_axis=0))(batch, seed=0)
    is_flipped = (result["image"] != batch["image"]).flatten(1).any(1)
    assert 0 < is_flipped.sum() < 16
    for key in KEYS:
        assert type(result[key]) is torch.Tensor
        assert torch.equal(result[key], batch[key].flip(2).where(is_flipped[:, None, None, None], batch[key]))
    assert torch.equal(result["has_cup"], batch["has_cup"])


def test_batched_augmentations_beside_stock_ones_get_the_whole_batch(batch, monkeypatch):
    shapes = []
    monkeypatch.setattr(RandNoised, "augment_batch", lambda _, data, chosen: shapes.append(data["image"].shape))
    crop = transforms.CenterSpatialCropd(KEYS, 4)
    BatchCompose(transforms.Compose([RandNoised(), transforms.Compose([crop, RandNoised()])]))(batch, seed=0)
    assert shapes == [(16, 3, 8, 8), (16, 3, 4, 4)]


def test_the_seed_alone_decides_the_result(batch):
    choice = transforms.OneOf([transforms.RandGaussianNoised("image", 1), RandNoised(1)])
    compose = BatchCompose(transforms.Compose([choice, transforms.RandRotated(KEYS, 1, prob=0.5)]))
    first, other, repeated = (compose(batch, seed)["image"] for seed in (1, 2, 1))
    assert torch.equal(first, repeated)
    assert not torch.equal(first, other)


def test_a_plain_sample_skips_only_the_random_transforms(batch):
    steps = [transforms.RandSpatialCropd(KEYS, 4), transforms.ShiftIntensityd("image", 1)]
    result = BatchCompose(transforms.Compose(steps))(batch | {"plain": np.arange(16) == 0}, seed=0)
    assert torch.equal(result["image"][0], batch["image"][0, :, 2:6, 2:6] + 1)


def test_a_transform_may_return_several_samples(batch):
    result = BatchCompose(transforms.RandSpatialCropSamplesd(KEYS, 4, num_samples=2))(batch, seed=0)
    assert result["label"].shape == (32, 2, 4, 4)
    assert torch.equal(result["has_cup"], batch["has_cup"].repeat_interleave(2))


def test_cutmix_weights_conventions_by_area():
    label = torch.tensor([0.0, 1]).view(2, 1, 1, 1).expand(2, 2, 16, 16)
    batch = {"image": torch.zeros(2, 3, 16, 16), "label": label, "convention_weights": torch.eye(2)}
    result = RandCutMixd(1).set_random_state(0)(batch)
    assert 0 < result["label"][0].mean() < 1
    torch.testing.assert_close(result["convention_weights"][:, 1], result["label"].mean((1, 2, 3)))
