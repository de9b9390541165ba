"""OptiModNet's Aggregated Pyramid Loss."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import nn
from torch.nn import functional as F

from cupdisc.losses.segmentation import BceDiceLoss


class AggregatedPyramidLoss(nn.Module):
    """The weighted sum of BCE + Dice over a decoder's stages, each enlarged to the size of the target.

    Args:
        weights: the paper's λ, from the coarsest stage to the prediction.
    """

    def __init__(self, weights: Sequence[float] = (0.2, 0.3, 0.5, 1.0)) -> None:
        super().__init__()
        self.weights = tuple(weights)
        self.term = BceDiceLoss(batch_dice=True)

    def forward(
        self, outputs: Sequence[torch.Tensor], target: torch.Tensor, has_cup: torch.Tensor | None = None
    ) -> torch.Tensor:
        """Return the scalar loss.

        Args:
            outputs: B×2×h×w logits for each weight.
            target: B×2×H×W in [0, 1].
            has_cup: B booleans, false where only the disc is labelled; by default all are true.
        """
        if len(outputs) != len(self.weights):
            raise ValueError(f"the loss has {len(self.weights)} weights, but the network {len(outputs)} outputs")
        terms = []
        for weight, logits in zip(self.weights, outputs, strict=True):
            if logits.shape[2:] != target.shape[2:]:
                logits = F.interpolate(logits.float().contiguous(), target.shape[2:], mode="bilinear")
            terms.append(weight * self.term(logits, target, has_cup))
        return torch.stack(terms).sum()
