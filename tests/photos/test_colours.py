import numpy as np
import pytest
from export_faults import RECOLOURINGS
from skimage.data import retina

from cupdisc.geometry import Box
from cupdisc.photos.colours import find_colour_fault
from cupdisc.photos.reading import read_photo

PIXELS = np.ascontiguousarray(retina()[::4, ::4])


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("grey with a title bar", "grey"),
        ("sepia", "tinted"),
        ("red and blue swapped", "swapped"),
        ("red-free in green", "green"),
    ],
)
def test_each_colour_fault_is_recognised(name, expected):
    photo = read_photo(RECOLOURINGS[name](PIXELS, None))
    assert find_colour_fault(photo, Box(5, 130, 110, 235)) == expected


@pytest.mark.parametrize("pixels", [PIXELS, PIXELS // 6, PIXELS * 0], ids=["original", "dark", "black"])
def test_a_colour_photo_has_no_fault(pixels):
    photo = read_photo(pixels)
    assert find_colour_fault(photo, photo.box) is None


def test_selected_channels_keep_the_geometry():
    photo, box = read_photo(PIXELS), Box(20.5, 100, 130, 180)
    assert np.array_equal(photo.select_channels((2, 1, 0)).view(box, 32), photo.view(box, 32)[..., ::-1])
