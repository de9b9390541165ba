import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageFilter
from synthetic_masks import draw_mask

from cupdisc.data.encodings import decode_mask, merge_disc_and_cup
from cupdisc.errors import InputError, UnreadableFileError

MASK = draw_mask()
DISC, RIM, CUP = MASK > 0, MASK == 1, MASK == 2
COLOURS = [(0, 0, 0), (255, 0, 0), (0, 0, 255)]


def paint_mask(values, mask=MASK):
    return Image.fromarray(np.array(values, np.uint8)[mask])


@pytest.fixture
def save_and_decode(tmp_path):
    def decode_image(image, encoding="auto", name="mask.png"):
        image.save(tmp_path / name)
        return decode_mask(tmp_path / name, encoding)

    return decode_image


@given(
    values=st.lists(st.integers(0, 255), min_size=3, max_size=3, unique=True),
    centre=st.tuples(st.integers(30, 290), st.integers(20, 220)),
    cup=st.tuples(st.integers(2, 24), st.integers(2, 28)),
)
def test_shapes_identify_any_three_values(tmp_path_factory, values, centre, cup):
    mask = draw_mask(centre=centre, cup=cup)
    path = tmp_path_factory.getbasetemp() / "any.png"
    paint_mask(values, mask).save(path)
    decoded = decode_mask(path)
    assert np.array_equal(decoded.mask, mask)
    assert decoded.encoding == ",".join(map(str, values))


@pytest.mark.parametrize(
    ("image", "encoding"),
    [
        (paint_mask([255, 128, 0]), "refuge"),
        (paint_mask([255, 128, 0]).convert("RGB"), "REFUGE"),
        (paint_mask([255, 128, 0]).convert("RGB").quantize(3), "refuge"),
        (paint_mask([0, 1, 2]), "origa"),
        (paint_mask(COLOURS), "black, red, #0000ff"),
        (paint_mask(COLOURS).quantize(3), "auto"),
        (paint_mask(COLOURS).quantize(3), "black,red,blue"),
        (paint_mask([(9, 9, 9, 0), (255, 0, 0, 255), (0, 255, 0, 255)]), "auto"),
        (Image.fromarray(np.array([0, 30000, 65535], np.uint16)[MASK]), "auto"),
    ],
)
def test_grey_colour_and_palette_masks(save_and_decode, image, encoding):
    decoded = save_and_decode(image, encoding)
    assert decoded.has_cup
    assert np.array_equal(decoded.mask, MASK)


@pytest.mark.parametrize("encoding", ["auto", "0,1,2", "0,128,255"])
def test_a_grey_palette_is_read_by_its_indices_or_its_greys(save_and_decode, encoding):
    image = Image.fromarray(MASK)
    image.putpalette([0, 0, 0, 128, 128, 128, 255, 255, 255])
    assert np.array_equal(save_and_decode(image, encoding).mask, MASK)


def test_a_cup_that_reaches_the_edge_of_the_disc(save_and_decode):
    mask = DISC.astype(np.uint8) + (DISC & (draw_mask(centre=(118, 120), disc=(22, 24)) > 0))
    assert np.array_equal(save_and_decode(paint_mask([0, 255, 128], mask)).mask, mask)


@pytest.mark.parametrize("values", [[255, 128, 0], [0, 128, 255], [0, 255, 128], COLOURS])
@pytest.mark.parametrize(("blur", "name"), [(1, "mask.png"), (0, "mask.jpg"), (1, "mask.jpg")])
def test_blurred_and_jpeg_masks_keep_their_outlines(save_and_decode, values, blur, name):
    mask = save_and_decode(paint_mask(values).filter(ImageFilter.GaussianBlur(blur)), name=name).mask
    for label in (0, 1):
        assert np.abs(np.argwhere(mask > label).min(0) - np.argwhere(label < MASK).min(0)).max() <= 1
        assert np.abs(np.argwhere(mask > label).max(0) - np.argwhere(label < MASK).max(0)).max() <= 1
    assert (mask != MASK).sum() < 0.08 * DISC.sum()


@pytest.mark.parametrize(
    "image",
    [
        paint_mask([0, 255, 255]),
        paint_mask([255, 0, 0]),
        paint_mask([0, 1, 1]),
        Image.fromarray(DISC),
        paint_mask([(0, 0, 0, 0), (0, 0, 0, 255), (0, 0, 0, 255)]),
    ],
)
def test_two_values_are_a_disc_without_a_cup_label(save_and_decode, image):
    decoded = save_and_decode(image)
    assert not decoded.has_cup
    assert np.array_equal(decoded.mask, DISC)


