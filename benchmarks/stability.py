"""Does a photo give the same result when it is mirrored, halved in size, or saved again at JPEG quality 70?

    python benchmarks/stability.py DATA/refuge/test/images DATA/drishti/test DATA/full_size

A photo that has a ratio in only one of its two forms counts as changed. The table also says how many of the unchanged
photos are marked for review, and how many are given an eye.
"""

from __future__ import annotations

import argparse
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from helpers import degradations
from PIL import Image, ImageOps

from cupdisc.inference.bundles import DEFAULT_SEGMENTER
from cupdisc.inference.pipeline import Pipeline
from cupdisc.inference.result import Result
from cupdisc.photos.discovery import find_photos
from cupdisc.photos.reading import read_photo

TOLERANCE = 0.02


PERTURBATIONS = {
    "Mirrored": ImageOps.mirror,
    "Halved": lambda image: image.resize((image.width // 2, image.height // 2), Image.Resampling.LANCZOS),
    "JPEG 70": degradations.reencode_jpeg,
}


def compute_vcdr_shift(before: Result, after: Result) -> float:
    if before.vcdr is None or after.vcdr is None:
        return 0 if before.vcdr is after.vcdr else math.inf
    return abs(after.vcdr - before.vcdr)


def parse_directories_and_pipeline(description: str) -> tuple[list[Path], Pipeline]:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "directories", type=Path, nargs="+", help="of JPEG photos; other files, such as masks, are ignored"
    )
    parser.add_argument("--model", default=DEFAULT_SEGMENTER)
    arguments = parser.parse_args()
    return arguments.directories, Pipeline(arguments.model)


def segment_jpegs(pipeline: Pipeline, directory: Path) -> Iterator[tuple[Image.Image, Result]]:
    for path in find_photos([directory.resolve()]):
        if path.suffix.lower() in (".jpg", ".jpeg"):
            yield ImageOps.exif_transpose(Image.open(path)), pipeline(read_photo(path))


def main() -> None:
    directories, pipeline = parse_directories_and_pipeline(__doc__)
    columns = ["Directory", "Photos", *(f"{name}: within {TOLERANCE}" for name in PERTURBATIONS), "Review", "Eye given"]
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    for directory in directories:
        rows = []
        for image, before in segment_jpegs(pipeline, directory):
            shifts = [
                compute_vcdr_shift(before, pipeline(read_photo(perturb(image)))) for perturb in PERTURBATIONS.values()
            ]
            rows.append([*np.less_equal(shifts, TOLERANCE), before.status == "review", bool(before.eye)])
        fractions = " | ".join(f"{fraction:.1%}" for fraction in np.mean(rows, axis=0))
        print(f"| {'/'.join(directory.parts[-3:])} | {len(rows)} | {fractions} |", flush=True)


if __name__ == "__main__":
    main()
