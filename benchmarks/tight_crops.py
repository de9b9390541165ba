"""Is the disc still found, and drawn the same, when a photo is cropped to it?

    python benchmarks/tight_crops.py DATA/unlabelled/images DATA/full_size/hrf

Each whole photo whose status is `ok` is cropped to squares around its own disc, so any camera works, labelled or not.
A disc counts as found if its Dice with the whole photo's is at least 0.8.
"""

from __future__ import annotations

from collections import defaultdict

import numpy as np
from PIL import Image
from stability import parse_directories_and_pipeline, segment_jpegs

from cupdisc.inference.pipeline import Pipeline
from cupdisc.inference.result import Result
from cupdisc.metrics.segmentation import compute_dice
from cupdisc.photos.reading import read_photo

CROP_SCALES = (1.1, 1.3, 1.6, 2.5)  # in disc diameters
MIN_DETECTION_DICE = 0.8


def compare_crop(pipeline: Pipeline, image: Image.Image, full_result: Result, crop_scale: float) -> list[float]:
    """Return whether a crop's disc is found, its disc and cup Dice, its vCDR shift, and whether it needs review."""
    box = tuple(map(round, full_result.disc_box.square(crop_scale)))
    cropped = pipeline(read_photo(image.crop(box)))
    if cropped.vcdr is None:
        return [False, 0, 0, np.nan, False]
    reference = np.asarray(Image.fromarray(full_result.mask).crop(box))
    disc, cup = (compute_dice(cropped.mask >= level, reference >= level) for level in (1, 2))
    return [disc >= MIN_DETECTION_DICE, disc, cup, abs(cropped.vcdr - full_result.vcdr), cropped.status == "review"]


def main() -> None:
    directories, pipeline = parse_directories_and_pipeline(__doc__)
    print(f"| Directory | Photos | Side | Found | Disc Dice | Cup Dice | vCDR moves by | Review |\n{'|---' * 8}|")
    for directory in directories:
        crops = defaultdict(list)
        for image, full_result in segment_jpegs(pipeline, directory):
            if full_result.status == "ok":
                for crop_scale in CROP_SCALES:
                    crops[crop_scale].append(compare_crop(pipeline, image, full_result, crop_scale))
        for crop_scale, rows in crops.items():
            detection_rate, disc, cup, shift, review = np.nanmean(rows, axis=0)
            cells = f"{detection_rate:.1%} | {disc:.3f} | {cup:.3f} | {shift:.3f} | {review:.1%}"
            print(f"| {'/'.join(directory.parts[-2:])} | {len(rows)} | {crop_scale} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
