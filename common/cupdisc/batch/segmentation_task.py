"""`cupdisc segment`, and the task that it runs on each photo."""

from __future__ import annotations

import hashlib
import json
import logging
import threading
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import cupdisc
from cupdisc.batch.outputs import OutputWriter
from cupdisc.batch.ranks import get_rank, select_rank_device
from cupdisc.batch.records import Job, Prediction, Record, get_file_signature
from cupdisc.batch.run import InputFiles, run_batch
from cupdisc.errors import FileError, InputError, UnreadableFileError
from cupdisc.inference import pipeline as pipelines
from cupdisc.inference.bundles import DEFAULT_SEGMENTER, list_shipped_bundles
from cupdisc.inference.pipeline import Pipeline
from cupdisc.photos.discovery import is_photo, to_absolute_path
from cupdisc.photos.reading import read_photo
from cupdisc.results.model_identity import is_same_model
from cupdisc.results.photo_identity import compute_content_hash
from cupdisc.results.run_record import get_convention, read_run_record

logger = logging.getLogger(__name__)

_GPU_BATCH_SIZE = 8  # per thread; the photos of all threads' batches are in memory at once
_load_lock = threading.Lock()


def segment_photos(
    photo_paths: Sequence[str],
    output_directory: Path,
    *,
    model: str | Path | None = None,
    localiser: str | Path | None = None,
    device: str | None = None,
    mm_per_pixel: float | None = None,
    convention: str | None = None,
    worker_count: int | None = None,
    in_process: bool = False,
) -> None:
    """Bring a results directory up to date with the photos under `photo_paths`.

    A `model` or `localiser` that is given replaces the directory's, whose results are archived. See `Pipeline`,
    `SegmentationTask` and `run_batch` for the other arguments.
    """
    make_pipeline = partial(pipelines.Pipeline, model or DEFAULT_SEGMENTER, localiser, threads=1)  # one photo per core
    chosen_bundles = {
        role: str(bundle if bundle in list_shipped_bundles() else to_absolute_path(bundle))
        for role, bundle in (("segmenter", model), ("localiser", localiser))
        if bundle
    }
    task = SegmentationTask(make_pipeline, output_directory, device, mm_per_pixel, convention, chosen_bundles)
    run_batch(task, InputFiles(photo_paths, is_photo, "photo"), output_directory, worker_count, in_process)


class SegmentationTask:
    """A `Task` that reads photos, runs a pipeline on them and writes their masks and overlays.

    Args:
        make_pipeline: A picklable factory that takes `device` and `convention`. Each process loads one pipeline.
        output_directory: The results directory.
        device: By default, the pipeline's choice.
        mm_per_pixel: The scale of all photos, which overrides that of their headers.
        convention: The grading convention; by default the one that `output_directory` records, else the model's.
        chosen_bundles: See `Task`.
    """

    def __init__(
        self,
        make_pipeline: Callable[..., Pipeline],
        output_directory: Path,
        device: str | None = None,
        mm_per_pixel: float | None = None,
        convention: str | None = None,
        chosen_bundles: dict[str, str] | None = None,
    ) -> None:
        self.chosen_bundles = chosen_bundles or {}
        pipeline = make_pipeline(device=device, convention=convention)
        if convention is None:
            pipeline = _apply_recorded_convention(pipeline, make_pipeline, output_directory)
        self.identity = pipeline.identity
        self.settings: dict[str, Any] = {"mm_per_pixel": mm_per_pixel, "convention": pipeline.convention}
        self.batch_size = 1 if pipeline.device == "cpu" else _GPU_BATCH_SIZE
        device = select_rank_device(pipeline.device)
        self._make_pipeline = partial(make_pipeline, device=device, convention=pipeline.convention)
        self._output_directory = output_directory
        self._mm_per_pixel = mm_per_pixel
        self._writer = OutputWriter(output_directory, mm_per_pixel)
        # Part of every record's signature, so that no row outlives the release, models or settings that computed it.
        description = json.dumps([cupdisc.__version__, self.identity, self.settings], sort_keys=True)
        self._task_hash = hashlib.sha256(description.encode()).hexdigest()[:16]
        self._pipeline: Pipeline | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_pipeline": None}

    def check_models(self) -> None:
        """Load the networks and release them, since worker processes load their own."""
        self._make_pipeline().load()

    def is_current(self, job: Job) -> bool:
        """Return whether the photo and the task are as in the previous record, and the overlay exists."""
        return (
            job.previous_record is not None
            and job.previous_record.file_signature == self._build_signature(job, get_file_signature(job.path))
            and (self._output_directory / job.overlay_path).exists()
        )

    def compute_content_hash(self, job: Job) -> str:
        """Return the SHA-256 of the photo's file."""
        return compute_content_hash(job.path)

    def write_failure(self, job: Job, reason: str) -> Record:
        """Remove the outputs of a photo that cannot be measured, and return its record."""
        return self._writer.write_failure(job, self.compute_content_hash(job), reason)

    def __call__(self, jobs: Sequence[Job]) -> list[Record]:
        pipeline = self._get_loaded_pipeline()
        try:
            return self._segment_photos(pipeline, jobs)
        except InputError, OSError:
            raise  # caused by the models or the disk, so the next photo would fail too
        except Exception as error:
            if len(jobs) > 1:
                return [record for job in jobs for record in self([job])]
            return [self.write_failure(jobs[0], f"the photo could not be measured ({error!r})")]

    def _segment_photos(self, pipeline: Pipeline, jobs: Sequence[Job]) -> list[Record]:
        records, decoded_jobs = [], []
        for job in jobs:
            # Taken before reading, so that the next run reads again a file that is still being copied.
            photo_signature = get_file_signature(job.path)
            try:
                decoded_jobs.append((job, photo_signature, self.compute_content_hash(job), read_photo(job.path)))
            except UnreadableFileError as error:
                records.append(self.write_failure(job, error.reason))
        results = pipeline.batch([photo for *_, photo in decoded_jobs], self._mm_per_pixel)
        for (job, photo_signature, content_hash, photo), result in zip(decoded_jobs, results, strict=True):
            record = self._writer.write_outputs(job, content_hash, photo, Prediction(result.row(), result.label_map))
            records.append(record._replace(file_signature=self._build_signature(job, photo_signature)))
        return records

    def _get_loaded_pipeline(self) -> Pipeline:
        with _load_lock:
            if self._pipeline is None:
                pipeline = self._make_pipeline().load()
                if pipeline.identity != self.identity:
                    raise InputError("the models' files changed during the run")
                self._pipeline = pipeline
            return self._pipeline

    def _build_signature(self, job: Job, photo_signature: str) -> str:
        return f"{job.path}|{photo_signature}|{self._task_hash}"


def _apply_recorded_convention(
    pipeline: Pipeline, make_pipeline: Callable[..., Pipeline], output_directory: Path
) -> Pipeline:
    """Return `pipeline`, or its equivalent under the convention that `output_directory` records."""
    run_record = read_run_record(output_directory)
    convention = get_convention(run_record)
    if run_record is None or convention in (None, pipeline.convention):
        return pipeline
    try:
        pipeline = make_pipeline(device=pipeline.device, convention=convention)
    except InputError as error:
        if not is_same_model(run_record["models"]["segmenter"], pipeline.identity["segmenter"]):
            return pipeline  # the migration to this model reports the change of convention
        raise FileError(output_directory, f"was measured with --convention {convention}, but {error}") from error
    if get_rank() == 0:
        logger.info("Keeping the convention %s of %s; --convention changes it", convention, output_directory)
    return pipeline
