"""Detecting outlines that another program has drawn into a photo, which a segmenter would follow."""

from __future__ import annotations

import cv2
import numpy as np

from cupdisc.geometry import Box
from cupdisc.photos.photo import Photo

_VIEW_SIZE_PX, _VIEW_SCALE = 128, 1.4
_RING_COUNT, _ANGLE_COUNT, _FIRST_RING = 64, 64, 6
_LINE_KERNEL, _SLOPE_KERNEL, _ARC_KERNEL = (np.ones(shape, np.uint8) for shape in ((1, 9), (1, 3), (3, 1)))
# For dark lines in red, green and blue, then bright ones; above those of ordinary photos from eight cameras.
# Vessels can be darker in blue than any line is.
_MAX_NATURAL_CONTRASTS = np.array([0.1, 0.165, np.inf, 0.135, 0.165, 0.17])
_MIN_BRIGHTNESS = 80  # below it, noise would count as contrast


def measure_ring_contrasts(photo: Photo, disc_box: Box) -> np.ndarray:
    """Return the contrast of thin lines that circle the disc's centre, relative to the disc's brightness.

    Vessels cross the rings around the centre instead of following them, so they add little.

    Returns:
        Six values: for dark lines in red, green and blue, then for bright ones.
    """
    pixels = photo.view(disc_box.square(_VIEW_SCALE), _VIEW_SIZE_PX, refine=False)
    centre, flags = ((_VIEW_SIZE_PX - 1) / 2,) * 2, cv2.INTER_LINEAR | cv2.WARP_FILL_OUTLIERS
    polar = cv2.warpPolar(pixels, (_RING_COUNT, _ANGLE_COUNT), centre, _VIEW_SIZE_PX / 2 - 1, flags)[:, _FIRST_RING:]
    contrasts = []
    for operation in (cv2.MORPH_BLACKHAT, cv2.MORPH_TOPHAT):
        arcs = cv2.erode(cv2.dilate(cv2.morphologyEx(polar, operation, _LINE_KERNEL), _SLOPE_KERNEL), _ARC_KERNEL)
        strongest = cv2.reduce(arcs, 1, cv2.REDUCE_MAX)[:, 0]
        contrasts.append(np.sort(strongest, 0)[_ANGLE_COUNT // 3])
    return np.concatenate(contrasts) / max(*cv2.mean(polar), _MIN_BRIGHTNESS)


def has_drawn_outline(photo: Photo, disc_box: Box) -> bool:
    """Return whether a line has been drawn around most of the disc or cup in `disc_box`."""
    return bool((measure_ring_contrasts(photo, disc_box) > _MAX_NATURAL_CONTRASTS).any())
