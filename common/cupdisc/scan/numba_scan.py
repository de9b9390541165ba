"""The scan on CPUs: buffers and threads for the Numba kernels."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from torch.autograd.function import once_differentiable
from torch.nn import functional as F

from cupdisc.scan import numba_kernels as kernels
from cupdisc.scan.directions import compute_pixel_order
from cupdisc.scan.simd import LANES

SHARDS_PER_THREAD = 4
"""More than one, so that a slow or busy core takes fewer tasks."""


def _count_tasks(u: torch.Tensor) -> int:
    return len(u) * u.shape[2] // LANES


def run_tasks(kernel: Callable[..., None], u: torch.Tensor, *other_tensors: torch.Tensor) -> None:
    """Run a kernel's tasks on `torch.get_num_threads()` threads.

    The threads are Python's: each of Numba's own pools is unsafe after a fork or from two threads, or needs TBB.

    Args:
        kernel: takes an array of task indices, then the tensors as arrays.
        u: a contiguous B×L×E CPU tensor. There is one task for each image and each `LANES` elements of E.
        others: the kernel's remaining contiguous CPU tensors.
    """
    arrays = [tensor.detach().numpy() for tensor in (u, *other_tensors)]
    tasks = np.arange(_count_tasks(u))
    thread_count = min(torch.get_num_threads(), len(tasks))
    if thread_count <= 1:
        return kernel(tasks, *arrays)
    shards = iter(np.array_split(tasks, SHARDS_PER_THREAD * thread_count))

    def run_shards() -> None:
        for shard in shards:
            kernel(shard, *arrays)

    with ThreadPoolExecutor(thread_count - 1) as pool:
        futures = [pool.submit(run_shards) for _ in range(thread_count - 1)]
        run_shards()
    for future in futures:
        future.result()


def _reduce_partial_sums(partial_sums: torch.Tensor) -> torch.Tensor:
    return partial_sums[0] if len(partial_sums) == 1 else partial_sums.sum(0)


class ScanFunction(torch.autograd.Function):
    """Autograd for contiguous inputs that `run_scan` has prepared."""

    @staticmethod
    def forward(ctx: Any, keep_states: bool, *inputs: torch.Tensor) -> torch.Tensor:
        u, _, _, rate, *_ = inputs
        checkpoint_count = (u.shape[1] - 1) // kernels.CHUNK_LENGTH if keep_states else 0
        y, checkpoints = torch.empty_like(u), u.new_empty(_count_tasks(u), 4, checkpoint_count, rate.shape[2], LANES)
        run_tasks(kernels.forward, *inputs, y, checkpoints)
        ctx.save_for_backward(*inputs, checkpoints)
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dy: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        u, delta, bc, rate, d, bias, *_ = saved = ctx.saved_tensors
        du, ddelta = torch.empty_like(u), torch.empty_like(delta)
        partial_sums = [
            bc.new_empty(u.shape[2] // LANES, *bc.shape),
            *(x.new_empty(len(u), *x.shape) for x in (rate, d, bias)),
        ]
        run_tasks(kernels.backward, *saved, dy.contiguous(), du, ddelta, *partial_sums)
        return None, du, ddelta, *map(_reduce_partial_sums, partial_sums), None


def run_scan(
    u: torch.Tensor, delta: torch.Tensor, bc: torch.Tensor, a_log: torch.Tensor, d: torch.Tensor, bias: torch.Tensor
) -> torch.Tensor:
    """See `cupdisc.scan.operator.selective_scan`."""
    _, height, width, channels = u.shape
    if padding := -channels % LANES:
        u, delta, d, bias = (F.pad(x, (0, padding)) for x in (u, delta, d, bias))
        return run_scan(u, delta, bc, F.pad(a_log, (0, 0, 0, padding)), d, bias)[..., :channels]
    maps = u.flatten(1, 2), delta.flatten(2, 3), bc.flatten(2, 3)
    inputs = [x.float().contiguous() for x in (*maps, a_log.float().exp(), d, bias)]
    keep_states = torch.is_grad_enabled() and any(x.requires_grad for x in inputs)
    return ScanFunction.apply(keep_states, *inputs, compute_pixel_order(height, width)).view(u.shape)
