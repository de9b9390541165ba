"""Fitting the vCDR's interval to a model's errors on cameras or grader groups left out of its training."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.metrics import mean_pinball_loss
from tqdm import tqdm

from cupdisc.data.dataset import Item, read_datalist
from cupdisc.data.training_record import read_training_record
from cupdisc.errors import InputError
from cupdisc.evaluation.cases import EvaluationCase, check_reference_masks, select_items
from cupdisc.evaluation.report import RECORD_FILENAME
from cupdisc.experiments.folds import DEVELOPMENT_SPLITS
from cupdisc.experiments.trials import make_directory_name
from cupdisc.files import write_atomically
from cupdisc.inference.bundles import INFERENCE_CONFIG_PATH, Bundle, find_bundle, list_shipped_bundles
from cupdisc.inference.pipeline import Pipeline
from cupdisc.measurement.interval import COVERAGE, Calibration
from cupdisc.measurement.measures import compute_measures, compute_vcdr
from cupdisc.reporting.groups import group_rows

_EXPECTED_RUN = "a finished `cupdisc cross-validate` with --by-camera or --by-grader-group"

type _HeldOutSets = dict[str, tuple[Path, list[Item]]]  # by name: the bundle that never saw it, and its items


class HeldOutErrors(NamedTuple):
    """For N photos of one left-out set: the measured and the reference vCDR, and the inputs of the interval."""

    vcdr: np.ndarray
    ground_truth: np.ndarray
    uncertainty: np.ndarray
    convention_range: np.ndarray  # N×2


def compute_held_out_errors(dataset: Path, source: str, model: str | None) -> dict[str, HeldOutErrors]:
    """Run segmenters on the sets of `dataset` that they never saw, and that have drawn cups.

    Args:
        dataset: its training and validation splits are used.
        source: the output directory of a cross-validation of `dataset` by camera or by grader group; or one
            segmenter, as a bundle's directory or a shipped name.
        model: the name of one of the cross-validation's models; None for the first.
    """
    is_run = (Path(source) / RECORD_FILENAME).is_file()
    if not (is_run or source in list_shipped_bundles() or (Path(source) / INFERENCE_CONFIG_PATH).is_file()):
        raise InputError(f"{source}: has no {RECORD_FILENAME}; give a segmenter, or the --out of {_EXPECTED_RUN}")
    items = [item for item in select_items(dataset, DEVELOPMENT_SPLITS) if item.get("has_cup", True)]
    check_reference_masks(dataset, items)
    sets = _find_left_out_sets(Path(source), model, items) if is_run else _find_unseen_sets(find_bundle(source), items)
    if len(sets) < 2:
        raise InputError(f"{source}: must leave out at least two sets of {dataset} that have drawn cups")
    return {name: _compute_errors(Pipeline(bundle), held_out, name) for name, (bundle, held_out) in sets.items()}


def _find_left_out_sets(run_directory: Path, model: str | None, items: Sequence[Item]) -> _HeldOutSets:
    models = json.loads((run_directory / RECORD_FILENAME).read_bytes())["models"]
    model = model or next(iter(models))
    if model not in models:
        raise InputError(f"{run_directory}: has no model {model!r}; choose from {', '.join(models)}")
    sets = {}
    for fold_name in sorted(models[model].get("trained", {})):
        name = fold_name.removeprefix("without ")
        directory = run_directory / "runs" / make_directory_name(model) / make_directory_name(fold_name)
        # `name` may be both a camera's and a grader group's, so the fold's datalist says which cameras it left out.
        cameras = {item["camera"] for item in read_datalist(directory)["test"]}
        held_out = [
            item for item in items if item["camera"] in cameras and name in (item["camera"], item["grader_group"])
        ]
        if held_out:
            sets[name] = directory / "bundle", held_out
    return sets


def _find_unseen_sets(bundle_directory: Path, items: Sequence[Item]) -> _HeldOutSets:
    """Return each grader group of which the bundle learnt from none of `items`."""
    record = read_training_record(bundle_directory)
    if not record.is_complete:
        raise InputError(f"{bundle_directory}: has no complete list of its training photos; give {_EXPECTED_RUN}")
    seen_groups = {items[index]["grader_group"] for index in record.find_items(items)}
    groups = group_rows((item for item in items if item["grader_group"] not in seen_groups), "grader_group")
    return {name: (bundle_directory, held_out) for name, held_out in sorted(groups.items())}


def _compute_errors(pipeline: Pipeline, items: Sequence[Item], name: str) -> HeldOutErrors:
    """The ground-truth box replaces the localiser, which may have been trained on these photos."""
    rows = []
    for item in tqdm(items, desc=name, unit="photo", leave=False, disable=None):
        case = EvaluationCase(item, crops=False)
        if (prediction := case.predict_label_map(pipeline)) and (segmentation := prediction.segmentation):
            vcdr = compute_measures(prediction.label_map)["vcdr"]
            rows.append(
                (vcdr, compute_vcdr(*case.ground_truth), segmentation.uncertainty, segmentation.convention_range)
            )
    if not rows:
        raise InputError(f"{pipeline.segmenter.bundle.directory}: finds no disc in any photo of {name}")
    return HeldOutErrors(*(np.array(column, float) for column in zip(*rows, strict=True)))


def fit_calibration(sets: Sequence[HeldOutErrors]) -> Calibration:
    """Return a non-negative quantile regression of the absolute error on the uncertainty, weighting the `sets` equally.

    The slope is fitted within each set, because the graders' biases would hide it.
    """
    error = np.concatenate([abs(errors.vcdr - errors.ground_truth) for errors in sets])
    uncertainty = np.concatenate([errors.uncertainty for errors in sets])
    weights = np.concatenate([np.full(len(errors.vcdr), 1 / len(errors.vcdr)) for errors in sets])

    def compute_quantile(values: np.ndarray) -> float:
        return float(np.quantile(values, COVERAGE, weights=weights, method="inverted_cdf"))

    slopes = np.linspace(0, compute_quantile(error / np.maximum(uncertainty, 1e-3)), 50).tolist()
    slope = min(slopes, key=lambda slope: sum(_compute_pinball_loss(errors, slope) for errors in sets))
    return Calibration(round(max(compute_quantile(error - slope * uncertainty), 0), 4), round(slope, 3))


def _compute_pinball_loss(errors: HeldOutErrors, slope: float) -> float:
    """Return the loss of `slope`, with the set's own optimal base, on the errors that remain without the set's bias."""
    error = errors.vcdr - errors.ground_truth
    residual = abs(error - error.mean()) - slope * errors.uncertainty
    return mean_pinball_loss(residual, np.full_like(residual, np.quantile(residual, COVERAGE)), alpha=COVERAGE)


def format_coverage_table(sets: Mapping[str, HeldOutErrors], current: Calibration) -> str:
    """Return a Markdown table of each set's coverage: under a fit without it, a fit on all `sets`, and `current`."""
    headers = " | ".join(f"Covered, {fit} | Width" for fit in ("fitted without it", "fitted on all", "as set"))
    lines = [f"| Left out | Photos | vCDR error | Bias | {headers} |", "|---" * 10 + "|"]
    pooled_fit = fit_calibration([*sets.values()])
    for name, errors in sets.items():
        error, ground_truth = errors.vcdr - errors.ground_truth, errors.ground_truth
        cells = [name, str(len(error)), f"{abs(error).mean():.3f}", f"{error.mean():+.3f}"]
        independent_fit = fit_calibration([other for other in sets.values() if other is not errors])
        for calibration in independent_fit, pooled_fit, current:
            intervals = map(
                calibration.compute_interval, errors.vcdr, errors.uncertainty, errors.convention_range, strict=True
            )
            low, high = np.transpose(list(intervals))
            cells += [f"{np.mean((low <= ground_truth) & (ground_truth <= high)):.1%}", f"{np.mean(high - low):.3f}"]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def save_calibration(calibration: Calibration, bundle: Bundle) -> None:
    """Write `calibration` into the config of `bundle`, and leave the rest of its text unchanged."""
    text = bundle.config_path.read_text(encoding="utf-8")
    for name, value in calibration._asdict().items():
        text, match_count = re.subn(rf'("interval_{name}"\s*:\s*)[\d.eE+-]+', rf"\g<1>{value}", text)
        if match_count != 1:
            raise InputError(f"{bundle.config_path}: must set `interval_{name}` to a number, once")
    with write_atomically(bundle.config_path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")
