"""Augmentations that move photo and mask together, in a single resampling."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch.nn import functional as F

from cupdisc.transforms.batched import RandBatchd
from cupdisc.transforms.boxes import compute_disc_boxes


class RandWarpd(RandBatchd):
    """Crops the central `size` pixels of a square image: flipped, rotated, scaled, shifted and elastically deformed.

    Args:
        size: the output's side in pixels. A larger input fills the corners after a rotation.
        flip: the probability of a horizontal flip, and that of a vertical one.
        rotate: the probability of a rotation by up to `degrees` either way.
        zoom: the largest factor by which the view widens or narrows.
        stretch: the largest factor between the horizontal and vertical scales.
        shift: the largest shift, as a fraction of the output's side.
        elastic: the probability of a deformation by up to `elastic_px`, at control points 32 pixels apart.
        bulge: the centre is enlarged or shrunk by up to exp(`bulge`), and less and less towards `bulge_radius`
            (a fraction of the output's half side). In a disc crop this resizes the cup and leaves the disc, so that
            a network must look at the cup, and cannot guess its usual size. Keep it under 0.5, where pixels fold.
    """

    oversampling = 1

    def __init__(
        self,
        size: int,
        flip: tuple[float, float] = (0.5, 0.5),
        rotate: float = 0.5,
        degrees: float = 180,
        zoom: float = 1,
        stretch: float = 1,
        shift: float = 0,
        elastic: float = 0,
        elastic_px: float = 4,
        bulge: float = 0,
        bulge_radius: float = 0.7,
    ) -> None:
        super().__init__(prob=1)
        self.bulge, self.bulge_radius = bulge, bulge_radius
        self.size, self.flip, self.rotate, self.degrees = size, flip, rotate, degrees
        self.zoom, self.stretch, self.shift, self.elastic, self.elastic_px = zoom, stretch, shift, elastic, elastic_px

    def sample_window(self, label: torch.Tensor, selected: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
        """Return each view's half side (B×1) and centre (B×2), in coordinates where the input spans −1 to 1."""
        half = self.size / label.shape[-1] * self.zoom ** (self.R.uniform(-1, 1, len(selected)) * selected)[:, None]
        centre = 2 * self.shift * half * self.R.uniform(-1, 1, (len(selected), 2)) * selected[:, None]
        return self.to_tensor(half), self.to_tensor(centre)

    def augment_batch(self, batch: dict[str, Any], selected: np.ndarray) -> None:
        count, size_px = len(selected), self.size * self.oversampling

        def sample_events(probability: float) -> np.ndarray:
            return selected & (self.R.random(count) < probability)

        angle = np.radians(self.R.uniform(-self.degrees, self.degrees, count)) * sample_events(self.rotate)
        rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]).transpose(2, 0, 1)
        signs = np.stack([1 - 2 * sample_events(probability) for probability in self.flip], axis=1)
        scales = self.stretch ** np.outer(self.R.uniform(-0.5, 0.5, count) * selected, (1, -1))
        half, centre = self.sample_window(batch["label"], selected)

        # Bilinear enlargement is exact for an affine map, so the whole grid follows from the control points.
        control_coordinates = np.linspace(-1, 1, max(self.size // 32, 1) + 1) * (1 - 1 / size_px)
        displacement = (
            self.R.uniform(-2, 2, (count, 2, len(control_coordinates), len(control_coordinates)))
            * self.elastic_px
            / self.size
        )
        points = (
            np.stack(np.meshgrid(control_coordinates, control_coordinates))
            + displacement * sample_events(self.elastic)[:, None, None, None]
        )
        source_points = self.to_tensor(np.einsum("bij,bjyx->biyx", rotation * (signs * scales)[:, None], points))
        source_points = source_points * half[..., None, None] + centre[..., None, None]
        if self.bulge:
            source_points = self._apply_bulge(
                source_points, self.bulge_radius * self.size / batch["label"].shape[-1], selected
            )
        grid = F.interpolate(source_points, (size_px, size_px), mode="bilinear", align_corners=True).permute(0, 2, 3, 1)
        for key in ("image", "label"):
            batch[key] = F.grid_sample(batch[key], grid, align_corners=False)
            if self.oversampling > 1:
                batch[key] = F.avg_pool2d(batch[key], self.oversampling)
        batch["label"] = batch["label"].round_()

    def _apply_bulge(self, points: torch.Tensor, radius: float, selected: np.ndarray) -> torch.Tensor:
        points = F.interpolate(points, 4 * points.shape[-1] - 3, mode="bilinear", align_corners=True)
        amount = self.to_tensor(self.R.triangular(-self.bulge, 0, self.bulge, len(selected)) * selected).view(
            -1, 1, 1, 1
        )
        falloff = (1 - points.square().sum(1, keepdim=True) / radius**2).clamp(min=0)
        return points * (amount * falloff).exp()


class RandFieldOfViewd(RandWarpd):
    """For the localiser: views of a whole photo at every scale, from a tight disc crop to a wide field.

    Args:
        size: the output's side in pixels.
        close_ups: the fraction of views cropped around the disc.
        elsewhere: the fraction of views cropped at a random position, which mostly hold no disc.
    """

    oversampling = 2  # whole views shrink the input enough to alias

    def __init__(self, size: int, close_ups: float = 0.35, elsewhere: float = 0.1) -> None:
        super().__init__(size, stretch=1.2)
        self.close_ups, self.elsewhere = close_ups, elsewhere

    def sample_window(self, label: torch.Tensor, selected: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
        boxes = 2 * compute_disc_boxes(label) / label.shape[-1] - 1
        radius = ((boxes[:, 2:] - boxes[:, :2]) / 2).amax(1, keepdim=True).clamp(min=0.02)
        view_type, scale = self.to_tensor(self.R.random((2, len(selected), 1)))
        offset = self.to_tensor(self.R.uniform(-1, 1, (len(selected), 2)))

        close_half = radius ** (1 - scale**1.5)
        close_centre = (boxes[:, 2:] + boxes[:, :2]) / 2 + offset**3 * (close_half - 0.8 * radius)
        close, elsewhere = view_type < self.close_ups, view_type > 1 - self.elsewhere
        half = close_half.where(close, torch.where(elsewhere, 0.1 + 0.5 * scale, 0.75 * 2.6 ** (scale**1.5)))
        centre = close_centre.where(close, offset * torch.where(elsewhere, 0.6, 0.15))
        augmented = self.to_tensor(selected[:, None], torch.bool)
        return half.where(augmented, 1), centre * augmented
