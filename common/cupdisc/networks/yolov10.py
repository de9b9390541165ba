"""YOLOv10-N with one class: the optic disc."""

from __future__ import annotations

import copy
import math

import torch
from torch import nn

from cupdisc.networks.yolo_blocks import (
    C2f,
    PartialSelfAttention,
    PyramidPooling,
    build_conv,
    build_decoupled_downsampling,
    build_depthwise_conv,
    build_inverted_unit,
    build_plain_unit,
    build_residual_unit,
)


def flatten_levels(levels: list[torch.Tensor]) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Concatenate the cells of a head's three levels.

    Args:
        levels: the B×65×h×w maps of stride 8, 16 and 32.

    Returns:
        Their values (B×N×65, float32), anchor points in input pixels (N×2, x then y) and strides (N×1).
    """
    values, anchors, strides = [], [], []
    stride = 8.0
    for level in levels:
        rows = torch.arange(level.shape[2], device=level.device).float()
        columns = torch.arange(level.shape[3], device=level.device).float()
        y, x = torch.meshgrid([rows, columns], indexing="ij")
        cells = torch.stack([x, y], 2).reshape(-1, 2)
        values.append(level.flatten(2))
        anchors.append((cells + 0.5) * stride)
        strides.append(torch.ones_like(cells[:, :1]) * stride)
        stride *= 2
    return torch.cat(values, 2).transpose(1, 2).float(), torch.cat(anchors), torch.cat(strides)


def get_side_logits(values: torch.Tensor) -> torch.Tensor:
    """Return B×N×4×16 bin logits of the distances to a box's left, top, right and bottom, from B×N×65 `values`."""
    return values[:, :, :-1].reshape(values.shape[0], values.shape[1], 4, 16)


def decode_boxes(values: torch.Tensor, anchors: torch.Tensor, strides: torch.Tensor) -> torch.Tensor:
    """Return B×N×4 boxes (left, top, right, bottom) in input pixels.

    Args:
        values: B×N×65 logits, from `flatten_levels`.
        anchors: N×2 anchor points in input pixels, x then y.
        strides: N×1 cell sizes in input pixels.
    """
    bins = torch.arange(16, device=values.device).float()
    distances = (get_side_logits(values).softmax(3) * bins).sum(3) * strides
    return torch.cat([anchors - distances[:, :, :2], anchors + distances[:, :, 2:]], 2)


class LevelHead(nn.Module):
    """Predicts 64 box logits and one class logit in every cell of one level."""

    def __init__(self, channels: int, stride: int) -> None:
        super().__init__()
        box, score = nn.Conv2d(64, 64, 1), nn.Conv2d(64, 1, 1)
        assert box.bias is not None and score.bias is not None
        nn.init.ones_(box.bias)
        nn.init.constant_(score.bias, math.log(5 / (640 / stride) ** 2))
        self.box = nn.Sequential(build_conv(channels, 64, 3), build_conv(64, 64, 3), box)
        self.score = nn.Sequential(
            build_depthwise_conv(channels),
            build_conv(channels, 64),
            build_depthwise_conv(64),
            build_conv(64, 64),
            score,
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.cat([self.box(x), self.score(x)], 1)


class Head(nn.Module):
    """One `LevelHead` for each of the strides 8, 16 and 32."""

    def __init__(self) -> None:
        super().__init__()
        self.levels = nn.ModuleList(LevelHead(8 * stride, stride) for stride in (8, 16, 32))

    def forward(self, features: list[torch.Tensor]) -> list[torch.Tensor]:
        maps = []
        for index, level in enumerate(self.levels):
            maps.append(level(features[index]))
        return maps


class YOLOv10(nn.Module):
    """YOLOv10-N, for B×3×H×W photos in [0, 1] whose sides are multiples of 32.

    In eval mode it returns B×N×5: the box (left, top, right, bottom, in input pixels) and score of every anchor point
    of the one-to-one head, which needs no non-maximum suppression. In train mode it returns six B×65×h×w maps for
    `YOLOv10Loss`: the three levels of the one-to-many head, then those of the one-to-one head.
    """

    def __init__(self) -> None:
        super().__init__()
        self.backbone8 = nn.Sequential(
            build_conv(3, 16, 3, 2),
            build_conv(16, 32, 3, 2),
            C2f(32, 32, build_residual_unit),
            build_conv(32, 64, 3, 2),
            C2f(64, 64, build_residual_unit, depth=2),
        )
        self.backbone16 = nn.Sequential(
            build_decoupled_downsampling(64, 128), C2f(128, 128, build_residual_unit, depth=2)
        )
        self.backbone32 = nn.Sequential(
            build_decoupled_downsampling(128, 256),
            C2f(256, 256, build_residual_unit),
            PyramidPooling(256),
            PartialSelfAttention(256),
        )
        self.enlarge = nn.Upsample(scale_factor=2.0)
        self.top_down16 = C2f(384, 128, build_plain_unit)
        self.top_down8 = C2f(192, 64, build_plain_unit)
        self.reduce8 = build_conv(64, 64, 3, 2)
        self.bottom_up16 = C2f(192, 128, build_plain_unit)
        self.reduce16 = build_decoupled_downsampling(128, 128)
        self.bottom_up32 = C2f(384, 256, build_inverted_unit)
        self.one_to_many = Head()
        self.one_to_one = copy.deepcopy(self.one_to_many)

    def extract_features(self, image: torch.Tensor) -> list[torch.Tensor]:
        """Return the feature pyramid of a B×3×H×W `image` at strides 8, 16 and 32."""
        x8 = self.backbone8(image)
        x16 = self.backbone16(x8)
        x32 = self.backbone32(x16)
        x16 = self.top_down16(torch.cat([self.enlarge(x32), x16], 1))
        x8 = self.top_down8(torch.cat([self.enlarge(x16), x8], 1))
        x16 = self.bottom_up16(torch.cat([self.reduce8(x8), x16], 1))
        x32 = self.bottom_up32(torch.cat([self.reduce16(x16), x32], 1))
        return [x8, x16, x32]

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        features = self.extract_features(image)
        if not torch.jit.is_scripting() and self.training:  # a scripted network has one return type
            return self.one_to_many(features) + self.one_to_one([level.detach() for level in features])
        values, anchors, strides = flatten_levels(self.one_to_one(features))
        return torch.cat([decode_boxes(values, anchors, strides), values[:, :, -1:].sigmoid()], 2)
