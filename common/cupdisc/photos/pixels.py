"""The size limit and the conversion to 8-bit RGB, which all decoders share."""

from __future__ import annotations

import numpy as np

from cupdisc.errors import InputError
from cupdisc.photos.defects import find_channel_defects
from cupdisc.photos.photo import Photo

MAX_PIXELS = 80_000_000
TOO_LARGE_MESSAGE = f"larger than the limit of {MAX_PIXELS // 10**6} megapixels"
ANIMATION_MESSAGE = "the file is an animation, not one photo"


def check_image_size(width: int, height: int) -> None:
    """Raise InputError for an empty or oversized image; call it before allocating the pixels."""
    if width * height > MAX_PIXELS:
        raise InputError(f"{width}×{height} pixels is {TOO_LARGE_MESSAGE}")
    if width < 1 or height < 1:
        raise InputError("the photo has no pixels")


def check_channel_count(channel_count: int) -> None:
    """Raise InputError if an image has more channels than RGB and alpha; call it before allocating the pixels."""
    if channel_count > 4:
        raise InputError(f"the file has {channel_count} channels, and a photo has at most 4")


def create_photo(pixels: np.ndarray, bit_depth: int | None = None, orientation: int = 1) -> Photo:
    """Return the photo of `pixels` and `bit_depth`, as `convert_to_rgb` takes them, in an EXIF `orientation`."""
    pixels = convert_to_rgb(pixels, bit_depth)
    return Photo(pixels, orientation=orientation, defects=find_channel_defects(pixels))


def convert_to_rgb(pixels: np.ndarray, bit_depth: int | None = None) -> np.ndarray:
    """Return uint8 H×W×3.

    Args:
        pixels: H×W or H×W×C (grey or RGB, then optional alpha), of any bit depth.
        bit_depth: The bits per sample, if the file declares them.
    """
    if pixels.ndim == 2:
        pixels = pixels[..., None]
    if pixels.ndim != 3 or not 1 <= pixels.shape[2] <= 4 or pixels.dtype.kind not in "buif":
        raise InputError(f"expected height × width × 3 numbers, not {pixels.dtype} of shape {pixels.shape}")
    check_image_size(pixels.shape[1], pixels.shape[0])
    pixels = pixels[..., : 3 if pixels.shape[2] >= 3 else 1]
    if pixels.dtype != np.uint8 or (bit_depth or 8) < 8:
        pixels = _convert_to_uint8(pixels, bit_depth)
    return np.ascontiguousarray(pixels if pixels.shape[2] == 3 else pixels.repeat(3, axis=2))


def _convert_to_uint8(pixels: np.ndarray, bit_depth: int | None) -> np.ndarray:
    """Scale by a `bit_depth` below 16, else by the bits in use: cameras often declare 10, 12 or 14 bits as 16."""
    min_value, max_value = float(pixels.min()), float(pixels.max())
    if not 0 <= min_value <= max_value < 2**16:
        raise InputError(f"pixel values range from {min_value:g} to {max_value:g}, not within 0 to 65535")
    if pixels.dtype.kind in "bf" and max_value < 2:
        white_level = 1
    elif bit_depth and bit_depth < 16 and max_value < 2**bit_depth:
        white_level = 2**bit_depth - 1
    else:
        white_level = next(2**bits - 1 for bits in (8, 10, 12, 14, 16) if max_value < 2**bits)
    scaled = np.empty(pixels.shape, np.uint8)
    for top in range(0, len(pixels), 64):  # in strips, to hold no float copy of the whole photo
        scaled[top : top + 64] = (pixels[top : top + 64] * np.float32(255 / white_level) + 0.5).clip(max=255)
    return scaled
