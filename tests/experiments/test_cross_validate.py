import json
import shutil
import subprocess
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from colour_models import make_colour_bundle, make_convention_bundle
from monai.bundle import ConfigParser
from PIL import Image

from cupdisc.__main__ import main
from cupdisc.data.dataset import load_split
from cupdisc.data.training_record import write_training_record
from cupdisc.experiments import folds, trials
from cupdisc.experiments.training_config import ABLATIONS, TrainingConfig
from cupdisc.results.table import read_table

pytestmark = pytest.mark.usefixtures("no_figures")


@pytest.fixture(scope="module")
def dataset(make_dataset):
    """Five patients at each of two cameras, with two photos at `a`; camera `c` has one patient of `b` and one more."""
    a = [{"camera": "a", "patient": f"a{number // 2}"} for number in range(10)]
    b = [{"camera": "b", "patient": f"b{number}"} for number in range(5)]
    c = [{"camera": "c", "patient": patient} for patient in ("b0", "c0")]
    return make_dataset(training=a[:8] + b + c, validation=a[8:], test=[{"camera": "a"}, {"camera": "a"}])


@pytest.fixture
def trainings(monkeypatch):
    """Fakes the training processes, and lists their arguments. Seed 1 gives a whole-photo segmenter."""
    recorded_arguments = []

    def popen(command, **options):
        arguments = json.loads(Path(command[-1]).read_bytes())
        recorded_arguments.append(arguments)
        if not Path(arguments["output_dir"]).exists():
            changes = {"view": "whole", "image_size": 64} if arguments.get("seed") == 1 else {}
            bundle = make_colour_bundle(Path(arguments["output_dir"] + "-both"), **changes)
            is_localiser = Path(arguments["bundle_root"]).name == "disc_localiser"
            (bundle / "localiser" if is_localiser else bundle).rename(arguments["output_dir"])
        return SimpleNamespace(poll=lambda: 0, returncode=0)

    monkeypatch.setattr(trials, "subprocess", SimpleNamespace(**vars(subprocess) | {"Popen": popen}))
    monkeypatch.setattr(trials, "time", SimpleNamespace(sleep=lambda seconds: None))
    return recorded_arguments


def run_experiment_command(dataset, output_directory, *options, name="cross-validate"):
    return main([*name.split(), str(dataset), "--out", str(output_directory), *map(str, options)])


def get_values(items, key):
    return {item[key] for item in items}


def test_folds_hold_out_every_patient_once_and_are_stratified_by_camera(dataset):
    patient_folds = folds.build_patient_folds(dataset, 5, seed=0)
    assert Counter(item["file"] for fold in patient_folds for item in fold.test) == {f"{n}.png": 1 for n in range(17)}
    for fold in patient_folds:
        assert not get_values(fold.training, "patient") & get_values(fold.test, "patient")
        assert (len(fold.training) + len(fold.test), fold.validation) == (17, [])
        assert {"a", "b"} <= get_values(fold.test, "camera")
    assert (
        patient_folds == folds.build_patient_folds(dataset, 5, seed=0) != folds.build_patient_folds(dataset, 5, seed=1)
    )


def test_five_folds_compare_models_and_resume(dataset, trainings, tmp_path):
    models = "--model", "sharp=optimodnet", "optimodnet+seed=1", "--set", "epochs=2", "--jobs", 3
    assert run_experiment_command(dataset, tmp_path, *models) == 0
    assert [arguments["epochs"] for arguments in trainings] == [2] * 10
    rows = list(read_table(tmp_path / "scores.csv"))
    assert Counter(row["model"] for row in rows) == {"sharp": 17, "optimodnet+seed=1": 17}
    means = [np.mean([float(row["cup_dice"]) for row in rows[17:] if row["fold"] == fold]) for fold in "12345"]
    summary, comparison = (
        list(read_table(tmp_path / "tables" / f"{name}.csv"))[-1] for name in ("segmentation", "comparisons")
    )
    errors = [float(row["calibrated_vcdr_error"]) for row in rows[17:] if row["camera"] == "a"]
    assert len(errors) == 10
    assert 0 < np.mean(errors) < 0.05
    assert 0 < float(summary["calibrated_vcdr_error"]) < 0.05
    high = np.mean(means) + 2.776 * np.std(means, ddof=1) / 5**0.5
    assert float(summary["cup_dice_high"]) == pytest.approx(high, abs=1e-5)
    assert float(comparison["cup_dice"]) < 0
    assert comparison["cup_dice_test"] == ("paired t" if float(comparison["cup_dice_shapiro_p"]) > 0.05 else "Wilcoxon")

    next(tmp_path.glob("runs/sharp*/fold_2*/scores.json")).unlink()
    assert run_experiment_command(dataset, tmp_path, *models) == 0
    assert len(trainings) == 11
    assert list(read_table(tmp_path / "scores.csv")) == rows


