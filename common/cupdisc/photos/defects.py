"""The reasons for review that a photo's file gives, which `Photo.defects` holds."""

from __future__ import annotations

import numpy as np

BOTH_EYES_DEFECT = "the DICOM header says that the photo shows both eyes (Laterality B)"
TWO_COLOUR_DEFECT = "the photo is two-colour, and the models know only full-colour photos"

_SAMPLES_PER_AXIS = 48
# JPEG compression raises the mean of an empty channel to about 1.5. Among 1,741 full-colour photos, those with
# less than 2 were dark, and their blue was at least 0.1 of their green.
_MAX_EMPTY_BLUE_MEAN, _MAX_EMPTY_BLUE_RATIO = 2.0, 0.06
_MIN_CHROMA = 8  # grey levels


def find_channel_defects(pixels: np.ndarray) -> tuple[str, ...]:
    """Return `TWO_COLOUR_DEFECT` if uint8 H×W×3 `pixels` have red and green but no blue, as from a two-laser camera."""
    row_step, column_step = (max(1, extent // _SAMPLES_PER_AXIS) for extent in pixels.shape[:2])
    samples = pixels[::row_step, ::column_step].transpose(2, 0, 1).copy().reshape(3, -1)
    # Grey pixels are left out, so that a white border or text adds no blue.
    is_coloured = np.ptp(samples, axis=0) >= _MIN_CHROMA
    if not is_coloured.any():
        return ()
    red, green, blue = (samples * is_coloured).sum(axis=1) / np.count_nonzero(is_coloured)
    is_red_free = red < green / 4
    is_two_colour = not is_red_free and blue < min(_MAX_EMPTY_BLUE_MEAN, _MAX_EMPTY_BLUE_RATIO * green)
    return (TWO_COLOUR_DEFECT,) * bool(is_two_colour)
