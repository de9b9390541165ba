from collections import Counter

import numpy as np
import pytest
import torch
from torch import nn

from cupdisc.data.dataset import load_split
from cupdisc.geometry import Box
from cupdisc.inference.crop import crop_box
from cupdisc.inference.settings import SegmenterSettings
from cupdisc.networks.optimodnet import GroupedQueryAttention
from cupdisc.photos.masks import read_mask
from cupdisc.photos.reading import read_photo
from cupdisc.training.batches import TrainingBatches
from cupdisc.training.cpu_tuning import Float32FallbackMode
from cupdisc.training.crops import CropDataset, extract_crop


@pytest.mark.parametrize("view", ["disc", "whole"])
def test_the_centre_of_an_oversized_crop_is_what_validation_and_inference_see(dataset, view):
    settings, item = SegmenterSettings(32, view), load_split(dataset, "training")[3]
    centre, plain = extract_crop(item, settings, 48)[:, 8:40, 8:40], extract_crop(item, settings, 32)
    assert np.abs(centre.astype(int) - plain).max() <= 2
    photo = read_photo(item["image"])
    box = photo.box if view == "whole" else Box.from_mask(read_mask(item["label"])).square(settings.crop_scale)
    np.testing.assert_allclose(plain[:3] / 255, crop_box(photo, box, settings).image, atol=1e-6)
    assert plain[3].sum() > plain[4].sum() > 0


def test_processes_split_an_epoch_and_cameras_are_balanced(dataset, monkeypatch):
    crops = CropDataset(load_split(dataset, "training"), SegmenterSettings(32, "disc"), "cpu")
    load_batch = crops.load_batch
    monkeypatch.setattr(crops, "load_batch", lambda indices: load_batch(indices) | {"indices": indices})
    monkeypatch.setattr("ignite.distributed.get_world_size", lambda: 2)
    counts = Counter()
    for rank in (0, 1):
        monkeypatch.setattr("ignite.distributed.get_rank", lambda rank=rank: rank)
        counts.update(index for batch in TrainingBatches(crops, 1, seed=0, balance=1) for index in batch["indices"])
    assert counts == dict.fromkeys(range(8), 1) | {1: 7}


@pytest.mark.parametrize(
    ("build", "shape"),
    [
        (lambda: nn.Conv2d(8, 8, 5, padding=2, groups=8), (2, 8, 12, 12)),
        (lambda: nn.Conv2d(8, 8, 3, stride=2, groups=8, bias=False), (2, 8, 12, 12)),
        (lambda: GroupedQueryAttention(2), (2, 16, 128)),
    ],
)
def test_the_float32_fallback_keeps_outputs_and_gradients(build, shape):
    torch.manual_seed(0)
    layer, inputs = build(), torch.randn(shape, requires_grad=True)
    with torch.autocast("cpu", torch.bfloat16), Float32FallbackMode():
        mixed = layer(inputs)
    exact = layer(inputs)
    assert mixed.dtype == torch.bfloat16
    actual, expected = ((out.float(), *torch.autograd.grad(out.square().sum(), inputs)) for out in (mixed, exact))
    torch.testing.assert_close(actual, expected, atol=0.05, rtol=0.02)
