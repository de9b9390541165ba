"""The base of the segmenters that put a decoder on one of timm's encoders."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import timm
import torch
from monai.networks.blocks import Convolution
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import nn
from torch.nn import functional as F


def build_convolution(in_channels: int, out_channels: int, kernel_size: int) -> nn.Module:
    """Return a size-preserving convolution with batch normalisation and ReLU."""
    return Convolution(2, in_channels, out_channels, kernel_size=kernel_size, act="relu", norm="batch", bias=False)


def build_head(in_channels: int, conventions: Sequence[str]) -> nn.Conv2d:
    """Return a 1×1 convolution to one pair of logits per convention, or to one pair if there are none.

    All pairs start with equal weights, so that they differ only where their grader groups do.
    """
    head = nn.Conv2d(in_channels, 2 * max(len(conventions), 1), 1)
    for parameter in head.parameters():
        pairs = parameter.data.unflatten(0, (-1, 2))
        pairs[1:] = pairs[0]
    return head


def standardize_channels(image: torch.Tensor) -> torch.Tensor:
    """Scale each channel of each B×3×H×W image in [0, 1] to mean 0 and variance 1.

    Black pixels lie outside the photo or its field of view: they are left out of the statistics, and become 0.
    """
    valid = (image.amax(1, keepdim=True) > 0.02).to(image.dtype)
    pixel_count = valid.sum((2, 3), keepdim=True).clamp(min=1)
    centred = (image - (image * valid).sum((2, 3), keepdim=True) / pixel_count) * valid
    # The epsilon keeps the noise of a saturated or empty channel from being amplified.
    return centred * ((centred * centred).sum((2, 3), keepdim=True) / pixel_count + 1e-4).rsqrt()


class PretrainedSegmenter(nn.Module):
    """Maps B×3×H×W RGB in [0, 1] to B×2K×H×W logits (disc and cup of K conventions); H and W are multiples of 32.

    Disc and cup have smooth outlines, so the decoder stops at a quarter of the input's size.

    Args:
        encoder: the name of a timm model.
        standardize: normalise each image by its own channel statistics, instead of ImageNet's.
        options: passed to `timm.create_model`.
    """

    def __init__(self, encoder: str, standardize: bool, **options: Any) -> None:
        super().__init__()
        self.standardize = standardize
        self._build_encoder = partial(timm.create_model, encoder, features_only=True, **options)
        self.encoder: Any = self._build_encoder(pretrained=False)
        self.mean: torch.Tensor
        self.std: torch.Tensor
        self.register_buffer("mean", torch.tensor(IMAGENET_DEFAULT_MEAN).view(3, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(IMAGENET_DEFAULT_STD).view(3, 1, 1), persistent=False)

    def load_pretrained(self) -> None:
        """Download the encoder's weights. Only training calls this, so inference needs no network."""
        self.encoder.load_state_dict(self._build_encoder(pretrained=True).state_dict())

    def compute_coarse_logits(self, image: torch.Tensor) -> torch.Tensor:
        """Return B×2K×H/4×W/4 logits for a normalised B×3×H×W `image`."""
        raise NotImplementedError

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        normalised = standardize_channels(image) if self.standardize else (image - self.mean) / self.std
        logits = self.compute_coarse_logits(normalised)
        # Half precision would quantise the upsampled outline, and few channels upsample slowly in channels-last.
        return F.interpolate(logits.float().contiguous(), scale_factor=4.0, mode="bilinear")
