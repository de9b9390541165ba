"""The multi-scale loss (MSLoss) of EEGA-VMUNet."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import nn
from torch.nn import functional as F

from cupdisc.losses.segmentation import BceDiceLoss


class MultiScaleLoss(nn.Module):
    """The unweighted sum of (BCE + Dice loss) / 2 over the outputs, each against the target at its own size.

    The target is reduced by averaging, so that a small cup survives at 8×8.
    """

    def __init__(self) -> None:
        super().__init__()
        self.term = BceDiceLoss()

    def forward(
        self, outputs: torch.Tensor | Sequence[torch.Tensor], target: torch.Tensor, has_cup: torch.Tensor | None = None
    ) -> torch.Tensor:
        """Return the scalar loss.

        Args:
            outputs: one or more B×2×h×w logit maps, where h divides H.
            target: B×2×H×W in [0, 1].
            has_cup: B booleans, false where only the disc is labelled; by default all are true.
        """
        outputs = [outputs] if isinstance(outputs, torch.Tensor) else outputs
        terms = [
            self.term(logits, F.avg_pool2d(target, target.shape[2] // logits.shape[2]), has_cup) for logits in outputs
        ]
        return torch.stack(terms).sum() / 2
