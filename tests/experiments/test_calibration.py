import numpy as np
import pytest

from cupdisc.experiments.calibration import HeldOutErrors, fit_calibration, format_coverage_table
from cupdisc.measurement.interval import Calibration


def make_camera_errors(count, bias=0.0, seed=0):
    """Errors whose standard deviation is 0.02 + 0.5 × uncertainty."""
    random = np.random.default_rng(seed)
    uncertainty = random.uniform(0, 0.1, count)
    return HeldOutErrors(
        0.5 + bias + random.normal(0, 0.02 + 0.5 * uncertainty), np.full(count, 0.5), uncertainty, np.zeros((count, 2))
    )


def test_the_fit_finds_how_the_error_grows_with_uncertainty():
    assert fit_calibration([make_camera_errors(20_000)]) == pytest.approx((1.645 * 0.02, 1.645 * 0.5), rel=0.1)


def test_a_biased_camera_of_clear_photos_does_not_hide_the_slope():
    clear = make_camera_errors(5000, bias=0.2, seed=1)
    hard = make_camera_errors(5000)
    assert fit_calibration([clear, hard._replace(uncertainty=hard.uncertainty + 0.1)]).slope == pytest.approx(
        1.645 * 0.5, rel=0.15
    )


def test_a_small_camera_counts_as_much_as_a_large_one():
    assert fit_calibration([make_camera_errors(5000), make_camera_errors(50, bias=0.2)]).base > 0.15


def test_a_camera_is_reported_under_a_fit_that_did_not_see_it():
    table = format_coverage_table(
        {"usual": make_camera_errors(500), "biased": make_camera_errors(500, bias=0.2, seed=1)}, Calibration(0.45, 0)
    )
    name, _, _, bias, unseen, _, seen, _, as_set, _ = table.splitlines()[-1].strip("| ").split(" | ")
    assert (name, float(bias)) == ("biased", pytest.approx(0.2, abs=0.01))
    assert float(unseen[:-1]) < 10 and float(seen[:-1]) > 75
    assert as_set == "100.0%"
