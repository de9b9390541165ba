"""Adding a directory of labelled photos to a dataset. Every file is validated before any is written."""

from __future__ import annotations

import dataclasses
import shutil
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import fmean

from filelock import FileLock
from tqdm import tqdm

from cupdisc.data.alignment import SKIP_ADVICE, load_disc_checker
from cupdisc.data.conversion import DECISIVE_IOU_GAIN, ConvertedSample, LabelError, SampleConverter, save_left_half
from cupdisc.data.dataset import DATALIST_FILENAME, SPLITS, Item, write_datalist
from cupdisc.data.encodings import AUTO_ENCODING, is_same_encoding
from cupdisc.data.error_collector import ErrorCollector
from cupdisc.data.formats import DATASET_FORMATS
from cupdisc.data.import_record import RECORD_FILENAME, read_import_record, write_import_record
from cupdisc.data.label_table import DICOM_PATIENT_COLUMN, NO_PATIENT_COLUMN
from cupdisc.data.merging import TRANSIENT_KEYS, DatasetMerge
from cupdisc.data.pairing import Sample
from cupdisc.data.request import PreparationRequest
from cupdisc.data.source import find_samples
from cupdisc.errors import FileError, InputError

_THREAD_COUNT = 8  # each holds a full-size photo and its masks
_MAX_FAULTY_LABEL_FRACTION = 0.01
_MAX_MISALIGNED_FRACTION = 0.1  # the localiser mistakes something else for the disc in about 1% of routine photos
_MIN_MEAN_IOU_GAIN = 0.02


def prepare_dataset(request: PreparationRequest) -> list[str]:
    """Add `request.source` to the dataset, and return informational messages for the user.

    Raises:
        InputError: an argument or a file is invalid. The dataset is unchanged.
    """
    request.validate_arguments()
    requested_column = request.patient_column
    if requested_column is None:  # a repeated call keeps the set's earlier choice
        stored_column = read_import_record(request.output_directory).patient_columns.get(request.set_name)
        request = dataclasses.replace(request, patient_column=stored_column)
    dataset_format = DATASET_FORMATS[request.format]
    dataset_format = dataclasses.replace(dataset_format, encoding=request.encoding or dataset_format.encoding)
    errors = ErrorCollector()
    samples, messages = find_samples(dataset_format, request, errors)
    has_table_patients = any("patient" in sample.table_columns for sample in samples)
    if requested_column not in (None, NO_PATIENT_COLUMN, DICOM_PATIENT_COLUMN) and not has_table_patients:
        errors.append(InputError(f"--patient-column: no label table has ids under {requested_column!r}"))
    checker = None if dataset_format.is_published or request.skip_disc_check else load_disc_checker()
    converter = SampleConverter(dataset_format, request.drawn_on, checker)
    converted = _convert_samples(samples, converter, errors)
    converted, transposition_messages = _unify_transposition(converted, converter, errors)
    messages += transposition_messages + _validate_alignment(converted, errors)
    label_errors = [error for error in errors if isinstance(error, LabelError)]
    if dataset_format.has_faulty_labels and len(label_errors) <= _MAX_FAULTY_LABEL_FRACTION * len(samples):
        messages += [f"left out, as its published label is faulty: {error}" for error in label_errors]
        errors[:] = [error for error in errors if error not in label_errors]
    if dataset_format.encoding == AUTO_ENCODING:
        messages += _validate_encodings(converted, errors)
    if disc_only := [entry.sample.photo for entry in converted if not entry.has_cup]:
        messages.append(f"labels without a cup, which train the disc alone: {len(disc_only)}, such as {disc_only[0]}")
    if errors or not request.output_directory.exists():
        DatasetMerge(request, converted, errors)  # fails before the directory is created

    request.output_directory.mkdir(parents=True, exist_ok=True)
    with FileLock(request.output_directory / ".lock"):
        merge = DatasetMerge(request, converted, errors)  # under the lock, since another process may add photos
        _write_dataset(request.output_directory, merge)
    return messages + merge.messages


def _convert_samples(
    samples: Sequence[Sample], converter: SampleConverter, errors: ErrorCollector
) -> list[ConvertedSample]:
    def try_convert(sample: Sample) -> ConvertedSample | None:
        with errors.collect_errors():
            return converter.convert_sample(sample)
        return None

    return list(filter(None, _map_in_threads(try_convert, samples, "checking")))


