"""A bundle's network in torch, for a GPU and for weights that have no exported graph."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from monai.bundle import ConfigParser
from torch import nn

from cupdisc.errors import InputError
from cupdisc.inference.bundles import Bundle
from cupdisc.inference.user_code import add_bundle_to_import_path

# cuDNN plans every convolution anew for each thread that calls it, so one thread serves all callers.
_CUDA_THREAD = ThreadPoolExecutor(1)


class TorchNetwork:
    """A `Network` that runs `module`, which is in eval mode and on `device`."""

    def __init__(self, module: nn.Module, device: str | torch.device) -> None:
        self.module = module
        self.device = device

    def __call__(self, images: np.ndarray) -> np.ndarray:
        if torch.device(self.device).type == "cuda":
            return _CUDA_THREAD.submit(self._run_module, images).result()
        return self._run_module(images)

    def _run_module(self, images: np.ndarray) -> np.ndarray:
        with torch.inference_mode():
            batch = torch.from_numpy(images).to(self.device).contiguous(memory_format=torch.channels_last)
            return self.module(batch).float().contiguous().cpu().numpy()


def build_component(bundle: Bundle, config_id: str) -> Any:
    """Instantiate the entry `config_id` of the bundle's inference config, on the CPU.

    Raises:
        InputError: MONAI cannot instantiate it.
    """
    add_bundle_to_import_path(bundle.directory)
    parser = ConfigParser(bundle.config | {"bundle_root": str(bundle.directory), "device": "cpu"})
    try:
        return parser.get_parsed_content(config_id)
    except Exception as error:  # a config may name any code
        raise InputError(f"{bundle.config_path}: cannot build `{config_id}` ({error.__cause__ or error})") from error


def load_trained_module(bundle: Bundle) -> nn.Module:
    """Return the bundle's `network_def` with its weights, on the CPU in float32 and eval mode."""
    module = build_component(bundle, "network_def")
    try:
        module.load_state_dict(torch.load(bundle.weights_path, map_location="cpu", weights_only=True))
    except Exception as error:  # unpickling a damaged file raises all kinds of errors
        cause = " ".join(str(error).split())[:300]
        raise InputError(f"{bundle.weights_path}: not the weights of this bundle's network ({cause})") from error
    return module.eval()


def load_torch_network(bundle: Bundle, threads: int | None, device: str) -> TorchNetwork:
    """Return the bundle's network on `device`. `threads`, if given, sets torch's thread count for the process."""
    try:
        torch.empty(0, device=device)
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"the device {device!r} cannot be used ({str(error).splitlines()[0]})") from error
    if threads:
        torch.set_num_threads(threads)
    return TorchNetwork(load_trained_module(bundle).to(device), device)
