"""Augmentations that imitate other cameras: their colour, lighting, optics and sensor."""

from __future__ import annotations

from collections.abc import Mapping

import torch
from torch.nn import functional as F

from cupdisc.inference.locate import MAX_GAIN, TARGET_BRIGHTNESS
from cupdisc.transforms.batched import RandBatchd


class RandColourd(RandBatchd):
    """Changes gamma, exposure, white balance, contrast and saturation.

    Args:
        strength: scales every change; at 1, exposure varies by a factor of 1.5 either way.
        grey: the fraction of augmented photos that become greyscale, from red-free to an even mix.
        overexposure: the fraction in which values above 1 are clipped. The others are scaled back into range,
            because a clipped disc hides its cup.
    """

    def __init__(self, prob: float = 0.9, strength: float = 1, grey: float = 0.03, overexposure: float = 0.1) -> None:
        super().__init__(prob)
        self.strength, self.grey, self.overexposure = strength, grey, overexposure

    def transform_images(self, batch: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        batch_size = len(batch["image"])

        def sample_factor(max_factor: float, channels: int = 1) -> torch.Tensor:
            return (max_factor**self.strength) ** self.sample_uniform(-1, 1, batch_size, channels)

        image = batch["image"].clamp(min=1e-4).log_().mul_(sample_factor(1.4) * sample_factor(1.2, 3)).exp_()
        mean = image.mean((2, 3), keepdim=True)
        # Gamma moves the mean too; undoing half of that keeps dark photos visible.
        exposure = (batch["image"].mean((1, 2, 3), keepdim=True) / mean.mean(1, keepdim=True)).sqrt()
        gain, contrast = exposure * sample_factor(1.5) * sample_factor(1.2, 3), sample_factor(1.4)

        grey = self.sample_uniform(0, 1, batch_size) < self.grey
        red = self.sample_uniform(0, 0.4, batch_size)
        luminance = torch.cat([red, 0.9 - red, torch.full_like(red, 0.1)], 1).view(batch_size, 1, 3, 1)
        saturation = sample_factor(1.5) * ~grey
        mixing = saturation * torch.eye(3, device=self.device)[..., None] + (1 - saturation) * luminance
        mixing = mixing[..., 0] * gain.view(batch_size, 1, 3)
        offset = mixing @ (mean * (1 - contrast)).flatten(2)
        image = torch.baddbmm(offset, mixing * contrast[..., 0], image.flatten(2)).view_as(image)
        peak = image.amax((1, 2, 3), keepdim=True).clamp(min=1)
        is_clipped = self.sample_uniform(0, 1, batch_size) < self.overexposure
        return {"image": image.div_(peak.masked_fill(is_clipped, 1)).clamp_(0, 1)}


class RandLightingd(RandBatchd):
    """Varies the illumination by up to ±`shading`, and blends in up to `haze` of uniform stray light."""

    def __init__(self, prob: float = 0.4, shading: float = 0.4, haze: float = 0.3) -> None:
        super().__init__(prob)
        self.shading, self.haze = shading, haze

    def transform_images(self, batch: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        image = batch["image"]
        batch_size = len(image)
        light = 1 + self.shading * self.sample_smooth_field(batch_size, 1, 2, image.shape[-2:])
        stray_light = image.mean((2, 3), keepdim=True) + self.sample_uniform(0, 0.3, batch_size)
        return {
            "image": image.lerp(stray_light, self.haze * self.sample_uniform(0, 1, batch_size) ** 2)
            .mul_(light)
            .clamp_(0, 1)
        }


class RandUnderexposured(RandBatchd):
    """Darkens the photo unevenly by a factor of 2 to 16, quantises it to 8 bits, and brightens it as inference does."""

    def __init__(self, prob: float = 0.12) -> None:
        super().__init__(prob)

    def transform_images(self, batch: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        image = batch["image"]
        batch_size = len(image)
        shading = self.sample_smooth_field(batch_size, 1, 3, image.shape[-2:]) * self.sample_uniform(0, 1.2, batch_size)
        dark = (image * shading.exp() * 0.1 ** self.sample_uniform(0.3, 1.2, batch_size)).mul_(255).round_().div_(255)
        gain = (TARGET_BRIGHTNESS / dark.amax((1, 2, 3), keepdim=True)).clamp(1, MAX_GAIN)
        return {"image": dark.mul_(gain).clamp_(0, 1)}


class RandFocusd(RandBatchd):
    """Blurs, as if the photo had up to `shrink` times fewer pixels across, or sharpens, as camera software does."""

    def __init__(self, prob: float = 0.5, shrink: float = 6) -> None:
        super().__init__(prob)
        self.shrink = shrink

    def transform_images(self, batch: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        image = batch["image"]
        shrink = self.R.uniform(1.5, self.shrink)
        downsampled = F.interpolate(
            image, [int(size / shrink) for size in image.shape[-2:]], mode="bilinear", antialias=True
        )
        blurred = F.interpolate(downsampled, image.shape[-2:], mode="bilinear")
        return {"image": image.lerp(blurred, self.sample_uniform(-1, 2, len(image)).clamp(max=1)).clamp_(0, 1)}


class RandNoised(RandBatchd):
    """Adds Gaussian noise whose standard deviation is at most `std`, and clips to [0, 1]."""

    def __init__(self, prob: float = 0.3, std: float = 0.03) -> None:
        super().__init__(prob)
        self.std = std

    def transform_images(self, batch: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        image = batch["image"]
        generator = torch.Generator(self.device).manual_seed(int(self.R.randint(2**31)))
        noise = torch.randn(image.shape, generator=generator, device=self.device)
        return {"image": image.addcmul(noise, self.sample_uniform(0, self.std, len(image))).clamp_(0, 1)}
