import math
import pickle

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import ndimage
from synthetic_masks import draw_mask

from cupdisc.errors import InputError
from cupdisc.inference.result import Result
from cupdisc.measurement.measures import compute_measures, compute_vcdr
from cupdisc.measurement.rim import compute_rim_profile
from cupdisc.photos.photo import Photo
from cupdisc.results.measurements import RESULT_COLUMNS


def draw_shifted_cup(x, y):
    """A disc of radius 80 with a cup of radius 40 that is (x, y) off centre."""
    return draw_mask(disc=(80, 80), cup=None) + draw_mask(centre=(110 + x, 120 + y), disc=(40, 40), cup=None)


@given(st.integers(30, 90), st.integers(30, 90), st.floats(0.3, 0.9), st.floats(0.3, 0.9))
def test_ellipses_give_their_ratios_and_sizes(x, y, hcdr, vcdr):
    result = Result.from_mask(draw_mask(disc=(x, y), cup=(x * hcdr, y * vcdr)))
    assert result.status == "ok" or "implausible shape" in result.reason  # the longest ellipses
    assert (result.disc_x, result.disc_y) == pytest.approx((110, 120))
    assert (result.disc_width_px, result.disc_height_px) == (2 * x, 2 * y)
    assert result.vcdr == pytest.approx(vcdr, abs=0.6 / y)
    assert result.hcdr == pytest.approx(hcdr, abs=0.6 / x)
    assert result.area_cdr == pytest.approx(hcdr * vcdr, abs=0.01)
    assert result.rim_area_px2 == pytest.approx(math.pi * x * y * (1 - hcdr * vcdr), abs=0.01 * math.pi * x * y)
    assert result.thinnest_rim_ratio == pytest.approx((1 - max(hcdr, vcdr)) / 2, abs=0.025)


@given(arrays(np.uint8, (9, 12), elements=st.integers(0, 2), fill=st.nothing()).filter(np.any))
def test_any_mask_becomes_one_whole_disc_and_cup_that_measure_the_same_again(mask):
    result = Result.from_mask(mask, eye="left")
    for region in (result.mask > 0, result.mask == 2):
        assert ndimage.label(region, np.ones((3, 3)))[1] <= 1
        assert np.array_equal(ndimage.binary_fill_holes(region), region)
    assert Result.from_mask(result.mask, eye="left").row() == result.row()
    assert compute_vcdr(result.mask > 0, result.mask == 2) == result.vcdr


def test_small_components_and_holes_are_ignored():
    clean = draw_mask()
    noisy = clean.copy()
    noisy[5:8, 5:8] = noisy[94, 110] = 2
    noisy[120, 110] = noisy[140, 110] = 0
    assert np.array_equal(Result.from_mask(noisy).mask, clean)
    assert compute_vcdr(noisy > 0, noisy == 2) == 24 / 60


def test_rim_sectors_follow_the_eye():
    mask = draw_shifted_cup(-8, -20)  # thickest at the bottom, then on the right
    unknown, right, left = (Result.from_mask(mask, eye=eye) for eye in (None, "right", "left"))
    shift = 2 * math.sqrt(2) / math.pi  # the mean cosine over a sector
    assert unknown.rim_inferior_px - unknown.rim_superior_px == pytest.approx(2 * 20 * shift, abs=0.5)
    assert right.rim_nasal_px - right.rim_temporal_px == pytest.approx(2 * 8 * shift, abs=0.5)
    assert (left.rim_nasal_px, left.rim_temporal_px) == (right.rim_temporal_px, right.rim_nasal_px)
    assert unknown.rim_nasal_px is unknown.rim_temporal_px is unknown.follows_isnt is None
    assert unknown.thinnest_rim_ratio == pytest.approx((40 - math.hypot(8, 20)) / 160, abs=0.01)


def test_isnt_rule():
    mask = draw_mask(disc=(70, 90), cup=None) + draw_mask(centre=(106, 117), disc=(40, 30), cup=None)
    assert Result.from_mask(mask, eye="right").follows_isnt is True
    assert Result.from_mask(mask[:, ::-1], eye="left").follows_isnt is True
    assert Result.from_mask(mask, eye="left").follows_isnt is False
    assert Result.from_mask(mask[::-1], eye="right").follows_isnt is False


def test_a_cup_that_reaches_the_edge_leaves_no_rim():
    assert Result.from_mask(draw_mask(disc=(40, 40), cup=(20, 40.4))).thinnest_rim_ratio == 0


def test_millimetres_need_a_scale():
    unscaled, scaled = (Result.from_mask(draw_mask(), eye="left", mm_per_pixel=scale).row() for scale in (None, 0.03))
    empty = [[name for name, value in row.items() if value is None] for row in (unscaled, scaled)]
    assert [name for name in empty[1] if "fovea" not in name] == ["vcdr_low", "vcdr_high", "quality"]  # need logits
    assert set(empty[0]) == {*empty[1], *(name for name in RESULT_COLUMNS if "mm" in name)}
    assert scaled["disc_height_mm"] == 1.8
    assert scaled["cup_area_mm2"] == pytest.approx(math.pi * 0.48 * 0.36, rel=0.02)


