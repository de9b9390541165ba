"""The scan on GPUs: buffers and launches for the Triton kernels."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch.autograd.function import once_differentiable

from cupdisc.errors import InputError
from cupdisc.scan import triton_kernels as kernels

BLOCK = 32
"""Channels for each warp."""


class ScanFunction(torch.autograd.Function):
    """Autograd for contiguous inputs that `run_scan` has prepared."""

    @staticmethod
    def forward(ctx: Any, *inputs: torch.Tensor) -> torch.Tensor:
        u, delta, bc, a_log, _, bias = inputs
        batch_size, height, width, channels = u.shape
        state_count = a_log.shape[2]
        # Folding summaries costs chunks², scanning a chunk its length: a length of 2√L keeps both small.
        chunk_length = 2 * math.isqrt(height * width)
        chunk_count = math.ceil(height * width / chunk_length)
        ctx.grid = (math.ceil(channels / BLOCK) * chunk_count, batch_size, 4)
        ctx.sizes = (height, width, channels, chunk_length, chunk_count, state_count, BLOCK)
        end_states = a_log.new_empty(4, batch_size, chunk_count, channels, state_count)
        step_sums = a_log.new_empty(4, batch_size, chunk_count, channels)
        y = a_log.new_empty(delta.shape)
        with torch.cuda.device_of(u):
            kernels.summarise_chunks[ctx.grid](
                u, delta, bc, a_log, bias, end_states, step_sums, *ctx.sizes, False, num_warps=1
            )
            kernels.forward[ctx.grid](*inputs, end_states, step_sums, y, *ctx.sizes, num_warps=1)
        ctx.save_for_backward(*inputs, end_states, step_sums)
        return y.sum(0)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dy: torch.Tensor) -> tuple[torch.Tensor, ...]:
        *inputs, end_states, step_sums = ctx.saved_tensors
        u, delta, bc, a_log, d, bias = inputs
        _, batch_size, chunk_count, channels, state_count = end_states.shape
        dy = dy.contiguous()
        end_adjoints, du, ddelta = torch.empty_like(end_states), a_log.new_empty(delta.shape), torch.empty_like(delta)
        dbc = bc.new_empty(math.ceil(channels / BLOCK), *bc.shape)
        dparameters = a_log.new_empty(batch_size * chunk_count, 4 * channels * (state_count + 2))
        with torch.cuda.device_of(u):
            kernels.summarise_chunks[ctx.grid](
                dy, delta, bc, a_log, bias, end_adjoints, step_sums, *ctx.sizes, True, num_warps=1
            )
            kernels.backward[ctx.grid](
                *inputs, end_states, end_adjoints, step_sums, dy, du, ddelta, dbc, dparameters, *ctx.sizes, num_warps=1
            )
        da_log, dd, dbias = dparameters.sum(0).split([a_log.numel(), d.numel(), bias.numel()])
        return du.sum(0), ddelta, dbc.sum(0), da_log.view_as(a_log), dd.view_as(d), dbias.view_as(bias)


def run_scan(
    u: torch.Tensor, delta: torch.Tensor, bc: torch.Tensor, a_log: torch.Tensor, d: torch.Tensor, bias: torch.Tensor
) -> torch.Tensor:
    """See `cupdisc.scan.operator.selective_scan`. The two large inputs are read in their own precision."""
    if a_log.shape[2].bit_count() != 1:
        raise InputError(f"The Triton scan needs a state size that is a power of two, not {a_log.shape[2]}.")
    float32_inputs = (
        x.to(torch.float32, memory_format=torch.contiguous_format).contiguous() for x in (bc, a_log, d, bias)
    )
    return ScanFunction.apply(u.contiguous(), delta.contiguous(), *float32_inputs)
