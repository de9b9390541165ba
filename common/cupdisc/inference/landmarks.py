"""The landmark step: whether a detection is a disc, and in which direction and where its fovea lies."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from cupdisc.geometry import Box
from cupdisc.inference.locate import brighten_image
from cupdisc.inference.polar import make_polar_grid
from cupdisc.inference.runtime import Network, compute_sigmoid, to_network_input
from cupdisc.inference.settings import LandmarkSettings
from cupdisc.photos.photo import Photo

MIN_DISC_PROBABILITY = 0.97  # nearly every true disc gets more
MIN_FIELD_OF_VIEW = 3.0  # in disc diameters; a tighter crop does not show the direction reliably
MIN_EYE_LOG_ODDS = 3.0
MIN_SIDEWAYS_PROBABILITY, MIN_TILTED_PROBABILITY = 0.9, 0.75
MAX_TILT_DEG = 35
FOVEA_RADIUS, MIN_FOVEA_PROBABILITY = 0.6, 0.6  # the probability within that many disc diameters of the mode

_CELLS = make_polar_grid().reshape(-1, 2).T.copy()  # 2×N, on which NumPy is several times faster than on N×2
_CELL_X, _CELL_Y = _CELLS
_IS_VERTICAL = abs(_CELL_Y) > abs(_CELL_X)
_IS_RIGHT, _IS_LEFT = (~_IS_VERTICAL & (sign * _CELL_X > 0) for sign in (1, -1))
_IS_TILTED = abs(_CELL_Y) > math.tan(math.radians(MAX_TILT_DEG)) * abs(_CELL_X)


class Landmarks(NamedTuple):
    """What the retina around a detection shows.

    Attributes:
        disc_probability: that the detection is an optic disc.
        eye: "left" or "right"; None if that is uncertain, or the photo is not upright.
        fovea: its x and y in pixels of the photo; None if it is out of view or cannot be made out.
        is_sideways: the fovea lies above or below the disc, so the photo is rotated by 90° or transposed.
        may_be_rotated: the photo is probably not upright, whether or not it `is_sideways`.
    """

    disc_probability: float = 1.0
    eye: str | None = None
    fovea: tuple[float, float] | None = None
    is_sideways: bool = False
    may_be_rotated: bool = False


def crop_field(photo: Photo, disc_box: Box, settings: LandmarkSettings) -> np.ndarray:
    """Return the landmark network's float32 3×S×S input in [0, 1]: the retina around `disc_box`."""
    pixels = photo.view(disc_box.square(settings.field_scale), settings.image_size, refine=False)
    return brighten_image(to_network_input(pixels))


def decode_landmarks(logits: np.ndarray, photo: Photo, disc_box: Box, settings: LandmarkSettings) -> Landmarks:
    """Return the landmarks that the network's 1 + N `logits` give for `disc_box` in `photo`."""
    disc_probability, probabilities = compute_sigmoid(logits[0]), np.exp(logits[1:] - logits[1:].max())
    probabilities /= probabilities.sum()
    if disc_probability < MIN_DISC_PROBABILITY or max(photo.size) < MIN_FIELD_OF_VIEW * disc_box.square().width:
        return Landmarks(disc_probability)
    offsets = _CELLS * (settings.field_scale / 2)
    weights = probabilities * (np.square(offsets - offsets[:, [probabilities.argmax()]]).sum(0) < FOVEA_RADIUS**2)
    x, y = (disc_box.centre + offsets @ weights / weights.sum() * disc_box.square().width).tolist()
    is_visible = weights.sum() >= MIN_FOVEA_PROBABILITY and _is_in_field(photo, x, y, disc_box)
    fovea = (x, y) if is_visible else None
    if probabilities @ _IS_TILTED > MIN_TILTED_PROBABILITY:
        is_sideways = bool(probabilities @ _IS_VERTICAL >= MIN_SIDEWAYS_PROBABILITY)
        return Landmarks(disc_probability, None, fovea, is_sideways, may_be_rotated=True)
    # The photographer faces the patient, so a left eye has its fovea on the right of its disc.
    log_odds = math.log((probabilities @ _IS_RIGHT + 1e-9) / (probabilities @ _IS_LEFT + 1e-9))
    eye = None if abs(log_odds) < MIN_EYE_LOG_ODDS else "left" if log_odds > 0 else "right"
    return Landmarks(disc_probability, eye, fovea if eye else None)


def find_landmarks(network: Network, photo: Photo, disc_box: Box, settings: LandmarkSettings) -> Landmarks:
    """Run the landmark `network` on the retina around `disc_box`, which is in pixels of `photo`."""
    return decode_landmarks(network(crop_field(photo, disc_box, settings)[None])[0], photo, disc_box, settings)


def _is_in_field(photo: Photo, x: float, y: float, disc_box: Box) -> bool:
    """Return whether the retina is visible all around (`x`, `y`), and not the black or white outside the field."""
    radius = disc_box.square().width / 4
    pixels = photo.view(Box(x - radius, y - radius, x + radius, y + radius), 4, refine=False)
    return bool(pixels.max(2).min() > 8 and pixels.min(2).max() < 245)
