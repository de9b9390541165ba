import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from cupdisc.geometry import Box
from cupdisc.inference.crop import crop_box
from cupdisc.inference.locate import list_detections, locate_discs, select_best_detection
from cupdisc.inference.resample import compute_subpixel_vcdr, resample_to_grid, resample_to_image
from cupdisc.inference.segment import Segmentation, compute_refined_crop, run_segmenter
from cupdisc.inference.settings import LocaliserSettings, SegmenterSettings
from cupdisc.measurement.measures import compute_measures
from cupdisc.photos.reading import read_photo


def compute_signed_distance(box, shape, centre, radius):
    """Return how far inside a circle each pixel's centre lies, in an image of `box` that has `shape` pixels."""
    y = box.top + (np.arange(shape[0])[:, None] + 0.5) * box.height / shape[0]
    x = box.left + (np.arange(shape[1]) + 0.5) * box.width / shape[1]
    return (radius - np.hypot(x - centre[0], y - centre[1])).astype(np.float32)


def make_circle_logits(box, centre, radius):
    return np.stack([compute_signed_distance(box, (128, 128), centre, radius * fraction) for fraction in (1, 0.5)])


@given(st.floats(0, 400), st.floats(0, 300), st.floats(12, 110), st.floats(1, 1.4))
def test_the_disc_is_resampled_within_a_twentieth_of_a_pixel_and_the_cup_within_one(x, y, radius, stretch):
    box = Box(x - 1.5 * radius, y - 1.7 * radius, x + 1.7 * radius * stretch, y + 1.5 * radius)
    mask = resample_to_image(make_circle_logits(box, (x, y), radius), box, (400, 300)).to_mask()
    for region, fraction, tolerance in ((mask > 0, 1, 0.05), (mask == 2, 0.5, 1)):
        distance = compute_signed_distance(Box(0, 0, 400, 300), (300, 400), (x, y), radius * fraction)
        assert region[distance > tolerance].all()
        assert not region[distance < -tolerance].any()


@given(st.floats(90, 91), st.floats(90, 91), st.floats(12, 60), st.floats(0.25, 0.9))
@example(x=90, y=90, radius=12, vcdr=0.5546875)  # an odd row count, with tied top and bottom rows
@example(x=90.5, y=90, radius=12, vcdr=0.375)
@example(x=90, y=90.5, radius=12.25, vcdr=0.75)  # the photo's pixels are larger than the logits'
def test_the_masks_vcdr_is_the_nearest_that_whole_rows_allow(x, y, radius, vcdr):
    box = Box(x - 1.5 * radius, y - 1.5 * radius, x + 1.5 * radius, y + 1.5 * radius)
    logits = np.stack([compute_signed_distance(box, (128, 128), (x, y), radius * fraction) for fraction in (1, vcdr)])
    measures = compute_measures(resample_to_image(logits, box, (200, 200)))
    assert measures["cup_height_px"] == pytest.approx(vcdr * measures["disc_height_px"], abs=0.6)


@pytest.mark.parametrize(("peak_probability", "vcdr"), [(0.999, 0.25), (0.6, 0.25), (0.2, 0.25), (0.09, 0)])
def test_an_uncertain_cup_keeps_its_size_unless_it_is_improbable(peak_probability, vcdr):
    box = Box(0, 0, 128, 128)
    disc, cup = (compute_signed_distance(box, (128, 128), (64, 64), radius) for radius in (40, 10))
    probability = (peak_probability / (1 + np.exp(-cup))).clip(1e-9)
    logits = np.stack([disc, np.log(probability / (1 - probability))])
    logits[1, 0, 0] = 9  # outside the disc, so it is not the cup's peak
    assert compute_measures(resample_to_image(logits, box, (128, 128)))["vcdr"] == pytest.approx(vcdr, abs=0.013)
    logits[1, 0, 0] = -9
    assert compute_subpixel_vcdr(logits) == pytest.approx(vcdr, abs=0.005)


def test_tied_rows_on_a_plateau_keep_the_cup_at_threshold_zero():
    logits = np.full((2, 32, 32), -1, np.float32)
    logits[0, 4:28, 4:28], logits[1, 12:20, 12:20] = 1, 9  # the cup's subpixel height is 8.8 rows
    assert np.array_equal(resample_to_image(logits, Box(0, 0, 32, 32), (32, 32)).to_mask() == 2, logits[1] > 0)


def test_logits_are_resampled_to_a_grid_that_extends_beyond_their_box():
    box, target_box = Box(20, 30, 140, 130), Box(0, 10, 160, 170)
    masks = resample_to_grid(make_circle_logits(box, (80, 75), 40), box, target_box, 256)
    for mask, radius in zip(masks, (40, 20), strict=True):
        distance = compute_signed_distance(target_box, (256, 256), (80, 75), radius)
        assert mask[distance > 0.05].all()
        assert not mask[distance < -0.05].any()


