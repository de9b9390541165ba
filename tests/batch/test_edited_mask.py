"""Edits as Paint's tools and stock colours make them. The disc is 200 pixels high, and its cup 80."""

import numpy as np
import pytest
from PIL import Image, ImageDraw

from cupdisc.batch.edited_mask import read_edited_mask
from cupdisc.errors import FileError
from cupdisc.measurement.measures import compute_measures
from cupdisc.photos.masks import PALETTE

GREEN, YELLOW = (tuple(colour) for colour in PALETTE[1:].tolist())
STOCK_GREEN, STOCK_YELLOW, STOCK_RED = (34, 177, 76), (255, 242, 0), (237, 28, 36)


def draw_circle(draw, radius, centre=(200, 150), scale=1, **style):
    x, y = centre
    draw.ellipse(
        [scale * (x - radius), scale * (y - radius), scale * (x + radius) - 1, scale * (y + radius) - 1], **style
    )


@pytest.fixture
def read_edit(tmp_path):
    def save_and_read(edit, scale=1, mode="RGB"):
        image = Image.new("RGB", (480 * scale, 300 * scale))
        draw = ImageDraw.Draw(image)
        draw_circle(draw, 100, scale=scale, fill=GREEN)
        draw_circle(draw, 40, scale=scale, fill=YELLOW)
        edit(draw)
        image = image.reduce(scale)
        (image.quantize() if mode == "P" else image.convert(mode)).save(tmp_path / "mask.png")
        return read_edited_mask(tmp_path / "mask.png")

    return save_and_read


def get_heights(edited_mask):
    measures = compute_measures(edited_mask.label_map)
    return measures["disc_height_px"], measures["cup_height_px"]


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P"])
@pytest.mark.parametrize(
    ("edit", "expected_heights"),
    [
        (lambda draw: draw_circle(draw, 60, fill=STOCK_YELLOW), (200, 120)),
        (lambda draw: draw_circle(draw, 60, fill=(255, 201, 14)), (200, 120)),
        (lambda draw: draw_circle(draw, 60, outline=STOCK_YELLOW), (200, 120)),
        (lambda draw: draw_circle(draw, 45, outline=STOCK_YELLOW, width=3), (200, 90)),
        (lambda draw: draw_circle(draw, 120, outline=STOCK_GREEN, width=3), (240, 80)),
        (lambda draw: draw.rectangle((150, 100, 250, 129), fill=STOCK_GREEN), (200, 60)),
        (lambda draw: draw.rectangle((150, 100, 250, 129), fill="white"), (200, 60)),
        (lambda draw: draw.rectangle((0, 0, 479, 69), fill="white"), (180, 80)),
        (lambda draw: (draw_circle(draw, 60, fill=YELLOW), draw.point((9, 9), GREEN)), (200, 120)),
        (lambda draw: draw_circle(draw, 60, fill=STOCK_RED), (200, 120)),
    ],
)
def test_an_edit_is_read_as_meant(read_edit, edit, expected_heights, mode):
    assert get_heights(read_edit(edit, mode=mode)) == expected_heights


def test_a_soft_brush_and_eraser_are_read_within_a_pixel(read_edit):
    def edit(draw):
        draw_circle(draw, 60, scale=3, fill=STOCK_YELLOW)
        draw_circle(draw, 30, (400, 60), scale=3, fill="white")
        draw.rectangle((0, 0, 1000, 3 * 70), fill="white")

    assert get_heights(read_edit(edit, scale=3)) == pytest.approx((180, 120), abs=1)


@pytest.mark.parametrize(
    ("edit", "advice"),
    [
        (lambda draw: draw_circle(draw, 50, (400, 150), fill=GREEN), "second disc or a stray stroke at 400, 150"),
        (lambda draw: draw_circle(draw, 15, (200, 80), fill=STOCK_YELLOW), "second cup"),
        (lambda draw: draw.line((180, 105, 220, 105), STOCK_RED), "colour other than .* at 180, 105"),
        (lambda draw: draw.line((180, 105, 190, 105), (0, 162, 232), 5), "colour other than"),
        (lambda draw: draw.line((180, 105, 220, 105), (127, 127, 127), 5), "colour other than"),
        (lambda draw: draw.line((200, 60, 200, 10), GREEN, 3), "sticks out of the disc"),
        (lambda draw: draw.line((200, 120, 200, 70), YELLOW, 3), "sticks out of the cup"),
        (lambda draw: draw_circle(draw, 20, fill=GREEN), "cup has a hole"),
        (lambda draw: draw_circle(draw, 100, fill=YELLOW), "not inside a green disc"),
        (lambda draw: (draw_circle(draw, 100, fill=YELLOW), draw_circle(draw, 40, fill=GREEN)), "not inside"),
    ],
)
def test_an_ambiguous_edit_is_refused_with_advice(read_edit, edit, advice):
    with pytest.raises(FileError, match=advice):
        read_edit(edit)


@pytest.mark.parametrize("seed", range(10))
def test_any_smooth_outline_is_read_exactly(tmp_path, seed):
    generator = np.random.default_rng(seed)
    y, x = np.mgrid[-150:150, -150:150]
    angle, radius = generator.uniform(0, np.pi), generator.uniform(12, 140)
    distance = np.hypot(
        x * np.cos(angle) + y * np.sin(angle), (y * np.cos(angle) - x * np.sin(angle)) * generator.uniform(1, 2.5)
    )
    mask = (distance < radius).astype(np.uint8) + (distance < radius * generator.uniform(0.15, 0.95))
    Image.fromarray(PALETTE[mask]).save(tmp_path / "mask.png")
    label_map, is_exact = read_edited_mask(tmp_path / "mask.png")
    assert is_exact and np.array_equal(label_map.to_mask(), mask)
