"""`cupdisc finetune` from end to end, with a network of one 1×1 convolution whose cup size is its bias."""

import json
import shlex
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import torch
from colour_models import RAMP_PEAK, draw_ramp_photo, edit_config, make_colour_bundle
from filelock import FileLock
from photo_files import save_dicom
from PIL import Image
from synthetic_masks import draw_mask
from training_runs import has_same_weights, read_directory_contents

from cupdisc.__main__ import main
from cupdisc.batch.review_store import ReviewStore
from cupdisc.data.dataset import load_split
from cupdisc.data.training_record import read_training_record
from cupdisc.experiments.finetuning import run
from cupdisc.experiments.finetuning.model_directory import read_record
from cupdisc.experiments.finetuning.request import FinetuningRequest
from cupdisc.experiments.finetuning.sources import read_source
from cupdisc.export.graph import export_graph
from cupdisc.inference.bundles import Bundle
from cupdisc.inference.pipeline import Pipeline
from cupdisc.inference.runtime import find_current_graph
from cupdisc.measurement.interval import Calibration
from cupdisc.photos.masks import write_mask
from cupdisc.photos.reading import read_photo
from cupdisc.results.table import read_table
from cupdisc.training.checkpoints import CheckpointHandler

CONVENTION_VCDRS = {"small": 0.3, "large": 0.7}
CONSENSUS_VCDR, GRADER_VCDR = 0.6, 0.44
GRADER_MASK = draw_mask((320, 240), (110, 120), (50, 50), (22, 22))
NETWORK = {
    "network_def": {
        "_target_": "torch.nn.Conv2d",
        "in_channels": 3,
        "out_channels": "$2 * max(len(@conventions), 1)",
        "kernel_size": 1,
    },
    "conventions": [*CONVENTION_VCDRS],
    "consensus": {"large": 3},
    "image_size": 64,
}
TRAINING = {"augmentations": [], "oversize": 1.0, "weight_decay": 0.0, "mixed_precision": False}
NAMES = [f"p{patient}_{eye}" for patient in range(4) for eye in ("OD", "OS")]
SHORT_TRAINING = ("--set", "epochs=2", "batch_size=2", "min_steps=1")


@pytest.fixture(scope="module")
def starting_model(tmp_path_factory):
    """Each convention draws `draw_ramp_photo` with its vCDR."""
    bundle = make_colour_bundle(tmp_path_factory.mktemp("start") / "start")
    edit_config(bundle, **NETWORK)
    train_path = bundle / "configs" / "train.json"
    train_path.write_text(json.dumps(json.loads(train_path.read_bytes()) | NETWORK | TRAINING))
    weight = torch.tensor([[40.0, 0, 0], [0, 51, 0]] * 2)[..., None, None]
    biases = [(-40 * 187.5 / 255, 20 * vcdr - RAMP_PEAK / 5) for vcdr in CONVENTION_VCDRS.values()]
    torch.save({"weight": weight, "bias": torch.tensor(biases).flatten()}, bundle / "models" / "model.pt")
    export_graph(bundle)
    return bundle


def write_photos(directory, names=NAMES):
    for name in names:
        pixels = draw_ramp_photo()
        # Similar images would count as copies of one photo.
        texture = np.random.default_rng(list(name.encode())).integers(0, 130, (30, 40)).repeat(8, 0).repeat(8, 1)
        pixels[..., 1] = np.where(GRADER_MASK, pixels[..., 1], texture)
        write_mask(directory / "masks" / f"{name}.png", GRADER_MASK)
        (directory / "images").mkdir(exist_ok=True)
        Image.fromarray(pixels).save(directory / "images" / f"{name}.png")
    return directory


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_photos(Path("clinic"))


@pytest.fixture
def run_finetune(starting_model):
    def run_command(source, *options, out="model"):
        common_options = ["--out", out, "--model", str(starting_model), "--skip-disc-check"]
        return main(["finetune", str(source), *common_options, *map(str, options)])

    return run_command


def get_trained_names(model, directory):
    paths = sorted(Path(directory).iterdir())
    indices = read_training_record(Path(model)).find_items([{"image": path} for path in paths])
    return [paths[index].stem for index in sorted(indices)]


def measure_vcdr(model):
    return Pipeline(model)(read_photo(draw_ramp_photo())).vcdr


