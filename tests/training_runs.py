"""Short training runs, and what they leave."""

import json
import shutil
from unittest.mock import patch

import monai.bundle
import pytest
import torch

from cupdisc.errors import InputError
from cupdisc.inference.bundles import WEIGHTS_PATH, find_bundle
from cupdisc.training.checkpoints import CheckpointHandler

TINY_NETWORK_OVERRIDES = {
    "network_def": {
        "_target_": "UNet",
        "spatial_dims": 2,
        "in_channels": 3,
        "out_channels": 2,
        "channels": ["@tiny_width", 8],
        "strides": [2],
        "norm": "batch",
        "dropout": 0.1,
    },
    "tiny_width": 8,
    "pretrained": False,
    "image_size": 32,
    "batch_size": 4,
    "min_steps": 1,
    "epochs": 3,
    "val_interval": 1,
    "keep": "last",
}
FAST_TRAINING_OVERRIDES = {"epochs": 1, "min_steps": 1, "batch_size": 8, "balance": 0}


def copy_configs(name, parent):
    return shutil.copytree(find_bundle(name) / "configs", parent / name / "configs").parent


def build_training_arguments(bundle, dataset, output="", overlay="tiny", **settings):
    overlays = overlay if isinstance(overlay, list) else [overlay]
    files = [str(bundle / "configs" / f"{name}.json") for name in ("train", *overlays) if name]
    return {"config_file": files, "dataset_dir": str(dataset), "output_dir": str(output), "device": "cpu"} | settings


def build_training_command(*arguments, **settings):
    """Return the standard command's arguments after `python`."""
    flags = (f"--{name}={value}" for name, value in build_training_arguments(*arguments, **settings).items())
    return ["-m", "monai.bundle", "run", "training", *flags]


def train_bundle(bundle, dataset, output="", overlay="tiny", **settings):
    try:
        monai.bundle.run("training", **build_training_arguments(bundle, dataset, output, overlay, **settings))
    except RuntimeError as error:  # MONAI wraps whatever a component raises
        if isinstance(error.__cause__, InputError):
            raise error.__cause__ from None
        raise
    return output


def load_weights(bundle):
    return torch.load(bundle / WEIGHTS_PATH)


def has_same_weights(first, second):
    first_weights, second_weights = load_weights(first), load_weights(second)
    return first_weights.keys() == second_weights.keys() and all(
        torch.equal(first_weights[name], second_weights[name]) for name in first_weights
    )


def read_run_record(directory):
    return json.loads((directory / "run.json").read_text())


def read_directory_contents(directory):
    return {file.relative_to(directory): file.read_bytes() for file in directory.rglob("*") if file.is_file()}


class RecorderHandler:
    """A handler that appends `read(engine)` to `values` at each `event`."""

    def __init__(self, event, read):
        self.event, self.read, self.values = event, read, []

    def attach(self, engine):
        engine.add_event_handler(self.event, lambda: self.values.append(self.read(engine)))


def train_until_first_save(*arguments, **settings):
    """Leave an unfinished run, as a kill after the first checkpoint does."""
    save_checkpoint = CheckpointHandler.save_checkpoint

    def save_and_exit(handler, trainer):
        save_checkpoint(handler, trainer)
        raise KeyboardInterrupt

    with patch.object(CheckpointHandler, "save_checkpoint", save_and_exit), pytest.raises(KeyboardInterrupt):
        train_bundle(*arguments, **settings)


def build_label_request(bundle, items, run_id="run"):
    """Return the arguments with which MONAI Label's /train calls `monai.bundle.run`."""
    config_path = bundle / "configs" / "train.json"
    loader = {
        "_target_": "CheckpointLoader",
        "load_path": str(bundle / WEIGHTS_PATH),
        "load_dict": {"model": "$@network"},
    }
    return {
        "run_id": run_id,
        "config_file": str(config_path),
        "bundle_root": str(bundle),
        "device": "cpu",
        "train#trainer#max_epochs": 2,
        "train#dataset#data": [{key: item[key] for key in ("image", "label")} for item in items],
        "validate#dataset#data": [],
        "train#handlers": [loader, *json.loads(config_path.read_text())["train"]["handlers"]],
    }
