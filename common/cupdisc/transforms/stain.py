"""RandStainNA (Shen et al., 2022): recolouring to a random template in Lab."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import torch
from skimage.color.colorconv import xyz_from_rgb

from cupdisc.transforms.batched import RandBatchd

# scikit-image converts on the CPU only, and one photo at a time.
_XYZ_FROM_RGB = torch.tensor(xyz_from_rgb / xyz_from_rgb.sum(1, keepdims=True), dtype=torch.float32)
_LAB_FROM_ROOTS = torch.tensor([[0.0, 116, 0], [500, -500, 0], [0, 200, -200]])
_KNEE = 6 / 29


def _apply_matrix(matrix: torch.Tensor, image: torch.Tensor) -> torch.Tensor:
    return (matrix.to(image.device, non_blocking=True) @ image.flatten(2)).view_as(image)


def _raise_to_power(values: torch.Tensor, exponent: float) -> torch.Tensor:
    return values.clamp(min=1e-6).log_().mul_(exponent).exp_()  # several times faster than pow on a CPU


def rgb_to_lab(image: torch.Tensor) -> torch.Tensor:
    """Convert a B×3×H×W sRGB `image` in [0, 1] to CIE Lab."""
    xyz = _apply_matrix(
        _XYZ_FROM_RGB, _raise_to_power((image + 0.055) / 1.055, 2.4).where(image > 0.04045, image / 12.92)
    )
    roots = _raise_to_power(xyz, 1 / 3).where(xyz > _KNEE**3, xyz / (3 * _KNEE**2) + 4 / 29)
    return _apply_matrix(_LAB_FROM_ROOTS, roots - 4 / 29)


def lab_to_rgb(lab: torch.Tensor) -> torch.Tensor:
    """Convert a B×3×H×W CIE Lab image to sRGB, clipped to [0, 1]."""
    roots = _apply_matrix(_LAB_FROM_ROOTS.inverse(), lab) + 4 / 29
    linear = _apply_matrix(_XYZ_FROM_RGB.inverse(), (roots**3).where(roots > _KNEE, 3 * _KNEE**2 * (roots - 4 / 29)))
    return (1.055 * _raise_to_power(linear, 1 / 2.4) - 0.055).where(linear > 0.0031308, 12.92 * linear).clamp_(0, 1)


def _compute_std_and_mean(lab: torch.Tensor) -> torch.Tensor:
    mean = lab.mean((2, 3), keepdim=True)
    return torch.stack([(lab - mean).square_().mean((2, 3), keepdim=True).sqrt(), mean])


class RandStainNAd(RandBatchd):
    """Gives a photo the Lab means and standard deviations of a template drawn from those of the training photos.

    Args:
        photos: batches (B×3×H×W) of the training photos, to fit the templates' distribution to.
        prob: the probability of recolouring a photo.
        spread: scales the distribution's standard deviations.
    """

    def __init__(self, photos: Iterable[torch.Tensor], prob: float = 0.5, spread: float = 0.7) -> None:
        super().__init__(prob)
        statistics = torch.cat([_compute_std_and_mean(rgb_to_lab(batch)) for batch in photos], dim=1).cpu().numpy()
        self.template_mean = statistics.mean(1, keepdims=True)
        self.template_std = spread * statistics.std(1, keepdims=True)

    def transform_images(self, subset: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        lab = rgb_to_lab(subset["image"])
        std, mean = _compute_std_and_mean(lab)
        new_std, new_mean = self.to_tensor(self.R.normal(self.template_mean, self.template_std, (2, *mean.shape)))
        return {"image": lab_to_rgb((lab - mean) * (new_std.abs() / std.clamp(min=1e-4)) + new_mean)}
