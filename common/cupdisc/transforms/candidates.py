"""Augmentations for the landmark network, whose input is centred on a candidate that may not be the disc."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch.nn import functional as F

from cupdisc.transforms.batched import RandBatchd
from cupdisc.transforms.clutter import MAX_BLACK_LEVEL
from cupdisc.transforms.warps import RandWarpd

_CELL_COUNT = 30


class RandCandidated(RandWarpd):
    """Crops around the disc as inexactly as a localiser does, or around a spot that could be taken for it.

    Args:
        size: the output's side in pixels.
        field_scale: that side in disc diameters.
        decoys: the fraction of views that are centred away from the disc. A lesion is painted into some of them.
    """

    def __init__(self, size: int, field_scale: float, decoys: float = 0.4) -> None:
        super().__init__(size, rotate=1, zoom=1.25, stretch=1.1, shift=0.12 / field_scale)
        self.disc_radius, self.decoys = 1 / field_scale, decoys

    def augment_batch(self, batch: dict[str, Any], selected: np.ndarray) -> None:
        self._is_decoy = self.to_tensor(selected & (self.R.random(len(selected)) < self.decoys), torch.bool)[:, None]
        self._decoy_centres = self._sample_decoy_centres(batch["image"], batch["label"][:, :1])
        super().augment_batch(batch, selected)
        batch["image"] = self._paint_lesions(batch["image"])

    def sample_window(self, label: torch.Tensor, selected: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
        half, centre = super().sample_window(label, selected)
        decoy_half = half * self.to_tensor(self.R.uniform(0.5, 1.4, (len(selected), 1)))
        return decoy_half.where(self._is_decoy, half), self._decoy_centres.where(self._is_decoy, centre)

    def _sample_decoy_centres(self, image: torch.Tensor, disc: torch.Tensor) -> torch.Tensor:
        """Return a random B×2 position (x, y from −1 to 1) in each field and outside its disc.

        Half are bright spots. The others are anywhere, or the network would take the field's edge for a disc.
        """
        green = F.adaptive_avg_pool2d(image[:, 1:2, ::2, ::2], _CELL_COUNT)
        near_disc = F.max_pool2d(F.adaptive_max_pool2d(disc[..., ::2, ::2], _CELL_COUNT), 3, 1, 1) > 0
        weights = green.where(self.sample_uniform(0, 1, len(green)) < 0.5, (green > 0.015).float())
        scores = weights * self.sample_uniform(0.5, 1, *green.shape) * ~near_disc
        indices = scores.flatten(1).argmax(1)
        return (2 * torch.stack([indices % _CELL_COUNT, indices // _CELL_COUNT], 1) + 1) / _CELL_COUNT - 1

    def _paint_lesions(self, image: torch.Tensor) -> torch.Tensor:
        batch_size = len(image)
        distance = torch.hypot(*self.make_coordinate_axes(image)) / self.disc_radius
        edge = 1 + self.sample_smooth_field(batch_size, 1, 24, image.shape[-2:]) * self.sample_uniform(
            0, 0.5, batch_size
        )
        strength = self.sample_uniform(-0.6, 1, batch_size).clamp(min=0) * self._is_decoy[..., None, None]
        opacity = ((edge - distance) * self.sample_uniform(1, 6, batch_size)).clamp(0, 1) * strength
        yellow = 1 - self.sample_uniform(0, 1, batch_size) * self.to_tensor([0, 0.4, 0.8]).view(3, 1, 1)
        return image.lerp(yellow, opacity * (image.amax(1, keepdim=True) > MAX_BLACK_LEVEL))


class RandNarrowFieldd(RandBatchd):
    """Cuts the image, but not the label, to a circle or a square near its centre.

    Most photos are centred on the macula, so without it a network learns only on which side the background is.

    Args:
        field_scale: the image's side in disc diameters.
    """

    def __init__(self, field_scale: float, prob: float = 0.4) -> None:
        super().__init__(prob)
        self.disc_diameter = 2 / field_scale

    def transform_images(self, batch: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        image = batch["image"]
        batch_size = len(image)
        radius = self.disc_diameter * self.sample_uniform(0.8, 4.5, batch_size)
        x, y = (
            (axis - (radius - 0.6 * self.disc_diameter) * self.sample_uniform(-0.7, 0.7, batch_size)).abs()
            for axis in self.make_coordinate_axes(image)
        )
        is_square = self.sample_uniform(0, 1, batch_size) < 0.3
        return {"image": image * (torch.maximum(x, y).where(is_square, torch.hypot(x, y)) < radius)}