@pytest.mark.parametrize("scale", [6, 0.3, 0.003])
@pytest.mark.parametrize("is_in_header", [False, True])
def test_an_anatomically_impossible_scale_gives_no_millimetres(scale, is_in_header):
    photo = Photo(np.zeros((240, 320, 3), np.uint8), mm_per_pixel=scale if is_in_header else 0.03)
    result = Result.from_mask(draw_mask(), photo, mm_per_pixel=None if is_in_header else scale)
    assert (result.status, result.vcdr) == ("review", 0.4)
    assert ("Pixel Spacing" if is_in_header else "millimetres per pixel") in result.reason
    assert not any(value for name, value in result.row().items() if "mm" in name)


@given(st.floats(-80, 80), st.floats(1.15, 1.8))
def test_ovality_and_torsion_are_those_of_the_ellipse(angle, ovality):
    mask = cv2.ellipse(np.zeros((300, 300), np.uint8), ((150, 150), (140, 140 * ovality), angle), 1, -1)  # clockwise
    left, right = Result.from_mask(mask, eye="left"), Result.from_mask(mask[:, ::-1], eye="right")
    assert left.disc_ovality == pytest.approx(ovality, rel=0.02)
    assert (left.disc_torsion_deg, right.disc_torsion_deg) == pytest.approx((angle, angle), abs=2.5)


@given(st.integers(0, 359), st.sampled_from([30, 50]))
def test_the_thinnest_rim_angle_runs_from_temporal_through_superior(angle, shift):
    shifted = draw_shifted_cup(shift * math.cos(math.radians(angle)), -shift * math.sin(math.radians(angle)))
    mask = shifted * (draw_mask(disc=(80, 80), cup=None) > 0)
    for eye, eye_mask in (("left", mask), ("right", mask[:, ::-1])):
        result = Result.from_mask(eye_mask, eye=eye)
        angles, widths = compute_rim_profile(result.label_map.labels, eye)
        assert abs((result.thinnest_rim_angle_deg - angle + 180) % 360 - 180) < 20
        assert np.interp(angle + 180, angles, widths, period=360) == pytest.approx(min(40 + shift, 80), abs=2)


def test_the_fovea_gives_a_distance_an_angle_and_a_ratio():
    label_map = Result.from_mask(draw_mask(disc=(30, 30))).label_map
    for x in (110 - 80, 110 + 80):
        values = compute_measures(label_map, fovea=(x, 120 + 60))
        names = ("disc_fovea_distance_px", "disc_fovea_angle_deg", "disc_fovea_ratio")
        assert [values[name] for name in names] == pytest.approx([100, 36.87, 0.6], rel=0.005)


def test_a_sideways_mask_is_measured_along_the_eyes_vertical():
    upright, sideways = Result.from_mask(draw_mask()), Result.from_mask(draw_mask().T, eye="left", rotation_deg=90)
    for name in ("vcdr", "hcdr", "disc_height_px", "cup_width_px", "thinnest_rim_ratio"):
        assert getattr(sideways, name) == getattr(upright, name)
    assert (sideways.disc_x, sideways.disc_y, sideways.rim_superior_px) == (upright.disc_y, upright.disc_x, None)
    assert np.array_equal(sideways.mask, draw_mask().T)


@pytest.mark.parametrize("arguments", [{"mm_per_pixel": 0}, {"mm_per_pixel": math.nan}, {"eye": "OD"}])
def test_an_invalid_scale_or_eye_is_refused(arguments):
    with pytest.raises(InputError):
        Result.from_mask(draw_mask(), **arguments)


@pytest.mark.parametrize("centre", [(10, 120), (310, 120), (110, 10), (110, 230)])
def test_a_disc_cut_by_an_edge_needs_review(centre):
    result = Result.from_mask(draw_mask(centre=centre))
    assert (result.status, result.reason) == ("review", "the disc is cut by the edge of the photo")


def test_no_cup_is_a_ratio_of_zero_unless_cups_were_not_drawn():
    mask = draw_mask(cup=None)
    missing, unlabelled = Result.from_mask(mask), Result.from_mask(mask, has_cup=False)
    assert (missing.status, missing.reason, missing.vcdr) == ("review", "no cup was found", 0)
    assert (unlabelled.status, unlabelled.vcdr, unlabelled.rim_inferior_px, unlabelled.disc_height_px) == (
        "ok",
        None,
        None,
        60,
    )
    assert Result.from_mask(mask, corrected=True).status == "corrected"


def test_an_empty_mask_has_no_measures():
    result = Result.from_mask(np.zeros((4, 5), np.uint8))
    assert (result.status, result.mask, result.disc_box) == ("no_disc", None, None)
    assert [name for name, value in result.row().items() if value is not None] == ["status", "reason"]


def test_a_result_is_small_until_its_mask_is_accessed():
    mask = draw_mask(size=(2000, 1500))
    pickled = pickle.dumps(Result.from_mask(mask))
    assert len(pickled) < 10_000
    assert np.array_equal(pickle.loads(pickled).mask, mask)
