"""Graders against each other, beside each model against each grader."""

from __future__ import annotations

from itertools import combinations

import numpy as np

from cupdisc.evaluation.cases import EvaluationCase, LabelRegion
from cupdisc.reporting.groups import Row

GRADER_SCORE_KEYS = ("disc_dice", "cup_dice", "disc_hd95", "cup_hd95", "vcdr", "true_vcdr", "vcdr_error")


def score_grader_pairs(case: EvaluationCase) -> list[Row]:
    """Return the scores of each pair of the photo's graders, with their names as `grader` and `reference`."""
    return [
        {"grader": name, "reference": reference_name} | _score_pair(case, region, reference, _has_cup(region))
        for (reference_name, reference), (name, region) in combinations(case.grader_regions.items(), 2)
    ]


def score_against_graders(case: EvaluationCase, prediction: LabelRegion, predicts_cup: bool) -> list[Row]:
    """Return the scores of `prediction` against each of the photo's graders, whose name is `reference`."""
    return [
        {"reference": name} | _score_pair(case, prediction, reference, predicts_cup)
        for name, reference in case.grader_regions.items()
    ]


def list_grader_rows(rows: list[Row]) -> list[Row]:
    """Return a row for each photo and comparison, the graders' first. Its `model` is "A against B"."""
    photo_rows = {row["file"]: row for row in rows if "grader_pairs" in row}
    comparisons = [(row, scores["grader"], scores) for row in photo_rows.values() for scores in row["grader_pairs"]]
    comparisons += [(row, row["model"], scores) for row in rows for scores in row.get("grader_scores", [])]
    return [
        {key: row[key] for key in ("file", "camera", "patient") if key in row}
        | scores
        | {"model": f"{name} against {scores['reference']}", "outlined_by": name}
        for row, name, scores in comparisons
    ]


def _has_cup(region: LabelRegion) -> bool:
    return bool(np.any(region.cup))


def _score_pair(case: EvaluationCase, region: LabelRegion, reference: LabelRegion, has_cup: bool) -> Row:
    """A grader who drew no cup is compared on the disc alone, as in the mean outline."""
    scores = case.score_regions(region, reference, has_cup and _has_cup(reference))
    return {key: scores[key] for key in GRADER_SCORE_KEYS if key in scores}
