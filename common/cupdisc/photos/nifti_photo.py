"""Read a photo that 3D Slicer has saved as a NIfTI volume of one slice."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from cupdisc.errors import InputError
from cupdisc.photos.photo import Photo
from cupdisc.photos.pixels import check_channel_count, check_image_size, create_photo


def read_nifti_photo(path: Path) -> Photo:
    """Return the photo whose x and y are the first two voxel axes. The spacing comes from dpi, so it is no scale."""
    volume: Any = nibabel.load(path, mmap=False)
    width, height, *other_extents = (*map(int, volume.shape), 1)
    check_image_size(width, height)
    # ITK stores colours as one RGB value or along the fifth axis, and NumPy users along the last.
    has_colour_axis = not volume.get_data_dtype().names and (volume.ndim > 3 or volume.shape[2:] in ((3,), (4,)))
    channel_count = volume.shape[-1] if has_colour_axis else 1
    if (slice_count := int(np.prod(other_extents)) // channel_count) > 1:
        raise InputError(f"the volume has {slice_count} slices, not one photo; in Slicer, load it with Single File")
    check_channel_count(channel_count)
    voxels = np.asarray(volume.dataobj)
    if voxels.dtype.names:
        voxels = structured_to_unstructured(voxels)
    return create_photo(voxels.reshape(width, height, -1).swapaxes(0, 1))
