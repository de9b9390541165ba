"""The `quality` column: the expected mean Dice of the disc and the cup."""

from __future__ import annotations

import math

import numpy as np

from cupdisc.inference.quality_control import QualityControlInput
from cupdisc.inference.runtime import compute_sigmoid

# Fitted by tools/fit_quality.py, in the order of `extract_quality_features`.
COEFFICIENTS = np.array([1.74, -1.1, -0.36])


def extract_quality_features(prediction: QualityControlInput) -> np.ndarray:
    """Return the predictors of the outlines' error.

    The cup's size is not one, although small cups have lower Dice: filtering by the score would then bias a study.
    """
    return np.array([1, math.log(max(prediction.relative_uncertainty, 0.2)), 1 - prediction.disc_probability])


def compute_quality_score(prediction: QualityControlInput) -> float:
    """Return the score from 0 to 1; see `extract_quality_features`."""
    return compute_sigmoid(float(extract_quality_features(prediction) @ COEFFICIENTS))
