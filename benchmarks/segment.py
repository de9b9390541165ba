"""`cupdisc segment` beside Pillow and another tool, on a second core, and its peak memory.

python benchmarks/segment.py DATA/full_size/refuge --peer "other-tool {photos} {out}"
"""

from __future__ import annotations

import argparse
import shlex
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from baselines import measure_decoding_baseline
from processes import CORES, CUPDISC, measure_cpu_time, run_on_photos

from cupdisc.inference.bundles import DEFAULT_SEGMENTER
from cupdisc.photos.discovery import find_photos

SHORT_RUN_COUNT = 40  # photos; enough for the command to start its workers, as it does in the long run


def report_measurement(description: str, measured: str, target: str = "") -> None:
    print(f"| {description} | {measured} | {target} |", flush=True)


def report_second_core(command: list[str], photos: list[Path], count: int) -> None:
    one_core_seconds, two_core_seconds = (run_on_photos(command, photos, count, cores).wall_seconds for cores in (1, 2))
    report_measurement(
        f"Two cores against one, {count} photos with start-up",
        f"{one_core_seconds / two_core_seconds:.2f}× ({two_core_seconds:.1f} s)",
        "≥ 1.7×",
    )


def report_memory(command: list[str], photos: list[Path], counts: Sequence[int]) -> None:
    for count in counts:
        peak = run_on_photos(command, photos, count, len(CORES), monitor_memory=True).peak_bytes
        report_measurement(f"Peak memory of all processes, {count} photos", f"{peak / 1e6:.0f} MB", "< 1000 MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path, help="photos that all show a disc; ten are used")
    parser.add_argument("--model", default=DEFAULT_SEGMENTER)
    parser.add_argument("--photos", type=int, default=200, help="how many more photos a long run has than a short one")
    parser.add_argument("--peer", help="a command line that segments the directory {photos} into the directory {out}")
    parser.add_argument("--peer-photos", type=int, default=10, help="the same as --photos, for the peer")
    arguments = parser.parse_args()
    photos, large_count = list(islice(find_photos([arguments.directory]), 10)), 5 * arguments.photos
    command = [*CUPDISC, "segment", "{photos}", "--out", "{out}", "--model", arguments.model]

    print("| | Measured | Target |\n|---|---|---|")
    decode_seconds, cupdisc_seconds = (
        measure_decoding_baseline(photos).seconds,
        measure_cpu_time(command, photos, SHORT_RUN_COUNT, arguments.photos),
    )
    report_measurement(
        "Core time per photo",
        f"{cupdisc_seconds * 1000:.1f} ms, "
        f"{cupdisc_seconds / decode_seconds:.2f}× Pillow's {decode_seconds * 1000:.1f} ms",
        "≤ 2.5×",
    )
    if arguments.peer:
        peer_seconds = measure_cpu_time(shlex.split(arguments.peer), photos, 2, arguments.peer_photos)
        report_measurement(
            "Core time per photo, peer",
            f"{peer_seconds * 1000:.0f} ms, {peer_seconds / cupdisc_seconds:.1f}× the command's",
            "≥ 30×",
        )
    if len(CORES) > 1:
        report_second_core(command, photos, large_count)
    report_memory(command, photos, (SHORT_RUN_COUNT, large_count))


if __name__ == "__main__":
    main()
