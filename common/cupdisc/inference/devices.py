"""The device that a bundle runs on by default."""

from __future__ import annotations

import ctypes
import sys
from importlib.util import find_spec

from cupdisc.inference.bundles import Bundle
from cupdisc.inference.runtime import find_current_graph


def select_device(bundle: Bundle, device: str | None = None) -> str:
    """Return `device`. The default is "cpu" for an exported graph, which a GPU has not beaten, else a GPU if any."""
    return device or ("cpu" if find_current_graph(bundle) or not has_gpu() else "cuda")


def has_gpu() -> bool:
    """Return whether torch is installed and can use CUDA. Without NVIDIA's driver, torch is not imported."""
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    if find_spec("torch") is None:
        return False
    import torch

    return torch.cuda.is_available()
