import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image
from prepare_workspace import CUP, CUPDISC_ENCODING, DISC, MASK, REFUGE, RIM, assert_masks, get_column_values
from synthetic_masks import draw_mask

from cupdisc.data import error_collector
from cupdisc.data.dataset import load_split
from cupdisc.photos.masks import read_mask


def test_refuge(workspace):
    from monai.data import load_decathlon_datalist

    for directory, name in [
        ("Glaucoma", "g0001"),
        ("Non-Glaucoma", "n0001"),
        ("V", "V0001"),
        ("V", "V0002"),
        ("T", "T0001"),
    ]:
        workspace.save_photo(f"REFUGE/{directory}/{name}.jpg")
        workspace.save_mask(f"Annotation/Disc_Cup_Masks/{name}.bmp", REFUGE)
    workspace.save_photo("Annotation/Disc_Cup_Fovea_Illustration/g0001.jpg")
    workspace.save_table("id,split,glaucoma\nV0001,validation,1\nV0002,validation,0\n")
    items = workspace.prepare_items(dataset_format="refuge")
    assert_masks(items)
    assert sorted((item["camera"], item["split"]) for item in items.values()) == [
        ("refuge_canon", "test"),
        ("refuge_canon", "training"),
        ("refuge_canon", "validation"),
        ("refuge_zeiss", "training"),
        ("refuge_zeiss", "validation"),
    ]
    assert {item["grader_group"] for item in items.values()} == {"refuge"}
    diagnoses = {item["patient"][7:]: item.get("glaucoma") for item in items.values()}
    assert diagnoses == {"g0001": 1, "n0001": 0, "v0001": 1, "v0002": 0, "t0001": None}
    (test,) = load_decathlon_datalist(workspace.output_directory / "dataset.json", data_list_key="test")
    assert Path(test["image"]).read_bytes() == workspace.make_path("REFUGE/T/T0001.jpg").read_bytes()


def test_drishti_counts_three_of_four_experts(workspace):
    for directory, name in [("Training", "drishtiGS_002"), ("Test", "drishtiGS_001")]:
        workspace.save_photo(f"{directory}/Images/{name}.png")
        workspace.save_mask(f"{directory}/GT/{name}/SoftMap/{name}_ODsegSoftmap.png", [0, 191, 255])
        workspace.save_mask(f"{directory}/GT/{name}/SoftMap/{name}_cupsegSoftmap.png", [0, 128, 191])
    items = workspace.prepare_items(dataset_format="drishti")
    assert_masks(items)
    assert get_column_values(items, "split") == {"Training/drishtiGS_002": "training", "Test/drishtiGS_001": "test"}
    next(workspace.source.rglob("*001_cupseg*")).unlink()
    assert "drishtiGS_001.png: has no cup mask" in workspace.get_error_message(dataset_format="drishti")


def test_origa_with_ids_that_a_spreadsheet_shortened(workspace):
    workspace.save_pairs("001", "002")
    workspace.save_table("Eye;Filename;Glaucoma\nOD;1;1\nOS;002.jpg;0\n")
    items = workspace.prepare_items(dataset_format="origa")
    assert_masks(items)
    assert get_column_values(items, "eye") == {"001": "right", "002": "left"}


def save_grey_palette_mask(path, mask):
    image = Image.fromarray(mask)
    image.putpalette([0, 0, 0, 128, 128, 128, 255, 255, 255])
    image.save(path)


