"""Create, lock and clean up a results directory."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from cupdisc import layout
from cupdisc.errors import FileError
from cupdisc.files import TEMPORARY_PREFIX
from cupdisc.results.run_record import RunRecord, read_run_record

# A run holds both locks throughout. A review holds the write lock during each call, and never for long.
_RUN_LOCK_FILENAME, _WRITE_LOCK_FILENAME = "lock", "write.lock"
_WRITE_LOCK_TIMEOUT_S = 120


class DirectoryBusyError(FileError):
    """Another process is writing to a results directory."""

    def __init__(self, path: Path, reason: str = "another run is writing to this directory") -> None:
        super().__init__(path, reason)


@contextmanager
def lock_output_directory(output_directory: Path) -> Iterator[RunRecord | None]:
    """Lock a results directory for one run, and yield the record of its last run, if any.

    The operating system holds the lock, so it is released when the process is killed.

    Args:
        output_directory: Created if missing.

    Raises:
        FileError: It is locked, or has files under our names that cupdisc did not write.
    """
    state_directory = output_directory / layout.STATE_DIRECTORY
    if output_directory.exists() and not output_directory.is_dir():
        raise FileError(output_directory, "is a file, but --out must be a directory")
    if not state_directory.is_dir() and not read_run_record(output_directory):
        for name in layout.RESERVED_NAMES:
            if (output_directory / name).exists():
                raise FileError(
                    output_directory,
                    f"contains {name} but no {layout.RUN_FILENAME}, so it is not a results directory; "
                    "choose an empty one as --out",
                )
    state_directory.mkdir(parents=True, exist_ok=True)
    try:
        run_lock = FileLock(state_directory / _RUN_LOCK_FILENAME).acquire(blocking=False)
    except Timeout:
        raise DirectoryBusyError(output_directory) from None
    with run_lock, _acquire_write_lock(output_directory, lambda: False):
        previous_record = read_run_record(output_directory)
        if previous_record is None:
            # Without run.json, the models that produced the journal's rows are unknown.
            (state_directory / layout.JOURNAL_FILENAME).unlink(missing_ok=True)
        else:
            remove_temporary_files(output_directory, recursive=not previous_record["finished"])
        yield previous_record


def lock_for_review(output_directory: Path) -> AbstractContextManager[object]:
    """Lock an existing results directory briefly. Any thread may release the lock.

    Raises:
        DirectoryBusyError: A run is writing to it. Another review is waited for.
    """

    def is_run_in_progress() -> bool:
        return not (read_run_record(output_directory) or {}).get("finished")

    (output_directory / layout.STATE_DIRECTORY).mkdir(exist_ok=True)
    return _acquire_write_lock(output_directory, is_run_in_progress)


def _acquire_write_lock(
    output_directory: Path, should_stop_waiting: Callable[[], bool]
) -> AbstractContextManager[object]:
    lock = FileLock(output_directory / layout.STATE_DIRECTORY / _WRITE_LOCK_FILENAME, thread_local=False)
    try:
        return lock.acquire(_WRITE_LOCK_TIMEOUT_S, poll_interval=0.02, cancel_check=should_stop_waiting)
    except Timeout:
        raise DirectoryBusyError(output_directory) from None


def iter_files(directory: Path) -> Iterator[Path]:
    """Yield the files at any depth under `directory`, which may be missing. Each may be moved or deleted meanwhile."""

    def raise_unless_missing(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError):
            raise error

    for parent, _, filenames in directory.walk(on_error=raise_unless_missing):
        yield from (parent / filename for filename in filenames)


def remove_temporary_files(output_directory: Path, *, recursive: bool = False) -> None:
    """Delete what a killed `write_atomically` left in a results directory; with `recursive`, also among its images."""
    for path in output_directory.glob(f"{TEMPORARY_PREFIX}*"):
        if path.is_file():
            path.unlink()
    for name in (layout.MASKS_DIRECTORY, layout.OVERLAYS_DIRECTORY) if recursive else ():
        for path in iter_files(output_directory / name):
            if path.name.startswith(TEMPORARY_PREFIX):
                path.unlink(missing_ok=True)
