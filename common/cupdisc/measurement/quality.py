"""Image quality at the disc. All metrics are relative to the disc's size, and so independent of resolution."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from cupdisc.measurement.label_map import CroppedLabelMap
from cupdisc.photos.photo import Photo

_VIEW_SIZE_PX, _VIEW_SCALE = 64, 1.3  # the disc is 49 pixels wide in this view, fewer than in any photo
_MARGIN_KERNEL = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7))


class ImageQuality(NamedTuple):
    """Quality metrics of the disc's pixels.

    Attributes:
        brightness: the mean of the brightest channel, from 0 to 255.
        glare: the fraction of pixels in which red and green are both saturated.
        contrast: the strength of vessel-sized detail in green, relative to the mean of green.
        sharpness: the strength of the finest detail, relative to that of vessel-sized detail.
        outside_field_fraction: the fraction of a thin ring around the disc that is black or white background.
    """

    brightness: float
    glare: float
    contrast: float
    sharpness: float
    outside_field_fraction: float


def assess_image_quality(photo: Photo, label_map: CroppedLabelMap) -> ImageQuality:
    """Return the quality metrics of `photo` inside the disc of `label_map`."""
    box = label_map.box.square(_VIEW_SCALE)
    red, green, blue = cv2.split(photo.view(box, _VIEW_SIZE_PX, refine=False))
    spacing = box.width / _VIEW_SIZE_PX
    to_labels = np.column_stack([spacing * np.eye(2), np.subtract(box[:2], label_map.box[:2]) + spacing / 2 - 0.5])
    disc = cv2.warpAffine(
        label_map.labels, to_labels, (_VIEW_SIZE_PX, _VIEW_SIZE_PX), flags=cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    )
    x, y = (start + spacing * (np.arange(_VIEW_SIZE_PX) + 0.5) for start in box[:2])
    in_photo = np.outer((y > 0) & (y < photo.size[1]), (x > 0) & (x < photo.size[0]))

    def compute_masked_mean(values: np.ndarray, mask: np.ndarray) -> float:
        return cv2.mean(values, mask)[0]

    channel_maximum = cv2.max(cv2.max(red, green), blue)
    brightness = compute_masked_mean(channel_maximum, disc)
    fine, medium, coarse = (cv2.GaussianBlur(green.astype(np.float32), (0, 0), sigma) for sigma in (0.6, 1.2, 2.4))
    interior = cv2.erode(disc, _MARGIN_KERNEL)  # excludes the edges of the photo and its field
    fine_detail = compute_masked_mean(cv2.absdiff(fine, medium), interior)
    vessel_detail = compute_masked_mean(cv2.absdiff(medium, coarse), interior)

    ring = (cv2.dilate(disc, _MARGIN_KERNEL) > 0) & (disc == 0) & in_photo
    background = (channel_maximum < 0.12 * brightness) | (cv2.min(cv2.min(red, green), blue) > 245)
    return ImageQuality(
        brightness=brightness,
        glare=compute_masked_mean((cv2.min(red, green) >= 250).view(np.uint8), disc),
        contrast=vessel_detail / max(compute_masked_mean(green, interior), 1),
        sharpness=fine_detail / max(vessel_detail, 1e-3),
        outside_field_fraction=compute_masked_mean(background.view(np.uint8), ring.view(np.uint8)),
    )
