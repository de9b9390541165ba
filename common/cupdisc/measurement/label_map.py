"""A label map of one disc and one cup, cropped to the disc's bounding box."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from cupdisc.geometry import Box
from cupdisc.photos.masks import CUP


def compute_bounding_box(region: np.ndarray) -> Box | None:
    """Return `Box.from_mask(region)` for a bool or uint8 H×W array, several times faster."""
    left, top, width, height = cv2.boundingRect(region.view(np.uint8))
    return Box(left, top, left + width, top + height) if width else None


def compute_centroid(region: np.ndarray) -> tuple[float, float]:
    """Return the x and y of the centroid of the non-zero pixels of a uint8 H×W `region`."""
    moments = cv2.moments(region, binaryImage=True)
    return moments["m10"] / moments["m00"] + 0.5, moments["m01"] / moments["m00"] + 0.5


def box_to_slices(box: Box) -> tuple[slice, slice]:
    """Return the row and column slices of a `box` with integer coordinates."""
    return slice(int(box.top), int(box.bottom)), slice(int(box.left), int(box.right))


def extract_largest_region(mask: np.ndarray) -> np.ndarray:
    """Return the largest connected component of a bool H×W `mask`, with its holes filled."""
    contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    region = np.zeros(mask.shape, np.uint8)
    if contours:
        # A contour joins pixel centres, so half of its length is added to get the area that the pixels cover.
        largest = max(contours, key=lambda contour: cv2.contourArea(contour) + cv2.arcLength(contour, True) / 2)
        cv2.drawContours(region, [largest], 0, (1,), cv2.FILLED)
    return region.view(bool)


@dataclass(frozen=True, eq=False)
class CroppedLabelMap:
    """A disc without holes and at most one cup inside it.

    Attributes:
        labels: the mask's values (0 background, 1 rim, 2 cup) inside `box`.
        box: the tight box of the disc, in integer pixels of the photo.
        size: the photo's width and height.
    """

    labels: np.ndarray
    box: Box
    size: tuple[int, int]

    @classmethod
    def from_regions(cls, disc: np.ndarray, cup: np.ndarray, roi: Box, size: tuple[int, int]) -> CroppedLabelMap | None:
        """Keep the largest disc and the largest cup inside it, with their holes filled; None if the disc is empty.

        Args:
            disc: a bool H×W mask, which includes the cup.
            cup: a bool H×W mask.
            roi: the region of the photo that the masks cover, in integer pixels.
            size: the photo's width and height.
        """
        disc = extract_largest_region(disc)
        disc_box = compute_bounding_box(disc)
        if disc_box is None:
            return None
        disc = disc[box_to_slices(disc_box)]
        labels = disc.astype(np.uint8) + extract_largest_region(cup[box_to_slices(disc_box)] & disc)
        x, y = roi.left, roi.top
        return cls(labels, Box(x + disc_box.left, y + disc_box.top, x + disc_box.right, y + disc_box.bottom), size)

    @classmethod
    def from_mask(cls, mask: np.ndarray) -> CroppedLabelMap | None:
        """Keep the largest disc of a whole photo's H×W `mask` of 0/1/2, and its largest cup; None if it is empty."""
        roi = Box.from_mask(mask)
        if roi is None:
            return None
        labels = np.ascontiguousarray(mask[box_to_slices(roi)])
        return cls.from_regions(labels > 0, labels == CUP, roi, (mask.shape[1], mask.shape[0]))

    def transpose(self) -> CroppedLabelMap:
        """Return the label map of the photo with its x and y axes swapped."""
        return CroppedLabelMap(np.ascontiguousarray(self.labels.T), self.box.transpose(), self.size[::-1])

    def to_mask(self) -> np.ndarray:
        """Return the uint8 H×W mask of the whole photo."""
        mask = np.zeros(self.size[::-1], np.uint8)
        mask[box_to_slices(self.box)] = self.labels
        return mask