def test_papila_keeps_both_graders_and_reads_patients_from_names(workspace):
    small, large = (draw_mask((96, 72), (48, 36), (size, size), (size - 10, size - 10)) for size in (18, 26))
    for name in ("RET002OD", "RET002OS", "RET004OD"):
        workspace.save_photo(f"images/{name}.webp")
        save_grey_palette_mask(workspace.make_path(f"masks/expert1/{name}.png"), small)
        save_grey_palette_mask(workspace.make_path(f"masks/expert2/{name}.png"), large)
    workspace.save_table("id,split,glaucoma\nRET002OD,train,suspect\nRET002OS,train,0\nRET004OD,test,1\n")
    items = workspace.prepare_items(dataset_format="papila")
    assert [(item["patient"], item["eye"], item["split"], item.get("glaucoma")) for item in items.values()] == [
        ("papila/ret002", "right", "training", None),
        ("papila/ret002", "left", "training", 0),
        ("papila/ret004", "right", "test", 1),
    ]
    moved = workspace.output_directory.rename(workspace.output_directory.with_name("moved"))
    (item,) = load_split(moved, "test")
    assert (item["grader_group"], list(item["grader_labels"])) == ("papila", ["expert1", "expert2"])
    assert np.array_equal(read_mask(item["grader_labels"]["expert1"]), small)
    assert np.array_equal(read_mask(item["grader_labels"]["expert2"]), large)
    label = read_mask(item["label"])
    assert np.count_nonzero(label) == pytest.approx(np.pi * 22**2, rel=0.03)
    assert np.count_nonzero(label == 2) == pytest.approx(np.pi * 12**2, rel=0.03)


def test_g1020_has_disc_only_labels_no_diagnoses_and_no_validation_split(workspace):
    for number in range(6):
        workspace.save_photo(f"images/image_{number}.webp")
        save_grey_palette_mask(workspace.make_path(f"masks/image_{number}.png"), MASK.clip(max=2 if number else 1))
    workspace.save_table("id,glaucoma\nimage_0,1\nimage_1,0\n")
    items = workspace.prepare_items("--validation", "0.5", dataset_format="g1020")
    assert [item["has_cup"] for item in items.values()] == [False, *[True] * 5]
    assert {(item["split"], item.get("glaucoma"), item["grader_group"]) for item in items.values()} == {
        ("training", None, "g1020")
    }
    assert {item["split"] for item in workspace.prepare_items("--split", "test", dataset_format="g1020").values()} == {
        "test"
    }


def test_a_users_graders_may_differ_in_encoding_layout_and_coverage(workspace):
    for name in "abc":
        workspace.save_photo(f"images/{name}.jpg")
        workspace.save_mask(f"masks/Ann/{name}.png", [255, 128, 128] if name == "b" else REFUGE)
    for name in "ab":
        workspace.save_mask(f"masks/Bo/disc/{name}.png", DISC)
        workspace.save_mask(f"masks/Bo/cup/{name}.png", CUP)
    items = workspace.prepare_items()
    assert_masks(items)
    assert [list(items[f"clinic/{name}"]["grader_labels"]) for name in "abc"] == [["ann", "bo"], ["ann", "bo"], ["ann"]]
    assert "graders: ann, bo" in workspace.capsys.readouterr().out
    workspace.save_mask("masks/a.png", REFUGE)
    assert "a.jpg: has several masks" in workspace.get_error_message()


def test_graders_outlines_that_do_not_overlap(workspace):
    workspace.save_photo("images/a.jpg")
    disc = draw_mask((96, 72), (36, 36), (24, 24), None)
    for grader, column in [("ann", 24), ("bo", 48)]:
        workspace.save_mask(f"masks/{grader}/a.png", mask=disc + draw_mask((96, 72), (column, 36), (6, 6), None))
    assert not workspace.prepare_items()["clinic/a"]["has_cup"]
    workspace.save_mask("masks/bo/a.png", mask=draw_mask((96, 72), (80, 36), (10, 10), (4, 4)))
    assert "a.jpg: the discs of the graders ann, bo do not overlap" in workspace.get_error_message()


def test_the_grader_group_is_the_set_name_unless_an_option_has_set_it(workspace):
    workspace.save_pairs("a")
    assert workspace.prepare_items()["clinic/a"]["grader_group"] == "clinic"
    assert workspace.prepare_items("--grader-group", "REFUGE")["clinic/a"]["grader_group"] == "refuge"
    workspace.save_pairs("b")
    assert get_column_values(workspace.prepare_items(), "grader_group") == {"a": "refuge", "b": "refuge"}


