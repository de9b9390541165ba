"""One fine-tuning from start to finish: what `cupdisc finetune` calls."""

from __future__ import annotations

import logging
import os
import shlex
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser

from cupdisc.data.dataset import Item, write_datalist
from cupdisc.data.training_record import read_training_record
from cupdisc.errors import FileError
from cupdisc.experiments.calibration import save_calibration
from cupdisc.experiments.finetuning.holdout import split_items
from cupdisc.experiments.finetuning.model_directory import ModelDirectory, read_record
from cupdisc.experiments.finetuning.report import compare_scores
from cupdisc.experiments.finetuning.request import FinetuningRequest
from cupdisc.experiments.finetuning.scoring import MIN_CALIBRATION_PHOTO_COUNT, refit_calibration, score_held_out_items
from cupdisc.experiments.finetuning.sources import Source, read_source
from cupdisc.experiments.finetuning.training import build_training_config, train_bundle, write_starting_bundle
from cupdisc.files import write_atomically
from cupdisc.inference.bundles import DEFAULT_SEGMENTER, Bundle, list_shipped_bundles
from cupdisc.inference.pipeline import Pipeline
from cupdisc.reporting.tables import format_count
from cupdisc.results.model_identity import get_shipped_name
from cupdisc.results.run_record import get_convention
from cupdisc.training.bundle_writer import METADATA_PATH
from cupdisc.training.fingerprints import compute_data_fingerprint, compute_json_fingerprint
from cupdisc.training.run_directory import write_json

logger = logging.getLogger(__name__)


def finetune_model(request: FinetuningRequest) -> dict[str, Any]:
    """Fine-tune a segmenter or resume that, log whether it helped, and return the record of the new bundle.

    Raises:
        InputError: the request or a file is invalid, or the output directory holds another model.
    """
    directory = ModelDirectory(request.output_directory)
    with directory.lock_directory():
        source = read_source(request, directory.source_path)
        pipeline = _load_starting_pipeline(request, source)
        bundle = pipeline.segmenter.bundle
        training_config = build_training_config(bundle, [f"seed={request.seed}", *request.settings])
        training, held_out, is_independent = _hold_out_patients(request, source, bundle)
        if not training:
            raise FileError(request.source, "all its photos are validation photos, which leaves none to train on")
        data = [[item["sha256"] for item in training], *map(compute_data_fingerprint, (training, held_out))]
        settings = [bundle.fingerprint, pipeline.convention, training_config.build_config()]
        fingerprint = compute_json_fingerprint([data, settings])
        if not directory.is_finished:
            _log_plan(pipeline, training, held_out, source)
            if not directory.has_training(fingerprint):
                if directory.run.has_progress:
                    logger.info("The photos or settings have changed since the interrupted run, so it starts again.")
                with directory.replace_training(fingerprint):
                    write_starting_bundle(training_config, pipeline.convention, directory.start_path)
            # The held-out photos are not given to the training, so they choose no checkpoint.
            write_datalist(directory.dataset_path, {"training": training})
            train_bundle(directory.start_path, directory.dataset_path, directory.run.path, request.device)
            record = _evaluate_bundle(directory.run.path, pipeline, len(training), held_out, is_independent)
            directory.publish_bundle(record | {"fingerprint": fingerprint})
        elif read_record(directory.path)["fingerprint"] != fingerprint:
            reason = "already holds a model, from other photos, settings or starting weights; give a new --out"
            raise FileError(request.output_directory, reason)
    record = read_record(directory.path)
    lead_in = "To use it anyway" if record["verdict"] == "not_helped" else "To use it"
    lead_in += " (your corrections and decisions are kept)" * source.is_segmented
    command = _format_segment_command(request, source)
    logger.info("\n%s\n\nThe model is in %s. %s:\n  %s", record["summary"], request.output_directory, lead_in, command)
    return record


def _load_starting_pipeline(request: FinetuningRequest, source: Source) -> Pipeline:
    """Return the pipeline of `request.model`; by default the one that measured the source, else the shipped one."""
    if request.model or not source.is_segmented:
        return Pipeline(request.model or DEFAULT_SEGMENTER, convention=request.convention)
    identity = source.run_record["models"]["segmenter"]
    model = get_shipped_name(identity) or source.run_record.get("bundle_paths", {}).get("segmenter")
    if not model or not (model in list_shipped_bundles() or Path(model).is_dir()):
        reason = f"was measured with the model {identity['name']}, which cannot be found; give its directory as --model"
        raise FileError(request.source, reason)
    return Pipeline(model, convention=request.convention or get_convention(source.run_record))


