"""The parameter count of a network, and its multiply-accumulate operations per image."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from cupdisc.inference.bundles import Bundle
from cupdisc.inference.runtime import find_current_graph

if TYPE_CHECKING:
    import torch

# Their products are not visible in the graph's operator types.
_OPAQUE_OPERATORS = frozenset({"Attention", "Einsum", "If", "Loop", "Scan"})


def compute_bundle_complexity(bundle: Bundle) -> dict[str, float]:
    """Return the `parameters` and `gmacs` of `bundle`: from its graph if possible, since torch is slow to import."""
    if (graph := find_current_graph(bundle)) and (complexity := compute_graph_complexity(graph)):
        return complexity
    from cupdisc.inference.torch_runtime import load_trained_module

    return compute_module_complexity(load_trained_module(bundle), bundle.config["image_size"])


def compute_graph_complexity(serialised_graph: bytes) -> dict[str, float] | None:
    """As `compute_module_complexity`, for an ONNX graph, whose batch norms are folded; None if it cannot be counted."""
    import onnx

    model = onnx.load_from_string(serialised_graph)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 1
    model.graph.ClearField("value_info")
    model.graph.output[0].type.tensor_type.ClearField("shape")
    graph = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
    shapes = {
        value.name: [dimension.dim_value for dimension in value.type.tensor_type.shape.dim]
        for value in (*graph.input, *graph.value_info, *graph.output)
    } | {tensor.name: list(tensor.dims) for tensor in graph.initializer}
    operation_count = 0
    for node in graph.node:
        if node.op_type in _OPAQUE_OPERATORS or node.domain:
            return None
        if node.op_type not in ("Conv", "ConvTranspose", "Gemm", "MatMul"):
            continue
        first, second, output = (shapes.get(name) or [0] for name in (*node.input[:2], node.output[0]))
        if not all([*first, *second, *output]):
            return None
        if node.op_type in ("Gemm", "MatMul"):
            operation_count += math.prod(output) * first[-1]
        else:
            operation_count += math.prod(output if node.op_type == "Conv" else first) * math.prod(second[1:])
    weight_types = (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16, onnx.TensorProto.INT8, onnx.TensorProto.UINT8)
    weights = [tensor for tensor in graph.initializer if tensor.data_type in weight_types and tensor.dims]
    return {"parameters": sum(math.prod(tensor.dims) for tensor in weights), "gmacs": operation_count / 1e9}


def compute_module_complexity(module: torch.nn.Module, image_size: int) -> dict[str, float]:
    """Return the number of `parameters`, and the `gmacs` of convolutions, linear layers and attention products.

    Args:
        module: is put in eval mode.
        image_size: the side of its 1×3×S×S input, in pixels.
    """
    import torch
    from torch.nn.attention import SDPBackend, sdpa_kernel
    from torch.utils.flop_counter import FlopCounterMode

    # The counter does not count the CPU's fused attention kernel.
    with torch.no_grad(), sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        module.eval().requires_grad_(False)(torch.zeros(1, 3, image_size, image_size))
    return {
        "parameters": sum(weight.numel() for weight in module.parameters()),
        "gmacs": counter.get_total_flops() / 2e9,
    }
