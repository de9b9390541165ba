"""Recognising a fundus photo whose colours are not those of a colour camera."""

from __future__ import annotations

from typing import Literal

import cv2
import numpy as np

from cupdisc.geometry import Box
from cupdisc.photos.photo import Photo

type ColourFault = Literal["swapped", "green", "grey", "tinted"]

COLOUR_VIEW_SCALE = 2  # the side, in disc diameters, of the box in which to judge the colours around a disc
_VIEW_SIZE_PX = 32
MIN_BLUE_TO_RED = 1.25
MAX_RED_TO_GREEN = 0.25
MAX_GREY_CHROMA = 3  # of 255
MAX_TINT_RESIDUAL = 0.07  # ordinary photos from eight cameras have 0.1 or more


def find_colour_fault(photo: Photo, box: Box) -> ColourFault | None:
    """Return what is wrong with the colours inside `box`, if anything. Medians ignore any text or title bar.

    "swapped" has red and blue exchanged, "green" is a red-free photo shown in green, and "tinted" a grey one shown
    in any other single hue, such as sepia.
    """
    channels = np.stack(cv2.split(photo.view(box, _VIEW_SIZE_PX, refine=False))).reshape(3, -1)
    maxima, minima = channels.max(0), channels.min(0)
    values = np.vstack([channels, maxima - minima])[:, (maxima > 0.25 * maxima.mean()) & (minima < 245)]
    if values.shape[1] < _VIEW_SIZE_PX:
        return None
    red, green, blue, chroma = np.sort(values, 1, kind="stable")[:, values.shape[1] // 2].tolist()
    if chroma <= min(MAX_GREY_CHROMA, 0.05 * green):
        return "grey"
    if max(red, blue) < MAX_RED_TO_GREEN * green:
        return "green"
    # The few flat colours of a drawing always fit one curve.
    has_texture = np.bincount(values[1]).max() < 0.3 * values.shape[1]
    if has_texture and compute_tint_residual(values[:3].T.astype(float)) < MAX_TINT_RESIDUAL:
        return "green" if green > max(red, blue) else "tinted"
    return "swapped" if blue > MIN_BLUE_TO_RED * red else None


def compute_tint_residual(pixels: np.ndarray) -> float:
    """Return the variation of N×3 `pixels` that their brightness does not explain, relative to the total."""
    brightness = pixels.mean(1)
    spread = float(brightness.std())
    basis = np.vander((brightness - brightness.mean()) / max(spread, 1), 4)
    residuals = pixels - basis @ np.linalg.solve(basis.T @ basis + 1e-6 * np.eye(4), basis.T @ pixels)
    return float(residuals.std() + 0.01) / max(spread, 0.01)
