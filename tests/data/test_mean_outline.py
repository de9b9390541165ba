import numpy as np
import pytest
from synthetic_masks import draw_mask

from cupdisc.data.mean_outline import compute_mean_mask
from cupdisc.metrics.segmentation import compute_dice

SIZE = (200, 160)


def test_the_mean_of_concentric_circles_has_the_mean_radii():
    masks = [draw_mask(SIZE, (100, 80), (disc, disc), (cup, cup)) for disc, cup in [(40, 10), (60, 30)]]
    expected = draw_mask(SIZE, (100, 80), (50, 50), (20, 20))
    mean_mask = compute_mean_mask(masks)
    assert compute_dice(mean_mask > 0, expected > 0) > 0.995
    assert compute_dice(mean_mask == 2, expected == 2) > 0.98


def test_equal_masks_are_unchanged_at_the_image_border():
    mask = draw_mask(SIZE, (10, 150), (40, 30), (20, 15))
    assert np.array_equal(compute_mean_mask([mask, mask, mask]), mask)


def test_a_grader_without_a_cup_counts_for_the_disc_only():
    with_cup, without_cup = draw_mask(SIZE, (100, 80), (40, 40), (20, 20)), draw_mask(SIZE, (100, 80), (60, 60), None)
    mean_mask = compute_mean_mask([with_cup, without_cup])
    assert np.array_equal(mean_mask == 2, with_cup == 2)
    assert np.count_nonzero(mean_mask) == pytest.approx(np.pi * 50**2, rel=0.01)


def test_the_cup_is_clipped_to_the_mean_disc():
    with_cup, without_cup = draw_mask(SIZE, (100, 80), (60, 60), (55, 55)), draw_mask(SIZE, (100, 80), (40, 40), None)
    assert np.count_nonzero(compute_mean_mask([with_cup, without_cup])) == pytest.approx(np.pi * 50**2, rel=0.01)
