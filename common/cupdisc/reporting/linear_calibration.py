"""The vCDR error that remains after a straight line maps a model's ratios to each set's reference ratios."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from cupdisc.reporting.groups import Row, get_vcdr_pairs

MIN_PATIENT_COUNT = 5


def calibrate_leave_one_out(
    prediction: np.ndarray, ground_truth: np.ndarray, patients: Sequence[str] | np.ndarray, fit_slope: bool = True
) -> np.ndarray:
    """Map each ratio through the least-squares line that is fitted on all other patients.

    Args:
        prediction: N predicted ratios.
        ground_truth: N reference ratios.
        patients: N patient ids, at least two of them distinct.
        fit_slope: False fixes the slope at 1, so that only an offset is fitted.

    Returns:
        N calibrated ratios, clipped to [0, 1].
    """
    _, patient_indices = np.unique(patients, return_inverse=True)

    def compute_mean_of_others(values: np.ndarray) -> np.ndarray:
        sums, counts = np.bincount(patient_indices, values), np.bincount(patient_indices)
        return ((sums.sum() - sums) / (len(values) - counts))[patient_indices]

    mean_x, mean_y = compute_mean_of_others(prediction), compute_mean_of_others(ground_truth)
    if not fit_slope:
        return (prediction + mean_y - mean_x).clip(0, 1)
    variance = compute_mean_of_others(prediction**2) - mean_x**2
    covariance = compute_mean_of_others(prediction * ground_truth) - mean_x * mean_y
    slope = np.divide(covariance, variance, out=np.zeros_like(variance), where=variance > 1e-12)
    return (mean_y + slope * (prediction - mean_x)).clip(0, 1)


def add_calibrated_errors(rows: Sequence[Row]) -> None:
    """Add `calibrated_vcdr` and `calibrated_vcdr_error` to the rows that have a `vcdr_error`.

    Each model is calibrated on each set (`source`, else `camera`) that has `MIN_PATIENT_COUNT` measured patients.
    A missed disc has no ratio to calibrate, and keeps its `vcdr_error`.

    Args:
        rows: per-photo scores, modified in place. A row without a `patient` counts as a patient of its own.
    """
    rows_by_set = defaultdict(list)
    for row in rows:
        if "vcdr_error" in row:
            rows_by_set[row["model"], row.get("source", row["camera"])].append(row)
    for set_rows in rows_by_set.values():
        measured_rows = [row for row in set_rows if "vcdr" in row]
        patients = [str(row.get("patient", row["file"])) for row in measured_rows]
        if len(set(patients)) < MIN_PATIENT_COUNT:
            continue
        for row in set_rows:
            row["calibrated_vcdr_error"] = row["vcdr_error"]
        calibrated_ratios = calibrate_leave_one_out(*get_vcdr_pairs(measured_rows), patients)
        for row, vcdr in zip(measured_rows, calibrated_ratios.tolist(), strict=True):
            row |= {"calibrated_vcdr": vcdr, "calibrated_vcdr_error": abs(vcdr - row["true_vcdr"])}
