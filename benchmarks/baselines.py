"""Lower bounds of a job's cost, in CPU seconds: decoding its files, or running only its networks."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pydicom
from PIL import Image

from cupdisc.inference.pipeline import Pipeline


class Baseline(NamedTuple):
    seconds: float
    name: str


def measure_cpu_seconds(function: Callable[[], object], repeats: int = 5) -> float:
    """Return the median CPU time of `repeats` calls of `function`, after one warm-up call."""
    times = []
    for _ in range(1 + repeats):
        start = time.process_time()
        function()
        times.append(time.process_time() - start)
    return statistics.median(times[1:])


def _decode_file(path: Path) -> None:
    if path.suffix == ".dcm":
        pydicom.pixels.pixel_array(path)
    else:
        with Image.open(path) as image:
            image.load()


def measure_decoding_baseline(*file_lists: Sequence[Path]) -> Baseline:
    """Return the time for Pillow or pydicom to decode one file from each list in full."""
    seconds = measure_cpu_seconds(lambda: [_decode_file(path) for files in file_lists for path in files], 3)
    return Baseline(seconds / len(file_lists[0]), "decoding")


@cache
def _load_pipeline(model: str) -> Pipeline:
    return Pipeline(model, threads=1, device="cpu").load()


def measure_network_baseline(model: str) -> Baseline:
    """Return the time of one pass of each network; the segmenter's includes the mirror image if it takes one."""
    pipeline = _load_pipeline(model)
    passes = [
        (
            loaded_model.network,
            np.random.default_rng(0).random((batch_size, 3, *[loaded_model.settings.image_size] * 2), np.float32),
        )
        for loaded_model, batch_size in (
            (pipeline.localiser, 1),
            (pipeline.finder.landmark_model, 1),
            (pipeline.segmenter, 1 + pipeline.segmenter.settings.mirror),
        )
    ]
    return Baseline(measure_cpu_seconds(lambda: [network(images) for network, images in passes], 15), "networks")
