"""The default models on scikit-image's retina photo in many formats and degradations, and on non-fundus images."""

import cv2
import numpy as np
import pytest
from degradations import (
    add_haze,
    blur_image,
    crop_around_disc,
    make_stereo_pair,
    reencode_jpeg,
    scale_exposure,
    truncate_at_field_border,
    truncate_at_image_border,
)
from photo_files import SAVERS
from PIL import Image, ImageOps
from skimage import data

import cupdisc

RETINA = Image.fromarray(data.retina()).reduce(2)


@pytest.fixture(scope="module")
def baseline():
    return cupdisc.segment(RETINA)


def segment_degraded_image(degrade, severity, baseline):
    return cupdisc.segment(degrade(severity, np.asarray(RETINA), baseline.disc_box).clip(0, 255).astype(np.uint8))


def test_the_photo_is_a_left_eye_with_status_ok(baseline):
    assert (baseline.status, baseline.eye) == ("ok", "left")
    assert baseline.vcdr_low < baseline.vcdr < baseline.vcdr_high < baseline.vcdr_low + 0.35


@pytest.mark.parametrize("name", SAVERS)
def test_every_format_gives_the_same_result(name, baseline, tmp_path):
    SAVERS[name](RETINA, tmp_path / name)
    result = cupdisc.segment(tmp_path / name)
    assert result.vcdr == pytest.approx(baseline.vcdr, abs=0.02)
    assert (result.status, result.eye) == (baseline.status, baseline.eye)
    assert np.count_nonzero((result.mask > 0) != (baseline.mask > 0)) < 0.05 * baseline.disc_area_px2


@pytest.mark.parametrize(
    ("image", "eye"), [(ImageOps.mirror(RETINA), "right"), (data.retina(), "left"), (reencode_jpeg(RETINA), "left")]
)
def test_mirroring_size_and_compression_barely_change_the_vcdr(image, eye, baseline):
    result = cupdisc.segment(image)
    assert (result.vcdr, result.eye) == (pytest.approx(baseline.vcdr, abs=0.03), eye)


@pytest.mark.parametrize(
    ("degrade", "severity", "reason"),
    [
        (blur_image, 0.05, "blurred"),
        (scale_exposure, 0.15, "dark"),
        (scale_exposure, 2, "washed out"),
        (add_haze, 0.7, "washed out"),
        (truncate_at_image_border, 0.15, "edge of the photo"),
        (truncate_at_field_border, 0.15, "edge of the field"),
        (make_stereo_pair, 4, "two discs"),
    ],
)
def test_a_degraded_photo_needs_review(degrade, severity, reason, baseline):
    result = segment_degraded_image(degrade, severity, baseline)
    assert result.status == "review" and reason in result.reason


def test_a_blurred_photo_has_a_wider_interval(baseline):
    result = segment_degraded_image(blur_image, 0.05, baseline)
    assert result.vcdr_high - result.vcdr_low > baseline.vcdr_high - baseline.vcdr_low


def test_a_tight_crop_is_ok_but_has_no_laterality(baseline):
    result = segment_degraded_image(crop_around_disc, 1.5, baseline)
    assert (result.status, result.eye, result.vcdr) == ("ok", None, pytest.approx(baseline.vcdr, abs=0.08))


NON_FUNDUS_IMAGES = {
    **{name: getattr(data, name) for name in ("astronaut", "camera", "chelsea", "coffee", "coins", "logo", "page")},
    "noise": lambda: np.random.default_rng(0).integers(0, 256, (300, 400, 3), np.uint8),
    "black": lambda: np.zeros((300, 400, 3), np.uint8),
    "red": lambda: np.full((300, 400, 3), (255, 0, 0), np.uint8),
    "an empty field": lambda: cv2.circle(np.zeros((400, 400, 3), np.uint8), (200, 200), 190, (190, 80, 30), cv2.FILLED),
}


@pytest.mark.parametrize("name", NON_FUNDUS_IMAGES)
def test_non_fundus_images_have_no_disc(name):
    result = cupdisc.segment(NON_FUNDUS_IMAGES[name]())
    assert (result.status, result.vcdr, result.vcdr_low, result.eye) == ("no_disc", None, None, None)


def test_oct_scans_have_no_disc(real_data):
    assert {cupdisc.segment(path).status for path in (real_data / "not_fundus").iterdir()} == {"no_disc"}


@pytest.mark.parametrize("name", ["0033_OD_f_1", "0036_OI_f_1", "0417_OI_f_1"])
def test_a_lesion_or_a_patch_of_retina_gets_no_measures(real_data, name):
    result = cupdisc.segment(real_data / "unlabelled" / "images" / f"{name}.jpg")
    assert (result.status, result.vcdr, result.eye, result.mask) == ("ungradable", None, None, None)


@pytest.mark.parametrize(
    ("name", "centre"), [("1992_OD_f_1", (492, 377)), ("2046_OI_f_1", (284, 324)), ("2052_OD_f_2", (282, 344))]
)
def test_the_small_disc_of_an_ultra_wide_field_photo_is_found(real_data, name, centre):
    result = cupdisc.segment(real_data / "unlabelled" / "images" / f"{name}.jpg")
    assert result.disc_box.centre == pytest.approx(centre, abs=8)
