import numpy as np
import pytest
from scipy import stats

from cupdisc.reporting.calibration_choice import fit_calibration

PATIENTS = np.arange(40) // 2


def draw_ratios(seed, intercept, slope, count=40):
    generator = np.random.default_rng(seed)
    prediction = generator.uniform(0.3, 0.8, count)
    return prediction, intercept + slope * prediction + generator.normal(0, 0.04, count)


@pytest.mark.parametrize(
    ("intercept", "slope", "expected_method", "min_fraction"),
    [(0, 1, "none", 0.9), (-0.1, 1, "offset", 0.65), (0.2, 0.6, "line", 0.95)],
)
def test_the_method_that_generated_the_ratios_is_usually_chosen(intercept, slope, expected_method, min_fraction):
    methods = [fit_calibration(*draw_ratios(seed, intercept, slope), PATIENTS).method for seed in range(100)]
    assert methods.count(expected_method) >= 100 * min_fraction


def test_the_line_and_its_cross_validation_match_scipy():
    prediction, ground_truth = draw_ratios(0, 0.2, 0.6)
    calibration, expected = (
        fit_calibration(prediction, ground_truth, PATIENTS),
        stats.linregress(prediction, ground_truth),
    )
    assert (calibration.intercept, calibration.slope) == pytest.approx((expected.intercept, expected.slope))
    fold = stats.linregress(prediction[2:], ground_truth[2:])
    assert calibration.predictions["line"][:2] == pytest.approx(fold.intercept + fold.slope * prediction[:2])
    assert calibration.predictions["offset"][:2] == pytest.approx(
        prediction[:2] + (ground_truth - prediction)[2:].mean()
    )


def test_the_interval_covers_nine_new_ratios_in_ten():
    prediction, ground_truth = draw_ratios(1000, 0.2, 0.6, 2000)
    coverages = []
    for seed in range(100):
        _, low, high = fit_calibration(*draw_ratios(seed, 0.2, 0.6), PATIENTS).map_ratios(prediction)
        coverages.append(np.mean((low <= ground_truth) & (ground_truth <= high)))
    assert np.mean(coverages) == pytest.approx(0.9, abs=0.02)


def test_a_falling_line_is_never_chosen():
    assert fit_calibration(*draw_ratios(0, 0.9, -0.8), PATIENTS).slope == 1


def test_identical_ratios_need_no_calibration():
    prediction, _ = draw_ratios(0, 0, 1)
    assert fit_calibration(prediction, prediction, PATIENTS)[:4] == ("none", 0, 1, 0)
