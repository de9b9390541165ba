"""Train models on folds of a dataset, and compare their held-out scores.

A MODEL is [NAME=]BUNDLE, then any number of +OVERLAY and +SETTING=VALUE, such as small=eega_mamba+paper+width=16.
Every model is compared with the first. The same command resumes a run that was stopped.
"""

from __future__ import annotations

import argparse
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cupdisc.commands.evaluate import add_convention_argument
from cupdisc.commands.teach import add_unlabelled_argument
from cupdisc.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model", dest="models", action="extend", nargs="+", required=True, metavar="MODEL", help="what to train"
    )
    add_experiment_arguments(parser)


def add_experiment_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    list_options: dict[str, Any] = {"action": "extend", "nargs": "+", "default": []}
    add("dataset", type=Path, metavar="DATASET", help="a directory made by `cupdisc prepare`")
    add(
        "--out",
        dest="output_directory",
        type=Path,
        required=True,
        metavar="DIR",
        help="the directory for the trainings and the report",
    )
    add(
        "--overlay",
        dest="overlays",
        **list_options,
        metavar="OVERLAY",
        help="for every model: a config's name, or a file",
    )
    add("--set", dest="settings", **list_options, metavar="SETTING=VALUE", help="for every model, such as epochs=20")
    add_split_option = parser.add_mutually_exclusive_group().add_argument
    add_split_option(
        "--folds", type=int, default=5, metavar="K", help="by patient, without the test split (default: 5)"
    )
    add_split_option("--split", choices=("validation", "test"), help="instead, train once and score on this split")
    add_split_option(
        "--by-camera", nargs="*", metavar="CAMERA", help="instead, leave out each of these cameras (default: all)"
    )
    add_split_option(
        "--by-grader-group",
        nargs="*",
        metavar="GROUP",
        help="instead, leave out each of these grader groups (default: all)",
    )
    add(
        "--drop",
        **list_options,
        metavar="NAME=OTHER",
        help="when the camera or group NAME is left out, do not train on OTHER either",
    )
    add_convention_argument(parser)
    add("--camera", dest="cameras", **list_options, metavar="CAMERA", help="use only these cameras' photos")
    add("--teacher", metavar="MODEL", help="train this first on each fold, to label for the others as `cupdisc teach`")
    add_unlabelled_argument(parser)
    add("--seed", type=int, default=0, help="for the assignment of patients to folds (default: 0)")
    add("--end-to-end", action="store_true", help="score whole photos, not 256² crops around the true disc")
    add("--jobs", type=int, default=1, metavar="N", help="trainings to run at once (default: 1)")


def run_command(arguments: argparse.Namespace) -> None:
    from cupdisc.evaluation.evaluate import assign_model_names

    cross_validate_models(assign_model_names(arguments.models), arguments)


def cross_validate_models(models: Mapping[str, str], arguments: argparse.Namespace) -> None:
    """Run the experiment for `models` (name: model argument), with the options of `add_experiment_arguments`."""
    from cupdisc.data.unlabelled import load_unlabelled_items
    from cupdisc.experiments import folds
    from cupdisc.experiments.cross_validation import run_experiment
    from cupdisc.experiments.training_config import TrainingConfig

    if malformed := [text for text in (*arguments.settings, *arguments.drop) if "=" not in text]:
        raise InputError(f"{malformed[0]!r} lacks its `=`: write --set SETTING=VALUE and --drop NAME=OTHER")
    key = "camera" if arguments.by_camera is not None else "grader_group"
    held_out = arguments.by_camera if key == "camera" else arguments.by_grader_group
    if arguments.drop and held_out is None:
        raise InputError("--drop needs --by-camera or --by-grader-group")
    if arguments.unlabelled and not arguments.teacher:
        raise InputError("--unlabelled needs --teacher")
    shared_parts = [*arguments.overlays, *arguments.settings]
    training_configs = {name: TrainingConfig.parse(text, shared_parts) for name, text in models.items()}
    dataset, cameras = arguments.dataset, arguments.cameras
    if arguments.split:
        selected_folds = folds.build_fixed_split(dataset, arguments.split, cameras)
        protocol = f"the {arguments.split} split of"
    elif held_out is not None:
        drops = [text.partition("=")[::2] for text in arguments.drop]
        selected_folds = folds.build_leave_one_out_folds(dataset, key, held_out, drops, cameras)
        protocol = f"each left-out {key.replace('_', ' ')} of"
    else:
        selected_folds = folds.build_patient_folds(dataset, arguments.folds, arguments.seed, cameras)
        protocol = f"{arguments.folds}-fold cross-validation by patient in"
    run_experiment(
        training_configs,
        selected_folds,
        f"{protocol} the dataset “{dataset.resolve().name}”",
        arguments.output_directory,
        end_to_end=arguments.end_to_end,
        job_count=arguments.jobs,
        convention=arguments.convention,
        teacher=TrainingConfig.parse(arguments.teacher) if arguments.teacher else None,
        unlabelled_items=load_unlabelled_items(arguments.unlabelled, dataset, arguments.output_directory),
    )
