"""The building blocks of YOLOv10 (Wang et al., 2024)."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import nn
from torch.nn import functional as F


def build_conv(
    in_channels: int, out_channels: int, kernel_size: int = 1, stride: int = 1, groups: int = 1, activate: bool = True
) -> nn.Sequential:
    """Return a convolution without bias, batch norm and, if `activate`, SiLU."""
    return nn.Sequential(
        nn.Conv2d(in_channels, out_channels, kernel_size, stride, kernel_size // 2, groups=groups, bias=False),
        nn.BatchNorm2d(out_channels, eps=1e-3, momentum=0.03),
        nn.SiLU(inplace=True) if activate else nn.Identity(),
    )


def build_depthwise_conv(channels: int, kernel_size: int = 3, stride: int = 1, activate: bool = True) -> nn.Sequential:
    """Return `build_conv` with one group for each of the `channels`."""
    return build_conv(channels, channels, kernel_size, stride, groups=channels, activate=activate)


def build_decoupled_downsampling(in_channels: int, out_channels: int) -> nn.Sequential:
    """Return SCDown: a pointwise convolution, then a depthwise one of stride 2."""
    return nn.Sequential(
        build_conv(in_channels, out_channels), build_depthwise_conv(out_channels, stride=2, activate=False)
    )


class Residual(nn.Module):
    """Adds its input to the output of `layers`."""

    def __init__(self, *layers: nn.Module) -> None:
        super().__init__()
        self.layers = nn.Sequential(*layers)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + self.layers(x)


class LargeKernel(nn.Module):
    """The sum of a 7×7 and a 3×3 depthwise convolution."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.wide = build_depthwise_conv(channels, 7, activate=False)
        self.narrow = build_depthwise_conv(channels, 3, activate=False)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return F.silu(self.wide(x) + self.narrow(x))


def build_plain_unit(channels: int) -> nn.Module:
    """Return two 3×3 convolutions."""
    return nn.Sequential(build_conv(channels, channels, 3), build_conv(channels, channels, 3))


def build_residual_unit(channels: int) -> nn.Module:
    """Return two 3×3 convolutions with a skip connection."""
    return Residual(build_plain_unit(channels))


def build_inverted_unit(channels: int) -> nn.Module:
    """Return the compact inverted block (CIB) with a large kernel."""
    hidden_channels = 2 * channels
    return Residual(
        build_depthwise_conv(channels),
        build_conv(channels, hidden_channels),
        LargeKernel(hidden_channels),
        build_conv(hidden_channels, channels),
        build_depthwise_conv(channels),
    )


class C2f(nn.Module):
    """Run half of the channels through a chain of `depth` units, and merge both halves with every unit's output."""

    def __init__(self, in_channels: int, out_channels: int, unit: Callable[[int], nn.Module], depth: int = 1) -> None:
        super().__init__()
        half = out_channels // 2
        self.enter = build_conv(in_channels, out_channels)
        self.units = nn.ModuleList(unit(half) for _ in range(depth))
        self.merge = build_conv((2 + depth) * half, out_channels)
        self.half_width = half

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        maps = [self.enter(x)]
        x = maps[0][:, self.half_width :]
        for unit in self.units:
            x = unit(x)
            maps.append(x)
        return self.merge(torch.cat(maps, 1))


class PyramidPooling(nn.Module):
    """SPPF: three successive max-pools widen the receptive field."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.enter = build_conv(channels, channels // 2)
        self.pool = nn.MaxPool2d(5, stride=1, padding=2)
        self.merge = build_conv(2 * channels, channels)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.enter(x)
        pooled_once = self.pool(x)
        pooled_twice = self.pool(pooled_once)
        return self.merge(torch.cat([x, pooled_once, pooled_twice, self.pool(pooled_twice)], 1))


class PixelAttention(nn.Module):
    """Self-attention over pixels, with keys half as wide as the values and a convolutional position encoding."""

    def __init__(self, channels: int, heads: int = 2) -> None:
        super().__init__()
        self.heads = heads
        self.key_width = channels // heads // 2
        self.qkv = build_conv(channels, 2 * channels, activate=False)
        self.position = build_depthwise_conv(channels, activate=False)
        self.project = build_conv(channels, channels, activate=False)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        width = self.key_width
        qkv = self.qkv(x).reshape(x.shape[0], self.heads, 4 * width, -1)
        query, key, value = qkv.split([width, width, 2 * width], dim=2)
        weights = (query.transpose(2, 3) @ key * width**-0.5).softmax(3)
        attended = value @ weights.transpose(2, 3)
        return self.project(attended.reshape(x.shape) + self.position(value.reshape(x.shape)))


class PartialSelfAttention(nn.Module):
    """PSA: a transformer block on half of the channels."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        half = channels // 2
        self.enter = build_conv(channels, channels)
        self.attend = Residual(PixelAttention(half))
        self.feed_forward = Residual(build_conv(half, channels), build_conv(channels, half, activate=False))
        self.merge = build_conv(channels, channels)
        self.half_width = half

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        bypass, attended = self.enter(x).split([self.half_width, self.half_width], dim=1)
        return self.merge(torch.cat([bypass, self.feed_forward(self.attend(attended))], 1))
