"""Excluding the cups of disc-only photos from any loss or metric."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import torch
from monai.losses import DeepSupervisionLoss
from torch import nn

BACKGROUND_LOGIT = -1e4
"""A logit whose sigmoid is exactly 0."""


def map_logits(function: Callable[[torch.Tensor], torch.Tensor], outputs: Any) -> Any:
    """Apply `function` to each B×C×h×w tensor in `outputs`, which may be one, or nested lists, tuples and dicts."""
    if isinstance(outputs, list | tuple):
        return [map_logits(function, output) for output in outputs]
    if isinstance(outputs, dict):
        return {key: map_logits(function, output) for key, output in outputs.items()}
    return function(outputs) if torch.is_tensor(outputs) and outputs.ndim == 4 else outputs


def get_channel_mask(has_cup: torch.Tensor) -> torch.Tensor:
    """Return B×2 booleans that say which channels (disc, cup) are labelled, given the B booleans `has_cup`."""
    return torch.stack([torch.ones_like(has_cup), has_cup], 1)


def fill_unknown_cups(values: torch.Tensor, has_cup: torch.Tensor, fill_value: float) -> torch.Tensor:
    """Return the B×2×H×W `values` as float32, with `fill_value` in the cup channel wherever `has_cup` (B) is false."""
    return values.float().where(get_channel_mask(has_cup)[..., None, None], fill_value)


class PartialLabelLoss(nn.Module):
    """Wraps a segmentation loss so that the cup of a disc-only photo adds neither value nor gradient.

    Such a cup becomes a constant, perfect prediction of an empty target. Shapes stay the same, so a GPU is never
    synchronised. A loss whose `forward` has a `has_cup` parameter gets that instead, and masks by itself.

    Args:
        loss: takes the network's outputs and a B×2×H×W target. If the network returns side outputs, a loss of MONAI
            or torch gets the largest output, and `DeepSupervisionLoss` gets all, from the largest to the smallest.
    """

    def __init__(self, loss: Callable[..., torch.Tensor]) -> None:
        super().__init__()
        self.loss = loss
        forward = getattr(loss, "forward", loss)
        self.accepts_has_cup = "has_cup" in inspect.signature(forward).parameters
        self.is_stock_loss = getattr(forward, "__module__", "").startswith(("monai.", "torch."))

    def forward(self, outputs: Any, target: torch.Tensor, has_cup: torch.Tensor) -> torch.Tensor:
        """Return the loss.

        Args:
            outputs: B×2×h×w logits (disc, cup), or a list of them.
            target: B×2×H×W in [0, 1].
            has_cup: B booleans, false where only the disc is labelled.
        """
        if self.accepts_has_cup:
            return self.loss(outputs, target, has_cup=has_cup)
        if self.is_stock_loss and isinstance(outputs, list | tuple):
            outputs = sort_by_resolution(outputs)
            outputs = outputs if isinstance(self.loss, DeepSupervisionLoss) else outputs[0]

        def mask_logits(logits: torch.Tensor) -> torch.Tensor:
            return fill_unknown_cups(logits, has_cup, BACKGROUND_LOGIT) if logits.shape[1] == 2 else logits

        return self.loss(map_logits(mask_logits, outputs), fill_unknown_cups(target, has_cup, 0))


def sort_by_resolution(outputs: list[torch.Tensor] | tuple[torch.Tensor, ...]) -> list[torch.Tensor]:
    """Return a network's B×C×h×w `outputs` from the largest to the smallest, so that the prediction is first."""
    is_ascending = outputs[0].shape[-1] < outputs[-1].shape[-1]
    return sorted(outputs[::-1] if is_ascending else outputs, key=lambda logits: -logits.shape[-1])
