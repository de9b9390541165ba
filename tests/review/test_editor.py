"""The page of `cupdisc review`, operated with real pointer and key events."""

import errno
import io
import math
import shutil
from importlib.resources import files

import numpy as np
import pytest
from fakes import FakePipeline
from photo_files import SAVERS
from PIL import Image
from selenium.webdriver import Keys

import cupdisc
from cupdisc.batch.review_store import ReviewStore
from cupdisc.inference.result import Result
from cupdisc.photos.masks import CUP, RIM, read_mask
from cupdisc.results.table import read_table


class NoDiscPipeline(FakePipeline):
    def batch(self, photos, mm_per_pixel=None):
        return [Result("no_disc", "no optic disc was found") for _ in photos]


def read_row(directory, name):
    return next(row for row in read_table(directory / "measurements.csv") if row["file"] == name)


def read_saved_mask(directory, name):
    return read_mask(directory / read_row(directory, name)["mask"])


def capture_pixels(page, *points):
    screenshot = Image.open(io.BytesIO(page.driver.get_screenshot_as_png())).convert("RGB")
    return np.array([screenshot.getpixel((round(x), round(y))) for x, y in points])


def save_and_check_vcdr(page, directory, name, axis=1):
    """Save the correction, and check that the mask and the table have the vCDR that the page showed."""
    shown_vcdr = page.get_vcdr()
    page.run_keys(Keys.ENTER)
    assert page.get_text("#message").startswith(f"Saved: {name} is corrected")
    mask, row = read_saved_mask(directory, name), read_row(directory, name)
    assert (mask == CUP).any(axis).sum() / mask.any(axis).sum() == pytest.approx(shown_vcdr, abs=0.00056)
    assert (row["status"], float(row["vcdr"])) == ("corrected", pytest.approx(shown_vcdr, abs=0.00056))
    return mask


@pytest.fixture
def directory(save_photo, run_segment):
    """The results of a.jpg, b.jpg and c.jpg, each with a vCDR of 0.4."""
    for name in "abc":
        save_photo(f"{name}.jpg")
    return run_segment()


@pytest.fixture
def editor(page, directory, start_server):
    page.open_editor(start_server(directory).url)
    return page


@pytest.mark.parametrize("page", ["chromium", "firefox"], indirect=True)
def test_a_drag_saves_the_vcdr_that_the_page_showed(page, save_photo, run_segment, start_server):
    names = ["plain.jpg", "rgb.dcm", "rotated6.jpg"]
    for name in [*names, "zz.jpg"]:
        save_photo(name, save=SAVERS.get(name, SAVERS["plain.jpg"]))
    directory = run_segment()
    page.open_editor(start_server(directory).url)
    for position, name in enumerate(names, 1):
        assert (page.get_text("#photo-name"), page.get_text("#position")) == (name, f"{position} of 4")
        model_mask, model_vcdr = read_saved_mask(directory, name), float(read_row(directory, name)["vcdr"])
        assert page.get_vcdr() == pytest.approx(model_vcdr, abs=0.00056)
        disc = page.get_bounds("disc")
        # The outline lies on the edge of the disc in the photo that the browser shows.
        x, y = disc.centre[0] + 0.08 * disc.width, disc.top
        outside, inside = capture_pixels(page, (x, y - 14), (x, y + 18))
        assert outside[1] < 80 < inside[1]

        page.drag_by(page.get_centres(".point.cup")[0], (0, -0.15 * disc.height), release=False)
        assert page.get_vcdr() == pytest.approx(model_vcdr + 0.15, abs=0.02)  # before the button is released
        page.release_pointer()
        mask = save_and_check_vcdr(page, directory, name)
        assert np.array_equal(mask > 0, model_mask > 0)  # the disc was not touched
        assert np.flatnonzero((mask == CUP).any(1))[0] == pytest.approx(130 - 24 - 18, abs=2)
        assert float(read_row(directory, name)["model_vcdr"]) == model_vcdr


def test_outlines_move_and_scale_whole_and_the_cup_stays_in_the_disc(editor, directory):
    disc, cup, model_mask = editor.get_bounds("disc"), editor.get_bounds("cup"), read_saved_mask(directory, "a.jpg")
    editor.drag_by(cup.centre, (0, -250))
    moved_cup = editor.get_bounds("cup")
    assert disc.top - 4 < moved_cup.top < cup.top - 50 and moved_cup.height == pytest.approx(cup.height, abs=4)
    editor.run_keys("z", Keys.CONTROL)
    assert editor.get_bounds("cup") == cup

    editor.drag_by(editor.get_centres(".scale-handle")[0], (200, 200))
    assert editor.get_bounds("cup") == pytest.approx(disc, abs=6) and editor.get_vcdr() <= 1
    editor.click_action("reset")
    editor.click_action("undo")
    assert editor.get_vcdr() > 0.95
    editor.click_action("redo")
    assert editor.get_text("#main-label") == "Accept"

    editor.drag_by((disc.centre[0], (disc.top + cup.top) / 2), (150, 0))
    assert editor.get_bounds("disc").centre == pytest.approx(np.add(disc.centre, (150, 0)), abs=1)
    assert editor.get_bounds("cup").width == pytest.approx(cup.width, abs=4)  # pushed along, not deformed
    mask = save_and_check_vcdr(editor, directory, "a.jpg")
    for label in (RIM, CUP):
        assert (mask >= label).sum() == pytest.approx((model_mask >= label).sum(), rel=0.02)


