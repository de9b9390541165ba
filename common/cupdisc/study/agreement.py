"""Agreement of the model's vCDR with a grader's, and its calibration to that grader."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cupdisc.reporting.calibration_choice import GraderCalibration, fit_calibration
from cupdisc.reporting.clustered import estimate_by_jackknife
from cupdisc.reporting.statistics import Estimate, compute_bland_altman, compute_icc
from cupdisc.study.aggregation import CALIBRATED_COLUMNS

MIN_AGREEMENT_PATIENTS = 5
MIN_CALIBRATION_PHOTOS, MIN_CALIBRATION_PATIENTS = 20, 10
STATISTIC_NAMES = ("bias", "lower_limit", "upper_limit", "icc", "error")


@dataclass
class GraderAgreement:
    """The comparison with one grader.

    Attributes:
        column: the header of the grader's ratios.
        pairs: the used, uncorrected photos that have a `reference_vcdr`, with `patient_index`.
        corrected_count: the corrected photos that have one. Their outlines are not the model's.
        statistics: `STATISTIC_NAMES` by method, cross-validated; only "none" without a calibration, and empty below
            `MIN_AGREEMENT_PATIENTS`.
        calibration: None if there are too few pairs.
    """

    column: str
    pairs: pd.DataFrame
    corrected_count: int
    statistics: dict[str, dict[str, Estimate]]
    calibration: GraderCalibration | None

    @property
    def patient_count(self) -> int:
        return self.pairs["patient_index"].nunique()

    def describe_shortfall(self) -> str:
        """Return why there is no calibration, with the numbers needed."""
        missing_count = max(MIN_CALIBRATION_PHOTOS - len(self.pairs), MIN_CALIBRATION_PATIENTS - self.patient_count)
        return (
            f"Calibration needs a grader's ratio for at least {MIN_CALIBRATION_PHOTOS} uncorrected photos of "
            f"{MIN_CALIBRATION_PATIENTS} patients, but {self.column!r} has {len(self.pairs)} of {self.patient_count}. "
            f"Grade at least {missing_count} more; 40 in all are recommended."
        )


def compare_with_grader(graded: pd.DataFrame, column: str) -> GraderAgreement:
    """Return the agreement of `vcdr` with `reference_vcdr` in the used, `graded` photos, from the table `column`."""
    pairs = graded[graded["status"] != "corrected"]
    pairs = pairs.assign(patient_index=pd.factorize(pairs["patient"])[0])
    prediction, ground_truth, patients = (
        pairs[name].to_numpy() for name in ("vcdr", "reference_vcdr", "patient_index")
    )
    agreement = GraderAgreement(column, pairs, len(graded) - len(pairs), {}, None)
    if len(pairs) >= MIN_CALIBRATION_PHOTOS and agreement.patient_count >= MIN_CALIBRATION_PATIENTS:
        agreement.calibration = fit_calibration(prediction, ground_truth, patients)
    if agreement.patient_count >= MIN_AGREEMENT_PATIENTS:
        predictions = agreement.calibration.predictions if agreement.calibration else {"none": prediction}
        for method, ratios in predictions.items():
            *estimates, icc, error = estimate_by_jackknife(_compute_statistics, (ratios, ground_truth), patients)
            estimates += [Estimate(*map(math.tanh, icc)), error._replace(low=max(error.low, 0))]
            agreement.statistics[method] = dict(zip(STATISTIC_NAMES, estimates, strict=True))
    return agreement


def calibrate_photos(photos: pd.DataFrame, calibration: GraderCalibration) -> pd.DataFrame:
    """Return `CALIBRATED_COLUMNS` for `photos`. A corrected photo keeps its ratio, and has no interval."""
    ratios = pd.DataFrame(dict(zip(CALIBRATED_COLUMNS, calibration.map_ratios(photos["vcdr"].to_numpy()), strict=True)))
    is_corrected = photos["status"] == "corrected"
    ratios[is_corrected] = math.nan
    ratios.loc[is_corrected, "vcdr_calibrated"] = photos["vcdr"]
    return ratios


def _compute_statistics(prediction: np.ndarray, ground_truth: np.ndarray) -> list[float]:
    """Return `STATISTIC_NAMES`, with Fisher's z of the ICC, whose interval then stays below 1."""
    bias, _, low, high = compute_bland_altman(prediction, ground_truth)
    icc = np.clip(compute_icc(np.stack([prediction, ground_truth]).T), -1 + 1e-9, 1 - 1e-9)
    return [bias, low, high, float(np.arctanh(icc)), float(abs(prediction - ground_truth).mean())]
