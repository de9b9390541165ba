"""The selective scan as one differentiable operator, and the choice of its back end."""

from __future__ import annotations

import os
from importlib import import_module
from importlib.util import find_spec

import torch

from cupdisc.errors import InputError
from cupdisc.scan import plain

BACKENDS = {"numba": "numba_scan", "triton": "triton_scan", "mamba_ssm": "mamba_ssm_scan", "torch": "plain"}
"""Each back end's module. It is imported on first use, so that none needs the others' packages."""


def choose_backend(device: torch.device, backend: str | None = None) -> str:
    """Return `backend`, else the one that CUPDISC_SCAN names, else the fastest for `device`."""
    backend = backend or os.environ.get("CUPDISC_SCAN")
    if not backend:
        if device.type == "cpu":
            return "numba"
        return "triton" if device.type == "cuda" and find_spec("triton") else "torch"
    if backend not in BACKENDS:
        raise InputError(f"Unknown scan back end {backend!r}: choose from {', '.join(BACKENDS)}.")
    required_device_type = {"numba": "cpu", "triton": "cuda", "mamba_ssm": "cuda"}.get(backend, device.type)
    if device.type != required_device_type and not (backend == "triton" and os.environ.get("TRITON_INTERPRET") == "1"):
        raise InputError(
            f"The scan back end {backend!r} runs on {required_device_type}, but the network is on {device.type}."
        )
    return backend


def selective_scan(
    u: torch.Tensor,
    delta: torch.Tensor,
    bc: torch.Tensor,
    a_log: torch.Tensor,
    d: torch.Tensor,
    bias: torch.Tensor,
    backend: str | None = None,
) -> torch.Tensor:
    """Scan a feature map by rows, by columns and along both in reverse, and add the four results.

    Along each direction, with Δ = softplus(delta + bias) and A = −exp(a_log):
    hₜ = exp(Δₜ A) hₜ₋₁ + Δₜ Bₜ uₜ and yₜ = Cₜ·hₜ + D uₜ. Every map is given in image order.

    Args:
        u: B×H×W×E input, which the directions share.
        delta: 4×B×H×W×E step sizes, before bias and softplus.
        bc: 4×B×H×W×2N, the vectors B and C side by side.
        a_log: 4×E×N.
        d: 4×E.
        bias: 4×E.
        backend: a key of `BACKENDS`, to override the choice by device.

    Returns:
        B×H×W×E, computed and returned in float32 when the inputs have less precision.
    """
    if torch.jit.is_scripting():
        return plain.run_scan(u, delta, bc, a_log, d, bias)
    else:  # TorchScript skips this branch only if the `else` is explicit
        if torch.jit.is_tracing() or torch.compiler.is_exporting():
            return plain.run_scan(u, delta, bc, a_log, d, bias)
        _check_shapes(u, delta, bc, a_log, d, bias)
        module = import_module(f"cupdisc.scan.{BACKENDS[choose_backend(u.device, backend)]}")
        return module.run_scan(u, delta, bc, a_log, d, bias)


def _check_shapes(*inputs: torch.Tensor) -> None:
    """The kernels index without bounds checks, so a wrong shape must not reach them."""
    shapes = [tuple(tensor.shape) for tensor in inputs]
    u, n = shapes[0], shapes[3][-1]
    if len(u) != 4 or shapes[1:] != [(4, *u), (4, *u[:3], 2 * n), (4, u[3], n), (4, u[3]), (4, u[3])]:
        raise InputError(f"The scan takes B×H×W×E, 4×B×H×W×E, 4×B×H×W×2N, 4×E×N, 4×E and 4×E, not {shapes}.")
