# mypy: disable-error-code="no-untyped-def"
"""Triton kernels of the scan. One warp scans one chunk of one direction, with BLOCK×N states in registers.

The grid is (channel blocks × chunks, images, directions). `summarise_chunks` scans each chunk from a zero state.
`forward` and `backward` fold those summaries into their chunk's starting state, so all chunks run at once. Every loop
loads the next pixel before it processes the current one, which hides memory latency.
"""

import triton
import triton.language as tl

LOG2_E = tl.constexpr(1.4426950408889634)
LN_2 = tl.constexpr(0.6931471805599453)
# Without this Triton compiles again for sizes that are 1 or a multiple of 16.
kernel = triton.jit(do_not_specialize=["height", "width", "chunk_length", "chunks"])


@triton.jit
def _compute_softplus(x):
    exp_term = tl.exp2(-tl.abs(x) * LOG2_E)
    series = exp_term * (1 - exp_term * (0.5 - exp_term * (1 / 3)))  # 1 + small would round away a very small step
    return tl.maximum(x, 0.0) + tl.where(exp_term < 0.02, series, tl.log(1 + exp_term))


@triton.jit
def _get_program_parameters(a_log, bias, channels, chunks, N: tl.constexpr, BLOCK: tl.constexpr):
    """Return this program's chunk, image, (direction, image) pair, channels, lane mask, decay rates and biases.

    Lanes beyond the last channel repeat it, so loads need no mask and stores write the same value twice.
    """
    blocks = tl.num_programs(0) // chunks
    image = tl.program_id(1).to(tl.int64)
    sequence = tl.program_id(2) * tl.num_programs(1) + image
    lanes = tl.program_id(0) % blocks * BLOCK + tl.arange(0, BLOCK)
    e = tl.minimum(lanes, channels - 1)
    parameter_index = tl.program_id(2) * channels + e
    rate = -tl.exp(tl.load(a_log + parameter_index[:, None] * N + tl.arange(0, N)[None, :])) * LOG2_E
    return tl.program_id(0) // blocks, image, sequence, e, lanes < channels, rate, tl.load(bias + parameter_index)