def test_a_left_out_camera_excludes_its_patients_and_dropped_cameras(dataset, trainings, tmp_path):
    assert (
        run_experiment_command(dataset, tmp_path, "--model", "optimodnet", "--by-camera", "a", "b", "--drop", "a=c")
        == 0
    )
    without_a, without_b = (arguments["dataset_dir"] for arguments in trainings)
    assert get_values(load_split(without_a, "training") + load_split(without_a, "validation"), "camera") == {"b"}
    assert get_values(load_split(without_b, "training"), "patient") == {"a0", "a1", "a2", "a3", "c0"}
    agreement = list(read_table(tmp_path / "tables" / "agreement.csv"))
    assert [(row["camera"], row["photos"]) for row in agreement] == [("a", "10"), ("b", "5"), ("all cameras", "15")]


@pytest.fixture(scope="module")
def graded_dataset(make_dataset):
    """Group `refuge` has two cameras, `g1020` is indivisible, and `palm` has no cups."""
    refuge = [{"camera": camera, "grader_group": "refuge"} for camera in ("zeiss", "zeiss", "canon")]
    g1020 = [{"camera": "g1020", "split_group": "g1020"} for _ in range(5)]
    return make_dataset(training=[*refuge, *g1020, {"camera": "origa"}, {"camera": "palm", "has_cup": False}])


def test_a_set_without_patient_ids_stays_in_one_fold(graded_dataset):
    patient_folds = folds.build_patient_folds(graded_dataset, 3, seed=0)
    assert sorted(Counter(item["camera"] for item in fold.test)["g1020"] for fold in patient_folds) == [0, 0, 5]


@pytest.mark.parametrize(
    ("model", "column", "min_score"), [("optimodnet", "disc_dice", 0.97), ("disc_localiser", "box_iou", 0.9)]
)
def test_a_grader_group_is_left_out_with_all_its_cameras(graded_dataset, trainings, tmp_path, model, column, min_score):
    options = "--model", model, "--by-grader-group", "refuge", "g1020", "--drop", "refuge=palm", "g1020=zeiss"
    assert run_experiment_command(graded_dataset, tmp_path, *options) == 0
    assert [get_values(load_split(arguments["dataset_dir"], "training"), "camera") for arguments in trainings] == [
        {"g1020", "origa"},
        {"canon", "origa", "palm"},
    ]
    rows = list(read_table(tmp_path / "scores.csv"))
    assert [row["camera"] for row in rows] == ["zeiss", "zeiss", "canon", *["g1020"] * 5]
    assert min(float(row[column]) for row in rows) > min_score
    assert "each left-out grader group" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_convention_that_a_fold_cannot_train_is_refused_before_training(graded_dataset, trainings, tmp_path, capsys):
    overlay = {"network_def#conventions": "@conventions", "conventions": ["refuge", "palm", "origa", "g1020"]}
    (tmp_path / "graded.json").write_text(json.dumps(overlay))
    options = "--model", "cross_camera_unet", "--overlay", tmp_path / "graded.json", "--by-grader-group", "refuge"
    assert run_experiment_command(graded_dataset, tmp_path / "out", *options, "--convention", "refuge") == 1
    assert "choose from consensus, origa, g1020" in capsys.readouterr().err
    assert not trainings


