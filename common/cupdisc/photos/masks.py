"""Read and write mask files: palette PNGs that hold 0 (background), 1 (rim) and 2 (cup)."""

from __future__ import annotations

from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from cupdisc.errors import UnreadableFileError
from cupdisc.files import write_atomically
from cupdisc.geometry import Box
from cupdisc.photos.formats import is_nifti_path
from cupdisc.photos.nifti import read_nifti_values
from cupdisc.photos.photo import Photo
from cupdisc.photos.pixels import TOO_LARGE_MESSAGE, check_image_size
from cupdisc.photos.png import decode_sparse_png, encode_sparse_png

BACKGROUND, RIM, CUP = 0, 1, 2
PALETTE = np.array([(0, 0, 0), (0, 158, 115), (240, 228, 66)], np.uint8)


def read_mask(path: str | Path) -> np.ndarray:
    """Read a mask in our encoding as uint8 H×W; `cupdisc.data.encodings` reads those of other tools."""
    values = read_mask_values(path)
    if values.ndim == 3 or values.min() < BACKGROUND or values.max() > CUP:
        raise UnreadableFileError(path, "a mask must hold only 0 (background), 1 (rim) and 2 (cup)")
    return values.astype(np.uint8)


def read_mask_values(path: str | Path, prefer_indices: bool = True) -> np.ndarray:
    """Return the integers in any mask file, in display orientation: H×W for greys and labels, H×W×3 for colours.

    The colours of `PALETTE` become 0/1/2. The array may be read-only, since copying a large mask costs as much as
    decoding it.

    Args:
        path: An image or NIfTI file.
        prefer_indices: Also return 0/1/2 for the first three entries of another tool's colour palette.

    Raises:
        UnreadableFileError: The file cannot be decoded, is larger than a photo may be, or holds non-integer values.
    """
    try:
        if is_nifti_path(path):
            values = read_nifti_values(path)
        elif (indices := decode_sparse_png(Path(path), PALETTE)) is not None:
            values = indices
        else:
            with Image.open(path) as image:
                check_image_size(*image.size)
                ImageOps.exif_transpose(image, in_place=True)
                values = _decode_image_values(image, prefer_indices)
    except Image.DecompressionBombError as error:
        raise UnreadableFileError(path, f"the mask is {TOO_LARGE_MESSAGE}") from error
    except Exception as error:  # decoders raise all kinds of errors on corrupt files
        raise UnreadableFileError(path, f"cannot be read as a mask ({error})") from error
    if values.dtype.kind == "f":
        if (values % 1 != 0).any():
            raise UnreadableFileError(path, "holds fractions, not labels; threshold it first")
        return values.astype(np.int32)
    return values


def write_mask(path: str | Path, mask: np.ndarray) -> None:
    """Write an H×W mask of 0/1/2, atomically."""
    with write_atomically(Path(path)) as temporary_path:
        temporary_path.write_bytes(encode_mask_png(mask))


def encode_mask_png(mask: np.ndarray, box: Box | None = None, size: tuple[int, int] | None = None) -> bytes:
    """Encode a mask as a 2-bit palette PNG.

    Args:
        mask: H×W of 0/1/2.
        box: The region of the whole mask that `mask` covers, outside which all is background; by default all of it.
        size: The whole mask's width and height, if `box` is given.
    """
    labels = mask.astype(np.uint8, copy=False)
    width, height = size or labels.shape[::-1]
    if box is None:
        x, y, box_width, box_height = cv2.boundingRect(np.ascontiguousarray(labels))
        box, labels = Box(x, y, x + box_width, y + box_height), labels[y : y + box_height, x : x + box_width]
    if labels.max(initial=0) > CUP:
        raise ValueError("a mask must hold only 0, 1 and 2")
    return encode_sparse_png(labels, box, (width, height), PALETTE)


def resample_mask(mask: np.ndarray, box: Box, size: int) -> np.ndarray:
    """Return the uint8 size×size×2 coverage (0 to 255) of each pixel of `Photo.view(box, size)` by disc and cup.

    Args:
        mask: uint8 H×W of 0/1/2.
        box: The region to resample, in the mask's pixel coordinates.
        size: The output's width and height in pixels.
    """
    channels = cv2.merge([cv2.threshold(mask, level, 255, cv2.THRESH_BINARY)[1] for level in range(3)])
    return Photo(channels).view(box, size)[..., :2]


def _decode_image_values(image: Image.Image, prefer_indices: bool) -> np.ndarray:
    if len(image.getbands()) == 1 and image.mode != "P":
        return np.asarray(image.convert("L") if image.mode == "1" else image)
    if image.mode == "P":
        indices = np.asarray(image)
        palette = np.array(image.getpalette(), np.uint8).reshape(-1, 3)[: int(indices.max()) + 1]
        if np.array_equal(palette, PALETTE[: len(palette)]):
            return indices
        used_colours = palette[np.flatnonzero(image.histogram())]
        # Editors reorder a palette, so greys and the colours of PALETTE take precedence over indices.
        if (
            prefer_indices
            and len(palette) <= len(PALETTE)
            and not _is_grey(used_colours)
            and _map_palette_to_labels(used_colours) is None
        ):
            return indices
    colours = np.array(image.convert("RGBA").convert("RGBa"))  # transparent pixels become black
    if not colours[..., :3].any() and colours[..., 3].min() < 255:
        return colours[..., 3]
    colours = colours[..., :3]
    if _is_grey(colours):
        return colours[..., 0]
    labels = _map_palette_to_labels(colours)
    return colours if labels is None else labels


def _is_grey(colours: np.ndarray) -> bool:
    return np.array_equal(colours[..., 0], colours[..., 1]) and np.array_equal(colours[..., 0], colours[..., 2])


def _map_palette_to_labels(colours: np.ndarray) -> np.ndarray | None:
    """Return the labels of …×3 `colours`, or None unless all are in `PALETTE`."""
    labels = np.searchsorted(PALETTE[:-1, 1], colours[..., 1]).astype(np.uint8)  # green increases with the label
    return labels if np.array_equal(PALETTE[labels], colours) else None
