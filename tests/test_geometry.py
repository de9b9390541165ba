import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from cupdisc.geometry import Box
from cupdisc.measurement.label_map import compute_bounding_box


@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=20)))
def test_from_mask_returns_the_bounding_box(mask):
    rows, columns = np.nonzero(mask)
    expected = (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1) if mask.any() else None
    assert Box.from_mask(mask) == compute_bounding_box(mask) == expected


@given(st.floats(-99, 99), st.floats(-99, 99), st.floats(1, 99), st.floats(1, 99), st.floats(1, 3))
def test_square_keeps_the_centre_and_scales_the_longer_side(left, top, width, height, scale):
    square = Box(left, top, left + width, top + height).square(scale)
    assert square.centre == pytest.approx((left + width / 2, top + height / 2), abs=1e-9)
    assert (square.width, square.height) == pytest.approx((scale * max(width, height),) * 2)
