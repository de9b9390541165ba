"""Validating the MONAI transforms that a user adds to a bundle's `preprocessing`, and running them on arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import cv2
import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import Compose, RandomizableTrait

from cupdisc.errors import InputError

# Two (row, column) positions as fractions of the image size. No flip or quarter turn maps either onto one of the two.
_MARKER_POSITIONS = ((0.25, 0.4), (0.6, 0.7))
_MARKER_SIZE_FRACTION = 1 / 16
_MARKER_TOLERANCE_PX = 2


def extract_image_transform(
    preprocessing: Any, required_targets: Sequence[str], size_px: int
) -> Callable[[np.ndarray], np.ndarray] | None:
    """Return the added transforms of an instantiated `preprocessing` as one function of a float32 3×S×S array.

    Args:
        preprocessing: a MONAI `Compose`.
        required_targets: the full class names of the two transforms with which it must begin.
        size_px: S, the side of the network's input.

    Returns:
        None if no transform follows the required ones.

    Raises:
        InputError: a transform precedes the crop, is random, moves pixels, or needs more than the image.
    """
    transforms = list(preprocessing.flatten().transforms) if type(preprocessing) is Compose else []
    targets = [f"{type(transform).__module__}.{type(transform).__qualname__}" for transform in transforms]
    load_name, crop_name = (target.rpartition(".")[2] for target in required_targets)
    if targets[:2] != list(required_targets):
        raise InputError(
            f"`preprocessing` must be a Compose that begins with {load_name} and {crop_name}; "
            f'add transforms after {crop_name}, since "image" holds no pixels before it'
        )
    added = transforms[2:]
    for index, transform in enumerate(added):
        if cause := _find_incompatibility(added[: index + 1], size_px):
            raise InputError(f"`preprocessing` cannot have {type(transform).__name__} after {crop_name}: {cause}")
    return partial(_transform_array, added) if added else None


def _transform_tensor(transforms: Sequence[Callable], image: np.ndarray) -> Any:
    # `torch.tensor` copies, since a transform may work in place.
    data = {"image": MetaTensor(torch.tensor(image), meta={"crop": None})}
    for transform in transforms:
        data = transform(data)
    return data["image"]


def _transform_array(transforms: Sequence[Callable], image: np.ndarray) -> np.ndarray:
    return _transform_tensor(transforms, image).as_tensor().cpu().numpy()


def _find_incompatibility(transforms: Sequence[Callable], size_px: int) -> str | None:
    """Return why the last of `transforms` cannot be applied on every route, or None if it can."""
    if isinstance(transforms[-1], RandomizableTrait):
        return "it is random, so a photo would have no single result"
    markers = _draw_markers(size_px)
    images = np.repeat(0.3 + 0.5 * markers[:, None], 3, 1).astype(np.float32)
    try:
        outputs = [_transform_tensor(transforms, image) for image in images]
    except Exception as error:  # a config may name any code
        return f'it fails on a dictionary that holds only the 3×{size_px}×{size_px} "image" ({error!r})'
    for output in outputs:
        if not isinstance(output, MetaTensor) or "crop" not in output.meta or output.dtype != torch.float32:
            return '"image" must remain a float32 MetaTensor with its metadata'
        if output.shape != images[0].shape:
            actual = "×".join(map(str, output.shape))
            return f'it makes "image" {actual} instead of 3×{size_px}×{size_px}; set `image_size` or `crop_scale`'
    first, second = outputs
    difference = (first.as_tensor() - second.as_tensor()).abs().amax(0).cpu().numpy()
    if not np.allclose(first.affine, np.eye(len(first.affine))) or _has_moved_markers(difference, markers):
        return "it moves pixels, so the network's output would not line up with the photo"
    return None


def _draw_markers(size_px: int) -> np.ndarray:
    """Return uint8 2×S×S masks with one square each."""
    markers = np.zeros((len(_MARKER_POSITIONS), size_px, size_px), np.uint8)
    side_px = round(size_px * _MARKER_SIZE_FRACTION)
    for marker, position in zip(markers, _MARKER_POSITIONS, strict=True):
        top, left = (round(fraction * size_px) for fraction in position)
        marker[top : top + side_px, left : left + side_px] = 1
    return markers


def _has_moved_markers(difference: np.ndarray, markers: np.ndarray) -> bool:
    """Detect a geometric transform that records no affine, such as a `Lambdad` that flips.

    The two test images have the same histogram and borders, so after a transform of intensities their S×S `difference`
    is clearly largest at the markers.
    """
    kernel = np.ones((2 * _MARKER_TOLERANCE_PX + 1,) * 2, np.uint8)
    near_markers = cv2.dilate(markers.max(0), kernel) > 0
    return bool(difference[~near_markers].max() > 0.95 * difference[near_markers].max() + 1e-5)
