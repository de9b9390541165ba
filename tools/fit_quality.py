"""Fit the coefficients of the `quality` column on a dataset's training split, and score them on its test split.

    python tools/fit_quality.py DATASET [--photos 500]

Half of the photos are blurred, darkened, overexposed or hazed at random. Each is segmented under its graders'
convention. Copy the printed coefficients into cupdisc/inference/quality_score.py.
"""

from __future__ import annotations

import argparse
import sys
from functools import cache
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares
from scipy.special import expit
from scipy.stats import spearmanr

from cupdisc.data.dataset import load_split
from cupdisc.geometry import Box
from cupdisc.inference.pipeline import Pipeline
from cupdisc.inference.quality_score import extract_quality_features
from cupdisc.metrics.segmentation import compute_dice
from cupdisc.photos.masks import CUP, RIM, read_mask
from cupdisc.photos.reading import read_photo

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from degradations import add_haze, blur_image, scale_exposure

DEGRADATIONS = ((blur_image, 0.01, 0.1), (scale_exposure, 0.04, 0.3), (scale_exposure, 1.3, 3), (add_haze, 0.3, 0.9))


@cache
def load_pipeline(convention: str) -> Pipeline:
    return Pipeline(threads=1, convention=convention)


def collect_samples(dataset: Path, split: str, photo_count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the features, the mean Dice of disc and cup, and whether the photo was degraded, for N measured photos."""
    generator, samples = np.random.default_rng(0), []
    items = [item for item in load_split(dataset, split) if item.get("has_cup", True)]
    for index in generator.permutation(len(items))[:photo_count]:
        item = items[index]
        pixels, mask = read_photo(item["image"]).to_array(), read_mask(item["label"])
        if is_degraded := generator.random() < 0.5:
            degrade, low, high = DEGRADATIONS[generator.integers(len(DEGRADATIONS))]
            pixels = degrade(generator.uniform(low, high), pixels, Box.from_mask(mask)).clip(0, 255).astype(np.uint8)
        if prediction := load_pipeline(item["grader_group"]).predict_label_map(read_photo(pixels)):
            predicted_mask = prediction.label_map.to_mask()
            dice = np.mean([compute_dice(predicted_mask >= label, mask >= label) for label in (RIM, CUP)])
            samples.append((extract_quality_features(prediction), dice, is_degraded))
    features, scores, flags = map(np.array, zip(*samples, strict=True))
    return features, scores, flags


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--photos", type=int, default=500)
    arguments = parser.parse_args()
    features, dice, _ = collect_samples(arguments.dataset, "training", arguments.photos)
    coefficients = least_squares(lambda values: expit(features @ values) - dice, np.zeros(features.shape[1])).x
    print("Coefficients:", coefficients.round(2).tolist())
    features, dice, is_degraded = collect_samples(arguments.dataset, "test", arguments.photos)
    quality = expit(features @ coefficients)
    for name, selected in (("all", slice(None)), ("as they are", ~is_degraded), ("degraded", is_degraded)):
        correlation, error = spearmanr(quality[selected], dice[selected]).statistic, abs(quality - dice)[selected]
        print(f"Test photos, {name} ({len(error)}): Spearman {correlation:.2f}, mean absolute error {error.mean():.3f}")


if __name__ == "__main__":
    main()
