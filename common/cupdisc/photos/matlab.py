"""Read a mask from a MATLAB file, as ORIGA publishes them."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from cupdisc.errors import UnreadableFileError
from cupdisc.photos.pixels import check_image_size

_MASK_VARIABLES = ("maskFull", "mask")  # where both exist, `mask` is a crop


def is_matlab_path(path: str | Path) -> bool:
    """Return whether `path` has the suffix of a MATLAB file."""
    return str(path).lower().endswith(".mat")


def read_matlab_values(path: str | Path) -> np.ndarray:
    """Return the H×W integers of the variable `maskFull` or `mask`, or else of the file's only matrix.

    Raises:
        UnreadableFileError: The file is damaged, too large or of version 7.3, or has no such matrix.
    """
    from scipy.io import loadmat, whosmat

    try:
        shapes = {name: shape for name, shape, _ in whosmat(path) if len(shape) == 2 and min(shape) > 2}
        names = [name for name in _MASK_VARIABLES if name in shapes][:1] or list(shapes)
        if len(names) != 1:
            raise ValueError(f"it needs one matrix, or one named `mask`, but has {', '.join(names) or 'none'}")
        check_image_size(*shapes[names[0]][::-1])
        values = np.ascontiguousarray(loadmat(path, variable_names=names)[names[0]])
        if values.dtype.kind not in "iu" and (values % 1 != 0).any():
            raise ValueError("it holds fractions, not labels")
        return values if values.dtype.kind in "iu" else values.astype(np.int32)
    except NotImplementedError as error:
        raise UnreadableFileError(path, "is a MATLAB 7.3 file; save it again with the option -v7") from error
    except Exception as error:  # the reader raises all kinds of errors on damaged files
        raise UnreadableFileError(path, f"cannot be read as a mask ({error})") from error
