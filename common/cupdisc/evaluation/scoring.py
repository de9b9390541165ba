"""Running predictors over labelled photos."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from tqdm import tqdm

from cupdisc.data.dataset import Item
from cupdisc.evaluation.cases import EvaluationCase
from cupdisc.evaluation.graders import score_grader_pairs
from cupdisc.evaluation.overlap import OverlapFinder
from cupdisc.evaluation.predictors import Predictor
from cupdisc.reporting.groups import Row

ITEM_COLUMNS = ("file", "image", "label", "source", "camera", "patient", "glaucoma", "grader_group")


@dataclass
class Evaluation:
    """The input of a report.

    Attributes:
        description: which photos were scored, as a phrase.
        crops: whether the pixels are those of 256² crops around the true disc, or the photos' own.
        convention: the grading convention that was requested, or "own"; None for each bundle's default.
        rows: one for each photo and model; with a `fold` if they are cross-validated.
        models: each model's description, by name. The first is the one that the others are compared with.
    """

    description: str
    crops: bool
    convention: str | None = None
    rows: list[Row] = field(default_factory=list)
    models: dict[str, Row] = field(default_factory=dict)

    @property
    def has_folds(self) -> bool:
        return "fold" in self.rows[0]


def get_item_metadata(item: Item) -> Row:
    """Return the columns of a row that come from the dataset `item`."""
    return {key: item[key] for key in ITEM_COLUMNS if key in item}


def score_items(
    items: Sequence[Item],
    predictors: Mapping[str, Predictor],
    crops: bool,
    dataset_items: Sequence[Item] = (),
    worker_count: int = 1,
) -> list[Row]:
    """Return a row for each item and predictor.

    Args:
        items: from `select_items`.
        predictors: by model name.
        crops: score on 256² crops around the ground-truth disc instead of on whole photos.
        dataset_items: all of the dataset's items, among which a model may have learnt from the same patients.
        worker_count: how many photos are scored at once, each in a thread.
    """

    def score_item(item: Item) -> tuple[list[Row], str | None]:
        case = EvaluationCase(item, crops)
        metadata = get_item_metadata(item) | {"pixels": "crop_256" if crops else "photo"}
        if grader_pairs := score_grader_pairs(case):
            metadata["grader_pairs"] = grader_pairs
        rows = [metadata | {"model": name} | predictor.score_case(case) for name, predictor in predictors.items()]
        return rows, case.get_photo_hash()

    outputs = [score_item(item) for item in items[:1]]  # loads the networks once, before other threads need them
    pool = ThreadPoolExecutor(worker_count)
    try:
        remaining = (pool.map if worker_count > 1 else map)(score_item, items[1:])
        outputs += tqdm(remaining, "Scoring", len(items), leave=False, unit="photo", disable=None, initial=1)
    finally:
        pool.shutdown(cancel_futures=True)
    rows = [row for item_rows, _ in outputs for row in item_rows]
    finder = OverlapFinder(items, dataset_items, [photo_hash for _, photo_hash in outputs])
    for offset, predictor in enumerate(predictors.values()):
        for column, directory in predictor.get_bundle_directories().items():
            for row, overlap in zip(rows[offset :: len(predictors)], finder.classify_items(directory), strict=True):
                row[column] = overlap
    return rows
