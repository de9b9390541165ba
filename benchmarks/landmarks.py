"""Score the eye side, the fovea and the statuses on photos whose eye or fovea is known.

    python benchmarks/landmarks.py DIRECTORY TABLE [--split test]

TABLE has the column `id` (a photo's name without its extension), and `eye` or `fovea_x` and `fovea_y`. Without an `eye`
column, a name that contains OD or OS gives it. Only the photos that TABLE lists are scored; `-` lists them all.
"""

from __future__ import annotations

import argparse
import csv
import math
from collections import Counter
from pathlib import Path

import numpy as np

from cupdisc.inference.pipeline import Pipeline
from cupdisc.photos.discovery import find_photos
from cupdisc.photos.reading import read_photo

EYES = {"OD": "right", "right": "right", "OS": "left", "left": "left"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path)
    parser.add_argument("table")
    parser.add_argument("--split", help="only the rows with this value in the column `split`")
    arguments = parser.parse_args()
    paths = {path.stem: path for path in find_photos([arguments.directory.resolve()])}
    if arguments.table == "-":
        rows = [{"id": name} for name in paths]
    else:
        rows = list(csv.DictReader(Path(arguments.table).read_text(encoding="utf-8").splitlines()))
    pipeline, statuses, eyes, fovea_errors = Pipeline(threads=1), Counter(), Counter(), []
    for row in (row for row in rows if arguments.split in (None, row.get("split"))):
        result = pipeline(read_photo(paths[row["id"]]))
        statuses[result.status] += 1
        if result.vcdr is None:
            continue
        if eye := next((eye for code, eye in EYES.items() if code in row.get("eye", row["id"])), None):
            eyes["not given" if result.eye is None else "right" if result.eye == eye else "wrong"] += 1
        if "fovea_x" in row:
            expected, diameter = (float(row["fovea_x"]), float(row["fovea_y"])), result.disc_box.square().width
            distance = math.inf if result.fovea_x is None else math.dist((result.fovea_x, result.fovea_y), expected)
            fovea_errors.append(distance / diameter)
    print(f"Statuses: {dict(statuses)}\nEye, of the measured photos: {dict(eyes)}")
    if fovea_errors:
        print(f"Fovea within half a disc diameter: {np.mean(np.array(fovea_errors) <= 0.5):.1%}", end=", ")
        print(f"median error {np.median(fovea_errors):.2f} diameters")


if __name__ == "__main__":
    main()