def test_a_named_encoding_identifies_a_disc_that_has_no_cup(save_and_decode):
    decoded = save_and_decode(paint_mask([255, 128, 128]), "refuge")
    assert decoded.has_cup
    assert np.array_equal(decoded.mask, DISC)


@pytest.mark.parametrize("encoding", ["auto", "refuge"])
def test_a_blank_mask_has_no_disc(save_and_decode, encoding):
    assert not save_and_decode(paint_mask([255, 255, 255]), encoding).mask.any()


SIDE_BY_SIDE = DISC + 2 * np.roll(DISC, 90, axis=1)
FOUR_LABELS = MASK + (draw_mask(disc=(8, 8), cup=None) > 0)


@pytest.mark.parametrize(
    ("image", "encoding", "name", "cause"),
    [
        (paint_mask([0, 128, 255]), "refuge", "mask.png", "is inverted.*looks like 0,128,255"),
        (paint_mask([255, 0, 0]), "0,255", "mask.png", "is inverted"),
        (paint_mask([0, 2, 1]), "origa", "mask.png", "swapped"),
        (paint_mask([0, 128, 255]), "origa", "mask.png", "other values"),
        (paint_mask([0, 255, 0]), "auto", "mask.png", "rim alone"),
        (paint_mask([0, 1, 2], SIDE_BY_SIDE), "auto", "mask.png", "neither"),
        (paint_mask([0, 1, 2, 3], FOUR_LABELS), "auto", "mask.png", "clear labels"),
        (paint_mask([0, 1, 2, 255], FOUR_LABELS), "auto", "mask.png", "clear labels"),
        (paint_mask([0, 80, 160, 255], FOUR_LABELS), "auto", "mask.png", "clear labels"),
        (paint_mask([0, 90, 90]).filter(ImageFilter.GaussianBlur(15)), "auto", "mask.png", "clear labels"),
        (paint_mask([0, 1, 2]), "auto", "mask.jpg", "clear labels"),
        (Image.fromarray(MASK / np.float32(3)), "auto", "mask.tif", "fractions"),
    ],
)
def test_a_wrong_or_ambiguous_mask_is_refused_by_name(save_and_decode, image, encoding, name, cause):
    with pytest.raises(UnreadableFileError, match=f"{name}: .*{cause}"):
        save_and_decode(image, encoding, name)


def test_naming_the_encoding_resolves_an_ambiguous_mask(save_and_decode):
    assert np.array_equal(save_and_decode(paint_mask([0, 2, 1], SIDE_BY_SIDE), "0,2,1").mask, SIDE_BY_SIDE)


@pytest.mark.parametrize("encoding", ["refuje", "0", "0,0,1", "0,1,2,3"])
def test_a_mistyped_encoding_is_refused(save_and_decode, encoding):
    with pytest.raises(InputError, match="not a mask encoding"):
        save_and_decode(paint_mask([0, 1, 2]), encoding)


@pytest.mark.parametrize("disc", [DISC, RIM], ids=["whole disc", "rim alone"])
def test_separate_outlines_are_merged(disc):
    assert np.array_equal(merge_disc_and_cup(disc, CUP), MASK)


@pytest.mark.parametrize(
    ("disc", "cup", "cause"),
    [
        (CUP, DISC, "swapped"),
        (CUP, RIM, "swapped"),
        (DISC, np.roll(CUP, 25, axis=1), "leaves the disc"),
        (DISC, np.roll(CUP, 90, axis=1), "leaves the disc"),
        (RIM, np.zeros_like(CUP), "ring"),
        (DISC, CUP[1:], "size"),
    ],
)
def test_outlines_that_do_not_fit_are_refused(disc, cup, cause):
    with pytest.raises(ValueError, match=cause):
        merge_disc_and_cup(disc, cup)


def test_a_real_photo_is_not_taken_for_a_mask(real_data):
    photos = sorted((real_data / "refuge" / "validation" / "images").iterdir())[:5]
    assert photos
    for photo in photos:
        with pytest.raises(InputError, match="clear labels"):
            decode_mask(photo)
