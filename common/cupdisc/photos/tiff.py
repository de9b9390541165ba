"""Read the TIFF variants that Pillow cannot decode, or of which it would keep only the high byte."""

from __future__ import annotations

from typing import BinaryIO

import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC, SAMPLEFORMAT

from cupdisc.errors import InputError
from cupdisc.photos.photo import Photo
from cupdisc.photos.pixels import check_channel_count, check_image_size, create_photo

_PILLOW_COMPRESSIONS = (
    *(COMPRESSION.NONE, COMPRESSION.LZW, COMPRESSION.PACKBITS, COMPRESSION.DEFLATE, COMPRESSION.ADOBE_DEFLATE),
    *(COMPRESSION.JPEG, COMPRESSION.OJPEG),
)


def read_tiff(file: BinaryIO) -> Photo | None:
    """Return the photo in a TIFF `file`, or None if it is valid and a variant that Pillow should decode."""
    with tifffile.TiffFile(file) as tiff:
        page = tiff.pages.first
        check_image_size(page.imagewidth, page.imagelength)
        if page.imagedepth > 1 or any(other.shape == page.shape for other in tiff.pages[1:2]):
            raise InputError("the TIFF file holds several images, not one photo")
        check_channel_count(page.samplesperpixel)
        if max(np.add(page.dataoffsets, page.databytecounts)) > tiff.filehandle.size:
            raise InputError("the file is truncated")
        is_rgb_or_grey = page.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.MINISBLACK) or (
            page.photometric == PHOTOMETRIC.YCBCR and page.compression == COMPRESSION.JPEG  # decoded to RGB
        )
        needs_tifffile = (
            page.compression not in _PILLOW_COMPRESSIONS
            or page.sampleformat != SAMPLEFORMAT.UINT
            or (page.photometric == PHOTOMETRIC.MINISBLACK and page.samplesperpixel > 2)
        )
        if page.bitspersample <= 8 and not (is_rgb_or_grey and needs_tifffile):
            return None
        if not is_rgb_or_grey:
            raise InputError("a TIFF file with more than 8 bits per sample must be RGB or greyscale")
        pixels = page.asarray(maxworkers=1)
        if page.axes.startswith("S"):
            pixels = np.moveaxis(pixels, 0, -1)
        return create_photo(pixels, page.bitspersample, int(page.tags.valueof("Orientation", 1)))
