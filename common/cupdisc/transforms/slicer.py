"""Masks as 3D Slicer exchanges them: one-slice volumes on the grid on which it shows the photo.

Slicer reads photos with ITK, which ignores the EXIF orientation and takes a JPEG's dots per inch for its pixel size.
"""

from __future__ import annotations

import nibabel
import numpy as np
import torch
from monai.data import MetaTensor

from cupdisc.photos.formats import is_nifti_path
from cupdisc.photos.photo import Photo


def mask_to_volume(mask: np.ndarray, photo: Photo, path: str) -> MetaTensor:
    """Return the W×H×1 volume of the H×W `mask` of `photo`, whose file is `path`."""
    return MetaTensor(photo.to_stored_orientation(mask).T[:, :, None].copy(), affine=torch.tensor(_read_affine(path)))


def _read_affine(path: str) -> np.ndarray:
    """Return the 4×4 matrix from the photo's stored pixels to Slicer's RAS coordinates."""
    if is_nifti_path(path):
        return nibabel.load(path).affine  # type: ignore[attr-defined]

    import SimpleITK  # comes with MONAI Label, the only caller

    header = SimpleITK.ImageFileReader()
    header.SetFileName(path)
    try:
        header.ReadImageInformation()
        x_spacing, y_spacing = header.GetSpacing()[:2]
    except RuntimeError:  # then Slicer cannot show the photo either
        x_spacing = y_spacing = 1.0
    return np.diag([-x_spacing, -y_spacing, 1, 1])  # the first two axes point opposite to ITK's
