"""The device, the process group and the precision of a run."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
import torch.distributed as dist
from monai.inferers import Inferer

from cupdisc.training.cpu_tuning import Float32FallbackMode


def select_device() -> torch.device:
    """Return this process's GPU if there is one, else the CPU."""
    if torch.cuda.is_available():
        return torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
    return torch.device("cpu")


def is_rank_zero() -> bool:
    """Return whether this is the process that logs and saves."""
    return not dist.is_initialized() or dist.get_rank() == 0


def select_autocast_dtype(device: torch.device) -> torch.dtype:
    """Return the narrowest type that `device` computes in natively; an emulated one is slower than float32."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported():
        return torch.bfloat16
    return torch.float32


@contextmanager
def init_process_group(device: torch.device) -> Iterator[None]:
    """Join the other processes that `torchrun` started, if any."""
    if device.type == "cuda" and device.index is not None:
        torch.cuda.set_device(device)
    if not dist.is_torchelastic_launched() or dist.is_initialized():
        yield
        return
    dist.init_process_group("nccl" if device.type == "cuda" and dist.is_nccl_available() else "gloo")
    try:
        yield
    finally:
        dist.destroy_process_group()


class MixedPrecisionInferer(Inferer):
    """Runs the network channels-last and in the device's fast type. MONAI's own `amp` supports GPUs only.

    Args:
        device: the network's device.
        enabled: False computes in float32.
    """

    def __init__(self, device: Any, enabled: bool = True) -> None:
        self.dtype = select_autocast_dtype(torch.device(device)) if enabled else torch.float32

    def __call__(self, inputs: torch.Tensor, network: Callable, *args: Any, **kwargs: Any) -> Any:
        is_mixed = self.dtype != torch.float32
        fallback = Float32FallbackMode() if is_mixed and inputs.is_cpu and torch.is_grad_enabled() else nullcontext()
        with torch.autocast(inputs.device.type, self.dtype, enabled=is_mixed), fallback:
            return network(inputs.contiguous(memory_format=torch.channels_last), *args, **kwargs)