def test_the_model_draws_as_the_grader_by_default_and_holds_no_patient_data(run_finetune, starting_model, capsys):
    assert measure_vcdr(starting_model) == pytest.approx(CONSENSUS_VCDR, abs=0.02)
    before = read_directory_contents(starting_model)
    assert (
        run_finetune(
            "clinic",
            "--pattern",
            "{patient}_{eye}",
            "--set",
            "epochs=3",
            "batch_size=2",
            "min_steps=25",
            "learning_rate=0.6",
        )
        == 0
    )
    output = capsys.readouterr().out
    assert measure_vcdr("model") == pytest.approx(GRADER_VCDR, abs=0.03)
    assert find_current_graph(Bundle("model")) and Bundle("model").config["conventions"] == []
    assert read_directory_contents(starting_model) == before

    (error_row,) = [line for line in output.splitlines() if line.startswith("| vCDR error")]
    errors = [float(cell) for cell in error_row.split("|")[2:4]]
    assert errors == pytest.approx([CONSENSUS_VCDR - GRADER_VCDR, 0], abs=0.03)
    assert "2 held-out photos of 1 patient" in output and "Fine-tuning helped" in output
    assert output.endswith("cupdisc segment PHOTOS --out results --model model\n")
    trained_names = get_trained_names("model", "clinic/images")
    assert len(trained_names) == 6 and len({name[:2] for name in trained_names}) == 3

    files = read_directory_contents(Path("model"))
    assert {path.parts[0] for path in files} == {"configs", "docs", "landmarks", "localiser", "models"}
    assert not any(b"p0_O" in content or b"clinic" in content for content in files.values())


def test_the_training_starts_from_the_chosen_convention(run_finetune):
    assert run_finetune("clinic", "--convention", "small", *SHORT_TRAINING, "learning_rate=0") == 0
    assert measure_vcdr("model") == pytest.approx(CONVENTION_VCDRS["small"], abs=0.02)
    assert read_record(Path("model"))["verdict"] == "not_helped"


def test_held_out_photos_that_the_starting_model_has_seen_are_declared(run_finetune, capsys):
    assert run_finetune("clinic", "--holdout", "0", *SHORT_TRAINING) == 0
    assert "not known whether" in capsys.readouterr().out and get_trained_names("model", "clinic/images") == NAMES
    assert run_finetune("clinic", "--model", "model", *SHORT_TRAINING, out="second") == 0
    assert "had already learnt from held-out patients" in capsys.readouterr().out


def interrupt_after_first_epoch(run_command):
    save_checkpoint = CheckpointHandler.save_checkpoint

    def save_and_exit(handler, trainer):
        save_checkpoint(handler, trainer)
        raise KeyboardInterrupt

    with patch.object(CheckpointHandler, "save_checkpoint", save_and_exit):
        assert run_command() == 130


def test_an_interrupted_run_resumes_and_a_finished_one_is_never_replaced(run_finetune, capsys):
    assert run_finetune("clinic", *SHORT_TRAINING, out="whole") == 0
    interrupt_after_first_epoch(lambda: run_finetune("clinic", *SHORT_TRAINING))
    assert main(["segment", "clinic/images", "--out", "results", "--model", "model"]) == 1
    capsys.readouterr()
    assert run_finetune("clinic", *SHORT_TRAINING) == 0
    output = capsys.readouterr().out
    assert "Resuming after epoch 1" in output and has_same_weights(Path("model"), Path("whole"))

    finished = read_directory_contents(Path("model"))
    assert run_finetune("clinic", *SHORT_TRAINING) == 0
    repeated_output = capsys.readouterr().out
    assert "Epoch" not in repeated_output and repeated_output.endswith(output[output.index("\nOn 2 held-out") :])
    write_photos(Path("clinic"), ["p9_OD"])
    assert run_finetune("clinic", *SHORT_TRAINING) == 1
    assert "give a new --out" in capsys.readouterr().err and read_directory_contents(Path("model")) == finished


def test_an_interrupted_run_starts_again_if_a_mask_has_changed(run_finetune, capsys):
    interrupt_after_first_epoch(lambda: run_finetune("clinic", *SHORT_TRAINING))
    write_mask(Path("clinic/masks/p0_OD.png"), draw_mask((320, 240), (110, 120), (50, 50), (30, 30)))
    assert run_finetune("clinic", *SHORT_TRAINING) == 0
    output = capsys.readouterr().out
    assert "starts again" in output and "Resuming" not in output


