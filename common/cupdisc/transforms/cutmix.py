"""CutMix (Yun et al., 2019) for masks."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from cupdisc.transforms.batched import RandBatchd


class RandCutMixd(RandBatchd):
    """Copies one rectangle of photo and mask from the previous sample of the batch, so labels stay binary.

    MONAI's `CutMixd` blends labels instead. A mix with a disc-only photo is itself disc-only, and a mix of two
    grader groups trains both conventions, in proportion to their areas.
    """

    def __init__(self, prob: float = 0.3) -> None:
        super().__init__(prob)

    def augment_batch(self, batch: dict[str, Any], selected: np.ndarray) -> None:
        count = len(selected)
        x, y = self.make_coordinate_axes(batch["image"])
        half_side = self.sample_uniform(0, 1, count).sqrt() * self.to_tensor(selected).view(count, 1, 1, 1)
        inside = ((x - self.sample_uniform(-1, 1, count)).abs() < half_side) & (
            (y - self.sample_uniform(-1, 1, count)).abs() < half_side
        )
        for key in ("image", "label"):
            batch[key] = batch[key].roll(1, 0).where(inside, batch[key])
        if "has_cup" in batch:
            batch["has_cup"] = batch["has_cup"] & (batch["has_cup"].roll(1) | ~self.to_tensor(selected, torch.bool))
        if (weights := batch.get("convention_weights")) is not None:
            batch["convention_weights"] = weights.lerp(weights.roll(1, 0), inside.float().mean((2, 3)))
