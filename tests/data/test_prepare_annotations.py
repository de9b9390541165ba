import shutil

import nibabel
import numpy as np
import openpyxl
import pytest
from annotation_files import CUP_POINTS, DISC_POINTS, SHAPES, write_coco, write_contour, write_cvat, write_labelme
from photo_files import save_dicom, save_with_orientation
from PIL import Image
from prepare_workspace import MASK, assert_masks, get_column_values
from scipy.io import savemat
from synthetic_masks import draw_mask, draw_photo

from cupdisc.data import preparation
from cupdisc.data.dataset import load_split
from cupdisc.geometry import Box
from cupdisc.metrics.segmentation import compute_dice
from cupdisc.photos.masks import read_mask, write_mask


def test_annotations_of_each_format_beside_the_photos(workspace):
    for name in ("a", "b", "c", "sub/c", "d", "e"):
        workspace.save_photo(f"images/{name}.jpg")
    write_labelme(workspace.make_path("images/a.json"))
    write_coco(workspace.make_path("annotations/instances_default.json"), {"b.jpg": SHAPES, "sub/c.jpg": SHAPES})
    write_cvat(workspace.make_path("annotations.xml"), {"c.jpg": SHAPES})
    for structure, points in SHAPES:
        write_contour(workspace.make_path(f"contours/d_{structure}.txt"), points)
    savemat(workspace.make_path("images/e.mat"), {"mask": MASK})
    workspace.save_table("{}", "settings.json")
    items = workspace.prepare_items()
    assert len(items) == 6
    assert_masks(items)


def test_each_graders_file_and_a_disc_without_a_cup(workspace):
    workspace.save_photo("images/a.jpg")
    workspace.save_photo("images/b.jpg")
    write_coco(workspace.make_path("ann.json"), {"a.jpg": SHAPES, "b.jpg": SHAPES[:1]})
    write_cvat(workspace.make_path("bo/annotations.xml"), {"a.jpg": SHAPES})
    items = workspace.prepare_items()
    assert list(items["clinic/a"]["grader_labels"]) == ["ann", "bo"]
    assert get_column_values(items, "has_cup") == {"a": True, "b": False}
    items = workspace.prepare_items("--masks", workspace.make_path("ann.json"))
    assert "grader_labels" not in items["clinic/a"]


def test_a_mask_image_supersedes_the_outline_from_which_it_was_exported(workspace):
    workspace.save_pairs("a")
    write_labelme(workspace.make_path("images/a.json"), [("disc", DISC_POINTS + 5)])
    assert_masks(workspace.prepare_items())
    assert "annotations not used, as a mask image exists: 1" in workspace.capsys.readouterr().out


def test_a_contour_on_a_rotated_photo_requires_drawn_on(workspace):
    save_with_orientation(draw_photo(MASK), workspace.make_path("a.jpg"), 6)
    with Image.open(workspace.make_path("a.jpg")) as image:
        assert image.size == (72, 96)
    for structure, points in SHAPES:
        write_contour(workspace.make_path(f"a_{structure}.txt"), np.column_stack([points[:, 1], 96 - points[:, 0]]))
    assert "--drawn-on" in workspace.get_error_message()
    assert_masks(workspace.prepare_items("--drawn-on", "stored"))


@pytest.mark.parametrize("prefix", ["", "AGLAIA_GT_"])
def test_the_origa_repack_is_imported_once_with_its_official_split(workspace, prefix):
    for name in (f"{prefix}001", f"{prefix}002"):
        savemat(workspace.make_path(f"ORIGA/Semi-automatic-annotations/{name}.mat"), {"mask": MASK})
        workspace.save_photo(f"ORIGA/Images/{name}.jpg")
        for variant in ("_Cropped", "_Square"):
            workspace.save_photo(f"ORIGA/Images{variant}/{name}.jpg", MASK[:, :72])
            workspace.save_mask(f"ORIGA/Masks{variant}/{name}.png", mask=MASK[:, :72])
    workspace.save_mask(f"ORIGA/Masks/{prefix}001.png")
    table = "Eye,Filename,ExpCDR,Set,Glaucoma\nOD,001.jpg,0.7,A,0\nOS,002.jpg,0.6,B,1\n"
    workspace.save_table(table, "ORIGA/OrigaList.csv")
    items = workspace.prepare_items(dataset_format="origa")
    assert_masks(items)
    assert [(item["split"], item["eye"], item["glaucoma"]) for item in items.values()] == [
        ("training", "right", 0),
        ("test", "left", 1),
    ]


def test_papila_as_published(workspace):
    for name in ("RET002OD", "RET002OS", "RET004OD"):
        workspace.save_photo(f"FundusImages/{name}.jpg")
        workspace.save_photo(f"ExpertsSegmentations/ImagesWithContours/Opht_cont_{name}.jpg")
        for grader in ("exp1", "exp2"):
            for structure, points in SHAPES:
                path = workspace.make_path(f"ExpertsSegmentations/Contours/{name}_{structure}_{grader}.txt")
                write_contour(path, points)
    for eye, rows in {"od": [("#002", 47, 2), ("#004", 58, 1)], "os": [("#002", 47, 0)]}.items():
        workbook = openpyxl.Workbook()
        for row in [(None, "Age", "Diagnosis"), (None, "Age", "Diagnosis"), ("ID",), *rows]:
            workbook.active.append(row)
        workbook.save(workspace.make_path(f"ClinicalData/patient_data_{eye}.xlsx"))
    items = workspace.prepare_items("--validation", "0", dataset_format="papila")
    assert_masks(items)
    assert get_column_values(items, "glaucoma") == {"RET002OD": None, "RET002OS": 0, "RET004OD": 1}
    assert list(items["papila/RET002OD"]["grader_labels"]) == ["expert1", "expert2"]


