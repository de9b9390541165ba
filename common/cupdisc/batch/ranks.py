"""Distribute a run over the processes of `torchrun`. Rank 0 owns the journal, and scatters jobs to every rank."""

from __future__ import annotations

import os
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import timedelta
from itertools import batched
from typing import Any

from cupdisc.batch.records import Job, Record, Task
from cupdisc.batch.workers import WorkerPool
from cupdisc.errors import InputError
from cupdisc.extras import require_monai_extra

_JOBS_PER_WORKER = 64  # per round; records are stored at the end of each round


def is_under_torchrun() -> bool:
    """Return whether this process is one of several that `torchrun` started."""
    return int(os.environ.get("WORLD_SIZE", 1)) > 1 and "LOCAL_RANK" in os.environ


def get_rank() -> int:
    """Return this process's global rank; 0 without `torchrun`."""
    return int(os.environ.get("RANK", 0)) if is_under_torchrun() else 0


def get_local_world_size() -> int:
    """Return the number of ranks on this machine; 1 without `torchrun`."""
    return int(os.environ.get("LOCAL_WORLD_SIZE", 1)) if is_under_torchrun() else 1


def select_rank_device(device: str) -> str:
    """Return this rank's own GPU under `torchrun` if `device` is "cuda", else `device`."""
    if not is_under_torchrun() or device != "cuda":
        return device
    require_monai_extra("torchrun")
    import torch

    gpu_count = torch.cuda.device_count()
    return f"cuda:{int(os.environ['LOCAL_RANK']) % gpu_count}" if gpu_count else device


@contextmanager
def init_process_group(task: Task, worker_count: int) -> Iterator[RankGroup]:
    """Join the process group, and start `worker_count` workers for `task` on this rank.

    Ranks exchange only names and rows, so the gloo backend also suffices on GPUs.
    """
    require_monai_extra("torchrun")
    from torch import distributed

    distributed.init_process_group("gloo", timeout=timedelta(days=1))
    try:
        configurations: list[Any] = [None] * distributed.get_world_size()
        distributed.all_gather_object(configurations, (task.identity, task.settings))
        if any(configuration != configurations[0] for configuration in configurations):
            raise InputError("the ranks were given different models or settings")
        with closing(WorkerPool(task, worker_count)) as pool:
            group = RankGroup(distributed, pool, worker_count)
            yield group
            if group.is_rank_zero:
                group.scatter_jobs([None] * group.world_size)
    finally:
        distributed.destroy_process_group()


class RankGroup:
    """This rank's worker pool, and its side of the exchange of jobs and records."""

    def __init__(self, distributed: Any, pool: WorkerPool, worker_count: int) -> None:
        self._distributed = distributed
        self._pool = pool
        self._worker_count = worker_count
        self.world_size: int = distributed.get_world_size()
        self.is_rank_zero: bool = distributed.get_rank() == 0

    def run_jobs(self, jobs: Iterable[Job]) -> Generator[list[Record]]:
        """On rank 0: yield the records of all ranks, round by round."""
        for chunk in batched(jobs, self.world_size * self._worker_count * _JOBS_PER_WORKER, strict=False):
            shard = self.scatter_jobs([chunk[rank :: self.world_size] for rank in range(self.world_size)])
            yield from self._run_and_gather(shard or [])

    def serve_jobs(self) -> None:
        """On the other ranks: run jobs until rank 0 sends None."""
        while (shard := self.scatter_jobs(None)) is not None:
            self._run_and_gather(shard)

    def scatter_jobs(self, shards: list[Any] | None) -> Sequence[Job] | None:
        """Return this rank's element of rank 0's `shards`; the other ranks pass None."""
        received: list[Any] = [None]
        self._distributed.scatter_object_list(received, shards)
        return received[0]

    def _run_and_gather(self, shard: Sequence[Job]) -> list[list[Record]]:
        gathered: list[Any] = [None] * self.world_size
        records = [record for chunk in self._pool.run_jobs(shard) for record in chunk]
        self._distributed.gather_object(records, gathered if self.is_rank_zero else None)
        return gathered
