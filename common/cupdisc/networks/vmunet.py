"""The blocks of VM-UNet (Ruan et al.). All take and return channels-last maps, B×H×W×C.

Reshapes give the batch size as −1, so that an exported graph runs on any number of images.
"""

from __future__ import annotations

import math

import torch
from torch import nn
from torch.nn import functional as F

from cupdisc.scan.operator import selective_scan

STATE_COUNT = 16


class SelectiveScan2d(nn.Module):
    """The five scan parameters of each of the four directions, applied to a map of `channels`."""

    def __init__(self, channels: int, rank: int) -> None:
        super().__init__()
        self.split_sizes = [rank, 2 * STATE_COUNT]
        self.x_weight = nn.Parameter(torch.empty(4, sum(self.split_sizes), channels).uniform_(-1, 1) / channels**0.5)
        self.delta_weight = nn.Parameter(torch.empty(4, channels, rank).uniform_(-1, 1) / rank**0.5)
        step = torch.empty(4, channels).uniform_(math.log(0.001), math.log(0.1)).exp()
        self.delta_bias = nn.Parameter(step.expm1().log())
        self.A_log = nn.Parameter(torch.arange(1.0, STATE_COUNT + 1).log().repeat(4, channels, 1))
        self.D = nn.Parameter(torch.ones(4, channels))

    def forward(self, u: torch.Tensor) -> torch.Tensor:
        # The projections act on single pixels, so all directions apply them in image order.
        height, width, channels = u.shape[1], u.shape[2], u.shape[3]
        projected = F.linear(u.reshape(-1, channels), self.x_weight.flatten(0, 1))
        low_rank, bc = projected.view(-1, 4, self.x_weight.shape[1]).transpose(0, 1).split(self.split_sizes, 2)
        delta = torch.bmm(low_rank, self.delta_weight.transpose(1, 2)).view(4, -1, height, width, channels)
        bc = bc.reshape(4, -1, height, width, self.split_sizes[1])
        return selective_scan(u, delta, bc, self.A_log, self.D, self.delta_bias)


class VSSBlock(nn.Module):
    """A residual, gated scan at twice the width; training drops it for a fraction `drop_path` of the images."""

    def __init__(self, width: int, drop_path: float) -> None:
        super().__init__()
        inner_width = 2 * width
        self.drop_path = drop_path
        self.norm = nn.LayerNorm(width)
        self.widen = nn.Linear(width, 2 * inner_width, bias=False)
        self.conv = nn.Conv2d(inner_width, inner_width, 3, padding=1, groups=inner_width)
        self.scan = SelectiveScan2d(inner_width, math.ceil(width / 16))
        self.scan_norm = nn.LayerNorm(inner_width)
        self.narrow = nn.Linear(inner_width, width, bias=False)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        u, gate = self.widen(self.norm(x)).chunk(2, -1)
        u = F.silu(self.conv(u.contiguous().permute(0, 3, 1, 2))).permute(0, 2, 3, 1)
        update = self.narrow(self.scan_norm(self.scan(u)) * F.silu(gate))
        if self.training and self.drop_path > 0:
            update = update * F.dropout(x.new_ones(x.shape[0], 1, 1, 1), self.drop_path)
        return x + update


class Merge(nn.Module):
    """Halve the sides and double the width."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(4 * width)
        self.linear = nn.Linear(4 * width, 2 * width, bias=False)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        rows, columns, width = x.shape[1] // 2, x.shape[2] // 2, x.shape[3]
        cells = x.reshape(-1, rows, 2, columns, 2, width).transpose(2, 3)
        return self.linear(self.norm(cells.reshape(-1, rows, columns, 4 * width)))


class Expand(nn.Module):
    """Multiply the sides by `factor` and divide the width by it."""

    def __init__(self, width: int, factor: int) -> None:
        super().__init__()
        self.factor = factor
        self.linear = nn.Linear(width, factor * width, bias=False)
        self.norm = nn.LayerNorm(width // factor)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        rows, columns, width = x.shape[1], x.shape[2], x.shape[3] // self.factor
        cells = self.linear(x).view(-1, rows, columns, self.factor, self.factor, width).transpose(2, 3)
        return self.norm(cells.reshape(-1, rows * self.factor, columns * self.factor, width))