def _hold_out_patients(
    request: FinetuningRequest, source: Source, bundle: Bundle
) -> tuple[list[Item], list[Item], bool]:
    """Return the training items, the held-out items, and whether the starting `bundle` has seen none of the latter."""
    trained_indices = read_training_record(bundle.directory).find_items(source.items)
    for indices in (trained_indices, ()):
        training, held_out = split_items(source.items, request.holdout, request.seed, indices)
        if any(not item.get("is_accepted") for item in held_out):
            break
    return training, held_out, not held_out or indices is trained_indices or not trained_indices


def _log_plan(pipeline: Pipeline, training: Sequence[Item], held_out: Sequence[Item], source: Source) -> None:
    logger.info(
        "Fine-tuning %s on %s, with %d more held out to test it",
        pipeline.segmenter.bundle.directory.name,
        format_count(len(training), "photo"),
        len(held_out),
    )
    if held_out and not source.has_patients:
        logger.info("Each photo counts as one patient. If a patient has several, give --pattern, --table or --dicom.")
    groups = {
        item["grader_group"] for item in source.items if "grader_group" in item and not item.get("model_labelled")
    }
    if len(groups) > 1:
        logger.info("The model will draw the mean of these grader groups: %s", ", ".join(sorted(groups)))


def _evaluate_bundle(
    bundle_directory: Path,
    starting_pipeline: Pipeline,
    training_count: int,
    held_out: Sequence[Item],
    is_independent: bool,
) -> dict[str, Any]:
    """Score a trained bundle, write its interval, metadata and model card, and return the results for its record."""
    before, after = score_held_out_items(held_out, [starting_pipeline, Pipeline(bundle_directory)])
    comparison, start = compare_scores(before, after), starting_pipeline.segmenter
    calibration = refit_calibration(start.settings.calibration, after) if is_independent else None
    if not is_independent:
        interval = (
            "The starting model had already learnt from held-out patients, so both columns are better than on new "
            "photos, and the 90% interval of the vCDR was not refitted."
        )
    elif calibration:
        save_calibration(calibration, Bundle(bundle_directory))
        interval = "The 90% interval of the vCDR was refitted to the held-out photos."
    else:
        interval = (
            "The 90% interval of the vCDR keeps the starting model's parameters; "
            f"refitting it takes {MIN_CALIBRATION_PHOTO_COUNT} held-out photos with a drawn cup."
        )
    summary = f"{comparison.text}\n{interval}"
    metadata = ConfigParser.load_config_file(bundle_directory / METADATA_PATH)
    scores = {f"held_out_{name}": round(value, 4) for name, value in comparison.scores.items()}
    write_json(bundle_directory / METADATA_PATH, metadata | {"eval_metrics": scores})
    with write_atomically(bundle_directory / "docs" / "README.md") as temporary_path:
        temporary_path.write_text(
            f"# {start.identity['name']}, fine-tuned\n\n`cupdisc finetune` trained it on "
            f"{format_count(training_count, 'photo')}, and it draws as their grader does. Its recipe is "
            "configs/train.json. It is for research use, on the terms of its training data and starting weights.\n\n"
            f"{summary}\n",
            encoding="utf-8",
        )
    return {
        "starting_model": {key: start.identity[key] for key in ("name", "weights_sha256")},
        "starting_convention": starting_pipeline.convention,
        "training_photo_count": training_count,
        "held_out_photo_count": len(held_out),
        "verdict": comparison.verdict,
        "scores": comparison.scores,
        "is_interval_refitted": calibration is not None,
        "summary": summary,
    }


def _format_segment_command(request: FinetuningRequest, source: Source) -> str:
    """Return the command that uses the new model: on a results directory, with the options of its last run."""
    model = str(request.output_directory)
    if model in list_shipped_bundles() or model.startswith("-"):
        model = f"./{model}"
    words = ["PHOTOS", "--out", "results"]
    if source.is_segmented:
        words = [str(source.photo_directory), "--out", str(request.source)]
        if mm_per_pixel := source.run_record["settings"].get("mm_per_pixel"):
            words += ["--mm-per-pixel", str(mm_per_pixel)]
        if localiser := source.run_record.get("bundle_paths", {}).get("localiser"):
            words += ["--localiser", localiser]
    join_words = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return join_words(["cupdisc", "segment", *words, "--model", model])
