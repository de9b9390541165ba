"""The ONNX export, from which a bundle's network runs without torch."""

from __future__ import annotations

import io
import warnings
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper

from cupdisc.files import write_atomically
from cupdisc.inference.bundles import Bundle
from cupdisc.inference.torch_runtime import load_trained_module

MIN_FLOAT16_TENSOR_SIZE = 1024  # smaller tensors (biases, first layers, constants) save little and matter more


def export_graph(bundle_dir: str | Path) -> Path:
    """Write models/model.onnx from models/model.pt, and return its path.

    The graph takes `image` (B×3×S×S, any B) and gives `pred`. It has batch norm folded in, stores its weights in half
    precision, computes in float32, and records the bundle's fingerprint so that it is never used once it is stale.

    Args:
        bundle_dir: a bundle's directory.
    """
    bundle = Bundle(bundle_dir)
    fingerprint = bundle.fingerprint
    size_px = bundle.config["image_size"]
    graph = trace_module(load_trained_module(bundle), (3, size_px, size_px))
    convert_weights_to_float16(graph.graph)
    helper.set_model_props(graph, {"cupdisc_fingerprint": fingerprint})
    with write_atomically(bundle.graph_path) as partial:
        partial.write_bytes(graph.SerializeToString())
    return bundle.graph_path


def trace_module(module: torch.nn.Module, shape: tuple[int, ...]) -> onnx.ModelProto:
    """Export `module` to ONNX by tracing, with a dynamic batch axis.

    Args:
        module: a network in eval mode, with one input and one output.
        shape: the input's shape without the batch axis, such as (3, 192, 192).
    """
    buffer = io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        # The tracing exporter warns that it is deprecated, but takes a fraction of the time of its successor.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module,
            (torch.zeros(1, *shape),),
            buffer,  # type: ignore[arg-type]
            input_names=["image"],
            output_names=["pred"],
            dynamic_axes={"image": {0: "batch"}, "pred": {0: "batch"}},
            opset_version=18,
            dynamo=False,
        )
    return onnx.load_from_string(buffer.getvalue())


def convert_weights_to_float16(graph: onnx.GraphProto) -> None:
    """Convert the large tensors of `graph` to float16 in place, each with a cast that is evaluated on loading."""
    for tensor in graph.initializer:
        values, name = numpy_helper.to_array(tensor), tensor.name
        is_weight = values.dtype == np.float32 and values.size >= MIN_FLOAT16_TENSOR_SIZE
        if is_weight and np.abs(values).max() <= np.finfo(np.float16).max:
            tensor.CopyFrom(numpy_helper.from_array(values.astype(np.float16), f"{name}.half"))
            graph.node.insert(0, helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT))
