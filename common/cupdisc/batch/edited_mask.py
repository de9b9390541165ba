"""Interpret a mask that was edited in an image editor: as the user meant it, or not at all."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from cupdisc.data.encodings import decode_mask
from cupdisc.errors import FileError
from cupdisc.measurement.label_map import CroppedLabelMap, box_to_slices, compute_bounding_box, extract_largest_region
from cupdisc.photos.masks import BACKGROUND, CUP, PALETTE, RIM, read_mask_values

_MIN_CHROMA = 48  # below it, a colour is black, grey or white
_MAX_BLACK_LEVEL, _MIN_WHITE_LEVEL = 64, 216
_PAINT_HUES_DEG = {CUP: (42, 68), RIM: (85, 178)}  # between them lies lime, which could mean either
_MAX_SPECK_FRACTION = 0.1  # of the disc's diameter
_MAX_GAP_FRACTION = 0.05  # of the cup's area, for gaps between brush strokes
_MIN_OUTLINE_HOLE_FRACTION = 0.6  # of the cup's area; with a larger hole, the cup was drawn as a line
_MAX_CUP_OUTSIDE_FRACTION = 0.2
_MAX_PROTRUSION_FRACTION = 0.06  # of a region's height or width
_KERNEL = np.ones((3, 3), np.uint8)
PAINT_ADVICE = "paint the disc green, the cup yellow and the rest black"


class EditedMask(NamedTuple):
    """The `label_map` of an edited file, None if it is blank. `is_exact` if no pixel had to be filled or ignored."""

    label_map: CroppedLabelMap | None
    is_exact: bool = True


def read_edited_mask(path: Path) -> EditedMask:
    """Read a mask in which any green is the disc, any yellow the cup, and black, white or transparent the background.

    Closed outlines are filled, and specks ignored. A mask without green and yellow is read as another tool's.

    Raises:
        FileError: The drawing is ambiguous. The reason says where, and what to do.
    """
    mask = _read_labels(path)
    label_map = CroppedLabelMap.from_mask(mask)
    if label_map is None:
        return EditedMask(None)
    if position := find_extra_region(mask, label_map, RIM):
        raise FileError(path, f"it has a second disc or a stray stroke {position}; paint over it in black")
    if position := find_extra_region(mask, label_map, CUP):
        raise FileError(path, f"it has a second cup or a stray yellow stroke {position}; paint over it in green")
    drawn_labels = mask[box_to_slices(label_map.box)]
    if defect := _describe_cup_defect(drawn_labels, label_map.labels) or _describe_protrusion(label_map.labels):
        raise FileError(path, defect)
    is_exact = np.array_equal(drawn_labels, label_map.labels) and np.count_nonzero(mask) == np.count_nonzero(
        drawn_labels
    )
    return EditedMask(label_map, bool(is_exact))


def find_extra_region(mask: np.ndarray, label_map: CroppedLabelMap, label: int) -> str:
    """Return where an H×W `mask` has more than a speck that its `label_map` omits, as a phrase; empty if nowhere.

    Args:
        mask: uint8 0/1/2.
        label_map: Its largest disc and cup.
        label: `RIM` to look for another disc, `CUP` for another cup.
    """
    roi = compute_bounding_box(mask)
    assert roi
    omitted = mask[box_to_slices(roi)] >= label
    left, top = int(label_map.box.left - roi.left), int(label_map.box.top - roi.top)
    height, width = label_map.labels.shape
    omitted[top : top + height, left : left + width] &= label_map.labels < label
    contours, _ = cv2.findContours(omitted.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    for x, y, region_width, region_height in map(cv2.boundingRect, contours):
        if max(region_width, region_height) > max(_MAX_SPECK_FRACTION * max(width, height), 2):
            return _format_position(roi.left + x + region_width // 2, roi.top + y + region_height // 2)
    return ""


def _read_labels(path: Path) -> np.ndarray:
    values = read_mask_values(path, prefer_indices=False)
    if values.ndim == 3:
        mask = _classify_colours(path, values)
    else:
        is_label = (values >= BACKGROUND) & (values <= CUP)
        is_erased = (values == 255) & (values == RIM).any()
        mask = np.where(is_label, values, BACKGROUND).astype(np.uint8) if (is_label | is_erased).all() else None
    if mask is not None:
        return mask
    try:
        return decode_mask(path).mask
    except FileError as error:
        raise FileError(path, f"its colours do not show one disc and its cup; {PAINT_ADVICE}") from error


def _classify_colours(path: Path, image: np.ndarray) -> np.ndarray | None:
    """Return the H×W labels of an H×W×3 `image`, or None if another pair of colours stands for disc and cup."""
    image = np.ascontiguousarray(image, np.uint8)
    is_black = cv2.inRange(image, (0,) * 3, (_MAX_BLACK_LEVEL,) * 3)
    is_white = cv2.inRange(image, (_MIN_WHITE_LEVEL,) * 3, (255,) * 3)
    roi = compute_bounding_box(cv2.max(is_black, is_white) == 0)
    if roi is None:
        return None
    pixels = image[box_to_slices(roi)]
    codes, indices = np.unique(pixels @ np.array([1 << 16, 1 << 8, 1], np.int32), return_inverse=True)
    colours = np.column_stack([codes >> 16, codes >> 8 & 255, codes & 255]).astype(np.float32)
    # A brush blends colours along its edge, so only colours that fill an area were chosen by the user.
    is_flat = cv2.morphologyEx(pixels, cv2.MORPH_GRADIENT, _KERNEL).max(axis=2) == 0
    is_paint = np.bincount(indices[is_flat], minlength=len(colours)) > 0
    hues = cv2.cvtColor(colours[None], cv2.COLOR_RGB2HSV)[0, :, 0]
    is_neutral = np.ptp(colours, axis=1) < _MIN_CHROMA
    hue_labels = np.zeros(len(colours), np.uint8)
    for label, (low, high) in _PAINT_HUES_DEG.items():
        hue_labels[~is_neutral & (hues >= low) & (hues <= high)] = label

    is_background = (colours.max(axis=1) <= _MAX_BLACK_LEVEL) | (colours.min(axis=1) >= _MIN_WHITE_LEVEL)
    is_blend = ~is_paint & (is_neutral | ((hues >= _PAINT_HUES_DEG[CUP][0]) & (hues <= _PAINT_HUES_DEG[RIM][1])))
    is_foreign = ((hue_labels == BACKGROUND) & ~is_background & ~is_blend)[indices]
    if is_foreign.any():
        painted_labels = set(hue_labels[is_paint].tolist())
        is_recoloured = np.count_nonzero(is_foreign & is_flat) > _MAX_GAP_FRACTION * np.count_nonzero(
            hue_labels[indices]
        )
        if is_recoloured and not painted_labels >= {RIM, CUP}:
            return None
        y, x = np.argwhere(is_foreign)[0]
        position = _format_position(roi.left + x, roi.top + y)
        raise FileError(path, f"it has a colour other than green, yellow, black and white {position}; {PAINT_ADVICE}")

    is_reference = is_paint & (hue_labels != BACKGROUND)
    references = np.vstack([PALETTE, (255, 255, 255), colours[is_reference]]).astype(np.float32)
    reference_labels = np.array([BACKGROUND, RIM, CUP, BACKGROUND, *hue_labels[is_reference]], np.uint8)
    squared_distances = (references**2).sum(axis=1) - 2 * colours @ references.T
    labels = np.where(is_neutral, BACKGROUND, reference_labels[squared_distances.argmin(axis=1)])
    mask = np.zeros(image.shape[:2], np.uint8)
    mask[box_to_slices(roi)] = labels[indices]
    return mask


def _describe_cup_defect(drawn_labels: np.ndarray, labels: np.ndarray) -> str:
    cup = labels == CUP
    cup_area = np.count_nonzero(cup)
    if not cup_area:
        return ""
    hull = np.zeros(labels.shape, np.uint8)
    if (rim_points := cv2.findNonZero((drawn_labels == RIM).view(np.uint8))) is not None:
        cv2.fillConvexPoly(hull, cv2.convexHull(rim_points), (1,))
    if np.count_nonzero(cup & (hull == 0)) > _MAX_CUP_OUTSIDE_FRACTION * cup_area:
        return f"the yellow cup is not inside a green disc; {PAINT_ADVICE}"
    outer_yellow = cv2.connectedComponents((cup & (drawn_labels == CUP)).view(np.uint8))[1] == 1
    hole_fraction = 1 - np.count_nonzero(outer_yellow) / cup_area
    if _MAX_GAP_FRACTION < hole_fraction < _MIN_OUTLINE_HOLE_FRACTION:
        return "the cup has a hole; fill the whole cup with yellow, and all of the disc around it with green"
    return ""


def _describe_protrusion(labels: np.ndarray) -> str:
    """Describe a thin stroke that changes the height or width of the disc or cup, if there is one."""
    for label, name in ((RIM, "disc"), (CUP, "cup")):
        region = np.pad(labels >= label, 1).view(np.uint8)
        if (box := compute_bounding_box(region)) is None:
            continue
        depth = cv2.distanceTransform(region, cv2.DIST_L2, 5)
        radius = 0.25 * float(depth.max())
        core = compute_bounding_box(extract_largest_region(depth > radius))
        assert core
        excess = np.subtract((box.width, box.height), (core.width, core.height)) - 2 * radius
        if (excess > np.multiply(_MAX_PROTRUSION_FRACTION, (box.width, box.height)) + 2).any():
            return f"a thin stroke sticks out of the {name}; paint over it, or close it and fill the shape"
    return ""


def _format_position(x: float, y: float) -> str:
    return f"at {int(x)}, {int(y)} (pixels from the left and top)"
