import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps
from scipy import ndimage
from synthetic_masks import draw_mask, draw_photo

from cupdisc.geometry import Box
from cupdisc.photos import jpeg
from cupdisc.photos.photo import Photo
from cupdisc.photos.reading import read_photo


def compute_wave_pattern(x, y):
    """Return a smooth pattern that is defined at every real coordinate; a half-pixel shift changes it by up to 5."""
    return np.stack(np.broadcast_arrays(128 + 100 * np.sin(x / 10), 128 + 100 * np.sin(y / 10), 128.0), axis=-1)


def make_wave_image(width, height, scale=1):
    y, x = np.ogrid[:height, :width]
    return np.rint(compute_wave_pattern((x + 0.5) / scale, (y + 0.5) / scale)).astype(np.uint8)


def compute_reference_view(image, box, size, margin=200):
    padded = ImageOps.expand(image, margin)
    return np.asarray(
        padded.resize((size, size), Image.Resampling.BILINEAR, box=[coordinate + margin for coordinate in box])
    )


def apply_orientation(pixels, orientation):
    image = Image.fromarray(pixels)
    image.getexif()[274] = orientation
    return ImageOps.exif_transpose(image)


@given(
    left=st.floats(-60, 120),
    top=st.floats(-60, 120),
    width=st.floats(8, 220),
    height=st.floats(8, 220),
    size=st.integers(40, 90),
    orientation=st.integers(1, 8),
)
def test_view_matches_pillow_for_any_box_and_orientation(left, top, width, height, size, orientation):
    pixels, box = make_wave_image(203, 161), Box(left, top, left + width, top + height)
    photo, displayed = Photo(pixels, orientation=orientation), apply_orientation(pixels, orientation)
    view = photo.view(box, size).astype(int)
    covered = compute_reference_view(Image.new("L", displayed.size, 255), box, size)
    inside = ndimage.binary_erosion(covered == 255)
    assert photo.size == displayed.size
    assert abs(view - compute_reference_view(displayed, box, size))[inside].max(initial=0) <= 2
    assert not view[covered == 0].any()
    assert view[covered == 255][:, 2].min(initial=128) == 128


def test_whole_view_at_own_size_is_the_photo():
    pixels = np.random.default_rng(0).integers(0, 256, (50, 50, 3), np.uint8)
    assert np.array_equal(Photo(pixels).view(Box(0, 0, 50, 50), 50), pixels)


@pytest.mark.parametrize("size", [31, 57, 100, 140, 200])
def test_stripes_finer_than_the_view_turn_grey(size):
    stripes = np.tile(np.uint8([255, 0]), (400, 200))
    photo = read_photo(stripes)
    assert abs(photo.view(photo.box, size)[1:-1, 1:-1] - 127.5).max() < 20


@pytest.mark.parametrize("size", [(1, 1), (1, 300), (300, 2)])
def test_very_narrow_photos_have_views(size):
    photo = read_photo(Image.new("RGB", size, "white"))
    assert photo.view(photo.box, 8).min() == 255
    assert not photo.view(Box(-900, 900, -800, 1000), 8).any()


@pytest.fixture(scope="module")
def large_wave_image():
    return Image.fromarray(make_wave_image(1701, 1603, scale=2))


@pytest.mark.parametrize("orientation", [1, 3, 6])
def test_reduced_decode_keeps_geometry_and_is_refined_only_when_upscaled(
    large_wave_image, orientation, tmp_path, monkeypatch
):
    exif = Image.Exif()
    exif[274] = orientation
    large_wave_image.save(tmp_path / "a.jpg", quality=98, subsampling=0, exif=exif)
    displayed = ImageOps.exif_transpose(Image.open(io.BytesIO((tmp_path / "a.jpg").read_bytes())))
    reductions, decode = [], jpeg._decode_pixels
    monkeypatch.setattr(
        jpeg, "_decode_pixels", lambda *arguments: reductions.append(arguments[-1]) or decode(*arguments)
    )
    photo = read_photo(tmp_path / "a.jpg")
    disc, small_disc = Box(300.3, 500.7, 700.3, 900.7), Box(300.3, 500.7, 500.3, 700.7)

    def compute_mean_error(box):
        return abs(photo.view(box, 256) - compute_reference_view(displayed, box, 256).astype(int)).mean()

    before = photo.view(disc, 256)
    photo.view(small_disc, 256, refine=False)
    assert compute_mean_error(disc) < 0.6 and reductions == [2]
    assert compute_mean_error(small_disc) < 0.6 and reductions == [2, 1]
    assert np.array_equal(photo.view(disc, 256), before)


def test_enhancing_brightens_and_keeps_the_geometry():
    dark_pixels = np.asarray(draw_photo(draw_mask())) // 3
    photo = Photo(dark_pixels, orientation=6, eye="left")
    original, enhanced = (
        variant.view(variant.box, 64)[..., 1].ravel() for variant in (photo, photo.enhance_contrast())
    )
    assert (photo.enhance_contrast().size, photo.enhance_contrast().eye) == (photo.size, "left")
    assert enhanced.mean() > 1.2 * original.mean() and np.corrcoef(original, enhanced)[0, 1] > 0.8
