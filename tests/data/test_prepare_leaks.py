import json
from collections import defaultdict

import numpy as np
import pytest
from photo_files import save_dicom
from PIL import Image
from prepare_workspace import MASK, get_column_values
from synthetic_masks import draw_photo

from cupdisc.data.dataset import load_split
from cupdisc.data.patients import infer_patient_ids
from cupdisc.data.unlabelled import load_unlabelled_items
from cupdisc.photos.masks import read_mask, write_mask

PATIENTS = range(1001, 1009)


def assert_patients_are_whole(items, get_patient):
    splits = defaultdict(set)
    for name, item in items.items():
        splits[get_patient(name)].add(item["split"])
    assert {tuple(patient_splits) for patient_splits in splits.values()} == {("training",), ("validation",)}


def prepare_camera(workspace, camera, *options, has_table=True):
    workspace.source = workspace.source.parent / camera
    names = [f"{camera * has_table}{patient}" for patient in PATIENTS]
    workspace.save_pairs(*names)
    if has_table:
        workspace.save_table("file,MRN\n" + "".join(f"{name},00{name[-4:]}\n" for name in names))
    return workspace.prepare_items("--validation", "0.5", "--skip-disc-check", *options)


def edit_datalist(workspace, edit):
    path = workspace.output_directory / "dataset.json"
    datalist = json.loads(path.read_text())
    edit(datalist)
    path.write_text(json.dumps(datalist))


def downgrade_to_0_3_0(workspace):
    def remove_new_keys(datalist):
        datalist["format_version"] = 1
        for item in datalist["training"] + datalist["validation"]:
            item.pop("cohort", None)
            del item["photo_hash"]

    edit_datalist(workspace, remove_new_keys)
    (workspace.output_directory / "imported.json").unlink()


@pytest.mark.parametrize("has_table", [True, False])
def test_a_patient_stays_in_one_split_across_cameras(workspace, has_table):
    prepare_camera(workspace, "canon", has_table=has_table)
    assert_patients_are_whole(prepare_camera(workspace, "zeiss", has_table=has_table), lambda name: name[-4:])


def test_another_clinic_with_the_same_ids_needs_its_own_cohort(workspace):
    prepare_camera(workspace, "canon")
    with pytest.raises(AssertionError, match="give this set its own --cohort"):
        prepare_camera(workspace, "other", "--split", "test")
    prepare_camera(workspace, "other", "--split", "test", "--cohort", "other")
    assert list(get_column_values(workspace.prepare_items(), "split").values()).count("test") == 8


def test_the_leak_in_a_dataset_of_0_3_0_is_reported_and_repaired(workspace, caplog):
    prepare_camera(workspace, "canon")
    prepare_camera(workspace, "zeiss", "--cohort", "separate")

    def swap_zeiss_splits(datalist):
        training, validation = datalist["training"], datalist["validation"]
        leaked = next(item for item in training if item["source"] == "canon")["patient"][-4:]
        datalist["training"] = [item for item in training + validation if item["source"] == "zeiss" or item in training]
        datalist["validation"] = [item for item in datalist["training"] if item["patient"] == f"zeiss/{leaked}"]
        datalist["training"].remove(datalist["validation"][0])
        datalist["training"] += [item for item in validation if item["source"] == "canon"]

    edit_datalist(workspace, swap_zeiss_splits)
    downgrade_to_0_3_0(workspace)
    assert len(load_split(workspace.output_directory, "validation")) == 1
    assert "1 validation photos" in caplog.text
    assert set(get_column_values(workspace.prepare_items(), "split").values()) == {"training"}


@pytest.mark.parametrize("header", ["MRN", "pid", "Patient No.", "Pat_ID", "Subject #", "Case ID"])
def test_usual_patient_headers(workspace, header):
    workspace.save_pairs("a", "b")
    workspace.save_table(f"file,{header}\na,7\nb,007\n")
    assert set(get_column_values(workspace.prepare_items(), "patient").values()) == {"clinic/7"}


