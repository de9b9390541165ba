"""How much faster `cupdisc segment` is on two cores than on one, and how much this machine allows.

    python benchmarks/parallelism.py PHOTO...

The limit is what two independent one-core runs reach side by side, which is below 2× where cores share a cache or a
physical core. Start-up is included. The last line is the cost of a rerun that finds nothing to do.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import tempfile
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from processes import CORES, CUPDISC, create_numbered_links


def time_runs(photo_directory: Path, cores_by_output_name: dict[str, Sequence[int]]) -> float:
    """Return the wall time in seconds of concurrent runs, each pinned to its cores."""
    start = time.perf_counter()
    processes = [
        subprocess.Popen(
            [*CUPDISC, "segment", photo_directory, "--out", photo_directory.with_name(name)],
            stdout=subprocess.DEVNULL,
            preexec_fn=partial(os.sched_setaffinity, 0, cores),
        )
        for name, cores in cores_by_output_name.items()
    ]
    if any([process.wait() for process in processes]):  # noqa: C419 (waits for all)
        raise SystemExit("a run failed")
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photos", nargs="+", type=Path, metavar="PHOTO")
    parser.add_argument("--count", type=int, default=800, help="photos per run (default: %(default)s)")
    arguments = parser.parse_args()
    first_core, second_core = sorted(CORES)[:2]
    with tempfile.TemporaryDirectory() as directory:
        photo_directory = Path(directory, "photos")
        create_numbered_links(arguments.photos, arguments.count, photo_directory)
        one_core_s = time_runs(photo_directory, {"one": [first_core]})
        two_cores_s = time_runs(photo_directory, {"two": [first_core, second_core]})
        independent_s = time_runs(photo_directory, {"first": [first_core], "second": [second_core]})
        rerun_s = time_runs(photo_directory, {"one": [first_core]})
    print(f"One core: {1000 * one_core_s / arguments.count:.1f} ms per photo")
    print(f"Two cores: {one_core_s / two_cores_s:.2f}× as fast; the limit is {2 * one_core_s / independent_s:.2f}×")
    print(f"Rerun: {rerun_s:.2f} s")


if __name__ == "__main__":
    main()
