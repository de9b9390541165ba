"""`cupdisc measure`, and the task that it runs on each of another tool's masks."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from cupdisc.batch.decided_rows import describe_size_mismatch
from cupdisc.batch.edited_mask import find_extra_region
from cupdisc.batch.mask_inputs import MaskInput, list_mask_inputs
from cupdisc.batch.outputs import OutputWriter
from cupdisc.batch.records import Job, Prediction, Record
from cupdisc.batch.run import InputFiles, run_batch
from cupdisc.data.encodings import AUTO_ENCODING, parse_encoding
from cupdisc.data.mask_files import decode_mask_files, get_mask_file, is_annotation_path, is_mask_file
from cupdisc.data.orientation import read_stored_size, to_display_grid
from cupdisc.errors import FileError, InputError, UnreadableFileError
from cupdisc.inference.quality_control import QualityControlInput
from cupdisc.inference.result import Result
from cupdisc.measurement.label_map import CroppedLabelMap, box_to_slices
from cupdisc.photos.discovery import find_common_directory
from cupdisc.photos.formats import is_nifti_path
from cupdisc.photos.masks import CUP, RIM
from cupdisc.photos.nifti import read_nifti_spacing
from cupdisc.photos.photo import Photo
from cupdisc.photos.pixels import check_image_size
from cupdisc.photos.reading import read_photo
from cupdisc.results.checksum import read_edited_file
from cupdisc.results.photo_identity import compute_mask_hash

_MAX_MM_PER_PIXEL = 0.1  # a NIfTI's larger spacing is a placeholder, or comes from a photo's dots per inch


def measure_masks(
    mask_paths: Sequence[str],
    output_directory: Path,
    *,
    photo_directory: str | None = None,
    encoding: str = AUTO_ENCODING,
    drawn_on: str | None = None,
    mm_per_pixel: float | None = None,
    worker_count: int | None = None,
) -> None:
    """Write a results directory for the masks under `mask_paths`.

    See `list_mask_inputs`, `MeasurementTask` and `run_batch` for the other arguments.
    """
    parse_encoding(encoding)
    mask_inputs = list_mask_inputs(mask_paths, photo_directory)
    paths_by_file = defaultdict(list)
    for path in mask_inputs:
        paths_by_file[get_mask_file(path)].append(path)
    task = MeasurementTask(mask_inputs, output_directory, photo_directory, encoding, drawn_on, mm_per_pixel)
    input_files = InputFiles(mask_paths, is_mask_file, "mask", lambda file: paths_by_file.get(file, ()))
    run_batch(task, input_files, output_directory, worker_count)


class MeasurementTask:
    """A `Task` that measures masks. Given their photos, it also draws overlays and uses the DICOM headers.

    Args:
        mask_inputs: From `list_mask_inputs`.
        output_directory: The results directory.
        photo_directory: Where the photos were looked for; None to measure the masks alone.
        encoding: The masks' encoding, as `parse_encoding` takes it.
        drawn_on: As `to_display_grid` takes it.
        mm_per_pixel: The scale of all masks, which overrides that of the photos' and masks' headers.
    """

    batch_size = 1

    def __init__(
        self,
        mask_inputs: dict[Path, MaskInput],
        output_directory: Path,
        photo_directory: str | None,
        encoding: str,
        drawn_on: str | None,
        mm_per_pixel: float | None,
    ) -> None:
        self.identity: dict[str, Any] = {"segmenter": None, "localiser": None}
        self.chosen_bundles: dict[str, str] = {}
        self._mask_inputs = mask_inputs
        self._writer = OutputWriter(output_directory, mm_per_pixel, inputs_are_photos=False)
        self._encoding = encoding
        self._drawn_on = drawn_on
        self._mm_per_pixel = mm_per_pixel
        self._photo_directory = find_common_directory([photo_directory]) if photo_directory else None
        photos = self._photo_directory and str(self._photo_directory)
        self.settings: dict[str, Any] = {"mm_per_pixel": mm_per_pixel, "encoding": encoding, "photos": photos}

    def check_models(self) -> None:
        """Do nothing, since this task has no models."""

    def is_current(self, job: Job) -> bool:
        """Return False: measuring a mask costs about as much as validating its previous record."""
        return False

    def compute_content_hash(self, job: Job) -> str:
        """Return the `compute_mask_hash` of the job's mask and photo; empty if the mask is not an input."""
        if job.path not in self._mask_inputs:
            return ""
        return compute_mask_hash(job.name, self._predict(job)[1].label_map, self._mask_inputs[job.path].photo_path)

    def write_failure(self, job: Job, reason: str) -> Record:
        """Remove the outputs of a mask that cannot be measured, and return its record."""
        content_hash = compute_mask_hash(job.name, None, self._mask_inputs[job.path].photo_path)
        return self._writer.write_failure(job, content_hash, reason)

    def __call__(self, jobs: Sequence[Job]) -> list[Record]:
        records = []
        for job in jobs:
            photo, prediction = self._predict(job)
            content_hash = compute_mask_hash(job.name, prediction.label_map, self._mask_inputs[job.path].photo_path)
            writer = self._writer._replace(mm_per_pixel=self._mm_per_pixel or prediction.row["mm_per_pixel"])
            records.append(writer.write_outputs(job, content_hash, photo, prediction))
        return records

    def _predict(self, job: Job) -> tuple[Photo | None, Prediction]:
        photo, photo_name, photo_error = self._read_paired_photo(self._mask_inputs[job.path].photo_path)
        try:
            result = self._measure_mask(job.path, photo, photo_error)
        except InputError as error:
            photo, result = None, Result("unreadable", error.reason if isinstance(error, FileError) else str(error))
        return photo, Prediction(result.row() | {"photo": photo_name}, result.label_map)

    def _measure_mask(self, path: Path, photo: Photo | None, photo_error: str) -> Result:
        paths, photo_path = self._mask_inputs[path]
        decoded = decode_mask_files(paths, self._encoding, photo.size if photo else None)
        mask, mm_per_pixel = decoded.mask, self._mm_per_pixel
        if photo and photo_path:
            # An outline that declares no size takes the one it is given, which then says nothing of its orientation.
            stored_size = read_stored_size(photo_path) if is_annotation_path(path) else None
            if stored_size and self._drawn_on != "displayed":
                mask = decode_mask_files(paths, self._encoding, stored_size).mask
                if self._drawn_on is None and mask.shape != decoded.mask.shape:
                    raise FileError(path, "its photo's header rotates it; give --drawn-on stored or displayed")
            is_own_mask = path.suffix == ".png" and path.is_file() and read_edited_file(path) is None
            mask = to_display_grid(mask, path, photo_path, "displayed" if is_own_mask else self._drawn_on)
            if mismatch := describe_size_mismatch(mask.shape[::-1], photo):
                raise FileError(path, mismatch)
        if is_nifti_path(path):
            spacing = read_nifti_spacing(path)
            mask = mask if photo else _stretch_to_square_pixels(mask, spacing)
            is_square = photo is None or spacing[0] == spacing[1]
            if is_square and max(spacing) < _MAX_MM_PER_PIXEL and not (photo and photo.mm_per_pixel):
                mm_per_pixel = mm_per_pixel or min(spacing)

        label_map = CroppedLabelMap.from_mask(mask)
        if label_map is None:
            return Result("no_disc", "the mask is empty")
        outline = QualityControlInput(label_map, photo, has_cup=decoded.has_cup)
        result = Result.from_quality_control_input(outline, mm_per_pixel)
        reasons = [_describe_extra_region(mask, label_map), photo_error]
        reasons += [] if decoded.has_cup else ["the mask has a disc but no cup"]
        if any(reasons):
            result = replace(result, status="review", reason="; ".join(filter(None, [result.reason, *reasons])))
        return result

    def _read_paired_photo(self, path: Path | None) -> tuple[Photo | None, str, str]:
        """Return the photo at `path`, its name, and the review reason if an expected photo is unavailable."""
        if self._photo_directory is None:
            return None, "", ""
        if path is None:
            return None, "", "the mask's name matches no photo, or several"
        name = path.relative_to(self._photo_directory).as_posix()
        try:
            return read_photo(path), name, ""
        except UnreadableFileError as error:
            return None, name, f"its photo is unreadable: {error.reason}"


def _describe_extra_region(mask: np.ndarray, label_map: CroppedLabelMap) -> str:
    if np.count_nonzero(mask) == np.count_nonzero(label_map.labels) and np.array_equal(
        mask[box_to_slices(label_map.box)], label_map.labels
    ):
        return ""
    for label, name in ((RIM, "disc"), (CUP, "cup")):
        if position := find_extra_region(mask, label_map, label):
            return f"the mask has a second {name} {position}, and only the largest was measured"
    return ""


def _stretch_to_square_pixels(mask: np.ndarray, spacing: tuple[float, float]) -> np.ndarray:
    width, height = (
        round(length * step / min(spacing)) for length, step in zip(mask.shape[::-1], spacing, strict=True)
    )
    check_image_size(width, height)
    return cv2.resize(mask, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
