"""Run a task on many files: list them, measure the pending ones, and write the table."""

from __future__ import annotations

import logging
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import batched
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from cupdisc import layout
from cupdisc.batch import ranks
from cupdisc.batch.edits import import_edit, withdraw_deleted_edit
from cupdisc.batch.journal import Journal
from cupdisc.batch.open_directory import OpenDirectory, open_directory
from cupdisc.batch.records import Job, Record, Task, get_file_signature
from cupdisc.batch.reports import import_table_edits
from cupdisc.batch.workers import WorkerPool, count_available_cores, run_in_process
from cupdisc.errors import InputError
from cupdisc.photos.discovery import (
    SkipCallback,
    describe_skipped_files,
    find_common_directory,
    find_files,
    to_absolute_path,
)
from cupdisc.results.directory import lock_output_directory
from cupdisc.results.measurements import format_status_counts
from cupdisc.results.migration import get_migration_reasons, migrate_results
from cupdisc.results.photo_identity import compute_content_hash
from cupdisc.results.run_record import RunRecord, build_run_record, write_run_record
from cupdisc.results.skipped import write_skipped_files

logger = logging.getLogger(__name__)

_MAX_IN_PROCESS_JOBS = 32  # up to this many, starting a pool costs more time than it saves
_IN_PROCESS_SUFFIXES = (".jpg", ".jpeg", ".png")  # their decoders are trusted not to crash the main process

type _JobRunner = Callable[[Journal, int], Generator[list[Record]]]


class InputFiles(NamedTuple):
    """The files of a run.

    Attributes:
        paths: Files, and directories to search at any depth.
        file_filter: Returns whether a file is an input.
        noun: What messages call one file: "photo" or "mask".
        list_row_paths: Returns the paths of the rows that a file gives, if that is not one row for itself.
    """

    paths: Sequence[str]
    file_filter: Callable[[Path], bool]
    noun: str
    list_row_paths: Callable[[Path], Iterable[Path]] = lambda file: (file,)

    def find_row_paths(self, *on_skip: SkipCallback) -> Iterator[Path]:
        """Yield the absolute path of each row; `on_skip` is as for `find_files`."""
        for file in find_files(map(to_absolute_path, self.paths), self.file_filter, *on_skip):
            yield from self.list_row_paths(file)


