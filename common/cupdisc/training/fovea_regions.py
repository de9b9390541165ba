"""The landmark network's label: the region in which a photo's fovea is known to lie."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from cupdisc.geometry import Box

# In disc diameters.
POINT_RADIUS = 0.25
MIN_DISTANCE, MAX_DISTANCE = 1.5, 3.6
MAX_SLOPE = 0.4  # 22° from the horizontal, which allows for a tilted head


def draw_fovea_region(item: Mapping[str, Any], disc_box: Box, box: Box, size_px: int) -> np.ndarray:
    """Return the region as a uint8 size_px×size_px mask of 0 and 255.

    It is a spot at the item's `fovea`, else a sector on the temporal side of its `eye`, else a sector on each side.

    Args:
        item: a dataset's item, whose photo is upright.
        disc_box: its disc, in pixels of the photo.
        box: the region of the photo that the mask covers.
        size_px: the side of the mask.
    """
    steps, diameter = (np.arange(size_px) + 0.5) / size_px, disc_box.square().width
    origin_x, origin_y = item.get("fovea") or disc_box.centre
    x = (box.left + steps * box.width - origin_x) / diameter
    y = (box.top + steps[:, None] * box.height - origin_y) / diameter
    distance = np.hypot(x, y)
    if item.get("fovea"):
        region = distance < POINT_RADIUS
    else:
        temporal_offset = {"left": x, "right": -x}.get(item.get("eye", ""), abs(x))
        region = (abs(y) < MAX_SLOPE * temporal_offset) & (distance > MIN_DISTANCE) & (distance < MAX_DISTANCE)
    return region.astype(np.uint8) * 255
