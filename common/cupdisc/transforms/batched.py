"""The base of the augmentations, which work on a whole batch at once, on whichever device holds it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from monai.transforms import RandomizableTransform
from torch.nn import functional as F


class RandBatchd(RandomizableTransform):
    """Augments each photo of a batch with probability `prob`, with its own random parameters.

    The data holds `image` (B×3×H×W in [0, 1]) and `label` (B×2×H×W), or one sample without the B.
    Photos marked in an optional `plain` array are skipped. All randomness comes from `self.R`.
    """

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        batch = dict(data)
        keys = [key for key in ("image", "label") if key in batch]
        if batch["image"].ndim == 3:
            batch = self(batch | {key: batch[key][None] for key in keys})
            return batch | {key: batch[key][0] for key in keys}
        self.device = batch["image"].device
        selected = self.R.random(len(batch["image"])) < self.prob
        self.augment_batch(batch, selected & ~np.asarray(batch.get("plain", False)))
        return batch

    def augment_batch(self, batch: dict[str, Any], selected: np.ndarray) -> None:
        """Replace the tensors of `batch` by ones in which the `selected` photos are changed."""
        if not selected.any():
            return
        keys: list[str] = [key for key in ("image", "label") if key in batch]
        index = self.to_tensor(np.flatnonzero(selected), torch.long)
        subset = batch if selected.all() else {key: batch[key].index_select(0, index) for key in keys}
        for key, changed in self.transform_images(subset).items():
            batch[key] = changed if selected.all() else batch[key].index_copy(0, index, changed)

    def transform_images(self, subset: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        """Return new values for those of `image` and `label` that change, given the selected photos alone."""
        raise NotImplementedError

    def to_tensor(self, values: Any, dtype: torch.dtype = torch.float32) -> torch.Tensor:
        """Return `values` as a tensor on the batch's device, without synchronising it."""
        return torch.as_tensor(np.asarray(values), dtype=dtype).to(self.device, non_blocking=True)

    def sample_uniform(self, low: float, high: float, *shape: int) -> torch.Tensor:
        """Return random numbers, with the shape padded by ones to broadcast against a batch."""
        return self.to_tensor(self.R.uniform(low, high, (*shape, 1, 1, 1)[:4]))

    def sample_smooth_field(self, count: int, channels: int, cells: int, size: tuple[int, ...]) -> torch.Tensor:
        """Return `count`×`channels`×H×W noise in [−1, 1] that varies `cells` times across an image of `size`."""
        coarse = self.sample_uniform(-1, 1, count, channels, cells + 1, cells + 1)
        return F.interpolate(coarse, size, mode="bilinear", align_corners=True)

    def make_coordinate_axes(self, image: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the pixel centres' x and y in [−1, 1], shaped to broadcast against a batch."""
        y, x = ((2 * torch.arange(side, device=self.device) + 1) / side - 1 for side in image.shape[-2:])
        return x, y[:, None]
