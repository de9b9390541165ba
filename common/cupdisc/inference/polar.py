"""The polar grid around the disc on which the landmark network gives the fovea's position."""

from __future__ import annotations

import numpy as np

RING_COUNT, ANGLE_COUNT = 24, 64


def make_polar_grid(ring_count: int = RING_COUNT, angle_count: int = ANGLE_COUNT) -> np.ndarray:
    """Return the float32 ring_count×angle_count×2 cell centres (x, y), in an image that spans −1 to 1.

    The rings are densest at the centre, where the vessels that leave the disc need the most resolution.
    """
    radii = ((np.arange(ring_count) + 0.5) / ring_count) ** 1.5
    angles = (np.arange(angle_count) + 0.5) * 2 * np.pi / angle_count + np.pi / 4
    return (radii[:, None, None] * np.stack([np.cos(angles), np.sin(angles)], 1)).astype(np.float32)
