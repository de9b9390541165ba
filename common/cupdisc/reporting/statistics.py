"""Intervals, tests and agreement. A statistic that the data do not determine is NaN."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

RESAMPLE_COUNT = 1000
ALPHA = 0.05
VCDR_THRESHOLDS = (0.5, 0.6)


class Estimate(NamedTuple):
    """A value with its 95% interval."""

    value: float
    low: float
    high: float


class Agreement(NamedTuple):
    """Bland and Altman's summary of predicted minus reference values; `low` and `high` limit the agreement."""

    bias: float
    standard_deviation: float
    low: float
    high: float


def _resample_statistic(samples: tuple[np.ndarray, ...], statistic: Callable[..., Any] = np.mean) -> np.ndarray:
    """Return `statistic` of 1,000 resamples. The seed is fixed, so all models share the resampled indices."""
    return stats.bootstrap(
        samples, statistic, n_resamples=RESAMPLE_COUNT, batch=100, method="percentile", rng=np.random.default_rng(0)
    ).bootstrap_distribution


def _compute_interval_bounds(distribution: np.ndarray) -> list[float]:
    return np.percentile(distribution, [2.5, 97.5]).tolist()


def bootstrap_mean(values: np.ndarray) -> Estimate:
    """Return the mean of N `values`, with the 2.5th and 97.5th percentiles of its bootstrap distribution."""
    if len(values) < 2:
        return Estimate(float(values[0]) if len(values) else math.nan, math.nan, math.nan)
    return Estimate(float(values.mean()), *_compute_interval_bounds(_resample_statistic((values,))))


def compute_bootstrap_p_value(differences: np.ndarray) -> float:
    """Return the two-sided bootstrap p-value that N paired `differences` have a mean of zero."""
    if len(differences) < 2:
        return math.nan
    means = _resample_statistic((differences,))
    return min(1.0, 2 * (int(min((means <= 0).sum(), (means >= 0).sum())) + 1) / (RESAMPLE_COUNT + 1))


def compute_fold_mean(means: np.ndarray) -> Estimate:
    """Return the mean of k folds' `means`, with Student's 95% interval."""
    if len(means) < 2:
        return bootstrap_mean(means)
    centre, half_width = float(means.mean()), float(stats.t.ppf(1 - ALPHA / 2, len(means) - 1) * stats.sem(means))
    return Estimate(centre, centre - half_width, centre + half_width)


def compare_fold_differences(differences: np.ndarray) -> tuple[float, str, float]:
    """Return Shapiro-Wilk's p for k folds' paired `differences`, the test that it selects, and that test's p."""
    if len(differences) < 3 or not differences.any():
        return math.nan, "", math.nan
    shapiro_p_value = float(stats.shapiro(differences).pvalue) if np.ptp(differences) else math.nan
    if shapiro_p_value >= ALPHA:
        return shapiro_p_value, "paired t", float(stats.ttest_1samp(differences, 0).pvalue)
    return shapiro_p_value, "Wilcoxon", float(stats.wilcoxon(differences).pvalue)


def compute_bland_altman(prediction: np.ndarray, ground_truth: np.ndarray) -> Agreement:
    """Return the agreement of N values of `prediction` with N values of `ground_truth`."""
    differences = prediction - ground_truth
    bias = float(differences.mean()) if len(differences) else math.nan
    standard_deviation = float(differences.std(ddof=1)) if len(differences) > 1 else math.nan
    return Agreement(bias, standard_deviation, bias - 1.96 * standard_deviation, bias + 1.96 * standard_deviation)


def compute_icc(ratings: np.ndarray) -> float:
    """Return Shrout and Fleiss's ICC(2,1), absolute agreement, of n×k `ratings` (n subjects, k raters)."""
    n, k = ratings.shape
    if n < 2:
        return math.nan
    subjects = k * ratings.mean(axis=1).var(ddof=1)
    raters = n * ratings.mean(axis=0).var(ddof=1)
    error = ((n * k - 1) * ratings.var(ddof=1) - (n - 1) * subjects - (k - 1) * raters) / ((n - 1) * (k - 1))
    total = subjects + (k - 1) * error + k * (raters - error) / n
    return float((subjects - error) / total) if total > 0 else math.nan


def compute_sensitivity_specificity(vcdr: np.ndarray, glaucoma: np.ndarray, threshold: float) -> tuple[float, float]:
    """Return the sensitivity and the specificity of the vCDR, as fractions.

    Args:
        vcdr: N ratios.
        glaucoma: N bool diagnoses, with both values present.
        threshold: a ratio above it is positive.
    """
    positive = vcdr > threshold
    return float(positive[glaucoma].mean()), float((~positive)[~glaucoma].mean())


def compute_roc_curve(vcdr: np.ndarray, glaucoma: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the false and the true positive rates at every threshold, from (0, 0) to (1, 1).

    Args:
        vcdr: N ratios.
        glaucoma: N bool diagnoses, with both values present.
    """
    thresholds = np.append(np.unique(vcdr)[::-1], -np.inf)
    negatives, positives = np.sort(vcdr[~glaucoma]), np.sort(vcdr[glaucoma])
    return (
        1 - np.searchsorted(negatives, thresholds, "right") / len(negatives),
        1 - np.searchsorted(positives, thresholds, "right") / len(positives),
    )


def compute_auc(vcdr: np.ndarray, glaucoma: np.ndarray) -> Estimate:
    """Return the area under the ROC curve, with a bootstrap interval that is stratified by diagnosis.

    Args:
        vcdr: N ratios.
        glaucoma: N bool diagnoses, with both values present.
    """
    groups = vcdr[glaucoma], vcdr[~glaucoma]

    def compute_area(positives: np.ndarray, negatives: np.ndarray, axis: int = -1) -> np.ndarray:
        u_statistic = stats.mannwhitneyu(positives, negatives, axis=axis, method="asymptotic").statistic
        return u_statistic / (positives.shape[axis] * negatives.shape[axis])

    if min(map(len, groups)) < 2:
        return Estimate(float(compute_area(*groups)), math.nan, math.nan)
    return Estimate(float(compute_area(*groups)), *_compute_interval_bounds(_resample_statistic(groups, compute_area)))
