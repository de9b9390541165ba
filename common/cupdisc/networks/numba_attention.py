# mypy: disable-error-code="no-untyped-def"
"""Attention among pixels, for inference on a CPU.

PyTorch's fused kernel requires queries as wide as the values, which here are eight times as wide.
"""

# Numba recompiles only when this file changes, so a test keeps the digest of simd.py here: d0ab5fe38fd4

from __future__ import annotations

import math

import torch
from numba import njit
from torch.nn import functional as F

from cupdisc.scan.numba_scan import run_tasks
from cupdisc.scan.simd import LANES, allocate_scratch, clamp_nonnegative, exp2, load, load_scalar, store, zeros

TILE_SIZE = 64
"""The number of keys whose weights are in memory at once."""


@njit(cache=True, nogil=True)
def _compute_attention_tasks(tasks, queries, keys, values, output):
    """A task is one vector of queries. Takes B×D×Q queries times log₂e, B×K×D keys and B×K×C values; writes B×C×Q."""
    depth, channels = queries.shape[1], values.shape[2]
    query_vectors, weights, sums = allocate_scratch(depth), allocate_scratch(TILE_SIZE), allocate_scratch(channels)
    for task in tasks:
        image, q = divmod(task * LANES, queries.shape[2])
        for i in range(depth):
            store(query_vectors, (i,), load(queries, (image, i, q)))
        for c in range(channels):
            store(sums, (c,), zeros())
        max_score, weight_sum = zeros(), zeros()
        for start in range(0, keys.shape[1], TILE_SIZE):
            count, previous_max = min(TILE_SIZE, keys.shape[1] - start), max_score
            for j in range(count):
                score = zeros()
                for i in range(depth):
                    score += load(query_vectors, (i,)) * load_scalar(keys, (image, start + j, i))
                store(weights, (j,), score)
                max_score = max_score + clamp_nonnegative(score - max_score) if start + j else score
            rescale = exp2(previous_max - max_score) if start else zeros()
            weight_sum *= rescale
            for j in range(count):
                weight = exp2(load(weights, (j,)) - max_score)
                store(weights, (j,), weight)
                weight_sum += weight
            for c in range(0, channels, 2):  # two at a time, so that each weight is loaded half as often
                even_sum, odd_sum = zeros(), zeros()
                for j in range(count):
                    even_sum += load(weights, (j,)) * load_scalar(values, (image, start + j, c))
                    odd_sum += load(weights, (j,)) * load_scalar(values, (image, start + j, c + 1))
                store(sums, (c,), load(sums, (c,)) * rescale + even_sum)
                store(sums, (c + 1,), load(sums, (c + 1,)) * rescale + odd_sum)
        for c in range(channels):
            store(output, (image, c, q), load(sums, (c,)) / weight_sum)


def compute_attention(query: torch.Tensor, key: torch.Tensor, value: torch.Tensor) -> torch.Tensor:
    """Return softmax(query keyᵀ) value as B×L×C float32, without gradients.

    Args:
        query: B×L×D, on the CPU.
        key: B×L×D.
        value: B×L×C.
    """
    _, length, channels = value.shape
    queries = F.pad(query.float().mT * math.log2(math.e), (0, -length % LANES)).contiguous()
    values = F.pad(value.float(), (0, channels % 2)).contiguous()
    output = values.new_empty(len(values), values.shape[2], queries.shape[2])
    run_tasks(_compute_attention_tasks, queries, key.float().contiguous(), values, output)
    return output[:, :channels, :length].mT
