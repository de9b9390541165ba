"""The crop step: the segmenter's input image."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from cupdisc.geometry import Box
from cupdisc.inference.locate import Detection
from cupdisc.inference.runtime import to_network_input
from cupdisc.inference.settings import SegmenterSettings
from cupdisc.photos.photo import Photo


@dataclass(frozen=True, eq=False)
class Crop:
    """The float32 3×S×S `image` in [0, 1] of a `box` of a `photo`, with the `detection` that selected the box.

    The image of a sideways photo is transposed, so that the segmenter sees an upright eye.
    """

    photo: Photo
    box: Box
    image: np.ndarray
    detection: Detection | None


def extract_view(photo: Photo, box: Box, size_px: int, enhance: bool) -> np.ndarray:
    """Return a region of a photo as uint8 size_px×size_px×3 RGB.

    Args:
        photo: the source.
        box: the region in pixels of the photo. What lies outside the photo is black.
        size_px: the side of the result.
        enhance: apply CLAHE and gamma correction to the photo first.
    """
    return (photo.enhance_contrast() if enhance else photo).view(box, size_px)


def crop_box(photo: Photo, box: Box, settings: SegmenterSettings, detection: Detection | None = None) -> Crop:
    """Return the crop of `box`, given in pixels of `photo`, at the size and contrast that `settings` specify."""
    source = photo.select_channels(detection and detection.channels)
    image = to_network_input(extract_view(source, box, settings.image_size, settings.enhance))
    return Crop(photo, box, image.swapaxes(1, 2).copy() if detection and detection.is_sideways else image, detection)


def crop_disc(photo: Photo, detection: Detection | None, settings: SegmenterSettings) -> Crop | None:
    """Return the crop around `detection`, or None if it is below the threshold; without one, the whole photo."""
    if detection is None:
        return crop_box(photo, photo.box, settings)
    if not detection.is_detected:
        return None
    return crop_box(photo, detection.box.square(settings.crop_scale), settings, detection)
