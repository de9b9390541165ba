"""Decoding other tools' masks to 0/1/2.

An encoding lists the values of background, rim and cup ("255,128,0", "black,red,blue"), or of background and disc
("0,255"). The values alone do not identify the labels, but the shapes do: the background holds the corners, and the
cup lies within the rim. The shapes give the encoding when none is named, and check it when one is.
"""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageColor, ImageOps

from cupdisc.errors import InputError, UnreadableFileError
from cupdisc.geometry import Box
from cupdisc.photos.masks import CUP, RIM, read_mask_values
from cupdisc.photos.matlab import is_matlab_path, read_matlab_values

AUTO_ENCODING = "auto"
ENCODINGS = {"cupdisc": "0,1,2", "origa": "0,1,2", "refuge": "255,128,0"}
_JPEG_NOISE = 12  # the largest error that JPEG compression adds to a uniform region
_MIN_CONTRAST = 48  # closer values are indistinguishable once they are blurred
_SQUARE_KERNEL = np.ones((3, 3), np.uint8)


class DecodedMask(NamedTuple):
    """A uint8 H×W `mask` of 0/1/2, and the values that stood for background, rim and (if any) cup in its file."""

    mask: np.ndarray
    encoding: str

    @property
    def has_cup(self) -> bool:
        """Whether the encoding has a value for the cup; without one, the 1s are the whole disc."""
        return self.encoding.count(",") == CUP


def decode_mask(path: str | Path, encoding: str = AUTO_ENCODING) -> DecodedMask:
    """Read a mask of any encoding; a blank mask gives zeros.

    Args:
        path: a grey, palette or colour image, which may be anti-aliased or a JPEG, a NIfTI plane or a MATLAB matrix.
        encoding: "auto", a name in `ENCODINGS`, or the values themselves.

    Raises:
        UnreadableFileError: the file is unreadable, ambiguous, or inconsistent with `encoding`.
    """
    decoded = _decode_file(path, encoding)
    if not decoded.has_cup and _has_hole(decoded.mask):
        raise UnreadableFileError(path, "the disc is a ring, as if it were the rim alone; fill it, or give the cup too")
    return decoded


def decode_binary_mask(path: str | Path, encoding: str = AUTO_ENCODING) -> np.ndarray:
    """Read a file that holds one structure, such as the disc or the cup, as bool H×W."""
    decoded = _decode_file(path, encoding)
    if decoded.has_cup:
        raise UnreadableFileError(
            path, f"has three values ({decoded.encoding}), but a separate disc or cup mask has two"
        )
    return decoded.mask > 0


def merge_disc_and_cup(disc: np.ndarray, cup: np.ndarray) -> np.ndarray:
    """Return the uint8 H×W mask of 0/1/2 for separate disc and cup masks.

    Args:
        disc: bool H×W; the whole disc or the rim alone.
        cup: bool H×W.

    Raises:
        ValueError: the two do not fit together.
    """
    if disc.shape != cup.shape:
        raise ValueError("the disc and cup masks differ in size")
    overlap, cup_area = np.count_nonzero(disc & cup), np.count_nonzero(cup)
    if overlap < 0.2 * cup_area and _compute_fraction_in_hull(cup, disc) > 0.5:
        disc = disc | cup
    elif overlap < 0.9 * cup_area or cup_area > np.count_nonzero(disc):
        is_swapped = _compute_fraction_in_hull(disc, cup) > 0.9
        raise ValueError("the disc and cup masks are swapped" if is_swapped else "the cup leaves the disc")
    mask = disc.astype(np.uint8) + (disc & cup)
    if _has_hole(mask):
        raise ValueError("the disc is a ring, and the cup does not fill it")
    return mask


def parse_encoding(encoding: str) -> np.ndarray | None:
    """Return the values of `encoding` as N×3 RGB levels (a grey is repeated), or None for "auto"."""
    if encoding == AUTO_ENCODING:
        return None
    try:
        tokens = [token.strip() for token in ENCODINGS.get(encoding.lower(), encoding).split(",")]
        levels = [(int(token),) * 3 if token.isdecimal() else ImageColor.getrgb(token)[:3] for token in tokens]
    except ValueError:
        levels = []
    if len(levels) not in (2, 3) or len(set(levels)) < len(levels):
        raise InputError(
            f"{encoding!r} is not a mask encoding: give {AUTO_ENCODING}, {', '.join(ENCODINGS)}, "
            "the values of background, rim "
            "and cup (0,128,255 or black,red,blue), or those of background and disc (0,255)"
        )
    return np.array(levels)


