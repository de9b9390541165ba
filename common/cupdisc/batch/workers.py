"""Run a task on all cores in bounded memory, and recover from a file that crashes its decoder."""

from __future__ import annotations

import math
import multiprocessing
import os
import signal
import threading
import warnings
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from itertools import batched, islice

import cv2
import numpy as np

from cupdisc.batch.records import Job, Record, Task

# A process costs a copy of the models and libraries, and a thread little, but threads share one interpreter lock.
_MAX_PROCESSES = 3
_MAX_DEFAULT_WORKERS = 12  # with more, 8-megapixel photos take over 1 GB in all
_BATCHES_PER_THREAD = 4
_REUSED_BLOCK_BYTES = 16 << 20
_task: Task  # in a worker process


def count_available_cores() -> int:
    """Return the default worker count: the cores that this process may use, up to 12."""
    return min(os.process_cpu_count() or 1, _MAX_DEFAULT_WORKERS)


def run_in_process(task: Task, jobs: Iterable[Job], worker_count: int) -> Generator[list[Record]]:
    """Run `jobs` on `worker_count` threads of this process, and yield their records in chunks."""
    _configure_process()
    for chunk in batched(jobs, worker_count * task.batch_size * _BATCHES_PER_THREAD, strict=False):
        yield _run_in_threads(task, chunk, worker_count)


class WorkerPool:
    """Worker processes that together run `task` on `worker_count` batches at a time."""

    def __init__(self, task: Task, worker_count: int) -> None:
        self._task = task
        # On a GPU, one process holds the models, and its threads decode while others wait for the device.
        self._thread_count = max(worker_count, 2) if task.batch_size > 1 else math.ceil(worker_count / _MAX_PROCESSES)
        self._process_count = math.ceil(worker_count / self._thread_count)
        self._executor = self._create_executor()

    def run_jobs(self, jobs: Iterable[Job]) -> Generator[list[Record]]:
        """Yield the records of `jobs` in chunks, with at most three chunks per process in flight."""
        chunks = batched(jobs, self._thread_count * self._task.batch_size * _BATCHES_PER_THREAD, strict=False)
        in_flight: deque[tuple[Sequence[Job], Future[list[Record]]]] = deque()
        while True:
            in_flight.extend(
                (chunk, self._submit_jobs(chunk)) for chunk in islice(chunks, 3 * self._process_count - len(in_flight))
            )
            if not in_flight:
                return
            try:
                yield in_flight[0][1].result()
                in_flight.popleft()
            except BrokenProcessPool:
                yield from self._retry_individually([job for chunk, _ in in_flight for job in chunk])
                in_flight.clear()

    def close(self) -> None:
        """Cancel the queued jobs, and wait for the running ones."""
        self._executor.shutdown(cancel_futures=True)

    def _retry_individually(self, jobs: Sequence[Job]) -> Iterator[list[Record]]:
        self._restart_executor()
        for job in jobs:
            try:
                yield self._submit_jobs([job]).result()
            except BrokenProcessPool:
                self._restart_executor()
                yield [self._task.write_failure(job, "the file crashed its decoder, or memory ran out")]

    def _create_executor(self) -> ProcessPoolExecutor:
        return ProcessPoolExecutor(
            self._process_count, multiprocessing.get_context("spawn"), _initialize_worker, (self._task,)
        )

    def _restart_executor(self) -> None:
        self.close()
        self._executor = self._create_executor()
        try:
            self._submit_jobs([]).result()
        except BrokenProcessPool:
            raise OSError("a worker process exited before it received any file") from None

    def _submit_jobs(self, jobs: Sequence[Job]) -> Future[list[Record]]:
        try:
            return self._executor.submit(_run_worker_jobs, jobs, self._thread_count)
        except BrokenProcessPool as error:
            failed_future: Future[list[Record]] = Future()
            failed_future.set_exception(error)
            return failed_future


def _configure_process() -> None:
    cv2.setNumThreads(1)
    # Once it has freed a block of this size, glibc reuses smaller ones instead of faulting in new pages for each file.
    np.empty(_REUSED_BLOCK_BYTES, np.uint8)
    # A file's errors are reported in its row, and pydicom's warnings quote the header.
    warnings.filterwarnings("ignore", module=r"PIL\.|pydicom\.")


def _initialize_worker(task: Task) -> None:
    global _task
    _task = task
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    _configure_process()


def _exit_with_parent() -> None:
    """Exit when the parent does: its directory lock is released then, so this worker must stop writing."""
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)


def _run_worker_jobs(jobs: Sequence[Job], thread_count: int) -> list[Record]:
    return _run_in_threads(_task, jobs, thread_count)


def _run_in_threads(task: Task, jobs: Sequence[Job], thread_count: int) -> list[Record]:
    batches = list(batched(jobs, task.batch_size, strict=False))
    if thread_count == 1 or len(batches) == 1:
        return [record for batch in batches for record in task(batch)]
    with ThreadPoolExecutor(thread_count) as executor:
        return [record for records in executor.map(task, batches) for record in records]
