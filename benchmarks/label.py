"""A warm /infer of MONAI Label, with the upload and the returned PNG. Times are medians of wall-clock time."""

from __future__ import annotations

import statistics
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from helpers import label_server
from processes import create_numbered_links

ROUND_COUNT = 3


def serve_models(
    models: Sequence[str], photo: Path, temporary_directory: Path, environment: str | None
) -> AbstractContextManager[label_server.LabelClient]:
    create_numbered_links([photo], 1, temporary_directory / "served")
    options = ["--environment", environment] if environment else []
    return label_server.start_label_server(
        temporary_directory / "served", models, temporary_directory / "workspace", *options
    )


def measure_inference_seconds(server: label_server.LabelClient, model: str, photos: Sequence[Path]) -> float:
    """Return the median seconds of a request to `model`, after one round that warms it up."""
    durations = []
    for photo in [*photos] * (1 + ROUND_COUNT):
        start = time.perf_counter()
        server.infer(model, photo, "image")
        durations.append(time.perf_counter() - start)
    return statistics.median(durations[len(photos) :])
