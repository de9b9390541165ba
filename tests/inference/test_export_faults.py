"""The default models on photos that were rotated, recoloured, annotated or combined on export."""

import numpy as np
import pytest
from export_faults import RECOLOURINGS, ROTATIONS, SEVERAL_EYES, place_on_page
from PIL import Image
from skimage import data

import cupdisc

RETINA = np.asarray(Image.fromarray(data.retina()).reduce(2))


@pytest.fixture(scope="module")
def original():
    return cupdisc.segment(RETINA)


@pytest.mark.parametrize("rotate", ROTATIONS.values(), ids=ROTATIONS)
def test_a_sideways_photo_has_the_originals_vcdr_and_its_own_mask(rotate, original):
    result = cupdisc.segment(rotate(RETINA, None))
    assert (result.status, result.rotation_deg, result.eye) == ("review", 90, None) and "rotated" in result.reason
    assert (result.vcdr, result.hcdr) == pytest.approx((original.vcdr, original.hcdr), abs=0.03)
    assert result.disc_fovea_distance_px == pytest.approx(original.disc_fovea_distance_px, rel=0.05)
    assert np.count_nonzero(result.mask != rotate(original.mask, None)) < 0.1 * original.disc_area_px2


@pytest.mark.parametrize("combine", SEVERAL_EYES.values(), ids=SEVERAL_EYES)
def test_several_eyes_are_never_ok(combine, original):
    result = cupdisc.segment(combine(RETINA, original.mask))
    assert (result.status, result.eye, result.fovea_x) == ("review", None, None) and "two discs" in result.reason


@pytest.mark.parametrize("name", RECOLOURINGS)
def test_a_recoloured_photo_is_measured_and_the_reason_names_the_cause(name, original):
    result = cupdisc.segment(RECOLOURINGS[name](RETINA, original.mask))
    cause = next(word for word in ("grey", "sepia", "swapped", "red-free", "outlines") if word in name)
    assert result.status == "review" and (cause + " seem" if cause == "outlines" else cause) in result.reason
    if cause == "swapped":
        assert result.vcdr == original.vcdr


def test_a_small_photo_on_a_page_is_measured(original):
    result = cupdisc.segment(place_on_page(RETINA, original.mask))
    assert (result.status, result.eye, result.vcdr) == ("ok", "left", pytest.approx(original.vcdr, abs=0.03))


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("bgr", "swapped"),
        ("grey_with_title_bar", "grey"),
        ("red_free_green", "red-free"),
        ("two_eyes", "two discs"),
        ("rotated_90", "rotated"),
        ("transposed", "rotated"),
    ],
)
def test_reported_cases_are_measured_with_their_cause(real_data, name, reason):
    result = cupdisc.segment(real_data / "hard_cases" / f"{name}.jpg")
    assert result.status == "review" and reason in result.reason
    if reason == "rotated":
        assert result.vcdr == pytest.approx(cupdisc.segment(real_data / "origa/images/003.webp").vcdr, abs=0.03)
