"""Choose among no change, an offset and a line for mapping a model's ratios to one grader's."""

from __future__ import annotations

import math
from typing import Literal, NamedTuple

import numpy as np

from cupdisc.measurement.interval import COVERAGE
from cupdisc.reporting.clustered import compute_clustered_standard_error
from cupdisc.reporting.linear_calibration import calibrate_leave_one_out

type Method = Literal["none", "offset", "line"]


class GraderCalibration(NamedTuple):
    """The map `intercept + slope * vcdr`.

    Attributes:
        method: the form that cross-validation chose.
        half_width: of the interval that holds the grader's ratio with probability `COVERAGE`.
        predictions: each method's N ratios, with the ratio's own patient left out of the fit.
    """

    method: Method
    intercept: float
    slope: float
    half_width: float
    predictions: dict[Method, np.ndarray]

    def map_ratios(self, vcdr: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the calibrated ratios and their lower and upper bounds, all within 0 and 1."""
        calibrated = (self.intercept + self.slope * vcdr).clip(0, 1)
        return calibrated, (calibrated - self.half_width).clip(0, 1), (calibrated + self.half_width).clip(0, 1)


def fit_calibration(prediction: np.ndarray, ground_truth: np.ndarray, patients: np.ndarray) -> GraderCalibration:
    """Choose a method by its mean absolute error in leave-one-patient-out cross-validation, and fit it on all ratios.

    A method must beat "none" by more than one standard error. A line must rise, so that it keeps the order of eyes.

    Args:
        prediction: N ratios of the model.
        ground_truth: N ratios of the grader.
        patients: N patient labels, at least three of them distinct.
    """
    predictions: dict[Method, np.ndarray] = {
        "none": prediction,
        "offset": calibrate_leave_one_out(prediction, ground_truth, patients, fit_slope=False),
        "line": calibrate_leave_one_out(prediction, ground_truth, patients),
    }
    errors = {method: abs(ratios - ground_truth) for method, ratios in predictions.items()}
    slope = float(np.polyfit(prediction, ground_truth, 1)[0]) if np.ptp(prediction) else 0.0
    # The tolerance keeps rounding errors from choosing the more complex method.
    method: Method = "line" if slope > 0 and errors["line"].mean() < errors["offset"].mean() - 1e-9 else "offset"
    gains = errors["none"] - errors[method]
    if not gains.mean() > compute_clustered_standard_error(gains, patients)[0] + 1e-9:
        method = "none"
    slope = slope if method == "line" else 1.0
    intercept = 0.0 if method == "none" else float((ground_truth - slope * prediction).mean())
    # The jackknife prediction interval: this order statistic of the cross-validated errors assumes no distribution.
    rank = min(math.ceil(COVERAGE * (len(prediction) + 1)), len(prediction))
    return GraderCalibration(method, intercept, slope, float(np.sort(errors[method])[rank - 1]), predictions)
