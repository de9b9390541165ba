"""From a command's merged config to the run that it starts or resumes."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import ignite.distributed as idist
from monai.bundle import ConfigParser

from cupdisc.errors import InputError
from cupdisc.inference.bundles import Bundle, is_shipped
from cupdisc.training.bundle_writer import has_same_network
from cupdisc.training.fingerprints import (
    compute_data_fingerprint,
    compute_grader_fingerprint,
    compute_json_fingerprint,
)
from cupdisc.training.migration import find_changed_settings, get_recorded_config
from cupdisc.training.run_directory import LEGACY_FORMAT_VERSION, RunConflictError, RunDirectory
from cupdisc.training.settings import (
    Config,
    copy_config,
    copy_runtime_ids,
    is_hosted,
    make_portable_config,
    select_conventions,
)


@dataclass(frozen=True)
class RunPlan:
    """What a command trains, and where.

    Attributes:
        bundle: the bundle whose config is running.
        directory: `output_dir`, or one under runs/ that is named after `recipe`. That runs/ is in the bundle, unless
            the bundle ships with cupdisc: then it is in the working directory.
        config: the config to instantiate, with this run's paths.
        portable_config: the same as the trained bundle stores it.
        recipe: `portable_config` and the fingerprints of whatever else decides the weights, as run.json has them.
        replaces_weights: whether `bundle` gets the new weights too, which is MONAI's convention and what MONAI Label
            relies on. A shipped bundle never does, and neither does one whose network or view was changed.
        is_legacy: whether version 0.2.3 started the run.
    """

    bundle: Bundle
    directory: RunDirectory
    config: Config
    portable_config: Config
    recipe: Config
    replaces_weights: bool
    is_legacy: bool


def plan_run(bundle: Bundle, requested: Config, defaults: Config) -> RunPlan:
    """Return the run that a command starts or resumes. Nothing is written.

    Args:
        bundle: the bundle whose config is running.
        requested: its train.json, merged with the command's overlays and overrides.
        defaults: its train.json alone.
    """
    parser = ConfigParser(copy_config(requested))
    if not requested["dataset_dir"] and not is_hosted(requested):
        raise InputError("give --dataset_dir, a directory made by `cupdisc prepare`")
    training_items = parser.get_parsed_content("train#dataset#data")
    if not training_items:
        raise InputError(f"the dataset {requested['dataset_dir']} has no training photos")
    items = [*training_items, *parser.get_parsed_content("validate#dataset#data")]
    inputs = {
        "data": compute_data_fingerprint(items),
        "epochs": parser.get_parsed_content("train#trainer#max_epochs"),
        "processes": idist.get_world_size(),
    }
    if inputs["epochs"] < 1:
        raise InputError(f"epochs must be at least 1, not {inputs['epochs']}")
    if fine_tune := parser.get_parsed_content("fine_tune"):
        inputs["starting_weights"] = bundle.weights_hash

    output_dir = str(parser.get_parsed_content("output_dir"))
    if directory := _find_legacy_run(bundle, output_dir, requested, defaults, inputs):
        recipe = directory.read_record()["recipe"]
        portable_config = get_recorded_config(recipe)
        config = copy_runtime_ids(requested, portable_config, is_hosted(requested))
    else:
        config = requested | select_conventions(requested, training_items, fine_tune)
        portable_config = make_portable_config(config, defaults)
        recipe = portable_config | inputs
        if grader_groups := compute_grader_fingerprint(items):
            recipe["grader_groups"] = grader_groups
    run_directory = directory or RunDirectory(
        output_dir or _get_default_path(bundle, compute_json_fingerprint(recipe)[:10])
    )
    config = config | {"bundle_root": str(bundle.directory), "output_dir": str(run_directory.path)}
    replaces_weights = has_same_network(bundle, portable_config) and not output_dir and not is_shipped(bundle.directory)
    return RunPlan(bundle, run_directory, config, portable_config, recipe, replaces_weights, directory is not None)


def _get_default_path(bundle: Bundle, run_hash: str) -> Path:
    if is_shipped(bundle.directory):
        return Path("runs", f"{bundle.directory.name}-{run_hash}")
    return bundle.directory / "runs" / run_hash


def _find_legacy_run(
    bundle: Bundle, output_dir: str, requested: Config, defaults: Config, inputs: Config
) -> RunDirectory | None:
    """Return the run that the same command started under version 0.2.3, if it made any progress."""
    pattern = _get_default_path(bundle, "*")
    portable_config = make_portable_config(requested, defaults)
    for directory in map(RunDirectory, [output_dir] if output_dir else sorted(pattern.parent.glob(pattern.name))):
        record = directory.read_record()
        if record.get("format_version") != LEGACY_FORMAT_VERSION or not directory.has_progress:
            continue
        if not output_dir and is_shipped(bundle.directory) and directory.is_finished:
            continue  # the current recipe has not been trained yet
        recipe, expected = record["recipe"], dict(inputs)
        if is_hosted(requested):
            recipe = recipe | {"epochs": requested["epochs"]}  # the record has the host's `max_epochs` there
        else:
            del expected["epochs"]  # compared as a setting, whose default may have changed
        if is_shipped(bundle.directory):
            expected.pop("starting_weights", None)  # an upgrade replaces them, and a checkpoint does not need them
        names = [name for name, value in expected.items() if record["recipe"].get(name) != value]
        if not (names := find_changed_settings(recipe, portable_config, bundle.directory) + names):
            return directory
        if output_dir:
            raise RunConflictError(directory.path, names)
    return None
