import cv2
import numpy as np
import pytest

from cupdisc.geometry import Box
from cupdisc.inference.fields import find_content, find_fields, has_several_fields, is_one_round_field


def draw_fields(centres, radius, background=0):
    """The content mask of round fields, each with a white cup."""
    image = np.full((160, 160, 3), background, np.float32)
    for centre in centres:
        cv2.circle(image, centre, radius, (0.7, 0.3, 0.1), cv2.FILLED)
        cv2.circle(image, centre, radius // 9, (1, 1, 1), cv2.FILLED)
    return find_content(image.transpose(2, 0, 1))


@pytest.mark.parametrize("background", [0, 1])
@pytest.mark.parametrize(
    "centres", [[(80, 80)], [(40, 80), (120, 80)], [(40, 40), (120, 40), (40, 120), (120, 120)]], ids=len
)
def test_touching_fields_are_several_and_one_with_a_white_cup_is_not(centres, background):
    assert has_several_fields(draw_fields(centres, 40, background)) == (len(centres) > 1)


def test_overlapping_fields_and_a_rectangle_are_not_one_round_field():
    assert is_one_round_field(draw_fields([(80, 80)], 85))
    assert not is_one_round_field(draw_fields([(40, 40), (120, 40), (40, 120), (120, 120)], 46))
    assert not is_one_round_field(np.ones((160, 160), np.uint8))


def test_fields_are_in_the_photos_coordinates_and_a_touching_pair_is_split():
    fields = find_fields(draw_fields([(40, 80), (119, 80)], 40), Box(0, -200, 800, 600))
    assert np.array(fields) == pytest.approx(np.array([(0, 0, 400, 400), (400, 0, 800, 400)]), abs=11)