def run_batch(
    task: Task,
    input_files: InputFiles,
    output_directory: Path,
    worker_count: int | None = None,
    in_process: bool = False,
) -> None:
    """Bring a results directory up to date, and log how many files have each status.

    Args:
        task: The computation for each file.
        input_files: The files to measure.
        output_directory: The results directory; created if missing.
        worker_count: How many files to process concurrently, in worker processes. By default one per core, and up to
            32 JPEG or PNG files run in this process.
        in_process: Use threads of this process for all files. A script then needs no `__main__` guard.
    """
    concurrency = worker_count or max(1, count_available_cores() // ranks.get_local_world_size())
    if not ranks.is_under_torchrun():
        run_jobs = partial(
            _run_local_jobs, task, concurrency, True if in_process else None if worker_count is None else False
        )
        _update_directory(task, input_files, output_directory, run_jobs)
        return
    with ranks.init_process_group(task, concurrency) as group:
        if group.is_rank_zero:
            _update_directory(
                task, input_files, output_directory, lambda journal, _: group.run_jobs(journal.iter_pending_jobs())
            )
        else:
            group.serve_jobs()


def _run_local_jobs(
    task: Task, worker_count: int, in_process: bool | None, journal: Journal, pending_count: int
) -> Generator[list[Record]]:
    if in_process is None:
        in_process = pending_count <= _MAX_IN_PROCESS_JOBS and all(
            job.path.suffix.lower() in _IN_PROCESS_SUFFIXES for job in journal.iter_pending_jobs()
        )
    if in_process:
        yield from run_in_process(task, journal.iter_pending_jobs(), worker_count)
    else:
        with closing(WorkerPool(task, worker_count)) as pool:
            yield from pool.run_jobs(journal.iter_pending_jobs())


def _update_directory(task: Task, input_files: InputFiles, output_directory: Path, run_jobs: _JobRunner) -> None:
    input_directory = find_common_directory(input_files.paths)
    if not any(input_files.find_row_paths()):
        causes = describe_skipped_files(input_files.paths, input_files.file_filter)
        raise InputError(f"{', '.join(input_files.paths[:3])}: no {input_files.noun}s found{causes}")
    run_record = build_run_record(task.identity, task.settings, input_directory, output_directory)
    run_record["bundle_paths"] = task.chosen_bundles
    with lock_output_directory(output_directory) as previous_record:
        migration_reasons = get_migration_reasons(output_directory, previous_record, run_record, task.chosen_bundles)
        with open_directory(output_directory, input_directory) as directory:
            journal = directory.journal
            if previous_record:
                migration_reasons += _describe_name_clash(
                    task, journal, input_files.find_row_paths(), previous_record, input_directory
                )
            if migration_reasons:
                task.check_models()  # if they cannot run, the old results must stay where they are
            import_table_edits(output_directory, journal)
            _import_mask_edits(task, directory)
            if migration_reasons:
                logger.info("Measuring every photo again: %s", "; ".join(migration_reasons))
                migrate_results(output_directory, previous_record, run_record)
            else:
                write_run_record(output_directory, run_record)
            is_current = partial(_is_current, task, directory, directory.decisions.list_content_hashes())
            file_count, pending_count = journal.register_files(
                input_files.find_row_paths(journal.record_skipped_file), is_current
            )
            current_count = file_count - pending_count
            progress = tqdm(
                total=file_count, initial=current_count, unit=input_files.noun, disable=None, smoothing=0.05
            )
            with progress, closing(run_jobs(journal, pending_count)) as batches:
                for records in batches:
                    directory.store_records(records)
                    progress.update(len(records))
            journal.list_inputs_in_table()
            directory.mark_decisions_applied()
            status_counts = directory.write_reports()
            skipped_count = write_skipped_files(output_directory, journal.iter_skipped_files())
            absent_count = journal.count_absent_files()
        counts = status_counts | {"skipped": skipped_count}
        write_run_record(output_directory, run_record | {"finished": True, "counts": counts})

    if absent_count:
        logger.warning("Not given this time, so not in the table: %d of earlier runs (masks kept)", absent_count)
    if current_count:
        logger.info("Already measured: %d", current_count)
    if skipped_count:
        logger.info("Other files and directories skipped: %d (listed in %s)", skipped_count, layout.SKIPPED_FILENAME)
    logger.info("Overlays to review: %s", output_directory / layout.REVIEW_FILENAME)
    logger.info("Table: %s", output_directory / layout.TABLE_FILENAME)
    logger.info(
        "%d %s%s: %s", file_count, input_files.noun, "s" * (file_count != 1), format_status_counts(status_counts)
    )


def _import_mask_edits(task: Task, directory: OpenDirectory) -> None:
    """Record the masks that the user has edited or deleted, and invalidate the records of all changed masks."""
    for jobs in batched(directory.journal.iter_jobs_with_changed_masks(), 256, strict=False):
        records = []
        for job in jobs:
            withdraw_deleted_edit(directory.path, job, directory.decisions, task.compute_content_hash)
            records.append(import_edit(directory.path, job, directory.decisions)._replace(mask_signature=None))
        directory.journal.store_records(records)


def _is_current(task: Task, directory: OpenDirectory, decided_hashes: set[str], job: Job) -> bool:
    record = job.previous_record
    if record is None or record.mask_signature is None or not task.is_current(job):
        return False
    if record.row.get("content_hash") not in decided_hashes:
        return not record.revision
    return directory.decisions.find_decision(record.identity).revision == record.revision


def _describe_name_clash(
    task: Task, journal: Journal, paths: Iterable[Path], previous_record: RunRecord, input_directory: Path
) -> list[str]:
    """Return a reason to archive the table if other files of another directory would replace any of its rows."""
    previous_directory = previous_record.get("input_folder")
    if previous_directory == str(input_directory):
        return []
    for path in paths:
        job = journal.get_listed_job(path.relative_to(input_directory).as_posix())
        if job is None or job.previous_record is None:
            continue
        identity = job.previous_record.identity
        if identity.content_hash:
            is_same_file = identity.content_hash == task.compute_content_hash(job)
        elif identity.path and Path(identity.path).exists():  # format version 1
            is_same_file = compute_content_hash(Path(identity.path)) == compute_content_hash(path)
        else:
            is_same_file = identity.file_size in ("", get_file_signature(path).partition(" ")[0])
        if not is_same_file:
            return [
                f"the old results are of other files with the same names, such as {job.name} in {previous_directory} "
                "(for one table of both, give both directories in one command)"
            ]
    return []
