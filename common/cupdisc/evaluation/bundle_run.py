"""What the `evaluation` id of every evaluate.json calls."""

from __future__ import annotations

from pathlib import Path

from monai.bundle import ConfigParser

from cupdisc.console import log_to_console
from cupdisc.errors import InputError
from cupdisc.evaluation.evaluate import evaluate_models
from cupdisc.workflow import check_overrides, get_running_workflow, unwrap_input_errors


def evaluate_bundle(
    bundle_root: str, dataset_dir: str, output_dir: str, split: str, crops: bool, convention: str = ""
) -> None:
    """Score the bundle whose config is running, exactly as `cupdisc evaluate` does.

    Args:
        bundle_root: the bundle directory; "." for the one that contains the config.
        dataset_dir: a directory written by `cupdisc prepare`.
        output_dir: receives the report; empty for the bundle's eval/.
        split: "training", "validation" or "test".
        crops: score on 256² crops around the ground-truth disc instead of end to end.
        convention: a grading convention or "own"; empty for the one in inference.json.
    """
    with unwrap_input_errors(), log_to_console():
        if not dataset_dir:
            raise InputError("give --dataset_dir, a directory made by `cupdisc prepare`")
        workflow = get_running_workflow()
        config_directory = workflow.config_root_path.resolve()
        # By MONAI's convention, evaluate.json may be given on top of train.json.
        known_ids = ConfigParser.load_config_files(
            [config_directory / "train.json", config_directory / "evaluate.json"]
        )
        check_overrides(workflow.parser.get(), known_ids)
        # MONAI leaves bundle_root at the working directory, wherever the config is.
        bundle_directory = config_directory.parent if bundle_root == "." else Path(bundle_root)
        output_directory = Path(output_dir) if output_dir else bundle_directory / "eval"
        evaluate_models(
            Path(dataset_dir),
            output_directory,
            [str(bundle_directory.resolve())],
            split=split,
            crops=crops,
            convention=convention or None,
        )
