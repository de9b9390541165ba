"""Augmentations that add what real photos hold besides a clean retina: borders, text, lesions, non-fundus images."""

from __future__ import annotations

from collections.abc import Mapping

import torch
from torch.nn import functional as F

from cupdisc.transforms.batched import RandBatchd
from cupdisc.transforms.boxes import compute_disc_boxes

MAX_BLACK_LEVEL = 0.05


class RandEdgesd(RandBatchd):
    """Blacks out the sides, as where a view reaches beyond a tightly cropped or oblong photo.

    Args:
        depth: the maximum loss on one side, as a fraction of the image width.
    """

    def __init__(self, prob: float = 0.2, depth: float = 0.17) -> None:
        super().__init__(prob)
        self.depth = depth

    def transform_images(self, batch: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        batch_size = len(batch["image"])
        inside = torch.ones((), dtype=torch.bool, device=self.device)
        for axis in self.make_coordinate_axes(batch["image"]):
            depth = self.sample_uniform(-0.5, 1.3, batch_size).clamp(0, 1) * 2 * self.depth
            inside = inside & ((axis - depth * self.sample_uniform(-0.3, 0.3, batch_size)).abs() < 1 - depth)
        return {key: batch[key] * inside for key in ("image", "label")}


class RandFieldEdged(RandBatchd):
    """Moves the circular edge of the field of view onto or next to the disc, with a shadow or glare along it."""

    def __init__(self, prob: float = 0.15) -> None:
        super().__init__(prob)

    def transform_images(self, batch: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        image, label = batch["image"], batch["label"]
        batch_size = len(image)
        x, y = self.make_coordinate_axes(image)
        left, top, right, bottom = (2 * compute_disc_boxes(label) / label.shape[-1] - 1)[..., None, None].chunk(4, 1)
        disc_x, disc_y, disc_radius = (left + right) / 2, (top + bottom) / 2, ((right - left) / 2).clamp(min=0.02)

        # The field's centre lies towards the image's centre, and the disc's centre stays inside the field.
        angle = torch.atan2(-disc_y, -disc_x) + self.sample_uniform(-1, 1, batch_size)
        field_radius = disc_radius * self.sample_uniform(5, 10, batch_size)
        distance = field_radius - disc_radius * self.sample_uniform(0, 2, batch_size)
        depth = field_radius - torch.hypot(x - disc_x - distance * angle.cos(), y - disc_y - distance * angle.sin())

        falloff = (-depth.clamp(min=0) / (disc_radius * self.sample_uniform(0.3, 2.5, batch_size))).exp()
        opacity = falloff * self.sample_uniform(0, 1, batch_size) * (image.amax(1, keepdim=True) > MAX_BLACK_LEVEL)
        edge_colour = (self.sample_uniform(0, 1, batch_size) < 0.4).float()
        return {"image": image.lerp(edge_colour, opacity) * (depth > 0), "label": label * (depth > 0)}


class RandSurroundd(RandBatchd):
    """Paints the black around the retina white, or any grey."""

    def transform_images(self, batch: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        image = batch["image"]
        shade = self.sample_uniform(0, 2, len(image)).clamp(max=1)
        return {"image": image.where(image.amax(1, keepdim=True) > MAX_BLACK_LEVEL, shade)}


class RandClutterd(RandBatchd):
    """Adds a line of text-like marks, and up to `spots` bright patches like lesions or glare, sparing the disc."""

    def __init__(self, prob: float = 0.35, spots: int = 3) -> None:
        super().__init__(prob)
        self.spots = spots

    def transform_images(self, batch: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        image, retina = batch["image"], 1 - batch["label"][:, :1]
        batch_size, size = len(image), image.shape[-2:]
        x, y = self.make_coordinate_axes(image)

        def sample_offsets() -> tuple[torch.Tensor, torch.Tensor]:
            return x - self.sample_uniform(-0.9, 0.9, batch_size), y - self.sample_uniform(-0.9, 0.9, batch_size)

        edge_noise = self.sample_smooth_field(batch_size, 1, 24, size) * self.sample_uniform(0, 0.5, batch_size)
        for _ in range(self.spots):
            distance = torch.hypot(*sample_offsets()) / self.sample_uniform(0.02, 0.25, batch_size)
            opacity = ((1 + edge_noise - distance) * self.sample_uniform(1, 6, batch_size)).clamp(0, 1)
            yellow = 1 - self.sample_uniform(0, 1, batch_size) * self.to_tensor([0, 0.3, 0.8]).view(3, 1, 1)
            image = image.lerp(yellow, opacity * retina * self.sample_uniform(-0.5, 1, batch_size).clamp(min=0))

        offset_x, offset_y = sample_offsets()
        line = (offset_x.abs() < self.sample_uniform(-0.3, 0.5, batch_size)) & (
            offset_y.abs() < self.sample_uniform(0.02, 0.07, batch_size)
        )
        strokes = F.interpolate(self.sample_uniform(-1.5, 1, batch_size, 1, 64, 96), size).clamp(0, 0.2) * 5
        return {"image": image.lerp(self.sample_uniform(0.6, 1, batch_size), strokes * line * retina)}


class RandNoDiscd(RandBatchd):
    """Makes a negative sample: the same retina with its disc inpainted, or random shapes and textures."""

    def transform_images(self, batch: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        image, disc = batch["image"], batch["label"][:, :1]
        batch_size, size = len(image), image.shape[-2:]

        coarse_disc = F.max_pool2d(F.adaptive_max_pool2d(disc, 24), 3, 1, 1)
        cover = (2 * F.interpolate(coarse_disc, size, mode="bilinear")).clamp(max=1)
        inpainted = image.lerp(self._compute_local_mean(image, 1 - cover), cover)

        synthetic = self.sample_uniform(0, 1, batch_size, 3).expand_as(image)
        for cells in (2, 4, 9, 24, 64):
            field = self.sample_smooth_field(batch_size, 1, cells, size)
            shapes = (
                (field - self.sample_uniform(0, 1, batch_size)) * 30 ** self.sample_uniform(0, 1, batch_size)
            ).clamp(0, 1)
            synthetic = synthetic.lerp(
                self.sample_uniform(0, 1, batch_size, 3), shapes * self.sample_uniform(0, 1, batch_size)
            )
        synthetic = synthetic.lerp(
            synthetic.mean(1, keepdim=True), self.sample_uniform(0, 1.6, batch_size).clamp(max=1)
        )
        image = inpainted.where(self.sample_uniform(0, 1, batch_size) < 0.3, synthetic)
        return {"image": image, "label": torch.zeros_like(batch["label"])}

    @staticmethod
    def _compute_local_mean(image: torch.Tensor, known: torch.Tensor) -> torch.Tensor:
        """Return the local mean of `image` over the pixels where the B×1×H×W mask `known` is 1."""
        sums = F.avg_pool2d(F.adaptive_avg_pool2d(torch.cat([image * known, known], 1), 12), 5, 1, 2)
        return F.interpolate(sums[:, :3] / sums[:, 3:].clamp(min=1e-3), image.shape[-2:], mode="bilinear")