def test_an_unknown_column_that_repeats_like_patient_ids_must_be_named(workspace):
    workspace.save_pairs(*"abcdef")
    rows = "".join(f"{name},{60 + index // 2},K{index // 2}\n" for index, name in enumerate("abcdef"))
    workspace.save_table("file,age,Kennung\n" + rows, "list.csv")
    assert 'give --patient-column "Kennung"' in workspace.get_error_message()
    assert "no label table has ids under 'x'" in workspace.get_error_message("--patient-column", "x")
    items = workspace.prepare_items("--patient-column", "Kennung")
    assert_patients_are_whole(items, lambda name: "abcdef".index(name[-1]) // 2)
    assert workspace.prepare_items() == items


def test_drishtis_own_table_and_a_patient_in_both_of_its_splits(workspace):
    for directory, number in [("Training", 1), ("Training", 2), ("Test", 3)]:
        workspace.save_photo(f"{directory}/drishtiGS_00{number}.png")
        workspace.save_mask(f"{directory}/drishtiGS_00{number}_ODsegSoftmap.png", [0, 255, 255])
        workspace.save_mask(f"{directory}/drishtiGS_00{number}_cupsegSoftmap.png", [0, 0, 255])
    workspace.save_table(
        "Diagnoses\n,Drishti-GS File,Patient ID,Marking 1,Total\n,drishtiGS_001',77,1,Glaucomatous\n"
        ",drishtiGS_002',88,-1,Normal\n,drishtiGS_003',88,-1,Normal\n"
    )
    items = workspace.prepare_items(dataset_format="drishti")
    assert [(item["patient"], item["glaucoma"], item["split"]) for item in items.values()] == [
        ("drishti/77", 1, "training"),
        ("drishti/88", 0, "test"),
    ]
    assert len(workspace.prepare_items("--patient-column", "none", dataset_format="drishti")) == 3


@pytest.mark.parametrize(
    ("names", "expected_ids"),
    [
        (["P1_OD_1", "v2/P1-os", "p2 left", "RET003OS", "color"], ["p1", "p1", "p2", "ret003", None]),
        (["OD_007", "OS_7", "IMG_L_1", "IMG_R_2"], ["7", "7", "img_1", "img_2"]),
        (["2024_OD_a", "2024_OS_a", "2024_OD_b"], ["2024_a", "2024_a", "2024_b"]),
        (["ann/od", "ann/os", "a_jpg.rf.0f", "a_jpg.rf.1e"], ["ann", "ann", "a", "a"]),
        ([f"site/p{n}/20240101_OD" for n in range(5)], [f"p{n}" for n in range(5)]),
        ([f"visit{n}/p{m}_OD" for n in range(5) for m in (1, 2)], ["p1", "p2"] * 5),
        ([f"2024-01-0{n}/p{n}_OD" for n in range(1, 6)], [f"p{n}" for n in range(1, 6)]),
        (["site1/a", "site1/b", "site2/c"], [None] * 3),
    ],
)
def test_patients_are_inferred_from_names(names, expected_ids):
    assert infer_patient_ids(names) == expected_ids


def test_dicom_patient_ids_are_read_only_on_request(workspace):
    for seed, name in enumerate("ab"):
        save_dicom(draw_photo(MASK, seed), workspace.make_path(f"images/{name}.dcm"), PatientID="K77")
        workspace.save_mask(f"masks/{name}.png")
    assert get_column_values(workspace.prepare_items(), "patient") == {"a": "clinic/a", "b": "clinic/b"}
    items = workspace.prepare_items("--patient-column", "dicom")
    assert {(item["patient"], item["split"]) for item in items.values()} == {("clinic/k77", "training")}
    workspace.save_pairs("c")
    assert "c.jpg: has no DICOM Patient ID" in workspace.get_error_message()


def test_both_eyes_stay_together_without_a_table(workspace):
    workspace.save_pairs(*(f"{patient}_{eye}" for patient in PATIENTS[:4] for eye in ("OD", "OS")))
    assert_patients_are_whole(workspace.prepare_items("--validation", "0.5"), lambda name: name[:-3])


def test_a_resized_and_mirrored_copy_cannot_be_in_two_splits(workspace):
    workspace.save_pairs("train/a")
    workspace.save_mask("masks/test/b.png", mask=MASK.repeat(2, 0).repeat(2, 1)[:, ::-1])
    with Image.open(workspace.make_path("images/train/a.jpg")) as image:
        copy = image.resize((192, 144)).transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    copy.save(workspace.make_path("images/test/b.jpg"), quality=90)
    assert "the same photo would be in two splits" in workspace.get_error_message()


def test_a_resized_copy_of_a_labelled_photo_is_not_taught(workspace):
    workspace.save_pairs("a")
    workspace.prepare_items("--split", "test")
    workspace.save_photo("../unlabelled/new.jpg")
    with Image.open(workspace.make_path("images/a.jpg")) as image:
        image.resize((192, 144)).save(workspace.make_path("../unlabelled/copy.png"))
    directory = workspace.source.parent
    (item,) = load_unlabelled_items([directory / "unlabelled"], workspace.output_directory, directory / "taught")
    assert item["image"].endswith("new.jpg")


@pytest.mark.parametrize("is_from_0_3_0", [False, True])
def test_a_repeat_without_the_table_keeps_its_values(workspace, is_from_0_3_0):
    workspace.save_pairs("a", "b")
    workspace.save_table("id,patient,glaucoma,eye\na,7,1,OS\nb,7,0,OD\n", "../table.csv")
    first = workspace.prepare_items("--labels", workspace.make_path("../table.csv"))
    if is_from_0_3_0:
        downgrade_to_0_3_0(workspace)
    assert workspace.prepare_items() == first
    workspace.save_pairs("c")
    assert "c.jpg: the other patients of clinic come from a table" in workspace.get_error_message()


def test_a_later_table_adds_changes_and_clears_values(workspace):
    workspace.save_pairs("a", "b")
    workspace.save_table("id,glaucoma\na,1\nb,1\n")
    workspace.prepare_items()
    workspace.save_table("id,glaucoma\na,0\nb,\n")
    workspace.save_table('id,Fovea_X,Fovea_Y\na,"70,5",30\nb,0,0\n', "../fovea.csv")
    tables = ["--labels", workspace.make_path("labels.csv"), "--labels", workspace.make_path("../fovea.csv")]
    items = workspace.prepare_items(*tables)
    assert [(item.get("glaucoma"), item.get("fovea")) for _, item in sorted(items.items())] == [
        (0, [70.5, 30]),
        (None, None),
    ]
    workspace.save_table("id,fovea_x,fovea_y\na,700,30\n", "../fovea.csv")
    assert "is 96×72, but the label table puts its fovea at x 700" in workspace.get_error_message(*tables)


def test_edits_to_the_datalist_survive_a_repeat(workspace):
    workspace.save_pairs("a", "b")
    workspace.save_table("id,glaucoma\na,1\nb,1\n")
    workspace.prepare_items("--validation", "0")
    edits = {"glaucoma": 0, "camera": "zeiss", "note": "checked"}
    edit_datalist(workspace, lambda datalist: datalist.update(training=[datalist["training"][0] | edits]))
    (item,) = workspace.prepare_items().values()
    assert item.items() >= edits.items()


def test_a_label_edited_in_the_dataset_is_never_overwritten_unasked(workspace):
    workspace.save_pairs("a")
    label = workspace.prepare_items()["clinic/a"]["label"]
    edited, redrawn = np.roll(MASK, 1, 0), np.roll(MASK, 2, 0)
    write_mask(label, edited)
    workspace.prepare_items()
    assert np.array_equal(read_mask(label), edited)
    workspace.save_mask("masks/a.png", mask=redrawn)
    assert "were both edited; give --prefer" in workspace.get_error_message()
    workspace.prepare_items("--prefer", "dataset")
    workspace.prepare_items()
    assert np.array_equal(read_mask(label), edited)
    downgrade_to_0_3_0(workspace)
    assert "a.png: it differs from" in workspace.get_error_message()
    workspace.prepare_items("--prefer", "source")
    assert np.array_equal(read_mask(label), redrawn)
