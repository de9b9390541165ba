"""The scores of a constant prediction on crops around the true disc, which leak the disc's position and size.

python benchmarks/blind.py DATASET

For each camera, the prediction for every test photo is the mean of that camera's training masks.
"""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np

from cupdisc.evaluation.cases import EvaluationCase, select_items
from cupdisc.experiments.folds import DEVELOPMENT_SPLITS
from cupdisc.metrics.scores import score_masks
from cupdisc.reporting.groups import group_rows

SCORE_NAMES = ("disc_dice", "cup_dice", "disc_hd95", "cup_hd95")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset", type=Path, help="with drawn cups")
    dataset = parser.parse_args().dataset
    print(f"| Camera | {' | '.join(SCORE_NAMES)} |\n{'|---' * (1 + len(SCORE_NAMES))}|")
    for camera, test_items in group_rows(select_items(dataset, ["test"]), "camera").items():
        masks = [
            EvaluationCase(item, crops=True).ground_truth
            for item in select_items(dataset, DEVELOPMENT_SPLITS, [camera])
        ]
        mean_mask = np.mean(masks, axis=0) > 0.5
        rows = [score_masks(mean_mask, EvaluationCase(item, crops=True).ground_truth) for item in test_items]
        print(f"| {camera} | {' | '.join(f'{np.mean([row[name] for row in rows]):.4f}' for name in SCORE_NAMES)} |")


if __name__ == "__main__":
    main()
