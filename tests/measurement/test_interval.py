import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cupdisc.measurement.interval import Calibration, compute_height_uncertainty

RADIUS = np.hypot(*np.mgrid[-64:64, -64:64] + 0.5)


def make_logits(cup=20, softness=1.0):
    return np.stack([40 - RADIUS, (cup - RADIUS) / softness])


def test_uncertainty_is_the_width_of_the_edges_over_the_height_of_the_disc():
    assert compute_height_uncertainty(make_logits()[None]) == pytest.approx((2 + 2) / 80, rel=0.02)
    assert compute_height_uncertainty(make_logits(softness=3)[None]) == pytest.approx((2 + 6) / 80, rel=0.02)


def test_views_that_disagree_add_uncertainty():
    assert compute_height_uncertainty(np.stack([make_logits(12), make_logits(28)])) > 2 * compute_height_uncertainty(
        np.stack([make_logits(20), make_logits(20)])
    )


@given(st.floats(0, 1), st.floats(0, 5))
def test_the_interval_holds_the_ratio_and_only_possible_ratios(vcdr, uncertainty):
    low, high = Calibration(0.05, 1).compute_interval(vcdr, uncertainty)
    wider_low, wider_high = Calibration(0.05, 1).compute_interval(vcdr, uncertainty + 0.1)
    assert 0 <= wider_low <= low <= vcdr <= high <= wider_high <= 1
    assert high - low >= 0.049


@pytest.mark.parametrize(
    ("convention_range", "expected"),
    [((-0.05, 0.05), (0.4, 0.6)), ((0, 0.25), (0.4, 0.75)), ((-0.2, 0.02), (0.3, 0.6)), ((-0.7, 0.7), (0, 1))],
)
def test_the_interval_includes_the_ratio_of_every_convention(convention_range, expected):
    assert Calibration(0.06, 1).compute_interval(0.5, 0.04, convention_range) == pytest.approx(expected)
