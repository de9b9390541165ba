import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from training_runs import (
    FAST_TRAINING_OVERRIDES,
    build_training_command,
    copy_configs,
    has_same_weights,
    load_weights,
    read_run_record,
    train_bundle,
)

from cupdisc.data.dataset import load_split, write_datalist
from cupdisc.errors import InputError
from cupdisc.networks.pyramid_unet import PyramidUNet
from cupdisc.training.devices import select_autocast_dtype

RECIPE = {
    "epochs": 2, "batch_size": 2, "learning_rate": 0.013, "weight_decay": 5.0, "schedule": "constant", "warmup": 0.9,
    "clip": 1e-9, "views": 4, "plain_views": 1, "balance": 0.0, "min_steps": 30, "oversize": 1.0, "seed": 1,
    "image_size": 64, "view": "whole", "crop_scale": 2.5, "enhance": True, "colour_strength": 0.1,
    "mixed_precision": False,
}  # fmt: skip
NETWORKS = {
    "optimodnet": (
        {"image_size": 64, "batch_size": 2},
        {"grouped_query": False, "channel_attention": False, "pyramid_weights": [1] * 4},
    ),
    "cross_camera_unet": (
        {"image_size": 64, "pretrained": False, "standardize": False},
        {"encoder": "resnet10t", "channels": 8, "bulge": 0.45, "standardize": True},
    ),
    "eega_mamba": ({"image_size": 64, "width": 16, "batch_size": 2}, {"width": 32, "variant": "vmunet"}),
}
WITH_OWN_TESTS = {"dataset_dir", "output_dir", "device", "fine_tune", "keep", "val_interval", "pretrained"}
WITH_OWN_TESTS |= {"encoder_rate", "conventions", "consensus"}


def test_every_documented_setting_is_tested():
    page = (Path(__file__).parents[2] / "docs" / "training.md").read_text(encoding="utf-8")
    documented = set(re.findall(r"^\| `--(\w+)`", page, re.MULTILINE))
    assert documented == WITH_OWN_TESTS.union(RECIPE, *(changes for _, changes in NETWORKS.values()))


def test_each_recipe_setting_changes_the_weights(bundle, dataset, tmp_path):
    default = train_bundle(bundle, dataset, tmp_path / "default", epochs=1)
    assert has_same_weights(default, train_bundle(bundle, dataset, tmp_path / "again", epochs=1))
    for name, value in RECIPE.items():
        has_effect = name != "mixed_precision" or select_autocast_dtype(torch.device("cpu")) != torch.float32
        output_directory = train_bundle(bundle, dataset, tmp_path / name, **{"epochs": 1, name: value})
        assert has_same_weights(default, output_directory) != has_effect, name


@pytest.mark.parametrize("name", NETWORKS)
def test_each_network_setting_changes_the_weights(dataset, tmp_path, name):
    bundle, (base_settings, changes) = copy_configs(name, tmp_path), NETWORKS[name]
    write_datalist(tmp_path, {"training": load_split(dataset, "training")[:2]})
    default = train_bundle(bundle, tmp_path, tmp_path / "default", None, **FAST_TRAINING_OVERRIDES | base_settings)
    for setting, value in changes.items():
        output_directory = train_bundle(
            bundle, tmp_path, tmp_path / setting, None, **FAST_TRAINING_OVERRIDES | base_settings | {setting: value}
        )
        assert not has_same_weights(default, output_directory), setting


def test_val_interval_skips_epochs_but_not_the_last(bundle, dataset, tmp_path):
    output_directory = train_bundle(bundle, dataset, tmp_path / "out", val_interval=2)
    assert [scores["epoch"] for scores in read_run_record(output_directory)["history"]] == [2, 3]


def test_pretrained_starts_from_downloaded_weights_or_says_why_not(bundle, dataset, tmp_path, monkeypatch):
    def raise_connection_error(_):
        raise ConnectionError("no network")

    settings = FAST_TRAINING_OVERRIDES | {"image_size": 64, "pretrained": True}
    monkeypatch.setattr(PyramidUNet, "load_pretrained", raise_connection_error)
    with pytest.raises(InputError, match=r"no network.*--pretrained False"):
        train_bundle(bundle, dataset, tmp_path / "out", None, **settings)
    monkeypatch.setattr(PyramidUNet, "load_pretrained", lambda network: network.head.bias.data.fill_(7))
    assert load_weights(train_bundle(bundle, dataset, tmp_path / "out", None, **settings))["head.bias"].min() > 6.9


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"epoch": 2}, "no setting 'epoch'; did you mean 'epochs'"),
        ({"fine_tune": "false"}, "fine_tune must be True or False"),
        ({"epochs": 2.5}, "epochs must be a whole number"),
        ({"epochs": 0}, "epochs must be at least 1"),
        ({"batch_size": 0}, "batch_size must be at least 1"),
        ({"view": "letterbox"}, "`view` must be"),
        ({"image_size": 40}, "multiple of 32"),
        ({"augmentations": [{"_target_": "CenterSpatialCropd", "keys": "image", "roi_size": 20}]}, "20×20 pixels"),
        ({"fine_tune": True, "tiny_width": 4}, "cannot fine-tune"),
        ({"learning_rate": 1e38}, "loss became NaN"),
    ],
)
def test_bad_settings_stop_the_run_and_spare_the_weights(trained, dataset, tmp_path, settings, message):
    bundle_copy = shutil.copytree(trained, tmp_path / "own")
    with pytest.raises(InputError, match=message):
        train_bundle(bundle_copy, dataset, overlay=None, **FAST_TRAINING_OVERRIDES | {"epochs": 3} | settings)
    assert has_same_weights(bundle_copy, trained)
    assert not list(bundle_copy.glob("runs/*/models"))


def test_bad_datasets_stop_the_run(bundle, dataset, tmp_path):
    items = load_split(dataset, "training")
    write_datalist(tmp_path / "empty", {})
    write_datalist(tmp_path / "leaky", {"training": items, "validation": items[3:4]})
    write_datalist(tmp_path / "broken", {"training": [items[0] | {"image": dataset / "dataset.json"}]})
    for directory, message in [
        ("", "give --dataset_dir"),
        (tmp_path / "missing", "missing is not a dataset"),
        (tmp_path / "empty", "no training photos"),
        (tmp_path / "leaky", "patient 3 is in both"),
        (tmp_path / "broken", "dataset.json: "),
    ]:
        with pytest.raises(InputError, match=message):
            train_bundle(bundle, directory)


def test_the_command_line_stops_without_a_traceback(bundle, dataset):
    arguments = build_training_command(bundle, dataset, learning_rate=1e38)
    process = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=300)
    assert process.returncode == 1
    assert process.stderr.splitlines()[-1].startswith("cupdisc: error: the loss became NaN")
    assert "Traceback" not in process.stderr