def test_another_convention_is_scored_with_the_same_weights(make_dataset, trainings, tmp_path):
    dataset = make_dataset(training=[{"camera": "a"}], test=[{"camera": "a", "grader_group": "small"}])
    make_convention_bundle(
        tmp_path.joinpath("runs", *map(trials.make_directory_name, ("model", "the test split")), "bundle")
    )
    options = "--model", "model=optimodnet", "--split", "test"
    for convention, expected in [("consensus", "consensus"), ("own", "small")]:
        assert run_experiment_command(dataset, tmp_path, *options, "--convention", convention) == 0
        assert [row["convention"] for row in read_table(tmp_path / "scores.csv")] == [expected]


def test_an_ablation_on_a_fixed_split(dataset, trainings, tmp_path):
    assert (
        run_experiment_command(
            dataset, tmp_path, "--split", "test", "--overlay", "paper", name="ablate pyramid_weights"
        )
        == 0
    )
    assert [arguments["pyramid_weights"][0] for arguments in trainings] == [1, 0.5, 0.25, 0.2]
    assert {Path(arguments["config_file"][1]).name for arguments in trainings} == {"paper.json"}
    table = list(read_table(tmp_path / "tables" / "segmentation.csv"))
    assert [(row["model"], row["photos"]) for row in table] == [(name, "2") for name in ABLATIONS["pyramid_weights"]]


def test_the_ablations_build_the_networks_of_the_papers():
    def count_parameters(text):
        network = ConfigParser(TrainingConfig.parse(text, ["paper"]).build_config()).get_parsed_content("network_def")
        return sum(weight.numel() for weight in network.parameters())

    with torch.device("meta"):
        assert [*map(count_parameters, ABLATIONS["optimodnet"].values())] == [
            2_120_712,
            2_132_102,
            1_922_568,
            1_933_958,
        ]
        counts = [*map(count_parameters, ABLATIONS["eega_mamba"].values())]
    assert counts == [27_427_586, 34_450_702, 34_668_265, 35_711_035, 35_953_801, 35_953_801]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--set", "epoch=2"], "did you mean 'epochs'"),
        (["--set", "epochs"], "lacks its `=`"),
        (["--set", "output_dir=here"], "cannot be set"),
        (["--overlay", "papr"], "neither a file nor an overlay"),
        (["--folds", 12], "from 2 to the 11 patients"),
        (["--by-camera", "--drop", "a=d"], "choose from a, b, c"),
        (["--by-camera", "--camera", "a"], "without a leaves no photo to train on"),
        (["--drop", "a=b"], "needs --by-camera"),
        (["--by-grader-group", "d"], "has the grader group 'd'; choose from a, b, c"),
        (["--convention", "refuge"], "fold 1: the model has no convention 'refuge'"),
        (["--jobs", 0], "1 or more"),
    ],
)
def test_bad_input_is_refused_before_any_training(dataset, trainings, tmp_path, capsys, options, message):
    assert run_experiment_command(dataset, tmp_path, "--model", "optimodnet", *options) == 1
    assert message in capsys.readouterr().err
    assert not trainings


def test_a_real_training_is_scored_and_never_mixed_with_other_settings(dataset, tmp_path, capsys):
    network = {"_target_": "torch.nn.Conv2d", "in_channels": 3, "out_channels": 2, "kernel_size": 1}
    loss = {"_target_": "cupdisc.losses.segmentation.BceDiceLoss"}
    overlay = {"network_def": network, "loss": loss, "image_size": 32, "augmentations": [], "oversize": 1.0}
    (tmp_path / "tiny.json").write_text(json.dumps(overlay))
    options = "--model", "tiny=optimodnet+batch_size=4", "--overlay", tmp_path / "tiny.json", "--split", "validation"
    assert run_experiment_command(dataset, tmp_path / "out", *options, "--set", "epochs=1") == 0
    assert [row["file"] for row in read_table(tmp_path / "out" / "scores.csv")] == ["15.png", "16.png"]
    assert next(read_table(tmp_path / "out" / "tables" / "costs.csv"))["parameters"] == "8"
    assert run_experiment_command(dataset, tmp_path / "out", *options, "--set", "epochs=2") == 1
    assert "differs in epochs" in capsys.readouterr().err