@triton.jit
def _get_chunk_traversal(chunk, height, width, chunk_length, BACKWARDS: tl.constexpr):
    """Return a chunk's step count, its first pixel (or last, if BACKWARDS) and the stride to the next."""
    direction = tl.program_id(2)
    count = tl.minimum(chunk_length, height * width - chunk * chunk_length)
    index = chunk * chunk_length
    stride = tl.where(direction % 2 == 1, width, 1) * tl.where(direction >= 2, -1, 1)
    if BACKWARDS:
        index += count - 1
        stride = -stride
    index = tl.where(direction >= 2, height * width - 1 - index, index)
    return count, tl.where(direction % 2 == 1, index % height * width + index // height, index), stride


@triton.jit
def _advance_pixel(pixel, stride, length):
    """Return the next pixel index. It wraps to the next column, and is clamped to the map after the last step."""
    pixel += stride
    pixel = tl.where(pixel >= length, pixel - length + 1, tl.where(pixel < 0, pixel + length - 1, pixel))
    return tl.minimum(tl.maximum(pixel, 0), length - 1)


@triton.jit
def _fold_summaries(end_states, step_sums, rate, e, channels, first, count, increment: tl.constexpr, N: tl.constexpr):
    """Return the state after `count` chunks, from summary `first` forwards (`increment` 1) or backwards (−1)."""
    state = tl.zeros_like(rate)
    for i in range(count):
        row = (first + increment * i) * channels + e
        end = tl.load(end_states + row[:, None] * N + tl.arange(0, N)[None, :])
        state = tl.exp2(tl.load(step_sums + row)[:, None] * rate) * state + end
    return state


@kernel
def summarise_chunks(
    source, delta, bc, a_log, bias, end_states, step_sums, height, width, channels, chunk_length, chunks,
    N: tl.constexpr, BLOCK: tl.constexpr, ADJOINT: tl.constexpr,
):  # fmt: skip
    """Write each chunk's sum of Δ, and its final state from a zero state; if ADJOINT, the gradient it propagates."""
    chunk, image, sequence, e, _, rate, shift = _get_program_parameters(a_log, bias, channels, chunks, N, BLOCK)
    length, n = height * width, tl.arange(0, N)
    source += image * length * channels
    delta += sequence * length * channels
    bc += sequence * length * 2 * N + (N if ADJOINT else 0)
    count, pixel, stride = _get_chunk_traversal(chunk, height, width, chunk_length, ADJOINT)
    state, total = tl.zeros_like(rate), tl.zeros_like(shift)
    offset = pixel * channels + e
    next_x, next_delta, next_vector = tl.load(source + offset), tl.load(delta + offset), tl.load(bc + pixel * 2 * N + n)
    for _step in range(count):
        x, raw, vector = next_x.to(tl.float32), next_delta.to(tl.float32), next_vector[None, :]
        pixel = _advance_pixel(pixel, stride, length)
        offset = pixel * channels + e
        next_x, next_delta, next_vector = (
            tl.load(source + offset),
            tl.load(delta + offset),
            tl.load(bc + pixel * 2 * N + n),
        )
        step = _compute_softplus(raw + shift)
        decay = tl.exp2(step[:, None] * rate)
        state = decay * (state + x[:, None] * vector) if ADJOINT else decay * state + (step * x)[:, None] * vector
        total += step
    row = (sequence * chunks + chunk) * channels + e
    tl.store(end_states + row[:, None] * N + n[None, :], state)
    tl.store(step_sums + row, total)


@kernel
def forward(
    u, delta, bc, a_log, d, bias, end_states, step_sums, y, height, width, channels, chunk_length, chunks,
    N: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    """Write each direction's output, in image order."""
    chunk, image, sequence, e, _, rate, shift = _get_program_parameters(a_log, bias, channels, chunks, N, BLOCK)
    length, n = height * width, tl.arange(0, N)
    u += image * length * channels
    delta += sequence * length * channels
    y += sequence * length * channels
    bc += sequence * length * 2 * N
    skip = tl.load(d + tl.program_id(2) * channels + e)
    state = _fold_summaries(end_states, step_sums, rate, e, channels, sequence * chunks, chunk, 1, N)
    count, pixel, stride = _get_chunk_traversal(chunk, height, width, chunk_length, False)
    offset = pixel * channels + e
    next_u, next_delta = tl.load(u + offset), tl.load(delta + offset)
    next_b, next_c = tl.load(bc + pixel * 2 * N + n), tl.load(bc + pixel * 2 * N + N + n)
    for _step in range(count):
        x, raw, b, c = next_u.to(tl.float32), next_delta.to(tl.float32), next_b[None, :], next_c[None, :]
        output_offset = pixel * channels + e
        pixel = _advance_pixel(pixel, stride, length)
        offset = pixel * channels + e
        next_u, next_delta = tl.load(u + offset), tl.load(delta + offset)
        next_b, next_c = tl.load(bc + pixel * 2 * N + n), tl.load(bc + pixel * 2 * N + N + n)
        step = _compute_softplus(raw + shift)
        state = tl.exp2(step[:, None] * rate) * state + (step * x)[:, None] * b
        tl.store(y + output_offset, tl.sum(state * c, 1) + skip * x)


@kernel
def backward(
    u, delta, bc, a_log, d, bias, end_states, end_adjoints, step_sums, dy, du, ddelta, dbc, dparameters,
    height, width, channels, chunk_length, chunks, N: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    """Write all gradients in two sweeps that keep no history of states (docs/selective-scan.md derives them).

    Sums across programs are left to the caller, so the result is deterministic: `du` has a partial sum per direction,
    `dbc` for each channel block, and `dparameters` (a_log, d, bias) for each image and chunk.
    """
    chunk, image, sequence, e, lane_mask, rate, shift = _get_program_parameters(a_log, bias, channels, chunks, N, BLOCK)
    length, n = height * width, tl.arange(0, N)
    u += image * length * channels
    dy += image * length * channels
    delta += sequence * length * channels
    du += sequence * length * channels
    ddelta += sequence * length * channels
    bc += sequence * length * 2 * N
    block = tl.program_id(0) % (tl.num_programs(0) // chunks)
    dbc += (block * 4 * tl.num_programs(1) + sequence) * length * 2 * N
    dparameters += (image * chunks + chunk) * 4 * channels * (N + 2)
    parameter_index = tl.program_id(2) * channels + e

    # Forward sweep: the terms that need the state. `tangent` is the state's derivative by A within this chunk.
    state = _fold_summaries(end_states, step_sums, rate, e, channels, sequence * chunks, chunk, 1, N)
    tangent, drate = tl.zeros_like(rate), tl.zeros_like(rate)
    count, pixel, stride = _get_chunk_traversal(chunk, height, width, chunk_length, False)
    offset = pixel * channels + e
    next_u, next_delta, next_dy = tl.load(u + offset), tl.load(delta + offset), tl.load(dy + offset)
    next_b, next_c = tl.load(bc + pixel * 2 * N + n), tl.load(bc + pixel * 2 * N + N + n)
    for _step in range(count):
        x, raw, b, c = next_u.to(tl.float32), next_delta.to(tl.float32), next_b[None, :], next_c[None, :]
        grad, current = tl.where(lane_mask, next_dy, 0.0), pixel
        pixel = _advance_pixel(pixel, stride, length)
        offset = pixel * channels + e
        next_u, next_delta, next_dy = tl.load(u + offset), tl.load(delta + offset), tl.load(dy + offset)
        next_b, next_c = tl.load(bc + pixel * 2 * N + n), tl.load(bc + pixel * 2 * N + N + n)
        step = _compute_softplus(raw + shift)
        decay = tl.exp2(step[:, None] * rate)
        tangent = decay * (tangent + step[:, None] * state)
        state *= decay
        dstate = grad[:, None] * c
        drate += dstate * tangent
        tl.store(du + current * channels + e, tl.sum(dstate * rate * state, 1), lane_mask)  # read by the second sweep
        state += (step * x)[:, None] * b
        tl.store(dbc + current * 2 * N + N + n, tl.sum(grad[:, None] * state, 0))

    last = sequence * chunks + chunks - 1
    adjoint = _fold_summaries(end_adjoints, step_sums, rate, e, channels, last, chunks - 1 - chunk, -1, N)
    drate += adjoint * tangent
    tl.store(dparameters + parameter_index[:, None] * N + n[None, :], drate * rate * LN_2, lane_mask[:, None])
    tl.debug_barrier()

    # Reverse sweep: the terms that need the adjoint. `decay_gradient` is Δ's gradient through exp(ΔA).
    decay_gradient = tl.sum(adjoint * state * rate, 1)
    skip = tl.load(d + parameter_index)
    dskip, dshift = tl.zeros_like(shift), tl.zeros_like(shift)
    count, pixel, stride = _get_chunk_traversal(chunk, height, width, chunk_length, True)
    offset = pixel * channels + e
    next_u, next_delta, next_dy, next_du = (
        tl.load(u + offset),
        tl.load(delta + offset),
        tl.load(dy + offset),
        tl.load(du + offset),
    )
    next_b, next_c = tl.load(bc + pixel * 2 * N + n), tl.load(bc + pixel * 2 * N + N + n)
    for _step in range(count):
        x, raw, b, c = next_u.to(tl.float32), next_delta.to(tl.float32), next_b[None, :], next_c[None, :]
        grad, first_sweep_term, current = tl.where(lane_mask, next_dy, 0.0), next_du, pixel
        pixel = _advance_pixel(pixel, stride, length)
        offset = pixel * channels + e
        next_u, next_delta, next_dy, next_du = (
            tl.load(u + offset),
            tl.load(delta + offset),
            tl.load(dy + offset),
            tl.load(du + offset),
        )
        next_b, next_c = tl.load(bc + pixel * 2 * N + n), tl.load(bc + pixel * 2 * N + N + n)
        step = _compute_softplus(raw + shift)
        drive = tl.where(lane_mask, step * x, 0.0)
        decay_gradient += first_sweep_term - drive * tl.sum(adjoint * b * rate, 1)
        adjoint += grad[:, None] * c
        ddrive = tl.sum(adjoint * b, 1)
        tl.store(dbc + current * 2 * N + n, tl.sum(adjoint * drive[:, None], 0))
        ddelta_value = (decay_gradient * LN_2 + ddrive * x) * tl.sigmoid(raw + shift)
        tl.store(du + current * channels + e, ddrive * step + skip * grad, lane_mask)
        tl.store(ddelta + current * channels + e, ddelta_value, lane_mask)
        dskip += grad * x
        dshift += ddelta_value
        adjoint *= tl.exp2(step[:, None] * rate)
    tl.store(dparameters + 4 * channels * N + parameter_index, dskip, lane_mask)
    tl.store(dparameters + 4 * channels * (N + 1) + parameter_index, dshift, lane_mask)
