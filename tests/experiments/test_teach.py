import shutil

import numpy as np
import pytest
import torch
from colour_models import draw_flat_photo, draw_ramp_photo, edit_config, make_colour_bundle, make_convention_bundle
from PIL import Image
from synthetic_masks import draw_mask

from cupdisc.__main__ import main
from cupdisc.data.dataset import load_split
from cupdisc.measurement.measures import compute_vcdr
from cupdisc.metrics.segmentation import compute_iou
from cupdisc.photos.masks import CUP, read_mask, write_mask

GROUND_TRUTH = draw_mask((200, 150), (90, 70), (26, 30), (14, 12))


def save_photo(path, mask=GROUND_TRUTH):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(draw_flat_photo(mask)).save(path)


def run_teach(dataset, output_directory, *options):
    return main(["teach", str(dataset), "--out", str(output_directory), *map(str, options)])


@pytest.fixture
def teacher(tmp_path):
    return make_colour_bundle(tmp_path / "teacher")


@pytest.fixture
def dataset(make_dataset):
    """Training photo 1 and validation photo 2 show a cup that their masks lack."""
    directory = make_dataset(
        training=[{"camera": "a"}, {"camera": "b", "has_cup": False}],
        validation=[{"camera": "b", "has_cup": False}],
        test=[{"camera": "a"}],
    )
    for number in (1, 2):
        save_photo(directory / f"{number}.png")
        write_mask(directory / "labels" / f"{number}.png", draw_mask((200, 150), (90, 70), (28, 31), None))
    return directory


def test_only_a_missing_training_cup_is_drawn_and_its_disc_stays(dataset, teacher, tmp_path, capsys):
    before = {path: path.read_bytes() for path in dataset.rglob("*.*")}
    assert run_teach(dataset, tmp_path / "new", "--teacher", teacher) == 0
    assert "1 of 1 missing cups" in capsys.readouterr().out
    (complete_item, disc_only_item), (unchanged_item, taught_item) = (
        load_split(directory, "training") for directory in (dataset, tmp_path / "new")
    )
    assert unchanged_item == complete_item
    assert taught_item == disc_only_item | {
        "label": taught_item["label"],
        "has_cup": True,
        "model_labelled": True,
        "grader_group": "model_labelled",
    }
    mask = read_mask(taught_item["label"])
    assert np.array_equal(mask > 0, read_mask(disc_only_item["label"]) > 0)
    assert compute_iou(mask == CUP, GROUND_TRUTH == CUP) > 0.95
    for split in ("validation", "test"):
        assert load_split(tmp_path / "new", split) == load_split(dataset, split)
    assert before == {path: path.read_bytes() for path in dataset.rglob("*.*")}


def test_new_photos_are_added_but_not_copies_or_those_without_a_disc(dataset, teacher, tmp_path):
    photos, output_directory = tmp_path / "clinic" / "images", tmp_path / "clinic" / "images" / "new"
    moved = np.roll(GROUND_TRUTH, 30, axis=1)
    save_photo(photos / "a.png", moved)
    save_photo(photos / "a copy.png", moved)
    save_photo(photos / "blank.png", np.zeros_like(GROUND_TRUTH))
    shutil.copy(dataset / "3.png", photos / "test photo.png")
    for _ in range(2):
        assert run_teach(dataset, output_directory, "--teacher", teacher, "--unlabelled", photos) == 0
        (added,) = load_split(output_directory, "training")[2:]
        assert (added["camera"], added["model_labelled"]) == ("clinic", True)
        assert compute_iou(read_mask(added["label"]) > 0, moved > 0) > 0.95


def test_an_uncertain_teacher_draws_cups_only_in_known_discs(dataset, teacher, tmp_path):
    edit_config(teacher, gain=2)
    save_photo(tmp_path / "clinic" / "a.png", np.roll(GROUND_TRUTH, 30, axis=1))
    assert run_teach(dataset, tmp_path / "new", "--teacher", teacher, "--unlabelled", tmp_path / "clinic") == 0
    assert [item.get("model_labelled") for item in load_split(tmp_path / "new", "training")] == [None, True]


def test_teachers_are_averaged_and_masks_are_not_taken_from_other_teachers(dataset, teacher, tmp_path):
    cupless_teacher = make_colour_bundle(tmp_path / "blind")
    weights = torch.load(cupless_teacher / "models" / "model.pt")
    weights["colours.bias"][1] = -2  # strongly negative cup logits everywhere
    torch.save(weights, cupless_teacher / "models" / "model.pt")
    for teachers, has_cup in (([teacher, teacher], True), ([teacher, cupless_teacher], False)):
        assert run_teach(dataset, tmp_path / "new", "--teacher", *teachers) == 0
        assert load_split(tmp_path / "new", "training")[1]["has_cup"] is has_cup


@pytest.mark.parametrize("configured_convention", ["consensus", "large"])
def test_a_teacher_with_conventions_predicts_the_consensus(dataset, tmp_path, configured_convention):
    teacher = make_convention_bundle(tmp_path / "teacher", convention=configured_convention)
    Image.fromarray(draw_ramp_photo()).save(dataset / "1.png")
    write_mask(dataset / "labels" / "1.png", draw_mask((320, 240), (110, 120), (50, 50), None))
    assert run_teach(dataset, tmp_path / "new", "--teacher", teacher) == 0
    mask = read_mask(load_split(tmp_path / "new", "training")[1]["label"])
    assert compute_vcdr(mask > 0, mask == CUP) == pytest.approx(0.5, abs=0.02)


def test_model_labels_are_never_a_reference(dataset, teacher, tmp_path, capsys, no_figures):
    new, output_directory = str(tmp_path / "new"), ["--out", str(tmp_path / "report")]
    assert run_teach(dataset, new, "--teacher", teacher) == 0
    for command in (
        ["evaluate", new, "--split", "training"],
        ["cross-validate", new, "--model", "optimodnet", "--folds", "2"],
        ["cross-validate", new, "--model", "optimodnet", "--by-camera"],
    ):
        assert main(command + output_directory) == 1
        assert "model-labelled, such as 1.png" in capsys.readouterr().err
    assert main(["evaluate", new, "--model", str(teacher), *output_directory]) == 0


def test_bad_requests_write_nothing(dataset, make_dataset, teacher, tmp_path, capsys):
    other, new = make_dataset(training=[{}]), tmp_path / "new"
    larger = make_colour_bundle(tmp_path / "larger", image_size=256)
    save_photo(damaged := tmp_path / "clinic" / "cut.png")
    damaged.write_bytes(damaged.read_bytes()[:200])
    (tmp_path / "empty").mkdir()
    before = [(directory / "dataset.json").read_bytes() for directory in (dataset, other)]
    for arguments, message in (
        ((dataset, dataset), "is the dataset itself"),
        ((dataset, other), "is a dataset with other labels"),
        ((other, new), "every training photo has a cup"),
        ((dataset, new, "--teacher", larger), "cannot be averaged"),
        ((dataset, new, "--teacher", "disc_localiser"), "not a segmenter"),
        ((dataset, new, "--unlabelled", damaged.parent), "cut.png"),
        ((dataset, new, "--unlabelled", tmp_path / "empty"), "holds no photos"),
    ):
        assert run_teach(*arguments, "--teacher", teacher) == 1
        assert message in capsys.readouterr().err
    assert not new.exists()
    assert before == [(directory / "dataset.json").read_bytes() for directory in (dataset, other)]