def test_rimone_dl(workspace):
    for directory, name in [("training_set/glaucoma", "r1_Im069"), ("test_set/normal", "r2_Im001")]:
        workspace.save_photo(f"{directory}/{name}.png")
        workspace.save_mask(f"reference/{name}-1-Disc-T.png", DISC)
        workspace.save_mask(f"reference/{name}-1-Cup-T.png", CUP)
    items = workspace.prepare_items(dataset_format="rimone")
    assert_masks(items)
    assert {(item["split"], item["glaucoma"]) for item in items.values()} == {("training", 1), ("test", 0)}


@pytest.mark.parametrize("stored_mask", [MASK, np.hstack([MASK, 0 * MASK])], ids=["half", "whole"])
def test_rimone_stereo_keeps_the_left_half(workspace, stored_mask):
    workspace.save_photo("Stereo Images/G-1-L.jpg", np.hstack([MASK, MASK]))
    workspace.save_mask("Average_masks/G-1-L-Disc-Avg.png", DISC, stored_mask)
    workspace.save_mask("Average_masks/G-1-L-Cup-Avg.png", CUP, stored_mask)
    workspace.save_mask("Expert1_masks/G-1-L-1-Cup-exp1.png", DISC, stored_mask)
    items = workspace.prepare_items(dataset_format="rimone")
    assert_masks(items)
    (item,) = items.values()
    with Image.open(item["image"]) as half, Image.open(workspace.make_path("Stereo Images/G-1-L.jpg")) as pair:
        assert np.array_equal(half, np.array(pair)[:, :96])
    assert (item["eye"], item["glaucoma"], item["patient"]) == ("left", 1, "rimone/g-1")


@pytest.mark.parametrize(
    ("photo", "masks"),
    [
        ("Photos/Œil 1.v2.JPG", {"Ground Truth/œil 1.v2.png": REFUGE}),
        ("images/a_OD.jpg", {"masks/a_OD.png": CUPDISC_ENCODING}),
        ("images/a.jpg", {"masks/a.jpg.png": CUPDISC_ENCODING}),
        ("a.jpg", {"a_mask.png": CUPDISC_ENCODING}),
        ("a.jpg", {"a_disc.png": DISC, "a_cup.png": CUP}),
        ("images/a.jpg", {"masks/a_OD.png": DISC, "masks/a_OC.png": CUP}),
        ("images/a.jpg", {"disc/a.png": RIM, "cup/a.png": CUP}),
        ("images/a.jpg", {"masks/OD/a.png": [255, 0, 0], "masks/OC/a.png": [0, 0, 1]}),
    ],
)
def test_a_users_own_layout(workspace, photo, masks):
    workspace.save_photo(photo, format="JPEG")
    for name, values in masks.items():
        workspace.save_mask(name, values)
    for junk_name in ("images/._a.jpg", ".DS_Store", "~$labels.xlsx", "notes.csv"):
        workspace.save_table("litter", junk_name)
    items = workspace.prepare_items()
    assert_masks(items)
    assert [item["has_cup"] for item in items.values()] == [True]


def test_masks_elsewhere_and_disc_only(workspace):
    workspace.source /= "photos"
    workspace.save_photo("a.jpg")
    workspace.save_mask("../drawn/a.png", DISC)
    items = workspace.prepare_items("--masks", workspace.source.parent / "drawn", "--split", "test")
    assert_masks(items, MASK > 0)
    assert (items["clinic/a"]["has_cup"], items["clinic/a"]["split"]) == (False, "test")


def test_a_users_split_is_kept_and_equal_names_stay_apart(workspace):
    masks = {"train": MASK, "val": MASK[::-1], "test": MASK[:, ::-1]}
    for directory, mask in masks.items():
        workspace.save_photo(f"{directory}/images/a.jpg", mask)
        workspace.save_mask(f"{directory}/masks/a.png", mask=mask)
    items = workspace.prepare_items()
    assert get_column_values(items, "split") == {"train/a": "training", "val/a": "validation", "test/a": "test"}
    for directory, mask in masks.items():
        assert np.array_equal(read_mask(items[f"clinic/{directory}/a"]["label"]), mask)
    workspace.save_table("id,glaucoma\na,1\n")
    assert "line 2: 'a' could be" in workspace.get_error_message()
    workspace.save_table("file,glaucoma\nC:\\study\\val\\images\\a.jpg,1\n")
    assert get_column_values(workspace.prepare_items(), "glaucoma") == {"train/a": None, "val/a": 1, "test/a": None}


