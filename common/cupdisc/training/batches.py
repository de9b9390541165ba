"""The order in which crops reach the network."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import ignite.distributed as idist
import numpy as np

from cupdisc.errors import InputError
from cupdisc.training.crops import CropDataset
from cupdisc.transforms.compose import Batch, BatchCompose


class TrainingBatches:
    """This process's augmented batches. Each depends only on the seed, the epoch and its index, so a run can resume.

    Args:
        dataset: the training photos.
        batch_size: the number of photos per step in each process.
        seed: the seed of the order and of the augmentations.
        transform: a dictionary transform of one sample; see `BatchCompose`. The dataset does not hold it, because
            an augmentation may reference the dataset.
        views: how often an epoch shows each photo.
        plain_views: how many of those views are not augmented.
        balance: 0 samples every photo equally often, 1 every camera.
        min_steps: a small dataset is repeated until an epoch has this many batches.
    """

    def __init__(
        self,
        dataset: CropDataset,
        batch_size: int,
        seed: int,
        transform: Callable | None = None,
        views: int = 1,
        plain_views: int = 0,
        balance: float = 0,
        min_steps: int = 1,
    ) -> None:
        for name, value in (("batch_size", batch_size), ("views", views), ("min_steps", min_steps)):
            if value < 1:
                raise InputError(f"{name} must be at least 1, not {value}")
        self.dataset, self.batch_size, self.seed = dataset, batch_size, seed
        self.transform = BatchCompose(transform)
        self.epoch = 1
        cameras = Counter(item.get("camera") for item in dataset.data)
        repeats = [round((max(cameras.values()) / cameras[item.get("camera")]) ** balance) for item in dataset.data]
        view_indices = np.repeat(np.arange(len(dataset)), repeats)
        sample_count = max(views * len(view_indices), min_steps * batch_size * idist.get_world_size())
        self.indices = np.resize(view_indices, sample_count)
        self.is_plain = np.arange(sample_count) // max(1, len(view_indices)) % views < plain_views

    def __len__(self) -> int:
        return len(self.indices) // (self.batch_size * idist.get_world_size())

    def load_batch(self, step: int) -> Batch:
        """Return this process's batch for the zero-based `step` of the current epoch."""
        batch_index = step * idist.get_world_size() + idist.get_rank()
        order = np.random.default_rng([self.seed, self.epoch]).permutation(len(self.indices))
        samples = order[batch_index * self.batch_size :][: self.batch_size]
        seed = int(np.random.default_rng([self.seed, self.epoch, batch_index]).integers(2**31))
        batch = self.dataset.load_batch(self.indices[samples]) | {"plain": self.is_plain[samples]}
        return self.dataset.fit_to_network(self.transform(batch, seed))

    def __iter__(self) -> Iterator[Batch]:
        # A GPU already runs asynchronously. A per-sample transform may draw from torch's global generator, as dropout
        # does, and a second thread would make the order of those draws vary.
        if self.dataset.device.type != "cpu" or not self.transform.is_batched:
            yield from map(self.load_batch, range(len(self)))
            return
        with ThreadPoolExecutor(1) as prefetcher:
            future = prefetcher.submit(self.load_batch, 0)
            for step in range(1, len(self)):
                batch, future = future.result(), prefetcher.submit(self.load_batch, step)
                yield batch
            yield future.result()


class ValidationBatches:
    """This process's shard of the validation batches; every photo is scored exactly once.

    Args:
        dataset: the validation photos.
        batch_size: the largest number of photos in a batch.
        transform: a dictionary transform of one sample; see `BatchCompose`.
    """

    def __init__(self, dataset: CropDataset, batch_size: int, transform: Callable | None = None) -> None:
        self.dataset, self.transform = dataset, BatchCompose(transform)
        # Whole batches are sharded, so that rounding is the same for any number of processes.
        batch_count = min(max(-(-len(dataset) // max(batch_size, 1)), idist.get_world_size()), len(dataset))
        batches = np.array_split(np.arange(len(dataset)), batch_count) if batch_count else []
        self.batches = batches[idist.get_rank() :: idist.get_world_size()]

    def __len__(self) -> int:
        return len(self.batches)

    def __iter__(self) -> Iterator[Batch]:
        for indices in self.batches:
            yield self.dataset.fit_to_network(self.transform(self.dataset.load_batch(indices), seed=int(indices[0])))
