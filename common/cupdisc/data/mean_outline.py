"""The mean of several graders' masks of one photo."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import distance_transform_edt, uniform_filter

from cupdisc.geometry import Box
from cupdisc.photos.masks import CUP


def compute_mean_mask(masks: Sequence[np.ndarray]) -> np.ndarray:
    """Average the signed distance maps of the discs, and of the cups, and threshold each at 0.

    Args:
        masks: uint8 H×W masks of 0/1/2. A mask without a cup is excluded from the mean of the cups.

    Returns:
        A uint8 H×W mask of 0/1/2, with the cup clipped to the disc. Disjoint structures give an empty one.
    """
    mean_mask = np.zeros_like(masks[0])
    box = Box.from_mask(np.maximum.reduce(masks))
    if box is None:
        return mean_mask
    left, top, right, bottom = map(int, box)
    # One pixel of background around the discs is enough for exact distances.
    roi = np.s_[max(top - 1, 0) : bottom + 1, max(left - 1, 0) : right + 1]
    disc = _compute_mean_region([mask[roi] > 0 for mask in masks])
    cup = _compute_mean_region([mask[roi] == CUP for mask in masks])
    mean_mask[roi] = disc.astype(np.uint8) + (disc & cup)
    return mean_mask


def _compute_mean_region(regions: Sequence[np.ndarray]) -> np.ndarray:
    """Return the bool H×W region where the mean signed distance of the non-empty `regions` is positive."""
    distance_sum = np.zeros(regions[0].shape)
    for region in filter(np.any, regions):
        # The boundary lies half a pixel from the nearest pixel centre on either side.
        distance_sum += np.where(region, distance_transform_edt(region) - 0.5, 0.5 - distance_transform_edt(~region))
    # Ties are frequent with two graders. Dropping them all would shrink the outline, so the smoothed map decides.
    is_tie = (distance_sum == 0) & np.logical_or.reduce(regions)
    return (distance_sum > 0) | (is_tie & (uniform_filter(distance_sum, 3) > 1e-9))
