"""From a mask to curves and runs, and back."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.interpolate import CubicSpline
from skimage.measure import grid_points_in_poly

from cupdisc.errors import InputError
from cupdisc.measurement.label_map import CroppedLabelMap
from cupdisc.review.curves import fit_control_points
from cupdisc.review.outlines import decode_runs, encode_outlines


def rasterize_spline(points, shape):
    closed = np.vstack([points, points[:1]])
    knots = np.concatenate([[0], np.linalg.norm(np.diff(closed, axis=0), axis=1).cumsum()])
    polygon = CubicSpline(knots, closed, bc_type="periodic")(np.linspace(0, knots[-1], 160))
    return grid_points_in_poly(shape, polygon[:, ::-1] - 0.5)


def draw_blob(radius, aspect_ratio, amplitudes, phase):
    """Return the bool mask of an ellipse whose radius has the harmonics 2, 3, ... with `amplitudes`."""
    y, x = np.indices((round(3.4 * radius),) * 2) - 1.7 * radius + phase / 7
    angle = np.arctan2(y, x)
    boundary = 1 + sum(amplitude * np.cos(order * (angle + phase)) for order, amplitude in enumerate(amplitudes, 2))
    return np.hypot(x / aspect_ratio, y) < radius * boundary


@given(
    st.floats(20, 70), st.floats(0.7, 1.3), st.lists(st.floats(-0.04, 0.04), min_size=4, max_size=4), st.floats(0, 6)
)
def test_the_curve_keeps_the_area_and_the_height_of_a_region(radius, aspect_ratio, amplitudes, phase):
    region = draw_blob(radius, aspect_ratio, amplitudes, phase)
    fitted = rasterize_spline(fit_control_points(region), region.shape)
    min_dice = min(0.99, 1 - 0.3 / radius)  # in a small region, the pixel grid alone costs more than 0.01
    assert 2 * (fitted & region).sum() / (fitted.sum() + region.sum()) >= min_dice
    assert fitted.any(1).sum() == region.any(1).sum()


@pytest.mark.parametrize("radius", [8, 40, 300])
def test_an_ellipse_has_eight_points_clockwise_from_its_top(radius):
    region = draw_blob(radius, 0.85, [], 0)
    expected = 1.7 * radius + 0.5 + radius * np.array([(0, -1), (0.85, 0), (0, 1), (-0.85, 0)])
    assert fit_control_points(region)[::2] == pytest.approx(expected, abs=1 + 0.03 * radius)


@given(arrays(np.uint8, (7, 9), elements=st.integers(0, 2)))
def test_any_label_map_returns_pixel_for_pixel(mask):
    label_map = CroppedLabelMap.from_mask(mask)
    outlines = encode_outlines(label_map)
    runs = [outline["runs"] if outline else [] for outline in outlines.values()]
    assert np.array_equal(decode_runs(*runs, (9, 7)), label_map.to_mask() if label_map else mask)
    for outline in filter(None, outlines.values()):
        assert np.abs(outline["points"]).max() < 15


def test_the_cup_is_clipped_to_the_disc():
    assert decode_runs([(0, 1, 4)], [(0, 3, 5), (1, 0, 5)], (5, 2)).tolist() == [[0, 1, 1, 2, 0], [0] * 5]


@pytest.mark.parametrize("run", [(-1, 0, 1), (2, 0, 1), (0, -1, 1), (0, 0, 6), (0, 2, 2)])
def test_a_run_outside_the_photo_is_refused(run):
    with pytest.raises(InputError, match="not inside the photo of 5×2"):
        decode_runs([run], [], (5, 2))