def _unify_transposition(
    converted: list[ConvertedSample], converter: SampleConverter, errors: ErrorCollector
) -> tuple[list[ConvertedSample], list[str]]:
    """Transpose the NIfTI masks whose disc lies near the diagonal, if their grader's others are transposed."""
    gains: dict[str, dict[int, float]] = {}
    for index, entry in enumerate(converted):
        for grader, mask in entry.masks.items():
            if mask.transposition_gain is not None:
                gains.setdefault(grader, {})[index] = mask.transposition_gain
    graders = frozenset(grader for grader in gains if fmean(gains[grader].values()) > _MIN_MEAN_IOU_GAIN)
    undecided = {index for grader in graders for index, gain in gains[grader].items() if abs(gain) <= DECISIVE_IOU_GAIN}
    transposed = undecided | {
        index for by_index in gains.values() for index, gain in by_index.items() if gain > DECISIVE_IOU_GAIN
    }
    if not transposed:
        return converted, []
    samples = [converted[index].sample for index in sorted(undecided)]
    repeated = _convert_samples(samples, dataclasses.replace(converter, transposed_graders=graders), errors)
    example = converted[min(transposed)].sample.photo
    message = f"NIfTI masks transposed to lie on the disc: {len(transposed)}, such as that of {example}"
    return [entry for index, entry in enumerate(converted) if index not in undecided] + repeated, [message]


def _validate_alignment(converted: Sequence[ConvertedSample], errors: ErrorCollector) -> list[str]:
    """Report the masks that miss the disc, or return messages on those that the localiser's own errors explain."""
    masks = [mask for entry in converted for mask in entry.masks.values()]
    misalignments = {mask.path: mask.misalignment for mask in masks if mask.misalignment}
    is_systematic = len(misalignments) > _MAX_MISALIGNED_FRACTION * len(masks)
    messages = []
    for path, misalignment in misalignments.items():
        if misalignment.is_certain or is_systematic:
            errors.append(FileError(path, f"{misalignment.reason}; {SKIP_ADVICE}"))
        else:
            messages.append(f"check {path}: it {misalignment.reason}")
    return messages


def _validate_encodings(converted: Sequence[ConvertedSample], errors: ErrorCollector) -> list[str]:
    """Report each mask whose inferred encoding differs from its grader's majority, and describe that majority."""
    messages = []
    for grader in sorted({grader for converted_sample in converted for grader in converted_sample.masks}):
        entries = [
            converted_sample
            for converted_sample in converted
            if grader in converted_sample.masks and converted_sample.masks[grader].encoding
        ]
        counts = Counter(str(converted_sample.masks[grader].encoding) for converted_sample in entries)
        if not counts:
            continue
        majority_encoding = counts.most_common(1)[0][0]
        without_cup = ",".join(majority_encoding.split(",")[:2])
        for converted_sample in entries:
            mask = converted_sample.masks[grader]
            # A missing cup is no error where another grader drew it.
            allowed = (majority_encoding, without_cup) if converted_sample.has_cup else (majority_encoding,)
            if not any(is_same_encoding(str(mask.encoding), encoding) for encoding in allowed):
                reason = (
                    f"its encoding looks like {mask.encoding}, but most masks' like {majority_encoding}; "
                    "correct it, or name the encoding with --encoding if some discs have no cup"
                )
                errors.append(FileError(mask.path, reason))
        labels = "background, disc" if majority_encoding == without_cup else "background, rim, cup"
        messages.append(f"masks {f'of {grader} ' if grader else ''}read as {labels} = {majority_encoding}")
    return messages


def _write_dataset(output_directory: Path, merge: DatasetMerge) -> None:
    """Write to a staging directory first, so that only renames modify the dataset."""
    staging_directory = output_directory / ".staging"

    def stage_file(path: str) -> None:
        (staging_directory / path).parent.mkdir(parents=True, exist_ok=True)
        if sample := merge.photos.get(path):
            (save_left_half if sample.is_stereo else shutil.copyfile)(sample.photo, staging_directory / path)
        else:
            (staging_directory / path).write_bytes(merge.masks[path])

    splits: dict[str, list[Item]] = {split: [] for split in SPLITS}
    for item in sorted(merge.items, key=lambda item: item["image"]):
        splits[item["split"]].append({key: value for key, value in item.items() if key not in TRANSIENT_KEYS})
    paths = [*merge.photos, *merge.masks]
    try:
        _map_in_threads(stage_file, paths, "copying")
        write_datalist(staging_directory, splits)
        write_import_record(staging_directory, merge.record)
        # The record goes last: an item that it has and the datalist lacks counts as removed by the user.
        for file in [*paths, DATALIST_FILENAME, RECORD_FILENAME]:
            (output_directory / file).parent.mkdir(parents=True, exist_ok=True)
            (staging_directory / file).replace(output_directory / file)
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)


def _map_in_threads[Job, Output](
    function: Callable[[Job], Output], jobs: Sequence[Job], description: str
) -> list[Output]:
    pool = ThreadPoolExecutor(_THREAD_COUNT)
    try:
        return list(tqdm(pool.map(function, jobs), description, len(jobs), leave=False, unit="file", disable=None))
    finally:
        pool.shutdown(cancel_futures=True)
