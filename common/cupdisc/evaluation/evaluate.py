"""From a dataset and models to a report: what `cupdisc evaluate` and every bundle's evaluate.json call."""

from __future__ import annotations

import logging
import os
from collections.abc import Sequence
from pathlib import Path

from cupdisc.data.dataset import SPLITS
from cupdisc.data.encodings import AUTO_ENCODING
from cupdisc.errors import InputError
from cupdisc.evaluation.cases import check_reference_masks, select_items
from cupdisc.evaluation.predictors import MaskDirectoryPredictor, load_predictor
from cupdisc.evaluation.report import format_overview, write_report
from cupdisc.evaluation.scoring import Evaluation, score_items
from cupdisc.inference.bundles import Bundle
from cupdisc.inference.runtime import find_current_graph
from cupdisc.reporting.groups import group_rows

logger = logging.getLogger(__name__)

MAX_WORKER_COUNT = 8  # each holds a full-size photo and its masks


def evaluate_models(
    dataset: Path,
    output_directory: Path,
    models: Sequence[str] = (),
    masks: Sequence[str] = (),
    *,
    split: str = "test",
    cameras: Sequence[str] = (),
    crops: bool = False,
    localiser: str | None = None,
    encoding: str = AUTO_ENCODING,
    device: str | None = None,
    convention: str | None = None,
) -> Evaluation:
    """Score bundles and mask directories, write the report, and log its main tables.

    Args:
        dataset: a directory written by `cupdisc prepare`.
        output_directory: receives the report.
        models: bundles, each a shipped one's name or a directory, optionally after `NAME=`.
        masks: directories of masks, optionally after `NAME=`.
        split: "training", "validation" or "test".
        cameras: score only these; empty for all.
        crops: score on 256² crops around the ground-truth disc instead of end to end.
        localiser: the bundle that locates the disc, instead of each segmenter's own.
        encoding: the values of the masks in `masks`.
        device: where the networks run; by default as in `cupdisc segment`.
        convention: the segmenters' grading convention, or "own" for each photo's grader group. By default the one in
            each bundle's config, which is "consensus" unless it was edited.
    """
    items = select_items(dataset, [split], cameras)
    check_reference_masks(dataset, items)
    dataset_items = select_items(dataset, SPLITS)
    paths = list(assign_model_names([*models, *masks]).items())
    # A small graph gains little from several threads, so each core takes a photo of its own.
    is_parallel = all(device in (None, "cpu") and find_current_graph(Bundle(path)) for _, path in paths[: len(models)])
    worker_count = min(os.process_cpu_count() or 1, MAX_WORKER_COUNT) if is_parallel else 1
    predictors = {
        name: load_predictor(path, crops, localiser, device, convention, 1 if is_parallel else None)
        for name, path in paths[: len(models)]
    }
    for name, path in paths[len(models) :]:
        predictors[name] = MaskDirectoryPredictor(Path(path), encoding, items, dataset_items)
    output_directory.mkdir(parents=True, exist_ok=True)
    evaluation = Evaluation(f"the {split} split of the dataset “{dataset.resolve().name}”", crops, convention)
    evaluation.models = {name: predictor.describe_model() for name, predictor in predictors.items()}
    evaluation.rows = score_items(items, predictors, crops, dataset_items, worker_count)
    for name, rows in group_rows((row for row in evaluation.rows if row.get("status") == "no_mask"), "model").items():
        logger.warning("%s has no mask for %d photos, such as %s: they are misses", name, len(rows), rows[0]["file"])
    logger.info("%s", format_overview(evaluation, write_report(evaluation, output_directory), output_directory))
    return evaluation


def _split_name(text: str) -> tuple[str, str]:
    """Split `NAME=REST`. The name is empty if there is none, or if the `=` belongs to a path or a setting."""
    name, separator, rest = text.partition("=")
    return (name, rest) if separator and "+" not in name and not Path(text).exists() else ("", text)


def assign_model_names(arguments: Sequence[str]) -> dict[str, str]:
    """Return the `[NAME=]MODEL` `arguments` by name: NAME, else the directory's name, else the whole text."""
    parts = [_split_name(text) for text in arguments]
    short_names = [name or (Path(path).resolve().name if Path(path).exists() else path) for name, path in parts]
    names = [
        short_name if short_names.count(short_name) == 1 else name or path
        for short_name, (name, path) in zip(short_names, parts, strict=True)
    ]
    if duplicates := [name for name in names if names.count(name) > 1]:
        raise InputError(f"two models are called {duplicates[0]}; give them distinct names as NAME=PATH")
    return {name: path for name, (_, path) in zip(names, parts, strict=True)}
