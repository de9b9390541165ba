import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from cupdisc.reporting.clustered import estimate_by_jackknife, estimate_difference, estimate_mean, estimate_percentile


def draw_eyes(seed, patient_count=40):
    """Return ratios that are correlated within patients of one or two eyes, and the patients' labels."""
    generator = np.random.default_rng(seed)
    patients = np.repeat(np.arange(patient_count), generator.integers(1, 3, patient_count))
    return generator.normal(0.5, 0.1, patient_count)[patients] + generator.normal(0, 0.04, len(patients)), patients


@given(st.integers(0, 1000))
def test_the_mean_matches_statsmodels(seed):
    values, patients = draw_eyes(seed)
    fit = sm.OLS(values, np.ones(len(values))).fit(cov_type="cluster", cov_kwds={"groups": patients}, use_t=True)
    assert estimate_mean(values, patients) == pytest.approx([fit.params[0], *fit.conf_int()[0]])


@given(st.integers(0, 1000))
def test_the_difference_matches_statsmodels_with_the_smaller_groups_degrees_of_freedom(seed):
    values, patients = draw_eyes(seed)
    in_group = np.arange(len(values)) % 4 == 0
    fit = sm.OLS(values, sm.add_constant(in_group * 1.0)).fit(cov_type="cluster", cov_kwds={"groups": patients})
    distribution = stats.t(len(set(patients[in_group])) - 1, fit.params[1], fit.bse[1])
    estimate, p_value = estimate_difference(values, in_group, patients)
    assert estimate == pytest.approx([fit.params[1], *distribution.interval(0.95)])
    assert p_value == pytest.approx(2 * min(distribution.cdf(0), distribution.sf(0)))


def test_a_copied_fellow_eye_does_not_narrow_the_interval():
    values = np.random.default_rng(0).normal(0.5, 0.1, 30)
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert estimate_mean(np.tile(values, 2), np.tile(np.arange(30), 2))[1:] == pytest.approx(expected)


def test_one_cluster_gives_no_interval():
    values, patients = np.array([0.3, 0.4, 0.6]), np.array([0, 1, 2])
    assert np.isnan(estimate_mean(values, np.zeros(3))[1:]).all()
    estimate, p_value = estimate_difference(values, patients == 2, patients)
    assert estimate.value == pytest.approx(0.25)
    assert np.isnan([estimate.low, estimate.high, p_value]).all()


def test_the_percentile_interval_covers_the_population_value():
    expected = stats.norm.ppf(0.975, 0.5, np.hypot(0.1, 0.04))
    estimates = [estimate_percentile(*draw_eyes(seed, 600), 97.5) for seed in range(200)]
    assert 0.91 <= np.mean([low <= expected <= high for _, low, high in estimates]) <= 0.99


def test_a_percentile_bound_beyond_the_sample_is_nan():
    values, patients = draw_eyes(0)
    estimate = estimate_percentile(values, patients, 99.5)
    assert estimate.value == pytest.approx(stats.scoreatpercentile(values, 99.5))
    assert estimate.low < estimate.value
    assert np.isnan(estimate.high)


@pytest.mark.parametrize(("count", "tolerance"), [(30, 1e-9), (3000, 0.2)])
def test_the_jackknife_of_a_mean_gives_students_interval(count, tolerance):
    values = np.random.default_rng(0).normal(0.5, 0.1, count)
    ((_, low, high),) = estimate_by_jackknife(lambda sample: [sample.mean()], [values], np.arange(count))
    assert high - low == pytest.approx(np.ptp(stats.ttest_1samp(values, 0).confidence_interval()), rel=tolerance)
