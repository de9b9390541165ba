import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.data import retina
from synthetic_masks import draw_mask

from cupdisc.geometry import Box
from cupdisc.inference.landmarks import decode_landmarks, find_landmarks
from cupdisc.inference.loaded_model import load_shipped_landmark_model
from cupdisc.inference.polar import make_polar_grid
from cupdisc.inference.result import Result
from cupdisc.inference.settings import LandmarkSettings
from cupdisc.photos.photo import Photo
from cupdisc.photos.reading import read_photo

LEFT_EYE, DISC = retina(), Box(125, 535, 325, 755)
FOVEA = (705, 700)
PLAIN_PHOTO = Photo(np.full((400, 400, 3), (150, 60, 30), np.uint8))


def find_shipped_landmarks(pixels, box):
    model = load_shipped_landmark_model()
    return find_landmarks(model.network, read_photo(pixels), box, model.settings)


def decode_peak(x, y, centre=(200, 200), disc_logit=9):
    """Decode logits that put the fovea (x, y) disc diameters from a disc of 50 pixels at `centre`."""
    squared_distances = ((4 * make_polar_grid().reshape(-1, 2) - (x, y)) ** 2).sum(1)
    box = Box(*np.subtract(centre, 25), *np.add(centre, 25))
    return decode_landmarks(np.r_[disc_logit, -squared_distances / 0.08], PLAIN_PHOTO, box, LandmarkSettings(160, 8))


@given(st.floats(1.8, 3.2), st.floats(-0.4, 0.4), st.sampled_from([-1, 1]), st.booleans())
def test_a_peak_gives_the_fovea_the_eye_and_the_rotation(distance, slope, sign, is_sideways):
    offset = np.array([sign * distance, slope * distance])[:: -1 if is_sideways else 1]
    landmarks = decode_peak(*offset)
    assert landmarks.fovea == pytest.approx(200 + 50 * offset, abs=3)
    assert landmarks.is_sideways == landmarks.may_be_rotated == is_sideways
    assert landmarks.eye == (None if is_sideways else "left" if sign > 0 else "right")


def test_a_fovea_out_of_view_gives_the_eye_but_no_position():
    assert decode_peak(2.5, 0, centre=(330, 200))[1:3] == ("left", None)


def test_an_oblique_fovea_is_reported_without_changing_the_vertical():
    assert decode_peak(1.8, 1.7)[3:] == (False, True)


def test_what_is_not_a_disc_has_no_landmarks():
    assert decode_peak(0, 2.5, disc_logit=-3)[1:] == (None, None, False, False)


@pytest.mark.parametrize(
    "transform",
    [lambda pixels: pixels, lambda pixels: pixels // 3, lambda pixels: pixels[..., [1, 1, 1]]],
    ids=["original", "dark", "red-free"],
)
@pytest.mark.parametrize("width", [1411, 600], ids=["whole", "without the macula"])
def test_the_mirror_image_of_a_left_eye_is_a_right_eye(transform, width):
    pixels = transform(LEFT_EYE[:, :width])
    left = find_shipped_landmarks(pixels, DISC)
    right = find_shipped_landmarks(pixels[:, ::-1], DISC._replace(left=width - DISC.right, right=width - DISC.left))
    assert (left.eye, right.eye) == ("left", "right")
    assert left.fovea == (pytest.approx(FOVEA, abs=50) if width > FOVEA[0] else None)


def test_the_macula_is_not_a_disc():
    assert find_shipped_landmarks(LEFT_EYE, Box(600, 600, 800, 800)).disc_probability < 0.1


def test_the_header_overrides_the_network_and_the_user_overrides_both():
    mask = draw_mask((1411, 1411), DISC.centre, (100, 110), (40, 40))
    assert Result.from_mask(mask, Photo(LEFT_EYE)).eye == "left"
    assert Result.from_mask(mask, Photo(LEFT_EYE, eye="right")).eye == "right"
    assert Result.from_mask(mask, Photo(LEFT_EYE, eye="right"), eye="left").eye == "left"
    assert Result.from_mask(mask).eye is None


def test_a_mask_on_a_sideways_photo_is_measured_along_the_eyes_vertical():
    mask = draw_mask((1411, 1411), DISC.centre, (100, 110), (30, 66))
    result = Result.from_mask(mask.T, read_photo(LEFT_EYE.swapaxes(0, 1)))
    assert (result.vcdr, result.rotation_deg, result.status) == (0.6, 90, "review")