def is_same_encoding(first: str, second: str) -> bool:
    """Return whether two encodings are equal, within JPEG noise if their values have enough contrast."""
    first_levels, second_levels = parse_encoding(first), parse_encoding(second)
    if first_levels is None or second_levels is None or first_levels.shape != second_levels.shape:
        return False
    return bool(
        _compute_colour_distance(first_levels, second_levels).max()
        <= (_JPEG_NOISE if np.ptp(first_levels) >= _MIN_CONTRAST else 0)
    )


def _decode_file(path: str | Path, encoding: str) -> DecodedMask:
    expected_levels = parse_encoding(encoding)
    values = np.atleast_3d(_read_values(path, expected_levels is not None and expected_levels.max() <= CUP))
    background = np.sort(values[[0, 0, -1, -1], [0, -1, 0, -1]], axis=0)[1]
    is_grey = values.shape[2] == 1  # a reduction over an axis of length 1 is slow
    roi = _get_padded_roi(values[..., 0] != background[0] if is_grey else (values != background).any(axis=2))
    pixels = np.dstack([values[roi].astype(np.int32)] * (3 // values.shape[2]))
    try:
        labels, levels = _decode_pixels(
            pixels, np.resize(background, 3), expected_levels, Path(path).suffix.lower() in (".jpg", ".jpeg")
        )
    except ValueError as error:
        raise UnreadableFileError(path, f"{error}") from None
    mask = np.zeros(values.shape[:2], np.uint8)
    mask[roi] = labels
    return DecodedMask(mask, _format_levels(levels))


def _read_values(path: str | Path, expects_indices: bool) -> np.ndarray:
    """Return a file's H×W or H×W×3 values; with `expects_indices`, a grey palette gives its indices 0/1/2."""
    if is_matlab_path(path):
        return read_matlab_values(path)
    values = read_mask_values(path, prefer_indices=expects_indices)
    if expects_indices and Path(path).suffix.lower() == ".png" and values.max() > CUP:
        with Image.open(path) as image:
            if image.mode == "P" and (indices := np.asarray(ImageOps.exif_transpose(image))).max() <= CUP:
                return indices
    return values


def _decode_pixels(
    pixels: np.ndarray, background: np.ndarray, expected_levels: np.ndarray | None, is_lossy: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the H×W labels of H×W×3 `pixels`, and the N×3 levels that encode them."""
    runs, lengths = _encode_runs(pixels)

    def assign_labels(levels: np.ndarray) -> np.ndarray:
        return _find_nearest_level(runs, levels).repeat(lengths).reshape(pixels.shape[:2])

    levels, _ = _count_colours(runs)
    is_blurred = is_lossy or len(levels) > 3
    is_flat = np.ones(pixels.shape[:2], bool)
    if is_blurred:
        levels, is_flat = _find_flat_levels(pixels, background, levels)
    levels = levels[np.argsort(_compute_colour_distance(levels, background), kind="stable")]
    if len(levels) == 3:
        labels = assign_labels(levels)
        first, second = is_flat & (labels == 1), is_flat & (labels == 2)
        first_within, second_within = _compute_fraction_in_hull(first, second), _compute_fraction_in_hull(second, first)
        if first_within > max(0.3, 3 * second_within):
            levels = levels[[0, 2, 1]]
        elif second_within <= max(0.3, 3 * first_within):
            if expected_levels is None:
                raise ValueError(f"neither of {_format_levels(levels[1:])} lies within the other; name the encoding")
            levels = levels[np.argsort(_find_nearest_level(levels, expected_levels))]
    if expected_levels is not None:
        _validate_levels(levels, expected_levels, _JPEG_NOISE if is_blurred else 0)
        levels = expected_levels
    labels = assign_labels(levels)
    if is_blurred and len(levels) == 3:
        # The blurred edge of the rim may pass through the cup's value.
        _, components = cv2.connectedComponents((labels == CUP).astype(np.uint8), connectivity=4)
        is_artefact = (labels == CUP) & ~np.isin(components, components[is_flat & (labels == CUP)])
        labels[is_artefact] = _find_nearest_level(pixels[is_artefact], levels[:CUP])
    return labels, levels


def _find_flat_levels(
    pixels: np.ndarray, background: np.ndarray, distinct_levels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the N×3 levels of a blurred mask's uniform regions, and those regions as bool H×W."""
    gradient = cv2.morphologyEx(pixels.astype(np.float32), cv2.MORPH_GRADIENT, _SQUARE_KERNEL).max(axis=2)
    is_flat = cv2.erode((gradient <= 2 * _JPEG_NOISE).astype(np.uint8), _SQUARE_KERNEL) > 0
    levels = [background]
    remaining_pixels = pixels[is_flat & (_compute_colour_distance(pixels, background) >= _MIN_CONTRAST)]
    while len(remaining_pixels) and len(levels) <= 3:
        candidates, counts = _count_colours(remaining_pixels)
        levels.append(candidates[counts.argmax()])
        remaining_pixels = remaining_pixels[_compute_colour_distance(remaining_pixels, levels[-1]) >= _MIN_CONTRAST]
    flat_levels = np.array(levels)
    # A few distinct values that the flat areas do not account for are additional labels, not blur.
    has_extra_labels = (
        any(0 < _compute_colour_distance(flat_levels, level).min() < _MIN_CONTRAST for level in distinct_levels)
        and len(distinct_levels) < 8
    )
    # Wide flat areas between the values found indicate a photo or a soft map.
    has_intermediate_values = (
        np.count_nonzero(
            _compute_colour_distance(pixels[is_flat], flat_levels[_find_nearest_level(pixels[is_flat], flat_levels)])
            > _JPEG_NOISE
        )
        > is_flat.sum() / 5
    )
    if len(distinct_levels) > 1 and (len(flat_levels) not in (2, 3) or has_extra_labels or has_intermediate_values):
        formatted_levels = _format_levels(distinct_levels[:6]) + (",…" if len(distinct_levels) > 6 else "")
        raise ValueError(
            f"its values ({formatted_levels}) are not two or three clear labels; save it as a PNG of 0, 1 and 2"
        )
    return flat_levels, is_flat


def _validate_levels(levels: np.ndarray, expected_levels: np.ndarray, tolerance: int) -> None:
    labels = _find_nearest_level(levels, expected_levels)
    if _compute_colour_distance(levels, expected_levels[labels]).max() > tolerance:
        reason = "has other values"
    elif labels[0]:
        reason = "is inverted"
    elif len(labels) == 3 and labels[RIM] != RIM:
        reason = "has the rim's and the cup's values swapped"
    else:
        return
    raise ValueError(
        f"{reason}: the encoding should be {_format_levels(expected_levels)}, but looks like {_format_levels(levels)}"
    )


def _encode_runs(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Run-length encode `pixels` as N×3 colours and N lengths. A mask has far fewer runs than pixels."""
    pixels = pixels.reshape(-1, 3)
    red, green, blue = (pixels[1:] != pixels[:-1]).T
    starts = np.flatnonzero(np.append(True, red | green | blue))
    return pixels[starts], np.diff(starts, append=len(pixels))


def _count_colours(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the N×3 distinct colours of …×3 `pixels`, and their N counts."""
    pixels = pixels.reshape(-1, 3)
    _, first, counts = np.unique(pixels @ np.array([1 << 16, 1 << 8, 1]), return_index=True, return_counts=True)
    return pixels[first], counts


def _compute_colour_distance(colours: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.abs(colours - other).max(axis=-1)


def _find_nearest_level(pixels: np.ndarray, levels: np.ndarray) -> np.ndarray:
    differences = [(pixels - level).astype(np.float32) for level in levels]
    return np.argmin([np.einsum("...c,...c", difference, difference) for difference in differences], axis=0).astype(
        np.uint8
    )


def _format_levels(levels: np.ndarray) -> str:
    return ",".join(str(r) if r == g == b else f"#{r:02x}{g:02x}{b:02x}" for r, g, b in levels.tolist())


def _get_padded_roi(region: np.ndarray) -> tuple[slice, slice]:
    """Return the row and column slices of the bounding box of `region`, padded by 4 pixels."""
    left, top, right, bottom = map(int, Box.from_mask(region) or (0, 0, 0, 0))
    return slice(max(top - 4, 0), bottom + 4), slice(max(left - 4, 0), right + 4)


def _compute_fraction_in_hull(inner: np.ndarray, outer: np.ndarray) -> float:
    """Return the fraction of `inner` that lies in the convex hull of `outer`."""
    if not inner.any() or not outer.any():
        return 0.0
    hull = np.zeros(outer.shape, np.uint8)
    contours, _ = cv2.findContours(outer.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    cv2.fillConvexPoly(hull, cv2.convexHull(np.concatenate(contours)), (1,))
    return float(np.count_nonzero(hull & inner) / np.count_nonzero(inner))


def _has_hole(mask: np.ndarray) -> bool:
    """Return whether enclosed background exceeds 4% of the filled disc."""
    disc = (mask[_get_padded_roi(mask)] > 0).astype(np.uint8)
    contours, _ = cv2.findContours(disc, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    filled = cv2.drawContours(disc.copy(), contours, -1, (1,), cv2.FILLED)
    return bool(np.count_nonzero(disc) < 0.96 * np.count_nonzero(filled))
