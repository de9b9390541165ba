"""A small network on the polar image around a disc, so that it responds alike to every rotation of the photo."""

from __future__ import annotations

import torch
from torch import nn
from torch.nn import functional as F

from cupdisc.inference.polar import ANGLE_COUNT, RING_COUNT, make_polar_grid


class RingConvolution(nn.Module):
    """A 3×3 convolution with batch normalisation and ReLU, whose last axis is an angle and so wraps around."""

    def __init__(self, in_channels: int, out_channels: int, stride: int = 1, dilation: int = 1) -> None:
        super().__init__()
        self.dilation = dilation
        self.convolution = nn.Conv2d(in_channels, out_channels, 3, stride, (1, 0), (1, dilation), bias=False)
        self.norm = nn.BatchNorm2d(out_channels)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        wrapped = torch.cat([x[..., -self.dilation :], x, x[..., : self.dilation]], 3)
        return self.norm(self.convolution(wrapped)).relu()


def compute_contrasts(image: torch.Tensor) -> torch.Tensor:
    """Return B×4×H×W: the local log contrast of red and green, the global one of green, and the field of view.

    They show the vessels and the darker macula whatever the camera's colour and exposure.

    Args:
        image: B×3×H×W RGB in [0, 1], whose sides are multiples of 4.
    """
    in_field = (image[:, :1] + image[:, 1:2] > 0.06).float()
    planes = torch.cat([(image[:, :2] + 0.02).log() * in_field, in_field], 1)
    coarse = F.avg_pool2d(planes, 4)
    local_mean, global_mean = F.interpolate(coarse, scale_factor=4.0, mode="bilinear"), coarse.mean((2, 3), True)
    local = planes[:, :2] - local_mean[:, :2] / (local_mean[:, 2:] + 1e-4)
    contrasts = torch.cat([local, planes[:, 1:2] - global_mean[:, 1:2] / (global_mean[:, 2:] + 1e-4)], 1) * in_field
    scale = 3 * contrasts.abs().mean((2, 3), True) / (global_mean[:, 2:] + 1e-4) + 0.01
    return torch.cat([(contrasts / scale).tanh(), in_field], 1)


class PolarNet(nn.Module):
    """Maps B×3×S×S RGB in [0, 1], centred on a candidate disc, to B×(1 + N) logits.

    The first says whether the candidate is a disc. The others are the fovea's, at the N cells of `make_polar_grid`.

    Args:
        channels: the width of the deepest layers.
    """

    def __init__(self, channels: int = 32) -> None:
        super().__init__()
        grid = torch.from_numpy(make_polar_grid(2 * RING_COUNT, 2 * ANGLE_COUNT))[None]
        self.grid: torch.Tensor
        self.register_buffer("grid", grid, persistent=False)
        self.stem = RingConvolution(4, 16, stride=2)
        self.downsample = RingConvolution(16, channels, stride=2)
        self.ring_embedding = nn.Parameter(torch.zeros(channels, RING_COUNT // 2, 1))
        # The dilations let every cell see the opposite side of the disc.
        self.blocks = nn.ModuleList(RingConvolution(channels, channels, dilation=step) for step in (1, 2, 4, 8, 1))
        self.reduce = nn.Conv2d(channels, 16, 1)
        self.fovea_head = nn.Sequential(RingConvolution(16, 16), nn.Conv2d(16, 1, 1))
        self.disc_head = nn.Sequential(nn.Linear(channels * RING_COUNT // 2, 32), nn.ReLU(), nn.Linear(32, 1))

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        polar = F.grid_sample(image, self.grid.expand(image.shape[0], -1, -1, -1), align_corners=False)
        fine = self.stem(compute_contrasts(polar))
        x = self.downsample(fine) + self.ring_embedding
        for block in self.blocks:
            x = x + block(x)
        fovea_logits = self.fovea_head(fine + F.interpolate(self.reduce(x), scale_factor=2.0))
        return torch.cat([self.disc_head(x.mean(3).flatten(1)), fovea_logits.flatten(1)], 1).float()
