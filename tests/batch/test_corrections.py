import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from synthetic_masks import draw_mask

from cupdisc.photos.masks import PALETTE, read_mask, write_mask

MASK_PATH = Path("out/masks/a.png.png")
EDITED_MASK = draw_mask((160, 120), (55, 50), (26, 30), (16, 24))


@pytest.fixture
def original_row(save_photo, run_segment):
    save_photo("in/a.png")
    return run_segment("in")["a.png"]


@pytest.mark.parametrize(
    "save_edit",
    [
        lambda: write_mask(MASK_PATH, EDITED_MASK),
        lambda: Image.fromarray(EDITED_MASK).save(MASK_PATH),
        lambda: Image.fromarray(PALETTE[EDITED_MASK]).convert("RGBA").save(MASK_PATH),
        lambda: Image.fromarray(np.uint8([0, 128, 255])[EDITED_MASK]).save(MASK_PATH),
    ],
)
def test_an_edited_mask_is_measured_and_kept(original_row, run_segment, save_edit):
    overlay = Path("out", original_row["overlay"]).read_bytes()
    save_edit()
    edited_bytes = MASK_PATH.read_bytes()
    row = run_segment("in")["a.png"]
    assert (row["status"], row["vcdr"]) == ("corrected", "0.8") and row["reason"]
    assert Path("out", row["overlay"]).read_bytes() != overlay
    shutil.rmtree("out/.cupdisc")
    assert run_segment("in")["a.png"] == row and MASK_PATH.read_bytes() == edited_bytes
    MASK_PATH.unlink()
    assert run_segment("in")["a.png"] == original_row


def test_a_mask_that_is_copied_or_saved_unchanged_is_not_corrected(original_row, run_segment):
    shutil.copytree("out", "copy", copy_function=shutil.copy)
    assert run_segment("in", output_directory="copy")["a.png"] == original_row
    Image.open(MASK_PATH).convert("RGB").save(MASK_PATH)
    assert run_segment("in")["a.png"] == original_row


def test_an_edit_waits_for_its_photo_while_another_has_the_name(original_row, run_segment, save_photo):
    write_mask(MASK_PATH, EDITED_MASK)
    edited_bytes = MASK_PATH.read_bytes()
    Path("in/a.png").write_bytes(b"")
    assert run_segment("in")["a.png"]["status"] == "unreadable" and MASK_PATH.read_bytes() == edited_bytes
    for _ in range(2):
        save_photo("in/a.png", cup=18)
        row = run_segment("in")["a.png"]
        assert (row["status"], row["vcdr"]) == ("review", "0.6") and "earlier version" in row["reason"]
    assert [path.read_bytes() for path in Path("out/previous_results/edited_masks").iterdir()] == [edited_bytes]
    save_photo("in/a.png", compress_level=1)  # the same image in other bytes
    assert run_segment("in")["a.png"]["status"] == "corrected" and MASK_PATH.read_bytes() == edited_bytes


@pytest.mark.parametrize("is_measured_first", [False, True])
def test_an_edit_follows_its_photo_to_another_name(original_row, run_segment, save_photo, capsys, is_measured_first):
    write_mask(MASK_PATH, EDITED_MASK)
    if is_measured_first:
        run_segment("in")
    save_photo("visit2/a.png", cup=18)
    rows = run_segment("in", "visit2")
    assert [(row["status"], row["vcdr"]) for row in rows.values()] == [("corrected", "0.8"), ("ok", "0.6")]
    assert not capsys.readouterr().err

    MASK_PATH.unlink()  # under its former name
    Path("in/a.png").unlink()
    save_photo("in/renamed.png", compress_level=1)
    assert run_segment("in")["renamed.png"]["vcdr"] == "0.8"
    Path("out/masks/renamed.png.png").unlink()
    assert run_segment("in")["renamed.png"]["status"] == "ok"


@pytest.mark.parametrize("ignored_names", [(), (".cupdisc",)])
@pytest.mark.parametrize("is_measured_first", [False, True])
def test_an_edit_never_reaches_another_photo_of_the_same_name(
    original_row, run_segment, save_photo, capsys, ignored_names, is_measured_first
):
    write_mask(MASK_PATH, EDITED_MASK)
    if is_measured_first:
        run_segment("in")
    shutil.copytree("out", "copy", ignore=shutil.ignore_patterns(*ignored_names), copy_function=shutil.copy)
    table = Path("copy/measurements.csv").read_bytes()
    save_photo("other/a.png", cup=18)

    row = run_segment("other", output_directory="copy")["a.png"]

    assert row["vcdr"] == "0.6" and row["status"] != "corrected"
    assert "other files with the same names" in capsys.readouterr().out
    assert Path("copy/previous_results/1/measurements.csv").read_bytes() == table
    assert run_segment("in", output_directory="copy")["a.png"]["vcdr"] == "0.8"


def test_copies_of_a_photo_share_an_edit_unless_each_has_its_own(save_photo, run_segment):
    for name in "abc":
        save_photo(f"in/{name}.png")
    run_segment("in")
    write_mask(MASK_PATH, EDITED_MASK)
    write_mask("out/masks/b.png.png", draw_mask((160, 120), (55, 50), (26, 30), (16, 21)))
    for _ in range(2):
        assert [row["vcdr"] for row in run_segment("in").values()] == ["0.8", "0.7", "0.7"]


@pytest.mark.parametrize(
    ("save_edit", "status", "reason"),
    [
        (lambda: write_mask(MASK_PATH, EDITED_MASK[:100]), "unreadable", "160×100"),
        (lambda: MASK_PATH.write_bytes(b"not a png"), "unreadable", "edited mask"),
        (lambda: write_mask(MASK_PATH, EDITED_MASK.clip(0, 1)), "review", "paint the cup in yellow"),
        (lambda: write_mask(MASK_PATH, read_mask(MASK_PATH) + np.eye(120, 160, 159)), "unreadable", "neither outline"),
        (lambda: write_mask(MASK_PATH, 0 * EDITED_MASK), "no_disc", "empty"),
    ],
)
def test_an_unusable_edit_gives_no_measures_and_is_kept(original_row, run_segment, save_edit, status, reason):
    save_edit()
    edited_bytes = MASK_PATH.read_bytes()
    row = run_segment("in")["a.png"]
    assert (
        (row["status"], row["vcdr"]) == (status, "")
        and reason in row["reason"]
        and MASK_PATH.read_bytes() == edited_bytes
    )


def test_painting_the_models_outline_back_withdraws_an_edit(original_row, run_segment):
    model_mask = read_mask(MASK_PATH)
    write_mask(MASK_PATH, EDITED_MASK)
    run_segment("in")
    write_mask(MASK_PATH, model_mask)
    assert run_segment("in")["a.png"] == original_row


def test_a_missed_disc_can_be_drawn(save_photo, run_segment):
    Image.new("RGB", (160, 120)).save("a.png")
    assert run_segment("a.png")["a.png"]["status"] == "no_disc"
    write_mask(MASK_PATH, EDITED_MASK)
    assert run_segment("a.png")["a.png"]["status"] == "corrected"