def test_a_directory_is_a_diagnosis_only_beside_its_opposite(workspace):
    workspace.save_pairs("glaucoma/a")
    assert get_column_values(workspace.prepare_items(), "glaucoma") == {"glaucoma/a": None}
    workspace.save_pairs("normal/a")
    assert get_column_values(workspace.prepare_items(), "glaucoma") == {"glaucoma/a": 1, "normal/a": 0}


def test_every_bad_file_is_reported_at_once(workspace, monkeypatch):
    workspace.save_pairs("a", "b", "c", "cut", "empty", "small", "inverted", "swapped", "ring", "twice", values=REFUGE)
    workspace.save_photo("images/alone.jpg")
    workspace.save_mask("masks/stray.png")
    workspace.save_mask("masks/twice.bmp", REFUGE)
    workspace.make_path("images/cut.jpg").write_bytes(workspace.make_path("images/cut.jpg").read_bytes()[:900])
    workspace.save_mask("masks/empty.png", [255, 255, 255])
    workspace.save_mask("masks/small.png", REFUGE, MASK[:60])
    workspace.save_mask("masks/inverted.png", [0, 128, 255])
    workspace.save_mask("masks/swapped.png", [255, 0, 128])
    workspace.save_mask("masks/ring.png", RIM)
    message = workspace.get_error_message()
    for line in [
        "9 problems",
        "alone.jpg: has no mask",
        "stray.png: has no photo",
        "twice.jpg: has several masks",
        "cut.jpg: the file is truncated",
        "empty.png: is empty",
        "small.png: is 96×60, but",
        "inverted.png: its encoding looks like 0,128,255",
        "swapped.png: its encoding looks like 255,0,128",
        "ring.png: the disc is a ring",
    ]:
        assert line in message
    monkeypatch.setattr(error_collector, "MAX_REPORTED_ERRORS", 2)
    assert workspace.get_error_message().endswith("and 7 more\n")


def test_a_disc_without_a_cup_needs_the_encoding_named(workspace):
    workspace.save_pairs("a", "b")
    workspace.save_pairs("flat", values=[0, 1, 1])
    assert "flat.png: its encoding looks like 0,1," in workspace.get_error_message()
    assert workspace.prepare_items("--encoding", "0,1,2")["clinic/flat"]["has_cup"]


def save_rotated_photo(workspace, orientation, stored):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    workspace.save_photo("images/a.jpg", stored, exif=exif)


@pytest.mark.parametrize("stored_mask", [MASK, np.rot90(MASK)], ids=["displayed", "stored"])
def test_the_mask_size_determines_its_orientation_for_a_rotated_photo(workspace, stored_mask):
    save_rotated_photo(workspace, 6, np.rot90(MASK))
    workspace.save_mask("masks/a.png", mask=stored_mask)
    assert_masks(workspace.prepare_items())


def test_a_180_degree_rotation_requires_drawn_on(workspace):
    save_rotated_photo(workspace, 3, np.rot90(MASK, 2))
    workspace.save_mask("masks/a.png", mask=np.rot90(MASK, 2))
    assert "--drawn-on" in workspace.get_error_message()
    assert_masks(workspace.prepare_items("--drawn-on", "stored"))
    assert_masks(workspace.prepare_items("--drawn-on", "displayed", "--skip-disc-check"), np.rot90(MASK, 2))


