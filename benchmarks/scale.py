"""Does a long run, killed twice on the way, cost as much for each photo as a short one, in as little memory?

    python benchmarks/scale.py PHOTOS [--small 5000] [--large 50000] [-- FLAGS OF cupdisc segment]

Each run gets one flat directory of links to the photos under PHOTOS. The long run's time includes its restarts, and is
compared with the mean of a short run before it and one after, since a machine's speed drifts. Memory is the peak sum of
the resident sizes of the run's processes. The exit status is 1 if time or memory grows by more than 10%, or if any row
differs from the short run's row for the same photo. 50,000 photos need about 2 GB under TMPDIR.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from processes import CORES, CUPDISC, create_numbered_links, execute_command

from cupdisc import layout
from cupdisc.photos.discovery import find_photos
from cupdisc.results.table import read_table

TOLERANCE = 1.1


class RunStatistics(NamedTuple):
    ms_per_photo: float
    peak_mb: float
    rows: list[dict[str, str]]


def measure_run(photos: list[Path], count: int, kill_count: int, flags: list[str]) -> RunStatistics:
    with tempfile.TemporaryDirectory() as temporary_directory:
        links, output_directory = Path(temporary_directory, "photos"), Path(temporary_directory, "out")
        names = [link.name for link in create_numbered_links(photos, count, links)]
        command = [*CUPDISC, "segment", str(links), "--out", str(output_directory), *flags]
        trigger_paths = [
            output_directory / layout.OVERLAYS_DIRECTORY / f"{names[count * (kill + 1) // (kill_count + 1)]}.jpg"
            for kill in range(kill_count)
        ]
        usages = [
            execute_command(command, len(CORES), monitor_memory=True, kill_trigger_path=trigger_path)
            for trigger_path in [*trigger_paths, None]
        ]
        rows = list(read_table(output_directory / layout.TABLE_FILENAME))
        if [row["file"] for row in rows] != names or not all((output_directory / row["mask"]).exists() for row in rows):
            sys.exit("a row or a mask is missing")
    blank_paths = dict.fromkeys(("file", "mask", "overlay", "photo"), "")
    seconds, peak = sum(usage.wall_seconds for usage in usages), max(usage.peak_bytes for usage in usages) / 1e6
    return RunStatistics(1000 * seconds / count, peak, [row | blank_paths for row in rows])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--small", type=int, default=5000)
    parser.add_argument("--large", type=int, default=50000)
    parser.add_argument("flags", nargs="*")
    arguments = parser.parse_intermixed_args()
    photos = list(find_photos([arguments.photos.resolve()]))[: arguments.small]

    print("| Photos | Kills | ms per photo | Peak memory, MB |\n|---|---|---|---|")
    runs = []
    for count, kill_count in ((arguments.small, 0), (arguments.large, 2), (arguments.small, 0)):
        runs.append(measure_run(photos, count, kill_count, arguments.flags))
        print(f"| {count:,} | {kill_count} | {runs[-1].ms_per_photo:.2f} | {runs[-1].peak_mb:.0f} |", flush=True)
    before, large, after = runs
    time_ratio = 2 * large.ms_per_photo / (before.ms_per_photo + after.ms_per_photo)
    memory_ratio = 2 * large.peak_mb / (before.peak_mb + after.peak_mb)
    differing_count = sum(row != before.rows[index % len(photos)] for index, row in enumerate(large.rows))
    print(
        f"\nLong against short: {time_ratio:.3f}× the time, {memory_ratio:.3f}× the memory, "
        f"{differing_count} rows differ"
    )
    return int(time_ratio > TOLERANCE or memory_ratio > TOLERANCE or differing_count > 0)


if __name__ == "__main__":
    sys.exit(main())