def test_calibrate_fits_a_bundle_to_the_cameras_left_out(dataset, trainings, tmp_path, capsys):
    bundle, run = make_colour_bundle(tmp_path / "bundle"), tmp_path / "cameras"
    calibrate = ["calibrate", str(dataset), str(run), "--bundle", str(bundle)]
    assert main(calibrate) == 1
    assert "has no evaluation.json" in capsys.readouterr().err
    assert run_experiment_command(dataset, run, "--model", "cross_camera_unet", "--by-camera", "a", "b") == 0
    before = json.loads((bundle / "configs" / "inference.json").read_bytes())
    capsys.readouterr()

    assert main(calibrate) == 0

    assert [line.split(" | ")[:3] for line in capsys.readouterr().out.splitlines()[2:4]] == [
        ["| a", "10", "0.000"],
        ["| b", "5", "0.000"],
    ]
    after = json.loads((bundle / "configs" / "inference.json").read_bytes())
    assert after == before | {"interval_base": 0, "interval_slope": 0} != before


def test_each_fold_has_its_own_teacher_and_only_the_student_gets_its_labels(dataset, trainings, tmp_path):
    photos, output_directory = tmp_path / "clinic", tmp_path / "out"
    photos.mkdir()
    Image.open(dataset / "0.png").transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(photos / "new.png")
    shutil.copy(dataset / "17.png", photos / "a test photo.png")
    options = "--model", "optimodnet", "--by-camera", "a", "b", "--set", "epochs=2"
    teacher_options = "--teacher", "cross_camera_unet+dinov2", "--unlabelled", photos
    assert run_experiment_command(dataset, output_directory, *options, *teacher_options) == 0
    assert [arguments.get("epochs") for arguments in trainings] == [None, None, 2, 2]
    for teacher, student in zip(trainings[:2], trainings[2:], strict=True):
        *labelled_items, added = load_split(student["dataset_dir"], "training")
        assert labelled_items == load_split(teacher["dataset_dir"], "training")
        assert Path(added["image"]).name == "new.png"
        assert Path(added["label"]).is_relative_to(teacher["dataset_dir"])
    assert Counter(row["model"] for row in read_table(output_directory / "scores.csv")) == {
        "optimodnet": 15,
        "teacher": 15,
    }
    assert run_experiment_command(dataset, output_directory, *options, *teacher_options) == 0
    assert len(trainings) == 4
    assert run_experiment_command(dataset, output_directory, *options, "--unlabelled", photos) == 1


def test_calibrate_pools_the_cameras_of_a_left_out_grader_group(graded_dataset, trainings, tmp_path, capsys):
    options = "--model", "cross_camera_unet", "--by-grader-group", "refuge", "g1020"
    assert run_experiment_command(graded_dataset, tmp_path, *options) == 0
    capsys.readouterr()
    assert main(["calibrate", str(graded_dataset), str(tmp_path)]) == 0
    rows = [line.split(" | ")[:2] for line in capsys.readouterr().out.splitlines()[2:4]]
    assert rows == [["| g1020", "5"], ["| refuge", "3"]]


def test_calibrate_scores_one_segmenter_on_the_grader_groups_that_it_never_saw(graded_dataset, tmp_path, capsys):
    bundle, items = make_colour_bundle(tmp_path / "bundle"), load_split(graded_dataset, "training")
    calibrate = ["calibrate", str(graded_dataset), str(bundle)]
    assert main(calibrate) == 1
    assert "no complete list of its training photos" in capsys.readouterr().err

    groups = {item["grader_group"]: item for item in items if item.get("has_cup", True)}
    write_training_record(bundle, [groups["refuge"]])
    assert main(calibrate) == 0
    rows = capsys.readouterr().out.splitlines()[2:-2]
    assert [row.split()[1] for row in rows] == sorted(groups.keys() - {"refuge"})

    write_training_record(bundle, groups.values())
    assert main(calibrate) == 1
    assert "must leave out at least two sets" in capsys.readouterr().err
