"""The training step: reduce a segmenter to one grading convention, and run its own train.json on that."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from monai.bundle import ConfigParser, ConfigWorkflow

from cupdisc.data.training_record import write_training_record
from cupdisc.errors import FileError
from cupdisc.experiments.training_config import TrainingConfig
from cupdisc.inference.bundles import Bundle
from cupdisc.inference.settings import SegmenterSettings
from cupdisc.inference.torch_runtime import build_component, load_torch_network, load_trained_module
from cupdisc.training import run
from cupdisc.training.bundle_writer import TRAIN_CONFIG_PATH, write_trained_bundle
from cupdisc.training.migration import migrate_config
from cupdisc.training.settings import PATH_IDS, Config
from cupdisc.workflow import unwrap_input_errors

# `fine_tune` trains at a tenth of `learning_rate`. Twice the rate overfits 20 photos; a third underfits.
DEFAULT_SETTINGS = ("epochs=12", "batch_size=8", "learning_rate=0.001", "warmup=0.1")


def build_training_config(bundle: Bundle, settings: Sequence[str]) -> TrainingConfig:
    """Return the train.json of `bundle` with `DEFAULT_SETTINGS`, and then the user's `SETTING=VALUE` `settings`."""
    if not (bundle.directory / TRAIN_CONFIG_PATH).is_file():
        raise FileError(bundle.directory, f"has no {TRAIN_CONFIG_PATH.as_posix()}, so it cannot be fine-tuned")
    return TrainingConfig.parse(str(bundle.directory), [*DEFAULT_SETTINGS, *settings, "fine_tune=True"])


def write_starting_bundle(training_config: TrainingConfig, convention: str | None, directory: Path) -> None:
    """Write a copy of a segmenter that has one pair of outputs, with the merged `training_config` as its train.json.

    The other pairs are dropped because no photo would train them: they would drift with the shared layers, and no
    longer draw as their graders do. The remaining pair is the copy's `consensus`, so it is used by default.

    Args:
        training_config: the segmenter, with the overlays and settings of the fine-tuning.
        convention: the convention that the pair draws before training; None for the one in the segmenter's config.
        directory: receives the bundle.
    """
    source = Bundle(training_config.bundle)
    settings = source.settings(SegmenterSettings, convention)
    defaults = ConfigParser.load_config_file(source.directory / TRAIN_CONFIG_PATH)
    config = migrate_config({name: defaults[name] for name in PATH_IDS} | training_config.build_config())
    weights = load_trained_module(source).state_dict()
    if settings.conventions:
        config |= {"conventions": [], "consensus": {}}
        weights = _merge_output_pairs(source, weights, settings.convention_weights)
    write_trained_bundle(source, directory, config, weights, scores={})
    write_training_record(directory, [], starting_bundle=source.directory)


def _merge_output_pairs(source: Bundle, weights: Config, convention_weights: np.ndarray) -> Config:
    """Return the state dict of the network without conventions, whose output is the weighted mean of the K pairs."""
    plain_bundle = Bundle(source.directory)
    plain_bundle.config["conventions"] = []
    merged = {}
    for name, expected in build_component(plain_bundle, "network_def").state_dict().items():
        value = weights.get(name)
        if value is not None and value.shape != expected.shape:
            axis = int(value.shape[:1] == expected.shape[:1])  # a transposed convolution has its outputs second
            if value.ndim > axis and value.shape[axis] == 2 * len(convention_weights):
                pairs = value.unflatten(axis, (-1, 2))
                value = torch.tensordot(pairs, torch.from_numpy(convention_weights), ([axis], [0]))
        if value is None or value.shape != expected.shape:
            raise FileError(
                source.directory,
                f"cannot reduce the network to one convention: `conventions` changes more of `{name}` than its number "
                "of output channels; use `python -m monai.bundle run training --fine_tune True` instead",
            )
        merged[name] = value
    return merged


def train_bundle(bundle_directory: Path, dataset: Path, output_directory: Path, device: str | None) -> None:
    """Start or resume a bundle's training in this process. It returns at once if the training has finished.

    Args:
        bundle_directory: from `write_starting_bundle`.
        dataset: the dataset directory.
        output_directory: the run's directory, which becomes the trained bundle.
        device: a torch device; None for the config's choice.
    """
    overrides: Config = {"bundle_root": bundle_directory, "dataset_dir": dataset, "output_dir": output_directory}
    if device:
        load_torch_network(Bundle(bundle_directory), None, device)  # reports a device that cannot be used
        overrides["device"] = device
    # Those loggers list every setting, and the paths of the temporary bundles.
    with unwrap_input_errors(), _disable_loggers(ConfigWorkflow.__module__, run.__name__):
        workflow = ConfigWorkflow(
            str(bundle_directory / TRAIN_CONFIG_PATH),
            logging_file=False,
            run_id="training",
            **{name: str(value) for name, value in overrides.items()},
        )
        workflow.initialize()
        workflow.run()


@contextmanager
def _disable_loggers(*names: str) -> Iterator[None]:
    states = {logger: logger.disabled for logger in map(logging.getLogger, names)}
    for logger in states:
        logger.disabled = True
    try:
        yield
    finally:
        for logger, was_disabled in states.items():
            logger.disabled = was_disabled
