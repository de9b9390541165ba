"""Bounding boxes of batched masks."""

from __future__ import annotations

import torch


def compute_disc_boxes(label: torch.Tensor) -> torch.Tensor:
    """Return the discs' tight B×4 boxes (left, top, right, bottom) in pixels; all zero for an empty mask.

    Args:
        label: B×C×H×W masks in [0, 1], whose channel 0 is the disc.
    """
    starts, ends = [], []
    for other_axis in (1, 2):
        filled = (label[:, 0].amax(other_axis) > 0.5).float()
        starts.append(filled.argmax(1))
        ends.append((filled * torch.arange(1, filled.shape[1] + 1, device=label.device)).amax(1))
    return torch.stack([*starts, *ends], dim=1)
