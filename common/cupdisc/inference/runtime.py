"""Running a bundle's network on arrays: from its exported graph if that is current, otherwise in torch."""

from __future__ import annotations

import math
import os
from collections.abc import Callable

import cv2
import numpy as np

from cupdisc.extras import require_monai_extra
from cupdisc.inference.bundles import Bundle

Network = Callable[[np.ndarray], np.ndarray]
"""Takes float32 B×3×H×W in [0, 1] and returns the network's output in eval mode."""

MAX_THREADS = 4  # one small image does not scale to more


def to_network_input(pixels: np.ndarray) -> np.ndarray:
    """Convert uint8 H×W×3 `pixels` to float32 3×H×W in [0, 1]."""
    image = np.array(cv2.split(pixels), np.float32)
    image /= 255
    return image


def compute_sigmoid(logit: float) -> float:
    """Return the probability for `logit`. Importing SciPy's would slow the start of every command."""
    return 0.5 + 0.5 * math.tanh(logit / 2)


class OnnxNetwork:
    """A `Network` that runs the serialised ONNX `graph` on the CPU, with at most `threads` threads."""

    def __init__(self, graph: bytes, threads: int | None = None) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read once, when ONNX Runtime starts
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads or min(cv2.getNumberOfCPUs(), MAX_THREADS)
        # Idle threads would otherwise keep spinning while the next photo is decoded.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self.session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])

    def __call__(self, images: np.ndarray) -> np.ndarray:
        return self.session.run(None, {"image": images})[0]


def find_current_graph(bundle: Bundle) -> bytes | None:
    """Return the bundle's serialised ONNX graph, or None unless it records the bundle's current fingerprint."""
    fingerprint = bundle.fingerprint.encode()
    graph = bundle.graph_path.read_bytes() if bundle.graph_path.is_file() else b""
    return graph if graph.rfind(fingerprint) >= 0 else None


def load_network(bundle: Bundle, threads: int | None = None, device: str = "cpu") -> Network:
    """Load the bundle's network: its graph on the CPU if that is current, otherwise its torch module.

    Args:
        bundle: a segmenter's or a localiser's.
        threads: how many CPU threads the network may use.
        device: "cpu", or a torch device such as "cuda".

    Raises:
        InputError: torch is needed and not installed, or the device or the weights cannot be used.
    """
    if device == "cpu" and (graph := find_current_graph(bundle)):
        return OnnxNetwork(graph, threads)
    require_monai_extra(
        f"{bundle.directory.name}, which has no current ONNX graph," if device == "cpu" else f"the device {device!r}"
    )
    from cupdisc.inference.torch_runtime import load_torch_network

    return load_torch_network(bundle, threads, device)
