"""Find the optic disc and cup in fundus photos and measure the cup-to-disc ratio."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Iterable

    import numpy as np
    import pandas as pd
    from PIL import Image

    from cupdisc.inference.result import Result

__version__ = "0.5.0"


def segment(
    photo: str | Path | Image.Image | np.ndarray,
    model: str | Path = "cross_camera_unet",
    localiser: str | Path | None = None,
    mm_per_pixel: float | None = None,
    convention: str | None = None,
) -> Result:
    """Segment and measure one fundus photo. The models are loaded at the first call and kept.

    Args:
        photo: a path, a Pillow image or an H×W×3 RGB array.
        model: a shipped segmenter's name, or a bundle's directory.
        localiser: likewise; by default the segmenter's own, else the shipped one.
        mm_per_pixel: the photo's scale, which adds the sizes in millimetres.
        convention: the grading convention that draws the outlines; by default the bundle's, normally "consensus".

    Returns:
        The `status`, `vcdr`, `mask` and other measures. Without a disc the status is "no_disc" and they are None.

    Raises:
        cupdisc.errors.InputError: the photo cannot be read, a bundle cannot be used, or `convention` is unknown.
    """
    from cupdisc.inference.cache import get_cached_pipeline
    from cupdisc.photos.reading import read_photo

    pipeline, decoded_photo = get_cached_pipeline(model, localiser, convention), read_photo(photo)
    return pipeline(decoded_photo, mm_per_pixel).attach_overlay(photo, decoded_photo)


def segment_directory(
    photos: str | Path | Iterable[str | Path],
    output_directory: str | Path | None = None,
    *,
    model: str | Path | None = None,
    localiser: str | Path | None = None,
    mm_per_pixel: float | None = None,
    convention: str | None = None,
    device: str | None = None,
    worker_count: int | None = None,
) -> pd.DataFrame:
    """Do what `cupdisc segment` does, on threads of this process, and return `read_results` of it.

    Args:
        photos: photos, and directories to search at any depth.
        output_directory: the results directory, in which a later call resumes. Without it no file is kept, and the
            columns `mask` and `overlay` are empty.
        model: a shipped segmenter's name, or a bundle's directory; by default "cross_camera_unet".
        localiser: likewise; by default the segmenter's own, else the shipped one.
        mm_per_pixel: the scale of all photos, which adds the sizes in millimetres.
        convention: the grading convention; by default the one that `output_directory` records, else the model's.
        device: "cpu", or a torch device such as "cuda".
        worker_count: how many photos to process at once; by default one per core, up to 12.

    Raises:
        cupdisc.errors.InputError: there is no photo, or a bundle or `output_directory` cannot be used.
    """
    import os
    import tempfile

    from cupdisc.batch.segmentation_task import segment_photos

    paths = [os.fspath(path) for path in ([photos] if isinstance(photos, str | os.PathLike) else photos)]
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(output_directory or temporary_directory)
        segment_photos(
            paths,
            directory,
            model=model,
            localiser=localiser,
            device=device,
            mm_per_pixel=mm_per_pixel,
            convention=convention,
            worker_count=worker_count,
            in_process=True,  # a worker process would run the caller's script again, unless it has a __main__ guard
        )
        table = read_results(directory)
    if not output_directory:
        table.loc[:, ["mask", "overlay"]] = None
    return table


def read_results(results_directory: str | Path) -> pd.DataFrame:
    """Return the measurements.csv of a results directory, with one row per photo.

    Measures are floats, `follows_isnt` is a nullable boolean, and the other columns are text. A column that the
    release which wrote the table lacked is empty.

    Raises:
        cupdisc.errors.InputError: there is no valid table, or the last run did not finish.
    """
    from cupdisc.study.results_table import find_results_table, read_results_table

    return read_results_table(find_results_table(Path(results_directory)))
