"""Read a NIfTI mask as the image that its affine describes."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from cupdisc.photos.pixels import check_image_size

_MAX_OBLIQUE_FRACTION = 0.02
_MM_PER_UNIT = {"mm": 1.0, "unknown": 1.0, "micron": 1e-3, "meter": 1e3}


def read_nifti_values(path: str | Path) -> np.ndarray:
    """Return the H×W values of a one-plane NIfTI file, with its axes swapped or reversed as its affine says.

    Raises:
        ValueError: It is not one plane, is too large, or has an affine that does not show how it lies on the photo.
    """
    image, axes = _open_plane(path)
    is_reversed = _find_reversed_axes(image, axes)
    values = np.asarray(image.dataobj).squeeze()
    rows_first = values.T if axes[0] < axes[1] else values
    return np.ascontiguousarray(rows_first[:: -1 if is_reversed[1] else 1, :: -1 if is_reversed[0] else 1])


def read_nifti_spacing(path: str | Path) -> tuple[float, float]:
    """Return the width and height in millimetres of a pixel of `read_nifti_values`. Many tools write a placeholder."""
    image, axes = _open_plane(path)
    width, height = np.linalg.norm(image.affine[:3, axes], axis=0) * _MM_PER_UNIT[image.header.get_xyzt_units()[0]]
    return float(f"{width:.6g}"), float(f"{height:.6g}")  # the header holds float32


def _open_plane(path: str | Path) -> tuple[Any, list[int]]:
    """Return the image, whose values are not read yet, and its array axes along the photo's x and y."""
    import nibabel

    image: Any = nibabel.load(path)
    axes = [axis for axis, length in enumerate(image.shape) if length > 1]
    if len(axes) != 2 or axes[1] > 2:
        raise ValueError(f"its shape is {image.shape}, not one plane")
    check_image_size(*(image.shape[axis] for axis in axes))
    return image, sorted(axes, key=lambda axis: np.abs(image.affine[:3, axis]).argmax())


def _find_reversed_axes(image: Any, axes: list[int]) -> list[bool]:
    """Return whether each of `axes` starts at the photo's right or bottom.

    MONAI gives a photo's axes positive directions, and ITK negative ones, so the signs do not tell. But both put its
    top left pixel at the world's origin, and reorienting an image keeps it there.
    """
    if not (image.header["sform_code"] or image.header["qform_code"]):
        return [False, False]
    directions = image.affine[:3, axes]
    world_axes = np.abs(directions).argmax(axis=0)
    steps = directions[world_axes, [0, 1]]
    if (np.abs(directions).sum(axis=0) > (1 + _MAX_OBLIQUE_FRACTION) * np.abs(steps)).any():
        raise ValueError("its affine rotates it obliquely; resample it onto the photo's grid, or save it as a PNG")
    origin_indices = -image.affine[world_axes, 3] / steps
    is_reversed = np.abs(origin_indices - [image.shape[axis] - 1 for axis in axes]) < 1.5
    if np.prod(np.sign(steps) * np.where(is_reversed, -1, 1)) < 0:
        raise ValueError("its affine mirrors it, but does not show along which axis; save it as a PNG")
    return is_reversed.tolist()
