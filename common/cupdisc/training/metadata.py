"""The part of a bundle's metadata.json that describes its tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from cupdisc.inference.config import BundleKind
from cupdisc.inference.polar import ANGLE_COUNT, RING_COUNT

_LOCALISER_STRIDES = (8, 16, 32)


def describe_network_data_format(kind: BundleKind, image_size: int, conventions: Sequence[str] = ()) -> dict[str, Any]:
    """Return the `network_data_format` of a bundle.

    Args:
        kind: the bundle's kind.
        image_size: the side in pixels of the network's input.
        conventions: a segmenter's grading conventions in channel order; empty for a plain network.
    """
    shape = [image_size, image_size]
    image = _describe_tensor("image", "RGB", 3, shape, ["red", "green", "blue"])
    inputs = {"image": image | {"modality": "fundus photography", "value_range": [0, 1]}}
    if kind == "localiser":
        anchor_count = sum((image_size // stride) ** 2 for stride in _LOCALISER_STRIDES)
        return {
            "inputs": inputs,
            "outputs": {"pred": _describe_tensor("tuples", "boxes", anchor_count, [5], ["disc"])},
            "post_processed_outputs": {"pred": _describe_tensor("tuples", "boxes", 1, [5], ["disc"])},
        }
    if kind == "landmark model":
        logit_count = 1 + RING_COUNT * ANGLE_COUNT
        return {
            "inputs": inputs,
            "outputs": {"pred": _describe_tensor("tuples", "logits", logit_count, [], ["disc", "fovea"])},
            "post_processed_outputs": {"pred": _describe_tensor("tuples", "points", 1, [2], ["fovea"])},
        }
    prefixes = [f"{name} " for name in conventions] or [""]
    channels = [prefix + structure for prefix in prefixes for structure in ("disc", "cup")]
    label_map = _describe_tensor("image", "segmentation", 1, ["*", "*"], ["background", "rim", "cup"])
    label_map |= {"dtype": "uint8", "value_range": [0, 2]}
    return {
        "inputs": inputs,
        "outputs": {
            # MONAI Label reads its label names from the first output, and ignores `post_processed_outputs`.
            "label_map": label_map,
            "pred": _describe_tensor("image", "logits", len(channels), shape, channels),
        },
        "post_processed_outputs": {"pred": label_map},
    }


def _describe_tensor(
    tensor_type: str, tensor_format: str, channel_count: int, shape: Sequence[int | str], names: Sequence[str]
) -> dict[str, Any]:
    return {
        "type": tensor_type,
        "format": tensor_format,
        "num_channels": channel_count,
        "spatial_shape": list(shape),
        "dtype": "float32",
        "value_range": [],
        "is_patch_data": False,
        "channel_def": {str(index): name for index, name in enumerate(names)},
    }
