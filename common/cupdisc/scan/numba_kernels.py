# mypy: disable-error-code="no-untyped-def"
"""Numba kernels of the scan. A task is one image's vector of channels, in all four directions.

Tasks write to separate memory, so any number of threads gives bit-identical results. The loops run over chunks and,
within a chunk, over states, which keeps the state in registers and the rest in the first-level cache. `forward` saves
the states before each chunk, and `backward` recomputes those within it.

Shapes: u, y and their gradients B×L×E; delta 4×B×L×E; bc 4×B×L×2N; rate (−A) 4×E×N; d and bias 4×E; order 4×L, the
pixels as each direction visits them; checkpoints tasks×4×chunks×N×LANES. E is a multiple of LANES.
"""

# Numba recompiles only when this file changes, so a test keeps the digest of simd.py here: d0ab5fe38fd4

import math

import numpy as np
from numba import njit

from cupdisc.scan.simd import (
    LANES,
    allocate_scratch,
    clamp_nonnegative,
    exp2,
    load,
    load_scalar,
    prefetch,
    store,
    sum_lanes,
    zeros,
)

CHUNK_LENGTH = 16
LOG2_E, LN_2 = math.log2(math.e), math.log(2)

# The vectors kept for each step of a chunk: Δ, Δ·u, y or its gradient, exp(ΔA), the state before, and two gradients.
STEP, DRIVE, OUTPUT, DECAY, PREVIOUS_STATE, DSTEP, DDRIVE = range(SLOT_COUNT := 7)


@njit(inline="always")
def _compute_softplus(x):
    positive = clamp_nonnegative(x)
    exp_term = exp2((x - 2 * positive) * LOG2_E)
    s = exp_term / (2 + exp_term)  # ln(1 + small) = 2 atanh(s), a series that keeps very small steps exact
    q = s * s
    return positive + s * (2 + q * (2 / 3 + q * (2 / 5 + q * (2 / 7 + q * (2 / 9 + q * (2 / 11 + q * (2 / 13)))))))


@njit(inline="always")
def _read_exponents(rate, k, e, exponents):
    """Write A·log₂e to `exponents`, one vector for each state."""
    for lane in range(LANES):
        for n in range(len(exponents)):
            exponents[n, lane] = rate[k, np.uint64(e + lane), n]
    for n in range(len(exponents)):
        store(exponents, (n,), load(exponents, (n,)) * -LOG2_E)


