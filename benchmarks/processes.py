"""The time and memory that a command uses. Needs Linux and an otherwise idle machine.

Core time is the user and system time of a process tree that is pinned to one core. Per photo, it is the difference
between a long and a short run over the difference in photos, which leaves out start-up.
"""

from __future__ import annotations

import contextlib
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import psutil

from cupdisc import layout
from cupdisc.results.table import read_table

CORES = sorted(os.sched_getaffinity(0))
CUPDISC = (sys.executable, "-m", "cupdisc")
MONAI_BUNDLE = (sys.executable, "-m", "monai.bundle")

type Command = Sequence[str | Path]


class ResourceUsage(NamedTuple):
    wall_seconds: float
    cpu_seconds: float
    peak_bytes: int = 0


def _get_tree_memory(pid: int) -> int:
    """Return resident bytes, summed over the tree; shared libraries count once for each process."""
    total = 0
    with contextlib.suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        for member in (process, *process.children(recursive=True)):
            with contextlib.suppress(psutil.NoSuchProcess):
                total += member.memory_info().rss
    return total


def execute_command(
    command: Command, core_count: int = 1, monitor_memory: bool = False, kill_trigger_path: Path | None = None
) -> ResourceUsage:
    """Run a command to completion, or kill it once the file `kill_trigger_path` appears."""
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as log:
        before, start, peak_bytes = os.times(), time.perf_counter(), 0
        process = subprocess.Popen(
            command, stdout=log, stderr=log, preexec_fn=lambda: os.sched_setaffinity(0, CORES[:core_count])
        )
        while (monitor_memory or kill_trigger_path) and process.poll() is None:
            peak_bytes = max(peak_bytes, _get_tree_memory(process.pid))
            if kill_trigger_path and kill_trigger_path.exists():
                process.kill()
            time.sleep(0.02)
        if process.wait() != (-signal.SIGKILL if kill_trigger_path else 0):
            log.seek(0)
            sys.exit(f"{shlex.join(map(str, command))} ended with status {process.returncode}:\n{log.read()[-2000:]}")
        wall_seconds, after = time.perf_counter() - start, os.times()
    cpu_seconds = after.children_user + after.children_system - before.children_user - before.children_system
    return ResourceUsage(wall_seconds, cpu_seconds, peak_bytes)


def create_numbered_links(files: Sequence[Path], count: int, directory: Path) -> list[Path]:
    """Create `directory`, with `count` numbered links to the files."""
    directory.mkdir()
    links = []
    for index, file in enumerate(islice(cycle(files), count)):
        links.append(directory / f"{index:07}{file.suffix}")
        links[-1].symlink_to(file.resolve())
    return links


@contextlib.contextmanager
def _run_in_temporary_directory(
    command_template: Command, photos: Sequence[Path], count: int, core_count: int = 1, monitor_memory: bool = False
) -> Iterator[tuple[ResourceUsage, Path]]:
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory, output_directory = Path(temporary_directory, "photos"), Path(temporary_directory, "out")
        create_numbered_links(photos, count, directory)
        command = [
            str(part).replace("{photos}", str(directory)).replace("{out}", str(output_directory))
            for part in command_template
        ]
        usage = execute_command(command, core_count, monitor_memory)
        if (output_directory / layout.TABLE_FILENAME).exists() and not all(
            row["vcdr"] for row in read_table(output_directory / layout.TABLE_FILENAME)
        ):
            sys.exit(f"{photos[0].parent}: not every photo was measured, so the timing would be too low")
        yield usage, output_directory


def run_on_photos(
    command_template: Command, photos: Sequence[Path], count: int, core_count: int = 1, monitor_memory: bool = False
) -> ResourceUsage:
    """Run a command, in which {photos} and {out} are replaced by directories, on `count` links to the photos."""
    with _run_in_temporary_directory(command_template, photos, count, core_count, monitor_memory) as (usage, _):
        return usage


def measure_steady_state_time(
    command_template: Command, photos: Sequence[Path], warmup_count: int, extra_count: int
) -> float:
    """Return the mean time from one written mask to the next, on one core.

    A start-up of seconds would distort `measure_cpu_time`.
    """
    with _run_in_temporary_directory(command_template, photos, warmup_count + extra_count) as (_, output_directory):
        write_times = sorted(mask.stat().st_mtime for mask in (output_directory / layout.MASKS_DIRECTORY).iterdir())
    return (write_times[warmup_count + extra_count - 1] - write_times[warmup_count - 1]) / extra_count


def measure_cpu_time(command_template: Command, photos: Sequence[Path], base_count: int, extra_count: int) -> float:
    """Return CPU seconds per photo, from a run on `base_count` photos and one on `extra_count` additional ones."""
    return (
        run_on_photos(command_template, photos, base_count + extra_count).cpu_seconds
        - run_on_photos(command_template, photos, base_count).cpu_seconds
    ) / extra_count
