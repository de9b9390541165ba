"""What makes a training step on a CPU fast, whichever network it trains."""

from __future__ import annotations

import ctypes
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_MAX = -1, -2, -4
_MEGABYTE = 2**20


@contextmanager
def retain_freed_memory() -> Iterator[None]:
    """Keep freed memory for the next step. glibc would unmap each large tensor, and fault every page in again."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    for option, value in ((_M_MMAP_MAX, 0), (_M_TRIM_THRESHOLD, -1), (_M_TOP_PAD, 64 * _MEGABYTE)):
        libc.mallopt(option, value)
    try:
        yield
    finally:
        libc.mallopt(_M_TRIM_THRESHOLD, 128 * _MEGABYTE)
        libc.malloc_trim(0)


class Float32FallbackMode(TorchFunctionMode):
    """Takes the operations out of autocast whose bfloat16 gradients are slow on a CPU, some by a factor of 100."""

    def __torch_function__(self, func: Callable, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is F.scaled_dot_product_attention or (func is F.conv2d and _is_slow_depthwise(*args, **kwargs)):
            float32_args = [
                value.float() if torch.is_tensor(value) and value.is_floating_point() else value for value in args
            ]
            with torch.autocast("cpu", enabled=False):
                return func(*float32_args, **kwargs).bfloat16()
        return func(*args, **kwargs)


def _is_slow_depthwise(
    input: torch.Tensor, weight: torch.Tensor, bias: Any = None, stride: Any = 1, *args: Any, **kwargs: Any
) -> bool:
    return weight.shape[1] == 1 < input.shape[1] and (weight.shape[-1] > 3 or stride not in (1, (1, 1)))
