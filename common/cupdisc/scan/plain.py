"""The scan in plain PyTorch, one step at a time: the reference, the back end for any device, and the exported form."""

from __future__ import annotations

import torch
from torch.nn import functional as F

from cupdisc.scan.directions import compute_sequence_index, merge_sequences, to_sequences


def _advance_state(
    state: torch.Tensor, rate: torch.Tensor, inputs: list[torch.Tensor]
) -> tuple[torch.Tensor, torch.Tensor]:
    step, drive, b, c = inputs
    state = (step * rate).exp() * state + drive * b
    return state, (c * state).sum(2)


@torch.jit.script_if_tracing  # a trace would unroll the loop
def _scan_sequences(state: torch.Tensor, rate: torch.Tensor, sequences: list[torch.Tensor]) -> torch.Tensor:
    steps, drives, b, c = sequences
    length = len(steps)
    if not torch.jit.is_scripting():  # the gradient of each single index would be as large as the whole sequence
        steps, drives, b, c = [x.unbind() for x in sequences]  # type: ignore[assignment]
    chunks = []
    for chunk_index in range((length + 63) // 64):  # ONNX Runtime copies a list to append to it, so lists stay short
        outputs = []
        for t in range(64 * chunk_index, min(64 * chunk_index + 64, length)):
            state, output = _advance_state(state, rate, [steps[t], drives[t], b[t], c[t]])
            outputs.append(output)
        chunks.append(torch.stack(outputs))
    return torch.cat(chunks)


def _scan_sequences_as_one_node(state: torch.Tensor, rate: torch.Tensor, sequences: list[torch.Tensor]) -> torch.Tensor:
    """`_scan_sequences` for torch.export, which would unroll its loop. This becomes one ONNX Scan.

    Export from two images or more: torch.export treats a batch size of 1 as a constant within the loop.
    """

    def advance_state(state: torch.Tensor, *inputs: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        return _advance_state(state, inputs[-1], list(inputs[:-1]))

    return torch.ops.higher_order.scan(
        advance_state, [state.contiguous()], [x.contiguous() for x in sequences], (rate,)
    )[1]


def run_scan(
    u: torch.Tensor, delta: torch.Tensor, bc: torch.Tensor, a_log: torch.Tensor, d: torch.Tensor, bias: torch.Tensor
) -> torch.Tensor:
    """See `cupdisc.scan.operator.selective_scan`. Works in the precision of the parameters, at least float32."""
    a_log = a_log if a_log.dtype == torch.float64 else a_log.float()
    u, delta, bc = u.to(a_log.dtype), delta.to(a_log.dtype), bc.to(a_log.dtype)
    index = compute_sequence_index(u.shape[1], u.shape[2], u.device)
    step = F.softplus(delta + bias[:, None, None, None])
    # States are 4×B×N×E: with the channels innermost, each step is a few long rows.
    steps, drives = to_sequences(step, index).unsqueeze(3), to_sequences(step * u, index).unsqueeze(3)
    b, c = to_sequences(bc, index).unsqueeze(4).chunk(2, 3)
    rate = -a_log.exp().transpose(1, 2).unsqueeze(1).contiguous()
    state = 0 * b[0] * drives[0]  # a product, so that a traced graph has a dynamic batch size
    if torch.jit.is_scripting():
        outputs = _scan_sequences(state, rate, [steps, drives, b, c])
    else:
        outputs = (_scan_sequences_as_one_node if torch.compiler.is_exporting() else _scan_sequences)(
            state, rate, [steps, drives, b, c]
        )
    return merge_sequences(outputs, u.shape[1], u.shape[2]) + d.sum(0) * u
