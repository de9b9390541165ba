"""The loss of the landmark network, for photos in which only the fovea's side may be known."""

from __future__ import annotations

import torch
from torch import nn
from torch.nn import functional as F


class LandmarkLoss(nn.Module):
    """Binary cross-entropy for the disc, plus the negative log-likelihood of the fovea's region around true discs.

    A marked fovea's small region is matched cell by cell. A wide region only has to hold the probability.
    """

    def forward(self, logits: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        """Return the mean loss.

        Args:
            logits: B×(1 + N), from `PolarNet`.
            target: B×(2 + N), from `LandmarkTargets`.
        """
        is_disc, has_fovea, region = target[:, 0], target[:, 1], target[:, 2:]
        log_probabilities = logits[:, 1:].log_softmax(1)
        point_loss = -(log_probabilities * region).sum(1) / region.sum(1).clamp(min=1e-6)
        region_loss = -(log_probabilities + (region + 1e-12).log()).logsumexp(1)
        fovea_loss = point_loss.where(has_fovea > 0, region_loss) * is_disc * (region.sum(1) > 0)
        return F.binary_cross_entropy_with_logits(logits[:, 0], is_disc) + fovea_loss.mean()