def test_corrections_train_the_model_and_survive_the_printed_command(starting_model, capsys):
    options = ["--model", str(starting_model), "--convention", "large", "--mm-per-pixel", "0.018"]
    assert main(["segment", "clinic/images", "--out", "my results", *options]) == 0
    assert main(["finetune", "my results", "--out", "model"]) == 1
    assert "has no corrected photo" in capsys.readouterr().err and not Path("model").exists()
    with ReviewStore("my results") as store:
        for name in (f"{name}.png" for name in NAMES[:4]):
            store.correct(name, store.get_state(name).version, GRADER_MASK)
        store.accept("p2_OD.png", store.get_state("p2_OD.png").version)
        store.exclude("p2_OS.png", store.get_state("p2_OS.png").version, "blurred")
    old_rows = list(read_table(Path("my results/measurements.csv")))

    settings = ["--set", "epochs=1", "batch_size=2", "min_steps=30", "learning_rate=0.6"]
    assert main(["finetune", "my results", "--out", "model", "--pattern", "{patient}_{eye}", *settings]) == 0
    first_names = get_trained_names("model", "clinic/images")
    assert first_names in (["p0_OD", "p0_OS", "p2_OD"], ["p1_OD", "p1_OS", "p2_OD"])
    assert read_record(Path("model"))["starting_convention"] == "large"
    assert main(shlex.split(capsys.readouterr().out.splitlines()[-1])[1:]) == 0
    new_rows = list(read_table(Path("my results/measurements.csv")))
    columns = ("file", "status", "vcdr", "disc_height_mm")
    assert [[row[key] for key in columns] for row in new_rows[:6]] == [
        [row[key] for key in columns] for row in old_rows[:6]
    ]
    assert float(new_rows[-1]["vcdr"]) < float(old_rows[-1]["vcdr"]) - 0.05 and new_rows[-1]["disc_height_mm"]

    # The second round starts from `model`, so it may hold out only patients that `model` has not seen.
    with ReviewStore("my results") as store:
        store.correct("p3_OD.png", store.get_state("p3_OD.png").version, GRADER_MASK)
    assert main(["finetune", "my results", "--out", "second", *SHORT_TRAINING]) == 0
    record = read_record(Path("second"))
    assert record["starting_model"]["name"] == "model" and record["held_out_photo_count"] in (1, 2)
    assert len(get_trained_names("second", "clinic/images")) == 6 - record["held_out_photo_count"]


def test_a_dataset_keeps_its_validation_and_test_photos_out_of_training(run_finetune):
    splits = ["test", "validation", "training", "training"]
    rows = [f"{name},{name[:2]},{splits[int(name[1])]}" for name in NAMES]
    Path("clinic/labels.csv").write_text("\n".join(["file,patient,split", *rows]))
    assert main(["prepare", "folders", "clinic", "--out", "dataset", "--skip-disc-check"]) == 0
    assert len(load_split("dataset", "validation")) == 2
    with patch.object(run, "refit_calibration", return_value=Calibration(0.0123, 0.5)):
        assert run_finetune("dataset", *SHORT_TRAINING) == 0
    assert get_trained_names("model", "clinic/images") == NAMES[4:]
    assert Pipeline("model").segmenter.settings.calibration == (0.0123, 0.5)


def test_patients_come_from_a_table_or_from_dicom_headers(tmp_path):
    def read_patients(source, **options):
        items = read_source(
            FinetuningRequest(Path(source), Path("model"), skip_disc_check=True, **options), tmp_path / f"{source}-work"
        ).items
        return [item["patient"] for item in items]

    Path("patients.csv").write_text("\n".join(["file,patient", *(f"{name}.png,{name[1]}0" for name in NAMES)]))
    assert read_patients("clinic", tables=[Path("patients.csv")]) == ["00", "00", "10", "10", "20", "20", "30", "30"]
    for path in write_photos(Path("export"), NAMES[:3]).glob("images/*"):
        save_dicom(Image.fromarray(np.array(Image.open(path))), path.with_suffix(".dcm"), PatientID=path.stem[:2])
        path.unlink()
    assert read_patients("export", dicom=True) == ["p0", "p0", "p1"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing"], "missing: is not a directory"),
        (["clinic/images"], "found no masks"),
        (["clinic", "--holdout", "25"], "--holdout is a fraction"),
        (["clinic", "--photos", "clinic"], "--photos does not apply"),
        (["clinic", "--pattern", "{patient}_OD"], "found no patient for 4 of 8 photos, such as p0_OS.png"),
        (["clinic", "--convention", "medium"], "no convention 'medium'"),
        (["clinic", "--model", "disc_localiser"], "is a localiser, not a segmenter"),
        (["clinic", "--set", "epoch=3"], "did you mean 'epochs'"),
        (["clinic", "--set", "epochs=0"], "epochs must be at least 1"),
        (["clinic", "--device", "gpu"], "the device 'gpu' cannot be used"),
        (["clinic", "--out", "clinic"], "clinic: is not empty"),
    ],
)
def test_bad_input_is_reported_and_leaves_nothing(run_finetune, tmp_path, capsys, arguments, cause):
    before = read_directory_contents(tmp_path)
    assert run_finetune(*arguments) == 1
    assert cause in capsys.readouterr().err
    assert read_directory_contents(tmp_path) == before and not Path("model").exists()


def test_a_second_run_into_the_same_directory_is_refused(run_finetune, capsys):
    with FileLock("model/.finetuning.lock"):
        assert run_finetune("clinic") == 1
    assert "another fine-tuning is writing" in capsys.readouterr().err
