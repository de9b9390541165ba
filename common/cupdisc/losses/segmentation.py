"""BCE + Dice on disc and cup, the term that every segmenter's loss is built from."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import nn
from torch.nn import functional as F

from cupdisc.losses.masking import get_channel_mask, sort_by_resolution


class BceDiceLoss(nn.Module):
    """BCE plus soft Dice loss, averaged over each channel's labelled photos and then over the channels.

    MONAI's `DiceCELoss` applies a softmax to two channels, although the disc includes the cup.

    Args:
        batch_dice: pool the Dice sums over the batch, instead of averaging the photos' Dice.
    """

    def __init__(self, batch_dice: bool = False) -> None:
        super().__init__()
        self.batch_dice = batch_dice

    def forward(
        self, logits: torch.Tensor | Sequence[torch.Tensor], target: torch.Tensor, has_cup: torch.Tensor | None = None
    ) -> torch.Tensor:
        """Return the scalar loss.

        Args:
            logits: B×2×H×W (disc, cup). Of a list with side outputs, the largest is used.
            target: B×2×H×W in [0, 1].
            has_cup: B booleans, false where only the disc is labelled; by default all are true.
        """
        if not isinstance(logits, torch.Tensor):
            logits = sort_by_resolution(list(logits))[0]
        logits = logits.float().contiguous()
        is_labelled = logits.new_ones(logits.shape[:2]) if has_cup is None else get_channel_mask(has_cup).float()
        photo_count = is_labelled.sum(0).clamp(min=1)
        probability = logits.sigmoid()
        bce = F.binary_cross_entropy_with_logits(logits, target, reduction="none").mean((2, 3)) * is_labelled
        overlap = (probability * target).sum((2, 3)) * is_labelled
        total = (probability.sum((2, 3)) + target.sum((2, 3))) * is_labelled
        if self.batch_dice:
            dice = 1 - (2 * overlap.sum(0) + 1) / (total.sum(0) + 1)
        else:
            dice = (1 - (2 * overlap + 1) / (total + 1)).sum(0) / photo_count
        return (bce.sum(0) / photo_count + dice).mean()
