"""From a batch of photos and masks to a network's input and its loss's target."""

from __future__ import annotations

from typing import Any

import torch
from monai.engines import PrepareBatch
from torch.nn import functional as F

from cupdisc.inference.polar import make_polar_grid
from cupdisc.losses.masking import fill_unknown_cups
from cupdisc.transforms.boxes import compute_disc_boxes


class MaskTargets(PrepareBatch):
    """A segmenter's target: B×2×H×W in [0, 1], whose cup is empty wherever the batch's `has_cup` is false."""

    def __call__(self, batchdata: dict[str, torch.Tensor], *args: Any, **kwargs: Any) -> Any:
        return batchdata["image"], fill_unknown_cups(batchdata["label"], batchdata["has_cup"], 0)


class BoxTargets(PrepareBatch):
    """The localiser's target: B×4 boxes in pixels."""

    def __call__(self, batchdata: dict[str, torch.Tensor], *args: Any, **kwargs: Any) -> Any:
        return batchdata["image"], compute_disc_boxes(batchdata["label"])


class LandmarkTargets(PrepareBatch):
    """A landmark model's target, B×(2 + N).

    It holds whether the centre is in the disc, whether the fovea was marked, and its region on the N polar cells.
    """

    def __call__(self, batchdata: dict[str, torch.Tensor], *args: Any, **kwargs: Any) -> Any:
        label = batchdata["label"]
        grid = torch.from_numpy(make_polar_grid()).to(label.device).expand(len(label), -1, -1, -1)
        disc, region = F.grid_sample(label, grid, align_corners=False).unbind(1)
        flags = torch.stack([disc[:, 0].mean(1) > 0.5, batchdata["has_fovea"]], 1)
        return batchdata["image"], torch.cat([flags, region.flatten(1)], 1)
