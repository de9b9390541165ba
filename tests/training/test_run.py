import json
import re
import shutil
import subprocess
import sys

import monai.bundle
import pytest
import torch
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from training_runs import (
    FAST_TRAINING_OVERRIDES,
    build_training_command,
    copy_configs,
    has_same_weights,
    load_weights,
    read_directory_contents,
    read_run_record,
    train_bundle,
)

import cupdisc
from cupdisc.data.dataset import load_split, write_datalist
from cupdisc.errors import InputError
from cupdisc.inference.bundles import Bundle, find_bundle
from cupdisc.inference.runtime import find_current_graph
from cupdisc.training import bundle_writer


def test_a_run_learns_and_leaves_curves_and_samples(trained):
    assert read_run_record(trained)["scores"]["disc_dice"] > 0.85
    curve = EventAccumulator(str(trained / "tensorboard")).Reload().Scalars("dice")
    assert [point.step for point in curve] == [1, 2, 3, 4]
    assert curve[-1].value == pytest.approx(read_run_record(trained)["scores"]["dice"])
    with Image.open(trained / "samples.jpg") as samples:
        assert samples.width > 4 * 32


def test_a_run_prints_its_settings_and_then_its_scores(bundle, dataset, tmp_path, capsys):
    train_bundle(bundle, dataset, tmp_path / "out", learning_rate=0.03)
    assert re.search(r"learning_rate +0.03\n.*Epoch 1/3 .*cup_dice .*cup_hd95 ", capsys.readouterr().out, re.DOTALL)


def test_the_run_directory_is_a_bundle_with_its_overlays_merged(bundle, dataset, tmp_path):
    output_directory = train_bundle(bundle, dataset, tmp_path / "out", tiny_width=4, crop_scale=1.8)
    inference = Bundle(output_directory).config
    assert (inference["image_size"], inference["crop_scale"], inference["tiny_width"]) == (32, 1.8, 4)
    assert tmp_path.name not in (output_directory / "configs" / "train.json").read_text()
    network = monai.bundle.load("out", bundle_dir=tmp_path)
    assert all(
        torch.equal(value.float(), network.state_dict()[key].float())
        for key, value in load_weights(output_directory).items()
    )


def test_trained_bundles_serve_as_model_and_localiser(trained, dataset, tmp_path):
    localiser = train_bundle(
        copy_configs("disc_localiser", tmp_path),
        dataset,
        tmp_path / "out",
        None,
        image_size=64,
        **FAST_TRAINING_OVERRIDES,
    )
    assert "map50" in read_run_record(localiser)["scores"]
    config = Bundle(localiser).config | {"threshold": 0}  # after one step it is sure of nothing
    Bundle(localiser).config_path.write_text(json.dumps(config))
    assert cupdisc.segment(dataset / "9.png", trained, localiser).status != "unreadable"
    result = cupdisc.segment(dataset / "9.png", model=trained)
    assert result.vcdr == pytest.approx(0.5, abs=0.2)


def test_training_in_place_keeps_the_previous_bundle_and_renews_the_graph(trained, dataset, tmp_path):
    bundle_copy = shutil.copytree(trained, tmp_path / "own")
    for count in (1, 2):  # the same command again goes on from the new weights
        train_bundle(bundle_copy, dataset, overlay=None, fine_tune=True, **FAST_TRAINING_OVERRIDES)
        assert len(list((bundle_copy / "previous").iterdir())) == len(list((bundle_copy / "runs").iterdir())) == count
    (first,) = (copy for copy in (bundle_copy / "previous").iterdir() if has_same_weights(copy, trained))
    assert find_current_graph(Bundle(first)) == find_current_graph(Bundle(trained))
    assert sum(has_same_weights(bundle_copy, run) for run in (bundle_copy / "runs").iterdir()) == 1
    assert find_current_graph(Bundle(bundle_copy)) not in (None, find_current_graph(Bundle(trained)))


def test_a_network_that_cannot_be_exported_is_not_served_from_the_old_graph(trained, dataset, tmp_path, monkeypatch):
    def raise_export_error(_):
        raise torch.onnx.OnnxExporterError("no such operator")

    monkeypatch.setattr(bundle_writer, "export_graph", raise_export_error)
    bundle_copy = shutil.copytree(trained, tmp_path / "own")
    with pytest.warns(UserWarning, match="will run in torch"):
        train_bundle(bundle_copy, dataset, overlay=None, **FAST_TRAINING_OVERRIDES)
    assert not has_same_weights(bundle_copy, trained)
    assert find_current_graph(Bundle(bundle_copy)) is None


def test_another_network_does_not_replace_the_bundles_weights(trained, dataset, tmp_path):
    bundle_copy = shutil.copytree(trained, tmp_path / "own")
    train_bundle(bundle_copy, dataset, overlay=None, tiny_width=4, **FAST_TRAINING_OVERRIDES)
    assert has_same_weights(bundle_copy, trained)
    assert len(list(bundle_copy.glob("runs/*/models/model.pt"))) == 1


def test_an_unfinished_run_is_not_taken_for_a_model(bundle, dataset, tmp_path, monkeypatch):
    monkeypatch.setattr("cupdisc.training.run.write_trained_bundle", lambda *_: sys.exit())
    with pytest.raises(SystemExit):
        train_bundle(bundle, dataset, tmp_path / "out")
    with pytest.raises(InputError, match="out: its training has not finished"):
        find_bundle(tmp_path / "out")


