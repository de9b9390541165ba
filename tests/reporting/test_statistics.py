import math

import numpy as np
import pytest
from sklearn.metrics import roc_curve

from cupdisc.reporting import statistics

# Shrout and Fleiss (1979), table 2: six targets and four judges.
RATINGS = np.array([[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]])


def test_icc_of_shrout_and_fleiss():
    assert statistics.compute_icc(RATINGS) == pytest.approx(0.29, abs=0.001)


def test_fold_interval_is_the_published_one():
    means = 92.60 + 0.84 * np.array([-1, -1, 0, 1, 1])  # EEGA-VMUNet's cup Dice on DRISHTI-GS: 91.55 to 93.65
    assert statistics.compute_fold_mean(means) == pytest.approx((92.60, 91.55, 93.65), abs=0.01)


def test_normal_differences_get_the_t_test_and_others_wilcoxon():
    _, test, p = statistics.compare_fold_differences(np.array([1.0, 2, 3, 4, 5]))  # t = 4.243 with 4 degrees of freedom
    assert (test, p) == ("paired t", pytest.approx(0.0132, abs=1e-4))
    normality, test, p = statistics.compare_fold_differences(np.array([1.0, 1.1, 1.2, 1.3, 50]))
    assert normality < 0.05
    assert (test, p) == ("Wilcoxon", 0.0625)
    assert math.isnan(statistics.compare_fold_differences(np.zeros(5))[2])


def test_bootstrap_interval_is_near_the_normal_one_and_shared_by_models():
    values = np.random.default_rng(1).normal(size=400)
    mean, low, high = statistics.bootstrap_mean(values)
    assert (mean - low, high - mean) == pytest.approx([1.96 * values.std() / 20] * 2, rel=0.15)
    assert statistics.bootstrap_mean(values + 1) == pytest.approx((mean + 1, low + 1, high + 1))


def test_bootstrap_p():
    assert statistics.compute_bootstrap_p_value(np.linspace(1, 2, 30)) == 2 / 1001
    assert statistics.compute_bootstrap_p_value(np.zeros(30)) == 1
    assert statistics.compute_bootstrap_p_value(np.linspace(-1, 1, 30)) > 0.8


def test_bland_altman():
    agreement = statistics.compute_bland_altman(np.array([0.5, 0.7, 0.9]), np.array([0.5, 0.6, 0.7]))
    assert agreement == pytest.approx((0.1, 0.1, -0.096, 0.296))


def test_the_roc_curve_equals_scikit_learns_with_ties():
    generator = np.random.default_rng(0)
    vcdr, glaucoma = generator.random(60).round(1), generator.random(60) > 0.6
    expected = roc_curve(glaucoma, vcdr, drop_intermediate=False)[:2]
    assert np.array(statistics.compute_roc_curve(vcdr, glaucoma)) == pytest.approx(np.array(expected))


def test_a_ratio_on_the_threshold_is_negative():
    vcdr, glaucoma = np.array([0.4, 0.5, 0.55, 0.5, 0.7]), np.array([False, False, False, True, True])
    assert statistics.compute_sensitivity_specificity(vcdr, glaucoma, 0.5) == pytest.approx((1 / 2, 2 / 3))
