"""How often is a faultily exported photo wrong and `ok`?

    python benchmarks/faults.py DIRECTORY... [--photos 25]

Takes that many photos of each directory that are `ok` as they are, and gives each every fault. A result is wrong if its
vCDR is over 0.05 from the original's, or if the image shows several eyes.
"""

from __future__ import annotations

import argparse
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
from helpers import export_faults

from cupdisc.inference.pipeline import Pipeline
from cupdisc.inference.result import Result
from cupdisc.photos.discovery import find_photos
from cupdisc.photos.reading import read_photo

MAX_VCDR_SHIFT = 0.05


def iter_clean_photos(pipeline: Pipeline, directory: Path, seed: int) -> Iterator[tuple[np.ndarray, Result]]:
    paths = sorted(find_photos([directory.resolve()]))
    for index in np.random.default_rng(seed).permutation(len(paths)):
        photo = read_photo(paths[index])
        if (result := pipeline(photo)).status == "ok":
            yield photo.to_array(), result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directories", type=Path, nargs="+")
    parser.add_argument("--photos", type=int, default=25)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    pipeline = Pipeline(threads=1)
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    reasons: dict[str, Counter[str]] = defaultdict(Counter)
    for directory in arguments.directories:
        for pixels, original in islice(iter_clean_photos(pipeline, directory, arguments.seed), arguments.photos):
            for name, add_fault in export_faults.EXPORT_FAULTS.items():
                result = pipeline(read_photo(np.ascontiguousarray(add_fault(pixels, original.mask))))
                is_right = result.vcdr is not None and abs(result.vcdr - original.vcdr) <= MAX_VCDR_SHIFT
                is_wrong_and_ok = result.status == "ok" and (not is_right or name in export_faults.SEVERAL_EYES)
                counts[name].update(photos=1, measured=result.vcdr is not None, right=is_right, wrong=is_wrong_and_ok)
                reasons[name].update(result.reason.split("; "))
    print("| Fault | Photos | Measured | vCDR within 0.05 | Wrong and `ok` | Most common reason |\n" + "|---" * 6 + "|")
    for name, count in counts.items():
        cells = " | ".join(str(int(count[key])) for key in ("photos", "measured", "right", "wrong"))
        print(f"| {name} | {cells} | {'{} ({})'.format(*reasons[name].most_common(1)[0])} |")


if __name__ == "__main__":
    main()
