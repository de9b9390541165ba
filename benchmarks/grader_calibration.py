"""How well do a few of PAPILA's ratios calibrate a model to its second expert?

    python benchmarks/grader_calibration.py RESULTS PAPILA [--count 40] [--draws 1000]

RESULTS is `cupdisc segment` of PAPILA/images. PAPILA also holds labels.csv (id, split, patient) and masks/expert2/.
Each draw takes random photos of the training split and fits the calibration of `cupdisc study --reference`; the test
split only scores it. The exit status is 1 if the mean error is over 0.065 or the mean coverage outside 85 to 95%.
"""

from __future__ import annotations

import argparse
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

import cupdisc
from cupdisc.data.encodings import decode_mask
from cupdisc.measurement.measures import compute_vcdr
from cupdisc.photos.masks import CUP
from cupdisc.reporting.calibration_choice import fit_calibration

MAX_ERROR, MIN_COVERAGE, MAX_COVERAGE = 0.065, 0.85, 0.95


def read_expert_vcdr(path: Path) -> float | None:
    mask = decode_mask(path).mask
    return compute_vcdr(mask > 0, mask == CUP)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("results", type=Path)
    parser.add_argument("papila", type=Path)
    parser.add_argument("--count", type=int, default=40)
    parser.add_argument("--draws", type=int, default=1000)
    arguments = parser.parse_args()
    measured = cupdisc.read_results(arguments.results)[["file", "vcdr"]].dropna()
    measured["id"] = [Path(file).stem for file in measured["file"]]
    photos = pd.read_csv(arguments.papila / "labels.csv").merge(measured, on="id")
    photos["expert"] = [
        read_expert_vcdr(arguments.papila / "masks" / "expert2" / f"{name}.png") for name in photos["id"]
    ]
    training, test = photos[photos["split"] == "train"], photos[photos["split"] == "test"]

    generator, methods, scores = np.random.default_rng(0), Counter(), []
    for _ in range(arguments.draws):
        sample = training.sample(arguments.count, random_state=generator)
        calibration = fit_calibration(*(sample[column].to_numpy() for column in ("vcdr", "expert", "patient")))
        calibrated, low, high = calibration.map_ratios(test["vcdr"].to_numpy())
        methods[calibration.method] += 1
        scores.append(((calibrated - test["expert"]).abs().mean(), test["expert"].between(low, high).mean()))
    errors, coverages = np.transpose(scores)
    print(f"{len(test)} test photos; error without calibration {(test['vcdr'] - test['expert']).abs().mean():.4f}")
    print(f"Methods chosen: {dict(methods)}\n")
    print("| | Mean | 5th to 95th percentile | Draws on target |\n|---|---|---|---|")
    for name, values, is_on_target in (
        ("Error", errors, errors <= MAX_ERROR),
        ("Coverage", coverages, (coverages >= MIN_COVERAGE) & (coverages <= MAX_COVERAGE)),
    ):
        low, high = np.percentile(values, [5, 95])
        print(f"| {name} | {values.mean():.4f} | {low:.4f} to {high:.4f} | {is_on_target.mean():.0%} |")
    return int(errors.mean() > MAX_ERROR or not MIN_COVERAGE <= coverages.mean() <= MAX_COVERAGE)


if __name__ == "__main__":
    sys.exit(main())
