"""Are the photos marked for review those with a large vCDR error?

    python benchmarks/review.py DATASET [--photos 30]

Degrades validation photos in several ways and strengths. The shift is the mean distance from the original's vCDR;
a photo is flagged if its status is not `ok`. Sizes are in disc diameters.
"""

from __future__ import annotations

import argparse
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from helpers import degradations

from cupdisc.evaluation.cases import EvaluationCase, select_items
from cupdisc.geometry import Box
from cupdisc.inference.bundles import DEFAULT_SEGMENTER
from cupdisc.inference.pipeline import Pipeline
from cupdisc.photos.reading import read_photo

MAX_DISC_SIZE_PX = 120  # larger photos are downscaled, for speed


DEGRADATIONS: dict[str, Callable[[np.ndarray, Box], np.ndarray]] = {
    f"{degrade.__name__.replace('_', ' ')} {strength}": partial(degrade, strength)
    for degrade, strengths in {
        degradations.scale_exposure: (1, 0.3, 0.15, 0.08, 1.5, 2, 3),
        degradations.blur_image: (0.01, 0.02, 0.04, 0.08),
        degradations.add_haze: (0.3, 0.6, 0.8),
        degradations.truncate_at_image_border: (0.2,),
        degradations.truncate_at_field_border: (0.2,),
        degradations.crop_around_disc: (1.2, 1.6),
        degradations.make_stereo_pair: (2.5, 8),
    }.items()
    for strength in strengths
}


def load_samples(dataset: Path, count: int) -> list[tuple[np.ndarray, Box]]:
    items, samples = select_items(dataset, ["validation"]), []
    for index in np.random.default_rng(0).permutation(len(items))[:count]:
        case = EvaluationCase(items[index], crops=False)
        if case.disc:
            scale = min(1, MAX_DISC_SIZE_PX / case.disc.height)
            photo, size_px = case.read_photo(), max(case.size)
            pixels = photo.view(Box(0, 0, size_px, size_px), round(size_px * scale))
            width, height = (round(extent * scale) for extent in case.size)
            samples.append((pixels[:height, :width], Box(*np.multiply(case.disc, scale))))
    return samples


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--photos", type=int, default=30)
    parser.add_argument("--model", default=DEFAULT_SEGMENTER)
    arguments = parser.parse_args()
    pipeline, photos = Pipeline(arguments.model), load_samples(arguments.dataset, arguments.photos)
    original_vcdr = np.array([pipeline(read_photo(pixels)).vcdr for pixels, _ in photos], float)
    print("| Change | Flagged | vCDR shift | Interval width | Most common reason |\n|---|---|---|---|---|")
    for name, degrade in DEGRADATIONS.items():
        results = [pipeline(read_photo(degrade(*photo).clip(0, 255).round().astype(np.uint8))) for photo in photos]
        vcdr, low, high = np.array([(result.vcdr, result.vcdr_low, result.vcdr_high) for result in results], float).T
        reasons = Counter(reason for result in results for reason in result.reason.split("; ") if reason)
        cells = f"{np.nanmean(abs(vcdr - original_vcdr)):.3f} | {np.nanmean(high - low):.2f}"
        flagged = np.mean([result.status != "ok" for result in results])
        print(f"| {name} | {flagged:.0%} | {cells} | {max(reasons, key=reasons.get, default='')} |", flush=True)


if __name__ == "__main__":
    main()
