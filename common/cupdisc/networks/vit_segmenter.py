"""A large, slow segmenter: a vision transformer whose tokens are unfolded into pixels."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import nn
from torch.nn import functional as F

from cupdisc.networks.pretrained import PretrainedSegmenter, build_convolution, build_head

TOKENS = 12  # across the image, whatever its size
CELLS = 4  # of the decoder's map, across a token
FROZEN_BLOCKS = 3  # these keep their starting weights, which spares a quarter of the backward pass


class ViTSegmenter(PretrainedSegmenter):
    """Decodes the tokens of four blocks.

    Args:
        encoder: a timm vision transformer with 12 blocks and patches of 14 pixels.
        channels: the decoder's width.
        conventions: the grader groups that each get a pair of output channels; empty for a single pair.
        standardize: normalise each image by its own channel statistics, instead of ImageNet's.
    """

    def __init__(
        self,
        encoder: str = "vit_small_patch14_dinov2",
        channels: int = 48,
        conventions: Sequence[str] = (),
        standardize: bool = False,
    ) -> None:
        super().__init__(encoder, standardize, out_indices=(2, 5, 8, 11), img_size=14 * TOKENS)
        model = self.encoder.model
        for part in (model.cls_token, model.pos_embed, model.patch_embed, model.blocks[:FROZEN_BLOCKS]):
            part.requires_grad_(False)
        width = sum(self.encoder.feature_info.channels())
        self.unfold = nn.Sequential(build_convolution(width, channels * CELLS**2, 1), nn.PixelShuffle(CELLS))
        self.blend = nn.Sequential(build_convolution(channels, channels, 3), build_convolution(channels, channels, 3))
        self.head = build_head(channels, conventions)

    def compute_coarse_logits(self, image: torch.Tensor) -> torch.Tensor:
        features = self.encoder(F.interpolate(image, size=[14 * TOKENS] * 2, mode="bilinear"))
        logits = self.head(self.blend(self.unfold(torch.cat(features, 1))))
        return F.interpolate(logits, size=[image.shape[2] // 4, image.shape[3] // 4], mode="bilinear")
