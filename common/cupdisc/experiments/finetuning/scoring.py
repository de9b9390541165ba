"""Scoring a segmenter on the held-out photos, and fitting its interval of the vCDR to those scores."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from tqdm import tqdm

from cupdisc.data.dataset import Item
from cupdisc.evaluation.cases import EvaluationCase
from cupdisc.geometry import compute_box_iou
from cupdisc.inference.pipeline import Pipeline
from cupdisc.measurement.interval import COVERAGE, Calibration
from cupdisc.metrics.scores import score_masks
from cupdisc.reporting.groups import Row

MIN_CALIBRATION_PHOTO_COUNT = 20
_MIN_LOCATED_IOU = 0.25


def score_held_out_items(items: Sequence[Item], pipelines: Sequence[Pipeline]) -> list[list[Row]]:
    """Return, for each pipeline, a row of `score_masks` for each item, with `patient` and `is_accepted`.

    Fine-tuning does not change the localiser. Where that misses the disc, the segmenter gets the ground-truth box, as
    after a click in `cupdisc review`, and the row's `is_located` is false.
    """
    rows: list[list[Row]] = [[] for _ in pipelines]
    for item in tqdm(items, "Scoring", unit="photo", leave=False, disable=None):
        case = EvaluationCase(item, crops=False)
        for pipeline_rows, pipeline in zip(rows, pipelines, strict=True):
            pipeline_rows.append(_score_case(case, pipeline))
    return rows


def _score_case(case: EvaluationCase, pipeline: Pipeline) -> Row:
    prediction = pipeline.predict_label_map(case.read_photo())
    is_located = bool(
        prediction and case.disc and compute_box_iou(prediction.label_map.box, case.disc) >= _MIN_LOCATED_IOU
    )
    if not is_located:
        prediction = case.predict_label_map(pipeline)
    mask = case.crop_to_reference(prediction.label_map.to_mask() if prediction else None)
    row: Row = score_masks(mask, case.ground_truth, case.item.get("has_cup", True))
    if prediction and prediction.segmentation:
        row["uncertainty"] = prediction.segmentation.uncertainty
    return row | {
        "patient": case.item["patient"],
        "is_accepted": bool(case.item.get("is_accepted")),
        "is_located": is_located,
    }


def refit_calibration(calibration: Calibration, rows: Sequence[Row]) -> Calibration | None:
    """Return `calibration` scaled to cover a new photo with probability `COVERAGE`; None if `rows` are too few.

    This is split conformal prediction. It fits one factor, since a few dozen photos do not determine two parameters.
    Accepted photos are not used: their outlines are a model's own, so the interval would be too narrow.

    Args:
        calibration: the starting model's.
        rows: the fine-tuned model's scores on the held-out photos.
    """
    if not any(calibration):
        calibration = Calibration(1, 0)
    factors = np.sort(
        [
            row["vcdr_error"] / max(calibration.base + calibration.slope * row["uncertainty"], 1e-6)
            for row in rows
            if "vcdr_error" in row and "uncertainty" in row and not row["is_accepted"]
        ]
    )
    if len(factors) < MIN_CALIBRATION_PHOTO_COUNT:
        return None
    factor = float(factors[math.ceil(COVERAGE * (len(factors) + 1)) - 1])
    return Calibration(min(round(factor * calibration.base, 4), 1), min(round(factor * calibration.slope, 3), 1000))
