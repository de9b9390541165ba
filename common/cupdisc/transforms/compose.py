"""Applying a mixture of batched augmentations and per-sample MONAI transforms to a batch."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np
import torch
from monai.transforms import Compose, RandomizableTrait, apply_transform
from monai.utils import convert_to_tensor
from torchvision.transforms.functional import center_crop

from cupdisc.transforms.batched import RandBatchd

type Batch = dict[str, Any]


class BatchCompose:
    """Runs a transform on a batch: each `RandBatchd` in it on the whole batch, any other on one sample at a time.

    Args:
        transform: a dictionary transform of `image` (3×H×W) and `label` (2×H×W), usually a `Compose`; None for none.
    """

    def __init__(self, transform: Callable | None) -> None:
        self.compose = transform if isinstance(transform, Compose) else Compose(transform)
        self.stages = [
            (is_batched, list(transforms))
            for is_batched, transforms in groupby(_flatten(self.compose), lambda step: isinstance(step, RandBatchd))
        ]
        self.is_batched = all(is_batched for is_batched, _ in self.stages)

    def __call__(self, batch: Batch, seed: int) -> Batch:
        """Return the transformed batch.

        Args:
            batch: tensors and arrays whose first axis is the sample. Random transforms skip the samples marked in
                an optional boolean array `plain`.
            seed: the seed of every transform's random state.
        """
        self.compose.set_random_state(seed)
        for is_batched, transforms in self.stages:
            if is_batched:
                for transform in transforms:
                    batch = transform(batch)
            else:
                batch = _transform_samples(transforms, batch)
        return batch


def _flatten(transform: Callable) -> Iterator[Callable]:
    if type(transform) is Compose:  # its subclasses, such as `OneOf`, choose among their transforms for each sample
        for step in transform.transforms:
            yield from _flatten(step)
    else:
        yield transform


def _transform_samples(transforms: Sequence[Callable], batch: Batch) -> Batch:
    samples: list[Mapping[str, Any]] = []
    for index in range(len(batch["image"])):
        result: Any = {key: values[index] for key, values in batch.items()}
        is_plain = result.get("plain", False)
        for transform in transforms:
            if not (is_plain and isinstance(transform, RandomizableTrait)):
                result = apply_transform(transform, result)
        samples += result if isinstance(result, list) else [result]  # some croppers return several samples
    return {key: _stack([sample[key] for sample in samples], values) for key, values in batch.items()}


def _stack(values: list[Any], original: torch.Tensor | np.ndarray) -> torch.Tensor | np.ndarray:
    if isinstance(original, np.ndarray):
        return np.stack(values)
    tensors = [convert_to_tensor(value, original.dtype, original.device, track_meta=False) for value in values]
    if original.ndim == 4:  # a plain sample has skipped any random crop
        size = [min(tensor.shape[axis] for tensor in tensors) for axis in (-2, -1)]
        tensors = [center_crop(tensor, size) for tensor in tensors]
    return torch.stack(tensors)
