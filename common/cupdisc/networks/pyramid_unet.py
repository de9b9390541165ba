"""The default segmenter: an ImageNet encoder under a light feature-pyramid decoder."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import nn
from torch.nn import functional as F

from cupdisc.networks.pretrained import PretrainedSegmenter, build_convolution, build_head


class PyramidUNet(PretrainedSegmenter):
    """Merges an encoder's feature maps, from the coarsest to the finest.

    Args:
        encoder: a timm model whose last four feature maps have strides 4 to 32.
        channels: the decoder's width.
        conventions: the grader groups that each get a pair of output channels; empty for a single pair.
        standardize: normalise each image by its own channel statistics, instead of ImageNet's.
    """

    def __init__(
        self,
        encoder: str = "mobilenetv4_conv_small",
        channels: int = 48,
        conventions: Sequence[str] = (),
        standardize: bool = False,
    ) -> None:
        super().__init__(encoder, standardize, out_indices=(-4, -3, -2, -1))
        widths = self.encoder.feature_info.channels()[::-1]
        self.laterals = nn.ModuleList(build_convolution(width, channels, 1) for width in widths)
        self.blends = nn.ModuleList(build_convolution(channels, channels, 3) for _ in widths)
        self.head = build_head(channels, conventions)

    def compute_coarse_logits(self, image: torch.Tensor) -> torch.Tensor:
        features = self.encoder(image)
        merged = image
        for level, (lateral, blend) in enumerate(zip(self.laterals, self.blends)):  # noqa: B905 (TorchScript)
            skip = lateral(features[-1 - level])
            merged = blend(skip + F.interpolate(merged, scale_factor=2.0) if level else skip)
        return self.head(merged)