def test_the_mask_ends_at_the_crop_and_the_cup_at_the_disc():
    logits = np.ones((2, 32, 32), np.float32)
    assert resample_to_image(logits, Box(-5, 10.2, 30.7, 40.4), (100, 50)).box == (0, 10, 31, 40)
    logits[0, 16:] = -1
    assert resample_to_image(logits, Box(0, 0, 32, 32), (32, 32)).to_mask().sum(1).tolist() == [64] * 16 + [0] * 16


def test_resampling_returns_none_without_a_disc_inside_the_photo():
    logits = np.ones((2, 32, 32), np.float32)
    assert resample_to_image(-logits, Box(0, 0, 32, 32), (50, 50)) is None
    assert resample_to_image(logits, Box(60, 0, 92, 32), (50, 50)) is None


@pytest.mark.parametrize(("score", "is_detected"), [(0.3, True), (0.2, False)])
def test_the_best_box_is_converted_to_photo_coordinates(score, is_detected):
    photo = read_photo(np.zeros((200, 640, 3), np.uint8))
    candidates = np.array([[0, 0, 9, 9, 0.1], [10, 30, 20, 35, score]])
    assert select_best_detection(candidates, photo.box.square(), LocaliserSettings(64, 0.25))[:3] == (
        pytest.approx((100, 80, 200, 130)),
        score,
        is_detected,
    )


def test_overlapping_boxes_are_fused_and_a_disjoint_box_is_another_detection():
    candidates = np.array([[10, 10, 20, 20, 0.3], [10, 10, 24, 20, 0.1], [40, 10, 50, 20, 0.2], [0, 40, 9, 50, 0.05]])
    best, other = list_detections(candidates, Box(0, 0, 64, 64), LocaliserSettings(64, 0.35), min_score=0.1)
    assert (*best.box, best.score, best.is_detected) == pytest.approx((10, 10, 21, 20, 0.4, True))
    assert (*other.box, other.score, other.is_detected) == pytest.approx((40, 10, 50, 20, 0.2, False))


@pytest.mark.parametrize(
    ("pass_scores", "expected"),
    [
        pytest.param([0.6], 0.6, id="high initial score"),
        pytest.param([0.4, 0, 0.9], 0.6, id="initial detection confirmed"),
        pytest.param([0, 0.1, 0.9], 0.3, id="central region confirmed"),
        pytest.param([0, 0, 0.4, 0.9], 0.6, id="inner region confirmed"),
        pytest.param([0.3, 0.4, 0.7, 0.7, 0.4, 0.7], 0.3, id="none confirmed"),
        pytest.param([0.01, 0.01, 0.01], 0.01, id="all below the candidate score"),
    ],
)
def test_a_low_score_increases_if_a_close_up_confirms_it(pass_scores, expected):
    scores = iter(pass_scores)
    photo = read_photo(np.zeros((64, 64, 3), np.uint8))
    (detection,) = locate_discs(
        lambda _: np.array([[[16, 16, 48, 48, next(scores)]]]), [photo], LocaliserSettings(64, 0.25)
    )
    assert (detection.score, detection.is_detected) == (pytest.approx(expected), expected > 0.25)
    assert not list(scores)


@pytest.mark.parametrize("mirror", [True, False])
def test_the_mirror_image_is_flipped_back_and_averaged(mirror):
    photo = read_photo(np.random.default_rng(0).integers(0, 255, (64, 64, 3), np.uint8))
    settings = SegmenterSettings(32, "disc", mirror=mirror)
    crops = [crop_box(photo, Box(x, 0, x + 32, 32), settings) for x in (0, 32)]
    bias = np.linspace(-1, 1, 32, dtype=np.float32)
    for crop, segmentation in zip(
        crops, run_segmenter(lambda images: images[:, :2] + bias, crops, settings), strict=True
    ):
        np.testing.assert_allclose(segmentation.logits, crop.image[:2] + (0 if mirror else bias), atol=1e-6)
        np.testing.assert_allclose(segmentation.tta_logits[0], crop.image[:2] + bias, atol=1e-6)


@pytest.mark.parametrize(
    ("centre", "radius", "expects_recrop"),
    [((80, 80), 50, False), ((86, 76), 55, False), ((80, 92), 50, True), ((80, 80), 40, True), ((80, 80), 60, True)],
)
def test_only_a_disc_far_from_the_expected_one_is_cropped_again(centre, radius, expects_recrop):
    box = Box(0, 0, 160, 160)
    target_box = compute_refined_crop(Segmentation(box, make_circle_logits(box, centre, radius)[None]), 1.6)
    assert bool(target_box) == expects_recrop
    if expects_recrop:
        assert (*target_box.centre, target_box.width / 3.2) == pytest.approx((*centre, radius), abs=1)
