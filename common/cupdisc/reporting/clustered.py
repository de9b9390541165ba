"""95% intervals for values that are correlated within clusters, such as the two eyes of a patient.

`clusters` holds one label per value. A bound that the data do not determine is NaN.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np
from scipy import stats

from cupdisc.reporting.statistics import ALPHA, Estimate

MAX_JACKKNIFE_BLOCKS = 100


def _build_estimate(value: float, standard_error: float, cluster_count: int) -> Estimate:
    half_width = float(stats.t.ppf(1 - ALPHA / 2, cluster_count - 1)) * standard_error
    return Estimate(value, value - half_width, value + half_width)


def compute_clustered_standard_error(values: np.ndarray, clusters: np.ndarray) -> tuple[float, int]:
    """Return the cluster-robust (CR1) standard error of the mean of N `values`, and the cluster count."""
    labels, indices = np.unique(clusters, return_inverse=True)
    if len(labels) < 2:
        return math.nan, len(labels)
    sums = np.bincount(indices, values - values.mean())
    return math.sqrt(sums @ sums * len(labels) / (len(labels) - 1)) / len(values), len(labels)


def estimate_mean(values: np.ndarray, clusters: np.ndarray) -> Estimate:
    """Return the mean of N `values`, with Student's interval on its cluster-robust standard error."""
    return _build_estimate(float(values.mean()), *compute_clustered_standard_error(values, clusters))


def estimate_difference(values: np.ndarray, in_group: np.ndarray, clusters: np.ndarray) -> tuple[Estimate, float]:
    """Return the mean of one group minus that of the other values, and the two-sided p-value.

    The standard error is that of least squares with CR1 covariance. The degrees of freedom come from the group with
    fewer clusters, since the usual total makes the interval too narrow when one group is small.

    Args:
        values: N values.
        in_group: N bools, with both values present. A cluster may span both groups.
        clusters: N labels.
    """
    mean, other_mean = values[in_group].mean(), values[~in_group].mean()
    difference = float(mean - other_mean)
    _, indices = np.unique(clusters, return_inverse=True)
    min_cluster_count = min(len(np.unique(indices[in_group])), len(np.unique(indices[~in_group])))
    if min_cluster_count < 2:
        return Estimate(difference, math.nan, math.nan), math.nan
    influences = np.where(in_group, (values - mean) / in_group.sum(), (other_mean - values) / (~in_group).sum())
    sums = np.bincount(indices, influences)
    standard_error = math.sqrt(sums @ sums * len(sums) / (len(sums) - 1) * (len(values) - 1) / (len(values) - 2))
    p_value = 2 * stats.t.sf(abs(difference) / standard_error, min_cluster_count - 1) if standard_error else math.nan
    return _build_estimate(difference, standard_error, min_cluster_count), float(p_value)


def estimate_percentile(values: np.ndarray, clusters: np.ndarray, percent: float) -> Estimate:
    """Return a percentile of N `values`, with Woodruff's interval. A bound beyond the sample is NaN.

    Args:
        values: N values.
        clusters: N labels.
        percent: from 0 to 100, exclusive.
    """
    value, fraction = float(np.percentile(values, percent)), percent / 100
    standard_error, cluster_count = compute_clustered_standard_error((values <= value).astype(float), clusters)
    # With few values in the tail, the empirical error can fall below that of independent values.
    standard_error = max(standard_error, math.sqrt(fraction * (1 - fraction) / len(values)))
    _, *bounds = _build_estimate(fraction, standard_error, cluster_count)
    return Estimate(value, *(float(np.quantile(values, bound)) if 0 < bound < 1 else math.nan for bound in bounds))


def estimate_by_jackknife(
    statistics: Callable[..., Sequence[float]], samples: Sequence[np.ndarray], clusters: np.ndarray
) -> list[Estimate]:
    """Return smooth statistics with intervals from deleting one cluster at a time.

    Above `MAX_JACKKNIFE_BLOCKS` clusters, that many random blocks of clusters are deleted instead.

    Args:
        statistics: returns K numbers, given the `samples` as positional arguments.
        samples: arrays of N values each.
        clusters: N labels, at least three of them distinct.
    """
    labels, indices = np.unique(clusters, return_inverse=True)
    block_count = min(len(labels), MAX_JACKKNIFE_BLOCKS)
    blocks = (np.random.default_rng(0).permutation(len(labels)) % block_count)[indices]
    replicates = np.array(
        [statistics(*(sample[blocks != block] for sample in samples)) for block in range(block_count)]
    )
    standard_errors = np.sqrt((block_count - 1) * replicates.var(axis=0)).tolist()
    return [
        _build_estimate(float(value), standard_error, block_count)
        for value, standard_error in zip(statistics(*samples), standard_errors, strict=True)
    ]
