"""Bundles and unfinished runs that version 0.2.3 wrote; see release_0_2_3/write_archive.py."""

import csv
import json
import shutil
from pathlib import Path

import monai.bundle
import pytest
import torch
from training_runs import build_label_request, copy_configs, has_same_weights, load_weights, read_run_record

import cupdisc
from cupdisc.data.dataset import load_split
from cupdisc.errors import InputError
from cupdisc.inference.bundles import Bundle, list_shipped_bundles
from cupdisc.inference.runtime import find_current_graph
from cupdisc.training import migration
from cupdisc.training.migration import find_changed_settings, migrate_config

SHIPPED = Path("bundles", "cross_camera_unet")
TRAINED = Path("trained")


@pytest.fixture(autouse=True)
def upgraded_installation(tmp_path, monkeypatch):
    """The old files in the working directory, beside a shipped bundle with other defaults and other weights."""
    shutil.unpack_archive(Path(__file__).parent / "release_0_2_3" / "runs.zip", tmp_path)
    monkeypatch.chdir(tmp_path)
    copy_configs(SHIPPED.name, SHIPPED.parent)
    for name in ("train", "inference"):
        path = SHIPPED / "configs" / f"{name}.json"
        changes = {"conventions": ["refuge", "origa"], "standardize": True, "crop_scale": 2.0}
        changes |= {"learning_rate": 0.5, "schedule": "constant"} if name == "train" else {}
        path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    (SHIPPED / "models").mkdir()
    torch.save({"other": torch.zeros(1)}, SHIPPED / "models" / "model.pt")


def run_training(bundle, **settings):
    files = [f"{bundle}/configs/train.json", "overlay.json"]
    try:
        monai.bundle.run("training", config_file=files, dataset_dir="dataset", device="cpu", **{"epochs": 3} | settings)
    except RuntimeError as error:  # MONAI wraps whatever a component raises
        raise error.__cause__ from None


@pytest.mark.parametrize(
    ("name", "bundle", "settings", "pattern"),
    [
        ("scratch", SHIPPED, {"output_dir": "unfinished"}, "unfinished"),
        ("fine_tuning", SHIPPED, {"fine_tune": True}, "runs/*"),
        ("in_place", TRAINED, {"fine_tune": True, "min_steps": 5}, "trained"),
    ],
)
def test_an_unfinished_run_ends_with_the_weights_of_the_old_release(name, bundle, settings, pattern, capsys):
    run_training(bundle, **settings)
    output = capsys.readouterr().out
    assert "continues with its recorded recipe" in output
    assert "Resuming after epoch 1\nEpoch 2/3" in output
    (directory,) = Path().glob(pattern)
    torch.testing.assert_close(load_weights(directory), torch.load(f"expected/{name}.pt"), atol=5e-4, rtol=1e-3)
    config = Bundle(directory).config
    assert (config["crop_scale"], config.get("conventions", []), config.get("standardize")) == (1.6, [], None)


def test_a_resumed_run_can_be_interrupted_again_and_is_not_repeated(monkeypatch, capsys):
    with monkeypatch.context() as patch:
        patch.setattr("cupdisc.training.run.write_trained_bundle", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            run_training(SHIPPED, output_dir="unfinished")
    for message in ("Resuming after epoch 3", "already been trained"):
        run_training(SHIPPED, output_dir="unfinished")
        assert message in capsys.readouterr().out
    assert [scores["epoch"] for scores in read_run_record(Path("unfinished"))["history"]] == [1, 2, 3]


def test_another_command_does_not_continue_an_old_run():
    with pytest.raises(InputError, match="differs in seed;"):
        run_training(SHIPPED, output_dir="unfinished", seed=1)
    with pytest.raises(InputError, match="differs in learning_rate, min_steps;"):
        run_training(SHIPPED, output_dir="trained")  # that run had overridden both
    run_training(SHIPPED, epochs=1, learning_rate=0.01)
    assert sorted(read_run_record(path)["format_version"] for path in Path("runs").iterdir()) == [1, 2]


@pytest.mark.parametrize("name", ["cross_camera_unet", "disc_localiser", "eega_mamba", "optimodnet"])
def test_each_shipped_recipe_is_recognised_and_migrates_to_the_current_wiring(name):
    stored = json.loads(Path(migration.__file__).with_name("defaults_0_2_3.json").read_text())
    recipe, directory = stored["shared"] | stored["bundles"][name], list_shipped_bundles()[name]
    current = json.loads((directory / "configs" / "train.json").read_text())
    assert find_changed_settings(recipe, current, directory) == []
    assert find_changed_settings(recipe, current | {"seed": 5}, directory) == ["seed"]
    for key in ("train", "validate", "optimizer", "lr_scheduler", "crop_settings", "metrics", "device", "training"):
        assert migrate_config(recipe)[key] == current[key], key


def test_an_old_bundle_segments_alike_as_a_model_and_under_monai():
    assert find_current_graph(Bundle(TRAINED))
    result = cupdisc.segment("dataset/5.jpg", model=TRAINED)
    assert result.vcdr == pytest.approx(0.5, abs=0.2)
    Path("photos").mkdir()
    shutil.copy("dataset/5.jpg", "photos")
    monai.bundle.run(config_file="trained/configs/inference.json", dataset_dir="photos", output_dir="out", device="cpu")
    (row,) = csv.DictReader(Path("out/measurements.csv").read_text(encoding="utf-8-sig").splitlines())
    assert float(row["vcdr"]) == pytest.approx(result.vcdr, abs=0.01)


def test_an_old_bundle_is_evaluated_under_monai():
    monai.bundle.run(config_file="trained/configs/evaluate.json", dataset_dir="dataset", crops=True)
    (row,) = csv.DictReader(Path("trained/eval/scores.csv").read_text(encoding="utf-8-sig").splitlines())
    assert float(row["disc_dice"]) > 0.85


@pytest.mark.parametrize("bundle", [TRAINED, SHIPPED])
def test_an_old_config_or_overlay_trains_as_the_old_release_did(bundle):
    settings = {"learning_rate": 0.002, "min_steps": 10, "schedule": "cosine", "crop_scale": 1.6, "oversize": 1.5}
    run_training(bundle, output_dir="out", weight_decay=0.05, warmup=0.03, clip=0.0, **settings)
    torch.testing.assert_close(load_weights(Path("out")), torch.load("expected/scratch.pt"), atol=5e-4, rtol=1e-3)
    assert json.loads(Path("out/configs/train.json").read_text())["encoder_rate"] == 0.5


@pytest.mark.parametrize("run_id", ["run", ""])
def test_an_old_bundle_is_fine_tuned_by_monai_label(run_id):
    served = shutil.copytree(TRAINED, Path("served").resolve())
    monai.bundle.run(**build_label_request(served, load_split("dataset", "training")[1:], run_id))
    assert not has_same_weights(served, TRAINED)
    assert find_current_graph(Bundle(served))
    (backup,) = (served / "previous").iterdir()
    assert has_same_weights(backup, TRAINED)