def test_a_shipped_bundle_is_never_written_to(trained, dataset, tmp_path, monkeypatch):
    """In a clone, after `pip install .`, it is not the installed copy that the manual's commands name."""
    shipped = shutil.copytree(trained, tmp_path / "clone" / "bundles" / "optimodnet")
    shutil.copy(find_bundle("optimodnet").parent / "__init__.py", shipped.parent)
    (shipped / "run.json").unlink()
    before = read_directory_contents(shipped)
    monkeypatch.chdir(tmp_path)
    train_bundle(shipped, dataset, overlay=None, **FAST_TRAINING_OVERRIDES)
    with pytest.raises(InputError, match="already holds configs, models"):
        train_bundle(shipped, dataset, shipped, None, **FAST_TRAINING_OVERRIDES)
    assert read_directory_contents(shipped) == before
    assert len(list(tmp_path.glob("runs/optimodnet-*/models/model.pt"))) == 1


@pytest.mark.parametrize("name", ["docs/README.md", "run.json"])
def test_unrelated_files_are_not_overwritten(bundle, dataset, tmp_path, name):
    file = tmp_path / "project" / name
    file.parent.mkdir(parents=True)
    file.write_text("mine")
    with pytest.raises(InputError, match="already holds"):
        train_bundle(bundle, dataset, tmp_path / "project")
    assert list(read_directory_contents(tmp_path / "project").values()) == [b"mine"]


def test_fine_tuning_starts_from_the_shipped_weights(dataset, tmp_path):
    bundle_copy = shutil.copytree(
        find_bundle("cross_camera_unet") / "models", tmp_path / "cross_camera_unet" / "models"
    ).parent
    copy_configs("cross_camera_unet", tmp_path)
    output_directory = train_bundle(
        bundle_copy, dataset, tmp_path / "out", None, fine_tune=True, **FAST_TRAINING_OVERRIDES
    )
    assert not has_same_weights(output_directory, bundle_copy)
    torch.testing.assert_close(
        load_weights(output_directory)["head.weight"], load_weights(bundle_copy)["head.weight"], atol=2e-3, rtol=2e-3
    )
    assert find_current_graph(Bundle(output_directory))


def test_keep_best_ends_with_the_best_epoch(bundle, dataset, tmp_path, monkeypatch):
    constant_rate = {"schedule": "constant", "warmup": 0}
    two_epochs = train_bundle(bundle, dataset, tmp_path / "two", epochs=2, **constant_rate)
    scores = iter([0.2, 0.9, 0.5])
    compute = "cupdisc.metrics.engine.SegmentationMetric.compute"
    monkeypatch.setattr(compute, lambda _: {"dice": next(scores)})
    best = train_bundle(bundle, dataset, tmp_path / "best", keep="best", **constant_rate)
    assert read_run_record(best)["scores"]["epoch"] == 2
    assert has_same_weights(best, two_epochs)


def test_a_dataset_without_validation_photos_trains(bundle, dataset, tmp_path):
    write_datalist(tmp_path, {"training": load_split(dataset, "training")[:2]})
    assert read_run_record(train_bundle(bundle, tmp_path, tmp_path / "out", keep="best"))["scores"].keys() == {
        "epoch",
        "loss",
    }


def test_two_processes_validate_as_one(bundle, dataset, tmp_path):
    # The bundle's weights are rounded to half precision, so an exact comparison needs a copy that is not.
    saver = {"_target_": "CheckpointSaver", "save_dir": str(tmp_path), "save_dict": {"network": "@network"}}
    saver |= {"save_final": True, "final_filename": "exact.pt"}
    settings = {"train#handlers": [saver], "min_steps": 10, "learning_rate": 0.03, "mixed_precision": False}
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc_per_node=2", "--master_addr=127.0.0.1"]
    subprocess.run(
        [
            *torchrun,
            *build_training_command(
                bundle, dataset, output_directory := tmp_path / "out", ["tiny", "multi_gpu_train"], **settings
            ),
        ],
        check=True,
        timeout=300,
    )
    assert read_run_record(output_directory)["recipe"]["processes"] == 2

    parser = monai.bundle.ConfigParser(json.loads((output_directory / "configs" / "train.json").read_text()))
    parser.update({"dataset_dir": str(dataset), "device": "cpu"})
    parser.get_parsed_content("network").load_state_dict(torch.load(tmp_path / "exact.pt"))
    evaluator = parser.get_parsed_content("validate#evaluator")
    evaluator.run()
    assert evaluator.state.metrics["disc_dice"] > 0.5
    assert evaluator.state.metrics.items() < read_run_record(output_directory)["scores"].items()


@pytest.mark.parametrize(
    ("name", "settings"), [("optimodnet", {"batch_size": 4}), ("eega_mamba", {"image_size": 64, "width": 16})]
)
def test_the_papers_recipes_train(dataset, tmp_path, name, settings):
    output_directory = train_bundle(
        copy_configs(name, tmp_path), dataset, tmp_path / "out", "paper", **FAST_TRAINING_OVERRIDES | settings
    )
    assert read_run_record(output_directory)["scores"].keys() >= {"cup_dice", "disc_hd95"}
