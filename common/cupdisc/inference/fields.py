"""The regions to search when one image holds several photos, or a small photo on a page."""

from __future__ import annotations

import itertools

import cv2
import numpy as np

from cupdisc.geometry import Box
from cupdisc.inference.locate import to_image_coordinates

BLACK_LEVEL, WHITE_LEVEL = 0.06, 0.9
MIN_FIELD_AREA = 0.002  # of the image
MAX_HOLE_AREA = 0.04  # of the content
MIN_FIELD_SOLIDITY, MAX_FIELD_EXTENT = 0.97, 0.92  # of the convex hull, and of the bounding box
MAX_FIELD_COUNT = 12
MAX_FIELD_ASPECT_RATIO = 1.45  # a circular field that the sensor cuts off at the top and bottom is up to this wide
_TEXT_KERNEL = np.ones((3, 3), np.uint8)


def find_content(image: np.ndarray) -> np.ndarray:
    """Return the uint8 S×S mask of what is not black, white or text in a float32 3×S×S `image`."""
    is_content = (image.max(0) > BLACK_LEVEL) & (image.min(0) < WHITE_LEVEL)
    return cv2.morphologyEx(is_content.view(np.uint8), cv2.MORPH_OPEN, _TEXT_KERNEL)


def has_several_fields(content: np.ndarray) -> bool:
    """Return whether the mask `content` consists of two or more circles of one size, which may touch."""
    filled, area = np.pad(content, 1), int(np.count_nonzero(content))
    contours, _ = cv2.findContours(filled, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    for contour in contours:
        # A white cup or a dark macula is a hole. So is the gap between four circles, which is larger.
        if cv2.contourArea(contour) < MAX_HOLE_AREA * area:
            cv2.fillPoly(filled, [contour], (1,))
    distances = cv2.distanceTransform(filled, cv2.DIST_L2, 5)
    radius = float(distances.max())
    circle_count = cv2.connectedComponents((distances > 0.8 * radius).view(np.uint8))[0] - 1
    return circle_count > 1 and 0.7 < circle_count * np.pi * radius**2 / area < 1.15


def is_one_round_field(content: np.ndarray) -> bool:
    """Return whether the mask `content` is convex and no rectangle. Photos that touch leave notches between them."""
    contours, _ = cv2.findContours(content, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if not contours:
        return False
    contour = max(contours, key=cv2.contourArea)
    area, (*_, width, height) = cv2.contourArea(contour), cv2.boundingRect(contour)
    return MIN_FIELD_SOLIDITY * cv2.contourArea(cv2.convexHull(contour)) < area < MAX_FIELD_EXTENT * width * height


def find_fields(content: np.ndarray, region: Box) -> list[Box]:
    """Return the box of each large area of `content`, largest first. An oblong one is split.

    Args:
        content: from `find_content`.
        region: the part of the photo that `content` covers, in whose coordinates the boxes are.
    """
    components = cv2.connectedComponentsWithStats(content, connectivity=4)[2][1:].tolist()
    min_area = max([MIN_FIELD_AREA * content.size, *(component[4] / 8 for component in components)])
    fields = []
    for left, top, width, height, area in sorted(components, key=lambda component: -component[4]):
        if area >= min_area:
            box = to_image_coordinates(Box(left, top, left + width, top + height), region, len(content))
            fields += split_box(box, _count_fields(width / height), _count_fields(height / width))
    return fields[:MAX_FIELD_COUNT]


def split_box(box: Box, column_count: int, row_count: int) -> list[Box]:
    """Return the cells of a regular grid over `box`."""
    columns = itertools.pairwise(np.linspace(box.left, box.right, column_count + 1).tolist())
    rows = itertools.pairwise(np.linspace(box.top, box.bottom, row_count + 1).tolist())
    return [Box(left, top, right, bottom) for (top, bottom), (left, right) in itertools.product(rows, columns)]


def _count_fields(aspect_ratio: float) -> int:
    return 1 if aspect_ratio <= MAX_FIELD_ASPECT_RATIO else max(2, round(aspect_ratio))