@njit(cache=True, nogil=True)
def forward(tasks, u, delta, bc, rate, d, bias, order, y, checkpoints):
    """Write `y`, and `checkpoints` unless it is empty."""
    length, state_count = u.shape[1], rate.shape[2]
    work, state, exponents = (
        allocate_scratch(CHUNK_LENGTH * SLOT_COUNT),
        allocate_scratch(state_count),
        allocate_scratch(state_count),
    )
    chunk_bc = np.empty((CHUNK_LENGTH, 2 * state_count), np.float32)  # a copy, since a column's pixels share cache sets
    for task in tasks:
        image, e = divmod(task * LANES, u.shape[2])
        for k in range(4):
            _read_exponents(rate, k, e, exponents)
            for start in range(0, length, CHUNK_LENGTH):
                count = min(CHUNK_LENGTH, length - start)
                for t in range(count):
                    p, row = load_scalar(order, (k, start + t)), t * SLOT_COUNT
                    x, step = (
                        load(u, (image, p, e)),
                        _compute_softplus(load(delta, (k, image, p, e)) + load(bias, (k, e))),
                    )
                    for n in range(2 * state_count):
                        store(chunk_bc, (t, n), load_scalar(bc, (k, image, p, n)))
                    store(work, (row + STEP,), step)
                    store(work, (row + DRIVE,), step * x)
                    store(work, (row + OUTPUT,), load(d, (k, e)) * x + (load(y, (image, p, e)) if k else zeros()))
                for n in range(state_count):
                    if start + CHUNK_LENGTH + n < length:
                        p = load_scalar(order, (k, start + CHUNK_LENGTH + n))
                        prefetch(u, (image, p, e))
                        prefetch(y, (image, p, e))
                        prefetch(delta, (k, image, p, e))
                    h, a = load(state, (n,)) if start else zeros(), load(exponents, (n,))
                    if checkpoints.size and start:
                        store(checkpoints, (task, k, start // CHUNK_LENGTH - 1, n), h)
                    for t in range(count):
                        row = t * SLOT_COUNT
                        b, c = load_scalar(chunk_bc, (t, n)), load_scalar(chunk_bc, (t, state_count + n))
                        h = exp2(load(work, (row + STEP,)) * a) * h + load(work, (row + DRIVE,)) * b
                        store(work, (row + OUTPUT,), load(work, (row + OUTPUT,)) + h * c)
                    store(state, (n,), h)
                for t in range(count):
                    store(y, (image, load_scalar(order, (k, start + t)), e), load(work, (t * SLOT_COUNT + OUTPUT,)))


@njit(cache=True, nogil=True)
def backward(tasks, u, delta, bc, rate, d, bias, order, checkpoints, dy, du, ddelta, dbc, drate, dd, dbias):
    """Write all gradients: `dbc` as a partial sum per vector of channels, the parameters' as one per image."""
    length, state_count = u.shape[1], rate.shape[2]
    work, adjoint, exponents, da = (
        allocate_scratch(CHUNK_LENGTH * SLOT_COUNT),
        allocate_scratch(state_count),
        allocate_scratch(state_count),
        allocate_scratch(state_count),
    )
    chunk_bc, chunk_dbc = (
        np.empty((CHUNK_LENGTH, 2 * state_count), np.float32),
        np.empty((CHUNK_LENGTH, 2 * state_count), np.float32),
    )
    for task in tasks:
        image, e = divmod(task * LANES, u.shape[2])
        for k in range(4):
            _read_exponents(rate, k, e, exponents)
            for n in range(state_count):
                store(adjoint, (n,), zeros())
                store(da, (n,), zeros())
            dskip, dbias_sum = zeros(), zeros()
            for start in range((length - 1) // CHUNK_LENGTH * CHUNK_LENGTH, -1, -CHUNK_LENGTH):
                count = min(CHUNK_LENGTH, length - start)
                for t in range(count):
                    p, row = load_scalar(order, (k, start + t)), t * SLOT_COUNT
                    step = _compute_softplus(load(delta, (k, image, p, e)) + load(bias, (k, e)))
                    for n in range(2 * state_count):
                        store(chunk_bc, (t, n), load_scalar(bc, (k, image, p, n)))
                    store(work, (row + STEP,), step)
                    store(work, (row + DRIVE,), step * load(u, (image, p, e)))
                    store(work, (row + OUTPUT,), load(dy, (image, p, e)))
                    store(work, (row + DSTEP,), zeros())
                    store(work, (row + DDRIVE,), zeros())
                for n in range(state_count):
                    if n < start:
                        p = load_scalar(order, (k, start - 1 - n))
                        prefetch(u, (image, p, e))
                        prefetch(dy, (image, p, e))
                        prefetch(delta, (k, image, p, e))
                    if n < count:
                        p = load_scalar(order, (k, start + n))
                        prefetch(du, (image, p, e))
                        prefetch(ddelta, (k, image, p, e))
                    h = load(checkpoints, (task, k, start // CHUNK_LENGTH - 1, n)) if start else zeros()
                    a = load(exponents, (n,))
                    for t in range(count):
                        row = t * SLOT_COUNT
                        decay = exp2(load(work, (row + STEP,)) * a)
                        store(work, (row + DECAY,), decay)
                        store(work, (row + PREVIOUS_STATE,), h)
                        h = decay * h + load(work, (row + DRIVE,)) * load_scalar(chunk_bc, (t, n))
                        store(chunk_dbc, (t, state_count + n), sum_lanes(h * load(work, (row + OUTPUT,))))
                    dh, da_sum = load(adjoint, (n,)), load(da, (n,))
                    for t in range(count - 1, -1, -1):
                        row = t * SLOT_COUNT
                        b, c = load_scalar(chunk_bc, (t, n)), load_scalar(chunk_bc, (t, state_count + n))
                        dh += load(work, (row + OUTPUT,)) * c
                        store(chunk_dbc, (t, n), sum_lanes(dh * load(work, (row + DRIVE,))))
                        store(work, (row + DDRIVE,), load(work, (row + DDRIVE,)) + dh * b)
                        dh *= load(work, (row + DECAY,))
                        dexponent = dh * load(work, (row + PREVIOUS_STATE,))
                        store(work, (row + DSTEP,), load(work, (row + DSTEP,)) + dexponent * a)
                        da_sum += dexponent * load(work, (row + STEP,))
                    store(adjoint, (n,), dh)
                    store(da, (n,), da_sum)
                for t in range(count):
                    p, row = load_scalar(order, (k, start + t)), t * SLOT_COUNT
                    x, step, grad = load(u, (image, p, e)), load(work, (row + STEP,)), load(work, (row + OUTPUT,))
                    ddrive = load(work, (row + DDRIVE,))
                    sigmoid = exp2((load(delta, (k, image, p, e)) + load(bias, (k, e)) - step) * LOG2_E)
                    ddelta_value = (load(work, (row + DSTEP,)) * LN_2 + ddrive * x) * sigmoid
                    store(ddelta, (k, image, p, e), ddelta_value)
                    du_previous = load(du, (image, p, e)) if k else zeros()
                    store(du, (image, p, e), du_previous + ddrive * step + load(d, (k, e)) * grad)
                    for n in range(2 * state_count):
                        store(dbc, (e // LANES, k, image, p, n), load_scalar(chunk_dbc, (t, n)))
                    dskip += grad * x
                    dbias_sum += ddelta_value
            store(dd, (image, k, e), dskip)
            store(dbias, (image, k, e), dbias_sum)
            for lane in range(LANES):
                for n in range(state_count):
                    store(drate, (image, k, e + lane, n), -da[n, lane])