def test_patients_and_copies_stay_in_one_split(workspace):
    workspace.save_pairs(*"abcde")
    shutil.copy(workspace.make_path("images/c.jpg"), workspace.make_path("images/d.jpg"))
    workspace.save_table("id,patient\na,001\nb,1\nc,2\nd,3\ne,3\n", "../table.csv")
    splits = get_column_values(workspace.prepare_items("--labels", workspace.make_path("../table.csv")), "split")
    assert splits["a"] == splits["b"] != splits["c"] == splits["d"] == splits["e"]


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("id,patient,split\na,1,train\nb,1,test\n", "the same patient would be in two splits"),
        ("id,patient\na,1\nb,\n", "b.jpg: the label table gives no patient"),
        ("id,glaucoma\na,1\nA.jpg,0\n", "line 3: glaucoma is 0 here, but 1 by"),
        ("id,glaucoma\nx,1\n", "nor any later row names one of the photos"),
        ("photo number,ill\na,1\n", "no rows under a header"),
    ],
)
def test_a_table_inconsistent_with_the_photos_is_refused(workspace, table, cause):
    workspace.save_pairs("a", "b")
    workspace.save_table(table)
    assert cause in workspace.get_error_message()


def test_a_photo_may_be_listed_again_in_a_second_table(workspace):
    workspace.save_pairs("a", "b")
    workspace.save_table("id,patient\na,1\nb,2\n")
    workspace.save_table("id,eye\na,left\nc,right\n", "eyes.csv")
    assert get_column_values(workspace.prepare_items(), "eye") == {"a": "left", "b": None}
    notes = workspace.capsys.readouterr().out
    assert "rows that name no photo: 1" in notes


def test_calls_are_cumulative_and_idempotent(workspace):
    workspace.save_pairs(*"abcdefgh")
    first = workspace.prepare_items("--seed", "3", "--validation", "0.5")
    contents = workspace.read_contents()
    assert list(get_column_values(first, "split").values()).count("validation") == 4
    assert workspace.prepare_items() == first
    assert workspace.read_contents() == contents
    workspace.save_pairs(*"ijkl")
    workspace.save_mask("masks/a.png", mask=MASK[::-1])
    assert workspace.prepare_items().items() > first.items()
    assert np.array_equal(read_mask(first["clinic/a"]["label"]), MASK[::-1])

    assert "the same photo would be in two splits" in workspace.get_error_message("--name", "again", "--split", "test")
    workspace.source = workspace.source.parent / "elsewhere" / "clinic"
    workspace.save_pairs("a")
    assert "holds another photo of this name" in workspace.get_error_message()
    assert len(workspace.prepare_items("--name", "second")) == 13


def test_a_full_disk_leaves_the_dataset_as_it_was(workspace, monkeypatch):
    workspace.save_pairs("a")
    workspace.prepare_items()
    workspace.save_pairs("b", "c")
    workspace.save_mask("masks/a.png", mask=MASK[::-1])
    copy = shutil.copyfile

    def copy_until_full(photo, output_path):
        if photo.stem == "c":
            raise OSError(28, "No space left on device")
        copy(photo, output_path)

    monkeypatch.setattr(shutil, "copyfile", copy_until_full)
    assert "No space left" in workspace.get_error_message()


def test_a_dataset_inside_the_source_is_not_read(workspace):
    workspace.save_pairs("a")
    workspace.output_directory = workspace.source / "prepared"
    assert workspace.prepare_items() == workspace.prepare_items()
    workspace.output_directory = workspace.source
    assert "give another --out" in workspace.get_error_message()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--validation", "12"], "fraction"),
        (["--name", "../up"], "cannot name a set"),
        (["--encoding", "x"], "not a mask encoding"),
        (["--masks", "nowhere"], "not a directory"),
        (["--labels", "nowhere.csv"], "nowhere.csv"),
    ],
)
def test_a_bad_option_is_refused(workspace, options, cause):
    workspace.save_pairs("a")
    assert cause in workspace.get_error_message(*options)


def test_real_disc_only_masks(workspace, real_data):
    workspace.source = real_data / "drions"
    items = workspace.prepare_items()
    assert list(get_column_values(items, "split").values()).count("validation") == 13
    with Image.open(workspace.source / "masks" / "image_001.png") as mask:
        assert np.array_equal(read_mask(items["drions/image_001"]["label"]), np.array(mask) > 0)
