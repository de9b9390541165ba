"""The resample step: from the logits of a crop to a label map in the pixels of the photo."""

from __future__ import annotations

import math

import cv2
import numpy as np

from cupdisc.geometry import Box
from cupdisc.inference.locate import to_image_coordinates
from cupdisc.inference.runtime import compute_sigmoid
from cupdisc.measurement.label_map import CroppedLabelMap, compute_bounding_box

MIN_PEAK_CUP_PROBABILITY = 0.1  # below it, the disc has no cup


def resample_to_image(logits: np.ndarray, box: Box, size: tuple[int, int]) -> CroppedLabelMap | None:
    """Threshold a crop's logits at the photo's own pixels, so that the outline is smooth at any enlargement.

    Args:
        logits: float32 2×S×S (disc, cup).
        box: the region of the photo that they cover, in pixels of the photo.
        size: the photo's width and height.

    Returns:
        The largest disc and its cup; None if no pixel of the photo is disc.
    """
    roi = _find_disc_roi(logits[0], box, size)
    if roi is None:
        return None
    disc, cup = _warp_logits(logits, box, roi, (int(roi.width), int(roi.height)), cv2.BORDER_REPLICATE)
    cup -= _compute_cup_threshold(logits)
    return CroppedLabelMap.from_regions(disc > 0, _threshold_cup(cup, disc.max(1)), roi, size)


def resample_to_grid(logits: np.ndarray, box: Box, target_box: Box, size_px: int) -> np.ndarray:
    """Threshold a crop's logits at 0 on a square grid, without any postprocessing of the regions.

    Args:
        logits: float32 2×S×S (disc, cup).
        box: the region of the photo that they cover, in pixels of the photo.
        target_box: the region that the grid covers. What lies outside `box` is background.
        size_px: the side of the grid.

    Returns:
        Boolean 2×size_px×size_px masks (disc, cup).
    """
    return np.stack(_warp_logits(logits, box, target_box, (size_px, size_px), cv2.BORDER_CONSTANT)) > 0


def _warp_logits(
    logits: np.ndarray, box: Box, target_box: Box, size: tuple[int, int], border_mode: int
) -> list[np.ndarray]:
    """Interpolate each channel of the `logits` of `box` bilinearly on a grid of `size` (W, H) over `target_box`."""
    scale = logits.shape[-1] / np.array([box.width, box.height])
    spacing = np.array([target_box.width, target_box.height]) / size
    # OpenCV puts a pixel's centre at integer coordinates, where boxes have its corner.
    offset = (target_box[:2] + spacing / 2 - box[:2]) * scale - 0.5
    matrix, flags = np.column_stack([np.diag(scale * spacing), offset]), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return [cv2.warpAffine(channel, matrix, size, flags=flags, borderMode=border_mode) for channel in logits]


def _compute_cup_threshold(logits: np.ndarray) -> float:
    """Return the logit of half the cup's peak probability within the disc, given 2×S×S `logits` (disc, cup).

    That is about 0 for a confident cup. A small cup whose position is uncertain may stay below a probability of 0.5
    everywhere, and would vanish at a threshold of 0.
    """
    peak_probability = compute_sigmoid(logits[1][logits[0] > 0].max(initial=-np.inf))
    return math.log(peak_probability / (2 - peak_probability)) if peak_probability > MIN_PEAK_CUP_PROBABILITY else 0


def _threshold_cup(cup_logits: np.ndarray, disc_row_maxima: np.ndarray) -> np.ndarray:
    """Return the cup's H×W mask, at the threshold nearest to 0 that brings the vCDR nearest to the subpixel ratio.

    At a threshold of 0 each height may be one row off, which in a small photo is the largest error of the ratio.
    """
    row_maxima = cup_logits.max(1)
    disc_height = _compute_subpixel_height(disc_row_maxima)
    disc_row_count = np.count_nonzero(disc_row_maxima > 0)
    row_count = round(_compute_subpixel_height(row_maxima) * disc_row_count / disc_height) if disc_height else 0
    if not 0 < row_count < len(row_maxima):
        return cup_logits > 0
    ranking = np.argsort(-row_maxima, kind="stable")
    included_minimum, excluded_maxima = row_maxima[ranking[row_count - 1]], row_maxima[ranking[row_count:]]
    # In a symmetric cup the top and bottom rows tie, so no threshold separates them: the ranking drops the bottom row.
    # More tied rows are a plateau of saturated logits, which says nothing about the position of the edge.
    if excluded_maxima[0] == included_minimum and np.count_nonzero(row_maxima == included_minimum) > 2:
        return cup_logits > 0
    lower_bound = excluded_maxima.max(where=excluded_maxima < included_minimum, initial=-np.inf)
    mask = cup_logits > np.clip(0, lower_bound, np.nextafter(included_minimum, lower_bound))
    mask[ranking[row_count:]] = False
    return mask


def compute_subpixel_vcdr(logits: np.ndarray) -> float:
    """Return the vCDR, from 0 to 1, of the smooth outlines in 2×S×S `logits` (disc, cup)."""
    disc_row_maxima, cup_row_maxima = logits.max(2)
    disc_height = _compute_subpixel_height(disc_row_maxima)
    cup_height = _compute_subpixel_height(cup_row_maxima - _compute_cup_threshold(logits))
    return min(cup_height / max(disc_height, 1), 1)


def _compute_subpixel_height(row_maxima: np.ndarray) -> float:
    """Return the length in rows over which the linear interpolation of `row_maxima` is positive."""
    profile = np.concatenate([-abs(row_maxima[:1]), row_maxima, -abs(row_maxima[-1:])])
    positive, magnitude = profile.clip(0), abs(profile) + 1e-12
    return float(((positive[1:] + positive[:-1]) / (magnitude[1:] + magnitude[:-1])).sum())


def _find_disc_roi(disc_logits: np.ndarray, box: Box, size: tuple[int, int]) -> Box | None:
    """Return the photo's pixels whose centres lie inside `box` and near enough to a positive logit to be disc."""
    positive_box = compute_bounding_box(disc_logits > 0)
    if positive_box is None:
        return None
    size_px = len(disc_logits)
    # The outline lies within half a logit of `positive_box`. The subpixel height needs a row of the photo beyond it.
    y_padding = max(1, 0.5 + size_px / box.height)
    padded_box = Box(*np.clip(np.add(positive_box, (-1, -y_padding, 1, y_padding)), 0, size_px).tolist())
    edges = to_image_coordinates(padded_box, box, size_px)
    roi = Box(*(min(max(math.ceil(edge - 0.5), 0), limit) for edge, limit in zip(edges, size * 2, strict=True)))
    return roi if roi.width and roi.height else None