def test_the_keyboard_alone_edits_and_an_unchanged_curve_matches_the_mask(editor, directory):
    model_mask = read_saved_mask(directory, "a.jpg")
    for key in "dc":  # there and back, so that both masks come from the curves
        editor.press_keys(key)
        editor.press_keys(Keys.LEFT + Keys.RIGHT, Keys.SHIFT)
    mask = save_and_check_vcdr(editor, directory, "a.jpg")
    for label in (RIM, CUP):
        region, expected = mask >= label, model_mask >= label
        assert 2 * (region & expected).sum() / (region.sum() + expected.sum()) >= 0.99

    vcdr, point_count = editor.get_vcdr(), len(editor.get_centres(".point.cup"))
    editor.press_keys("gggggi")
    assert editor.get_vcdr() == pytest.approx(1.1 * vcdr, abs=0.015)
    assert len(editor.get_centres(".point.cup")) == point_count + 1
    editor.press_keys(Keys.DELETE + "p")
    top_point, *other_points = editor.get_centres(".point.cup")
    editor.press_keys(Keys.UP * 10, Keys.SHIFT)
    assert editor.get_centres(".point.cup")[1:] == other_points and len(other_points) == point_count - 1
    assert editor.get_centres(".point.cup")[0] == pytest.approx(np.add(top_point, (0, -20)), abs=0.2)
    save_and_check_vcdr(editor, directory, "b.jpg")


