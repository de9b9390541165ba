"""Dice, IoU and HD95 of disc and cup on full-size masks: cupdisc's against MONAI's, on one core.

python benchmarks/metrics.py [DATASET]

The references are the dataset's test masks, upscaled if necessary, or else ellipses. Each prediction is its reference,
slightly shifted, rotated and scaled.
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Iterator

import cv2
import numpy as np
import torch
from monai import metrics as monai_metrics

from cupdisc.data.dataset import load_split
from cupdisc.metrics.segmentation import compute_dice, compute_hd95, compute_iou
from cupdisc.photos.masks import read_mask

FULL_SIZE_PX = 1634  # of REFUGE's test photos


def load_reference_masks(dataset: str | None, count: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    if dataset:
        for item in load_split(dataset, "test")[:count]:
            mask = read_mask(item["label"])
            scale = max(FULL_SIZE_PX / len(mask), 1)
            yield cv2.resize(mask, None, fx=scale, fy=scale, interpolation=cv2.INTER_NEAREST)
        return
    for _ in range(count):
        mask, centre = np.zeros((FULL_SIZE_PX, FULL_SIZE_PX), np.uint8), rng.integers(400, 1200, 2).tolist()
        for label, (low, high) in ((1, (110, 150)), (2, (45, 100))):
            cv2.ellipse(mask, centre, rng.integers(low, high, 2).tolist(), 0, 0, 360, label, cv2.FILLED)
        yield mask


def perturb_mask(mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    centre = np.argwhere(mask).mean(0)[::-1] + rng.normal(0, 40, 2)
    matrix = cv2.getRotationMatrix2D(centre.tolist(), rng.normal(0, 5), rng.uniform(0.93, 1.07))
    return cv2.warpAffine(mask, matrix, mask.shape[::-1], flags=cv2.INTER_NEAREST)


def score_with_cupdisc(prediction: np.ndarray, ground_truth: np.ndarray) -> np.ndarray:
    return np.array(
        [
            list(map(metric, prediction, ground_truth, strict=False))
            for metric in (compute_dice, compute_iou, compute_hd95)
        ]
    )


def score_with_monai(prediction: np.ndarray, ground_truth: np.ndarray) -> np.ndarray:
    masks = torch.from_numpy(prediction)[None], torch.from_numpy(ground_truth)[None]
    distance = monai_metrics.compute_hausdorff_distance(*masks, include_background=True, percentile=95)
    return torch.cat([monai_metrics.compute_dice(*masks), monai_metrics.compute_iou(*masks), distance]).numpy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset", nargs="?")
    parser.add_argument("--photos", type=int, default=50)
    arguments, rng = parser.parse_args(), np.random.default_rng(0)
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    seconds, max_difference = {score_with_cupdisc: [], score_with_monai: []}, 0.0
    for mask in load_reference_masks(arguments.dataset, arguments.photos, rng):
        prediction, ground_truth = (np.stack([labels > 0, labels > 1]) for labels in (perturb_mask(mask, rng), mask))
        scores = []
        for scorer, times in seconds.items():
            start = time.perf_counter()
            scores.append(scorer(prediction, ground_truth))
            times.append(time.perf_counter() - start)
        np.testing.assert_allclose(*scores, rtol=1e-4)  # MONAI computes in float32
        max_difference = max(max_difference, np.abs(scores[0] - scores[1]).max())
    cupdisc_ms, monai_ms = (1000 * np.median(times) for times in seconds.values())
    print(
        f"{len(seconds[score_with_cupdisc])} photos, median ms each: "
        f"cupdisc {cupdisc_ms:.1f}, MONAI {monai_ms:.1f} ({monai_ms / cupdisc_ms:.1f}×)"
    )
    print(f"Largest difference in any score: {max_difference:.1e}")


if __name__ == "__main__":
    main()
