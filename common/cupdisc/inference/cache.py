"""Pipelines that stay loaded between calls of `cupdisc.segment`."""

from __future__ import annotations

from functools import lru_cache
from pathlib import Path

from cupdisc.inference.bundles import INFERENCE_CONFIG_PATH, WEIGHTS_PATH, find_bundle, find_localiser
from cupdisc.inference.pipeline import Pipeline


def get_cached_pipeline(model: str | Path, localiser: str | Path | None, convention: str | None = None) -> Pipeline:
    """Return the `Pipeline` with these arguments, rebuilt only if a bundle's config or weights have been modified."""
    segmenter = find_bundle(model)
    directories = segmenter, find_localiser(segmenter, localiser)
    paths = (directory / name for directory in directories for name in (INFERENCE_CONFIG_PATH, WEIGHTS_PATH))
    return _build_pipeline(*directories, convention, tuple(path.stat().st_mtime_ns for path in paths if path.exists()))


@lru_cache(maxsize=8)  # one entry for each convention of the default model, and some to spare
def _build_pipeline(segmenter: Path, localiser: Path, convention: str | None, _mtimes: tuple[int, ...]) -> Pipeline:
    return Pipeline(segmenter, localiser, convention=convention)
