from pathlib import Path

import nibabel
import numpy as np
import pytest
from annotation_files import CUP_POINTS, DISC_POINTS, SHAPES, write_coco, write_contour, write_labelme
from photo_files import save_dicom
from PIL import ExifTags, Image
from synthetic_masks import draw_mask

from cupdisc.__main__ import main
from cupdisc.photos.masks import read_mask, write_mask
from cupdisc.results.table import read_table

MASK = draw_mask((160, 120), (55, 50), (26, 30), (16, 12))


def save_mask(name, values=(0, 1, 2), mask=MASK):
    Path("masks").mkdir(exist_ok=True)
    Image.fromarray(np.uint8(values)[mask]).save(f"masks/{name}")


def run_measure(*arguments):
    assert main(["measure", *arguments, "--out", "table"]) == 0
    return {row["file"]: row for row in read_table(Path("table/measurements.csv"))}


def test_masks_of_any_encoding_are_measured_without_photos(save_photo):
    save_mask("labels.png")
    save_mask("refuge.bmp", (255, 128, 0))
    save_mask("disc.png", (0, 255, 255))
    save_mask("blank.png", (0, 0, 0))
    Path("masks/broken.png").write_bytes(b"?")

    rows = run_measure("masks")

    for row in (rows["labels.png"], rows["refuge.bmp"]):
        assert (row["status"], row["vcdr"], row["eye"], row["overlay"]) == ("ok", "0.4", "", "")
        assert np.array_equal(read_mask(Path("table", row["mask"])), MASK)
    assert [rows["disc.png"][column] for column in ("status", "vcdr", "disc_height_px")] == ["review", "", "60"]
    assert (rows["blank.png"]["status"], rows["broken.png"]["status"]) == ("no_disc", "unreadable")
    assert "inverted" in run_measure("masks", "--encoding=0,128,255")["refuge.bmp"]["reason"]


def test_photos_are_matched_by_name(save_photo):
    save_dicom(Image.open(save_photo("photos/a.jpg")), "photos/b.dcm", ImageLaterality="R")
    save_photo("photos/wide.jpg", width=200)
    for name in ("a_mask.png", "b.png", "wide.png", "unpaired.png"):
        save_mask(name)

    rows = run_measure("masks", "--photos=photos")

    assert rows["a_mask.png"]["photo"] == "a.jpg" and Path("table", rows["a_mask.png"]["overlay"]).is_file()
    assert rows["b.png"]["eye"] == "right"
    assert rows["wide.png"]["status"] == "unreadable" and "200×120" in rows["wide.png"]["reason"]
    assert (rows["unpaired.png"]["status"], rows["unpaired.png"]["vcdr"]) == ("review", "0.4")


def test_segment_and_measure_write_the_same_table_but_never_share_a_directory(save_photo, run_segment):
    save_photo("in/a.jpg")
    row = run_segment("in")["a.jpg"]
    measured_row = run_measure("out/masks", "--photos=in")["a.jpg.png"]
    assert list(measured_row) == list(row) and row["photo"] == "a.jpg"
    assert all(
        measured_row[column] == row[column] for column in row.keys() - {"file", "mask", "overlay", "content_hash"}
    )
    assert main(["measure", "out/masks", "--out", "out"]) == 1


def test_disc_and_cup_files_are_joined_and_a_second_disc_is_flagged(save_photo):
    save_mask("a_disc.png", (0, 255, 255))
    save_mask("a_cup.png", (0, 0, 255))
    save_mask("two.png", mask=MASK + np.roll(MASK, 70, axis=1))
    rows = run_measure("masks")
    assert list(rows) == ["a_disc.png", "two.png"]
    assert (rows["a_disc.png"]["status"], rows["a_disc.png"]["vcdr"]) == ("ok", "0.4")
    assert rows["two.png"]["status"] == "review" and "second disc" in rows["two.png"]["reason"]
    save_photo("photos/a.jpg")
    row = run_measure("masks", "--photos=photos")["a_disc.png"]
    assert (row["photo"], row["vcdr"]) == ("a.jpg", "0.4")


def test_annotations_give_one_row_for_each_image_and_grader(save_photo):
    Path("masks").mkdir()
    write_coco(Path("masks/coco.json"), {"a.jpg": SHAPES, "b.jpg": SHAPES})
    for grader in ("exp1", "exp2"):
        write_contour(Path(f"masks/c_disc_{grader}.txt"), DISC_POINTS)
        write_contour(Path(f"masks/c_cup_{grader}.txt"), CUP_POINTS)
    write_labelme(Path("masks/d.json"))
    expected_names = ["c_disc_exp1.txt", "c_disc_exp2.txt", "coco.json/a.jpg", "coco.json/b.jpg", "d.json"]
    assert list(run_measure("masks")) == expected_names

    for name in "abcd":
        Image.new("RGB", (96, 72), "brown").save(f"masks/{name}.jpg")
    rows = run_measure("masks", "--photos=masks")
    assert list(rows) == expected_names and [row["photo"][0] for row in rows.values()] == list("ccabd")
    assert [float(row["vcdr"]) for row in rows.values()] == pytest.approx([14 / 36] * 5, abs=0.03)


def test_a_nifti_gives_its_scale_and_square_pixels(save_photo):
    Path("masks").mkdir()
    for name, mask, spacing in (("a", MASK, (0.03, 0.03)), ("b", MASK[::2], (0.03, 0.06)), ("c", MASK, (1, 1))):
        nibabel.save(nibabel.Nifti1Image(mask.T, np.diag([*spacing, 1, 1])), f"masks/{name}.nii.gz")
    rows = run_measure("masks").values()
    assert [(row["status"], row["disc_height_px"], row["disc_height_mm"]) for row in rows] == [
        *[("ok", "60", "1.8")] * 2,
        ("ok", "60", ""),
    ]


def test_a_mask_of_a_mirrored_dicom_needs_to_say_how_it_was_drawn(save_photo):
    save_dicom(Image.open(save_photo("a.png")), "a.dcm", PatientOrientation=["R", "F"])
    save_mask("a.png")
    assert "--drawn-on" in run_measure("masks", "--photos=a.dcm")["a.png"]["reason"]
    assert run_measure("masks", "--photos=a.dcm", "--drawn-on=stored")["a.png"]["disc_x"] == "105.0"


def test_an_outline_without_a_size_on_a_rotated_photo_needs_to_say_how_it_was_drawn(save_photo):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    save_photo("photos/a.jpg", exif=exif)
    write_labelme(Path("a.json"), size=None)
    assert "--drawn-on" in run_measure("a.json", "--photos=photos")["a.json"]["reason"]
    for drawn_on, expected_x in (("displayed", 36), ("stored", 90)):
        row = run_measure("a.json", "--photos=photos", f"--drawn-on={drawn_on}")["a.json"]
        assert float(row["disc_x"]) == pytest.approx(expected_x, abs=1)


def test_an_edit_of_one_graders_mask_leaves_the_others(save_photo):
    save_photo("photos/a.jpg")
    save_mask("a_exp1.png")
    save_mask("a_exp2.png", mask=np.roll(MASK, 1))
    run_measure("masks", "--photos=photos")
    write_mask("table/masks/a_exp1.png.png", draw_mask((160, 120), (55, 50), (26, 30), (16, 24)))
    assert [row["vcdr"] for row in run_measure("masks", "--photos=photos").values()] == ["0.8", "0.4"]
