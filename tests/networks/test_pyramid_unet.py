import torch
from torch.nn import functional as F

from cupdisc.networks.pretrained import standardize_channels
from cupdisc.networks.pyramid_unet import PyramidUNet


def make_image():
    return 0.1 + 0.5 * torch.rand(2, 3, 64, 64, generator=torch.Generator().manual_seed(0))


def test_each_convention_has_a_channel_pair_and_all_start_equal():
    logits = PyramidUNet(conventions=["a", "b", "c"]).eval()(make_image())
    assert logits.shape == (2, 6, 64, 64)
    torch.testing.assert_close(logits, logits[:, :2].repeat(1, 3, 1, 1))
    assert not torch.allclose(logits[:, 0], logits[:, 1])


def test_standardization_removes_exposure_and_white_balance():
    gain = torch.tensor([1.5, 1.0, 0.7]).view(3, 1, 1)
    actual = standardize_channels(make_image() * gain + 0.05)
    torch.testing.assert_close(actual, F.instance_norm(make_image()), atol=0.02, rtol=0)


def test_black_padding_does_not_change_the_standardized_photo():
    padding = (0, 32, 16, 0)
    expected = F.pad(standardize_channels(make_image()), padding)
    torch.testing.assert_close(standardize_channels(F.pad(make_image(), padding)), expected, atol=1e-4, rtol=0)


def test_a_black_image_standardizes_to_zero():
    assert not standardize_channels(torch.zeros(1, 3, 8, 8)).any()