def test_touch_pulls_the_line_and_pinches_and_a_double_click_adds_a_point(editor, directory):
    disc, points = editor.get_bounds("disc"), editor.get_centres(".point.disc")
    on_line = np.add(disc.centre, (disc.width / 2 * math.sin(0.42), -disc.height / 2 * math.cos(0.42)))
    editor.drag_by(on_line, (0, -30), kind="touch")
    offsets = np.subtract(editor.get_centres(".point.disc"), points)[:, 1]
    assert offsets[:2].max() < -15 and abs(offsets[len(points) // 2]) < 0.5
    editor.click_action("undo")
    editor.click_point(on_line, click_count=2)
    assert len(editor.get_centres(".point.disc")) == len(points) + 1
    editor.click_action("undo")
    editor.pinch_pointers(disc.centre, 40, 60)
    assert editor.get_bounds("disc").height == pytest.approx(1.5 * disc.height, rel=0.03)
    assert editor.get_text("#main-label") == "Accept"


def test_the_view_zooms_pans_brightens_and_hides_without_editing(editor):
    disc = editor.get_bounds("disc")
    editor.drag_by((60, 300), (40, 20))
    assert editor.get_bounds("disc").centre == pytest.approx(np.add(disc.centre, (40, 20)), abs=1)
    editor.press_keys("+")
    assert editor.get_bounds("disc").height == pytest.approx(1.4 * disc.height, abs=1)
    editor.press_keys("zh")
    assert editor.get_centres(".curve") == []
    point = (disc.centre[0] + 0.08 * disc.width, disc.top + 40)
    ((_, green, _),) = capture_pixels(editor, point)
    editor.press_keys("vbb")
    assert capture_pixels(editor, point)[0] == pytest.approx([green * 2**0.5] * 3, abs=4)
    editor.press_keys("h")
    assert (editor.get_bounds("disc"), editor.get_text("#main-label")) == (disc, "Accept")


def test_a_sideways_photo_is_measured_along_its_x_axis(editor, directory):
    editor.press_keys("t")
    assert editor.get_vcdr() == pytest.approx(0.6, abs=0.02)
    save_and_check_vcdr(editor, directory, "a.jpg", axis=0)
    editor.run_keys(Keys.LEFT)
    assert read_row(directory, "a.jpg")["rotation_deg"] == "90"
    editor.drag_by(max(editor.get_centres(".point.cup")), (0.1 * editor.get_bounds("disc").width, 0))
    assert editor.get_vcdr() == pytest.approx(0.7, abs=0.03)
    save_and_check_vcdr(editor, directory, "a.jpg", axis=0)


def test_a_click_finds_a_missed_disc_and_outlines_can_be_drawn(page, save_photo, run_segment, start_server):
    path = save_photo("b.jpg").with_name("a.jpg")
    shutil.copy(files("cupdisc.commands") / "retina.jpg", path)
    expected, directory = cupdisc.segment(path), run_segment(NoDiscPipeline)
    page.open_editor(start_server(directory).url)
    page.run_keys(Keys.ENTER)  # there is nothing to accept
    (stage,) = page.map_elements("#stage", "element.getBoundingClientRect().toJSON()")
    (centre,), size = page.get_centres("#stage"), np.array(expected.label_map.size)
    scale = min(stage["width"] / size[0], stage["height"] / size[1])
    page.click_point(centre + scale * (np.add(expected.disc_box.centre, 0.2 * expected.disc_box.width) - size / 2))
    page.wait_for_text("#message", "Check the new outlines")
    mask = save_and_check_vcdr(page, directory, "a.jpg")
    assert np.mean(mask[expected.mask > 0] == expected.mask[expected.mask > 0]) > 0.9

    page.click_action("drawDisc")
    page.drag_by(np.add(centre, (0, -80)), (0, 160))
    radius = page.get_bounds("disc").height / 4
    angles = np.linspace(0, 2 * np.pi, 16, endpoint=False)
    page.drag_pointer(*(page.get_bounds("disc").centre + radius * np.column_stack([np.sin(angles), np.cos(angles)])))
    assert page.get_vcdr() == pytest.approx(0.5, abs=0.025)
    save_and_check_vcdr(page, directory, "b.jpg")
    page.wait_for_text("#question[open]", "last photo")


def test_decisions_reach_the_table_and_the_shared_page_and_can_be_undone(editor, directory):
    note, overlay = "<img src=x> =1+1 xq", (directory / "overlays/a.jpg.jpg").read_bytes()
    editor.run_keys("l")
    editor.run_keys(f"n{note}{Keys.ENTER}{Keys.ENTER}")
    row = read_row(directory, "a.jpg")
    assert (row["status"], row["eye"], row["review_note"]) == ("accepted", "left", note) and row["reviewed_at"]
    assert (directory / "overlays/a.jpg.jpg").read_bytes() != overlay

    editor.press_keys("x1")
    editor.wait_for_text("#message", "Saved: b.jpg is excluded")
    row = read_row(directory, "b.jpg")
    assert (row["status"], row["reason"], row["vcdr"]) == ("excluded", "poor image quality", "")
    editor.click_element("#message button")
    editor.wait_for_text("#message", "Undone: b.jpg")
    assert read_row(directory, "b.jpg")["status"] == "ok"

    editor.press_keys("q")
    editor.wait_until(lambda: editor.get_texts("main .status") == ["accepted", "ok", "ok"])
    assert editor.has_focus("main .overlay", 1)
    assert (editor.get_text("main .note"), editor.get_texts(".note *")) == (f"Note: {note}", [])
    editor.open_url((directory / "review.html").as_uri())
    assert (editor.get_texts("main .status"), editor.get_text(".note")) == (["ok", "ok", "accepted"], f"Note: {note}")


def test_leaving_an_edited_photo_asks_first(editor, directory):
    editor.press_keys("ggg" + Keys.RIGHT)
    vcdr = editor.get_vcdr()
    editor.click_element("#question [value=stay]")
    editor.wait_until(lambda: editor.has_focus("#stage"))
    assert (editor.get_text("#position"), editor.get_vcdr()) == ("1 of 3", vcdr)
    for choice, position in [("save", "2 of 3"), ("discard", "3 of 3")]:
        editor.press_keys("g" + Keys.RIGHT)
        editor.click_element(f"#question [value={choice}]")
        editor.wait_for_text("#position", position)
        editor.wait_until_idle()
    assert [read_row(directory, name)["status"] for name in ("a.jpg", "b.jpg")] == ["corrected", "ok"]
    editor.driver.refresh()
    editor.wait_for_text("#position", "3 of 3")


def test_a_failed_save_is_reported_and_the_edit_stays(page, directory, start_server, monkeypatch):
    def raise_disk_full(*arguments, **options):
        raise OSError(errno.ENOSPC, "No space left on device")

    server = start_server(directory)
    page.open_editor(server.url)
    page.press_keys("ggg")
    vcdr = page.get_vcdr()
    with monkeypatch.context() as patch:
        patch.setattr(ReviewStore, "correct", raise_disk_full)
        page.run_keys(Keys.ENTER)
    assert page.get_text("#message.error") == "Not saved: a.jpg: No space left on device."

    with ReviewStore(directory) as store:  # as another tab would
        store.exclude("a.jpg", store.get_state("a.jpg").version, "blurred")
    page.run_keys(Keys.ENTER)
    assert "another tab or a rerun has changed it, and it is now “excluded”" in page.get_text("#message.error")
    assert (read_row(directory, "a.jpg")["status"], page.get_vcdr()) == ("excluded", vcdr)
    save_and_check_vcdr(page, directory, "a.jpg")

    server.should_exit = True
    page.wait_for_text("#alert", "Nothing can be saved now")
    page.run_keys(Keys.ENTER)
    assert page.get_text("#message.error").startswith("Not saved: b.jpg: the server does not answer")
    assert page.get_text("#position") == "2 of 3"
