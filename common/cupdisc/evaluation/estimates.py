"""Means, paired tests and AUCs of per-photo rows, by the method that suits their folds and patients."""

from __future__ import annotations

import math

import numpy as np
from scipy import stats

from cupdisc.reporting import clustered, statistics
from cupdisc.reporting.groups import Row, get_column_values, group_rows
from cupdisc.reporting.statistics import Estimate
from cupdisc.reporting.tables import TableRecord

_MIN_CLUSTER_COUNT = 3


def flatten_estimate(key: str, estimate: Estimate) -> TableRecord:
    """Return `estimate` under `key`, `KEY_low` and `KEY_high`."""
    return dict(zip((key, f"{key}_low", f"{key}_high"), estimate, strict=True))


def get_patient_clusters(rows: list[Row]) -> np.ndarray | None:
    """Return each row's patient, or None if no patient has several rows, so that the rows are independent."""
    patients = [row.get("patient", row["file"]) for row in rows]
    return np.array(patients) if len(set(patients)) < len(patients) else None


def estimate_photo_mean(rows: list[Row], key: str) -> TableRecord:
    """Return the mean of `key` over the `rows` that have it, with its 95% interval."""
    rows = [row for row in rows if key in row]
    values, clusters = get_column_values(rows, key), get_patient_clusters(rows)
    estimate = statistics.bootstrap_mean(values) if clusters is None else clustered.estimate_mean(values, clusters)
    return flatten_estimate(key, estimate)


def estimate_mean(rows: list[Row], key: str) -> TableRecord:
    """As `estimate_photo_mean`, but for cross-validated `rows` the mean of the folds' means, with their SD."""
    if "fold" not in rows[0]:
        return estimate_photo_mean(rows, key)
    means = _compute_fold_means(rows, key)
    deviation = {f"{key}_sd": float(means.std(ddof=1))} if len(means) > 1 else {}
    return flatten_estimate(key, statistics.compute_fold_mean(means)) | deviation


def estimate_auc(vcdr: np.ndarray, glaucoma: np.ndarray, clusters: np.ndarray | None) -> Estimate:
    """Return the AUC of N ratios for N bool diagnoses, with an interval that allows for N patient `clusters`."""
    if clusters is None:
        return statistics.compute_auc(vcdr, glaucoma)

    def compute_area(vcdr: np.ndarray, glaucoma: np.ndarray) -> list[float]:
        return [float(np.trapezoid(*statistics.compute_roc_curve(vcdr, glaucoma)[::-1]))]

    if min(len(set(clusters[glaucoma])), len(set(clusters[~glaucoma]))) < _MIN_CLUSTER_COUNT:
        return Estimate(compute_area(vcdr, glaucoma)[0], math.nan, math.nan)
    ((value, low, high),) = clustered.estimate_by_jackknife(compute_area, (vcdr, glaucoma), clusters)
    return Estimate(value, max(low, 0.0), min(high, 1.0))


def run_paired_test(rows: list[Row], baseline: list[Row], key: str, alpha: float) -> TableRecord:
    """Return the mean of `key` in `rows` minus that in `baseline`, its p-value, and whether that is below `alpha`."""
    baseline_scores = {row["file"]: row[key] for row in baseline if key in row}
    differences = [
        row | {key: row[key] - baseline_scores[row["file"]]}
        for row in rows
        if key in row and row["file"] in baseline_scores
    ]
    if not differences:
        return {}
    record, values = estimate_mean(differences, key), get_column_values(differences, key)
    if "fold" in rows[0]:
        shapiro_p_value, test, p_value = statistics.compare_fold_differences(_compute_fold_means(differences, key))
        record |= {f"{key}_shapiro_p": shapiro_p_value, f"{key}_test": test}
    elif (clusters := get_patient_clusters(differences)) is None:
        p_value = statistics.compute_bootstrap_p_value(values)
    else:
        standard_error, cluster_count = clustered.compute_clustered_standard_error(values, clusters)
        t_statistic = abs(values.mean()) / standard_error if standard_error else math.nan
        p_value = float(2 * stats.t.sf(t_statistic, cluster_count - 1))
    return record | {f"{key}_p": p_value, f"{key}_significant": int(p_value < alpha)}


def _compute_fold_means(rows: list[Row], key: str) -> np.ndarray:
    folds = group_rows((row for row in rows if key in row), "fold")
    return np.array([get_column_values(fold_rows, key).mean() for fold_rows in folds.values()])