def test_g1020_as_published_leaves_out_a_few_faulty_labels(workspace, monkeypatch):
    for number, shapes in enumerate([SHAPES, SHAPES[:1], [("cup", CUP_POINTS)]]):
        workspace.save_photo(f"Images/image_{number}.jpg")
        write_labelme(
            workspace.make_path(f"Images/image_{number}.json"),
            [*shapes, ("discLoc", [(15, 7), (57, 7), (57, 53), (15, 53)])],
            None,
        )
    assert "image_2.json: no shape is labelled `disc`" in workspace.get_error_message(dataset_format="g1020")
    monkeypatch.setattr(preparation, "_MAX_FAULTY_LABEL_FRACTION", 0.4)
    items = workspace.prepare_items(dataset_format="g1020")
    assert get_column_values(items, "has_cup") == {"image_0": True, "image_1": False}
    assert "left out, as its published label is faulty" in workspace.capsys.readouterr().out


@pytest.mark.parametrize("name", ["origa", "papila", "g1020"])
def test_the_publishers_files_agree_with_the_resized_copies(workspace, real_data, name):
    workspace.source = real_data / "published" / name.upper()
    items = workspace.prepare_items(dataset_format=name)
    assert len(items) == 2
    for key, item in items.items():
        for grader, path in item.get("grader_labels", {"": item["label"]}).items():
            with Image.open(real_data / name / "masks" / grader / f"{key.rpartition('/')[2]}.png") as copy:
                expected = np.array(copy)
                mask = np.array(Image.fromarray(read_mask(path)).resize(copy.size, Image.Resampling.NEAREST))
            assert min(compute_dice(mask > level, expected > level) for level in (0, 1)) > 0.95


def save_square_photo(workspace, name, centre):
    mask = draw_mask((240, 240), centre, (22, 25), (14, 8))
    workspace.save_photo(f"images/{name}.jpg", mask)
    return mask


def test_transposed_nifti_masks_are_put_on_the_disc(workspace):
    masks = {
        name: save_square_photo(workspace, name, centre) for name, centre in {"a": (60, 130), "b": (118, 122)}.items()
    }
    for name, mask in masks.items():  # rows first, as NumPy has them
        nibabel.save(nibabel.Nifti1Image(mask, np.eye(4)), workspace.make_path(f"masks/{name}.nii.gz"))
    items = workspace.prepare_items()
    for name, mask in masks.items():
        assert np.array_equal(read_mask(items[f"clinic/{name}"]["label"]), mask)
        nibabel.save(nibabel.Nifti1Image(mask.T, np.eye(4)), workspace.make_path(f"masks/{name}.nii.gz"))
    contents = workspace.read_contents()
    workspace.prepare_items()
    assert workspace.read_contents() == contents


@pytest.mark.parametrize(
    ("misplace", "cause"),
    [(np.transpose, "would if it were transposed"), (lambda mask: np.roll(mask, (-70, 120), (0, 1)), "which is at x")],
)
def test_a_mask_beside_the_disc_is_refused(workspace, misplace, cause):
    mask = misplace(save_square_photo(workspace, "a", (60, 130)))
    workspace.save_mask("masks/a.png", mask=mask)
    assert cause in workspace.get_error_message()
    assert_masks(workspace.prepare_items("--skip-disc-check"), mask)


def test_a_rare_mask_beside_the_detected_disc_is_listed(workspace, monkeypatch):
    monkeypatch.setattr(preparation, "_MAX_MISALIGNED_FRACTION", 0.5)
    for name, shift in {"a": (0, 0), "b": (-70, 120)}.items():
        mask = save_square_photo(workspace, name, (60, 130))
        workspace.save_mask(f"masks/{name}.png", mask=np.roll(mask, shift, (0, 1)))
    assert len(workspace.prepare_items()) == 2
    assert "b.png: it does not lie on the disc" in workspace.capsys.readouterr().out


def test_a_mask_of_a_mirrored_dicom_photo_follows_its_header(workspace):
    save_dicom(draw_photo(MASK), workspace.make_path("images/a.dcm"), PatientOrientation=["R", "F"])
    workspace.save_mask("masks/a.png")
    assert "--drawn-on" in workspace.get_error_message()
    assert_masks(workspace.prepare_items("--drawn-on", "stored"), MASK[:, ::-1])


def test_format_version_1_has_its_dicom_masks_on_the_stored_pixels(tmp_path):
    save_dicom(draw_photo(MASK), tmp_path / "a.dcm", PatientOrientation=["R", "F"])
    write_mask(tmp_path / "a.png", MASK)
    shutil.copy(tmp_path / "a.png", tmp_path / "original.png")
    (tmp_path / "dataset.json").write_text('{"format_version": 1, "test": [{"image": "a.dcm", "label": "a.png"}]}')
    (item,) = load_split(tmp_path, "test")
    assert Box.from_mask(read_mask(item["label"])) == (44, 12, 76, 48)
    assert (tmp_path / "a.png").read_bytes() == (tmp_path / "original.png").read_bytes()
