"""The scan through the CUDA kernel of the optional package mamba-ssm, which needs a copy for each direction."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from cupdisc.errors import InputError
from cupdisc.scan.directions import compute_sequence_index, merge_sequences, to_sequences

_KERNEL_MODULE = "selective_scan_cuda"


@contextmanager
def _report_missing_kernel() -> Iterator[None]:
    """Convert the errors of an incomplete installation to `InputError`; others, such as out of memory, propagate."""
    try:
        yield
    except (ImportError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and _KERNEL_MODULE not in str(error):
            raise
        cause = str(error).partition("\n")[0].partition(". ")[0]  # the rest is an install command that does not compile
        raise InputError(
            f"The scan back end 'mamba_ssm' needs mamba-ssm with its kernel `{_KERNEL_MODULE}` ({cause}). "
            "Build it as docs/selective-scan.md describes, or choose another back end."
        ) from error


def run_scan(
    u: torch.Tensor, delta: torch.Tensor, bc: torch.Tensor, a_log: torch.Tensor, d: torch.Tensor, bias: torch.Tensor
) -> torch.Tensor:
    """See `cupdisc.scan.operator.selective_scan`. The directions are the kernel's four groups of channels."""
    # Without its kernel, some versions fail on import and others at the first call.
    with _report_missing_kernel():
        from mamba_ssm.ops.selective_scan_interface import selective_scan_fn

    _, height, width, channels = u.shape
    index = compute_sequence_index(height, width, u.device)
    u, delta, b, c = (
        to_sequences(maps.float(), index).permute(2, 1, 3, 0).contiguous()  # B×4×C×L
        for maps in (u.expand_as(delta), delta, *bc.chunk(2, -1))
    )
    with _report_missing_kernel():
        y = selective_scan_fn(
            u.flatten(1, 2),
            delta.flatten(1, 2),
            -a_log.float().exp().flatten(0, 1),
            b,
            c,
            d.float().flatten(),
            delta_bias=bias.float().flatten(),
            delta_softplus=True,
        )
    return merge_sequences(y.unflatten(1, (4, channels)).permute(3, 1, 0, 2), height, width)
