"""Per-photo metadata from label tables, file names and directory names."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from cupdisc.data.columns import normalize_name, parse_cell, strip_zero_padding
from cupdisc.data.error_collector import ErrorCollector
from cupdisc.data.formats import DatasetFormat
from cupdisc.data.label_table import LabelRow
from cupdisc.data.mask_names import get_normalized_stem
from cupdisc.data.pairing import Sample
from cupdisc.data.patients import infer_patient_ids
from cupdisc.errors import FileError, InputError

_DICOM_SUFFIXES = ("", ".dcm", ".dicom")
_DIRECTORY_METADATA: dict[str, dict[str, Any]] = {
    r"train(ing)?([-_ ]?(set|data))?": {"split": "training"},
    r"val(id|idation)?([-_ ]?(set|data))?": {"split": "validation"},
    r"test(ing)?([-_ ]?(set|data))?": {"split": "test"},
    r"glaucoma": {"glaucoma": 1},
    r"normal|healthy|non[-_ ]?glaucoma": {"glaucoma": 0},
}


def add_filename_metadata(samples: Sequence[Sample], dataset_format: DatasetFormat, source: Path) -> None:
    """Update each sample's `metadata` from the names of its photo and directories.

    Args:
        samples: modified in place.
        dataset_format: parses the file names.
        source: the source directory, whose own name may give the split.
    """
    source_metadata = {key: value for key, value in _parse_directory_name(source.name).items() if key == "split"}
    for sample in samples:
        for metadata in (source_metadata, *map(_parse_directory_name, sample.directories)):
            sample.metadata |= metadata
    # A whole study may lie in a directory named "glaucoma"; it is a diagnosis only beside one of normal eyes.
    has_diagnosis_directories = dataset_format.is_published or any(
        sample.metadata.get("glaucoma") == 0 for sample in samples
    )
    for sample in samples:
        if not has_diagnosis_directories:
            sample.metadata.pop("glaucoma", None)
        stem = get_normalized_stem(sample.photo).removeprefix(dataset_format.name_prefix)
        name_metadata = dataset_format.metadata(sample.photo)
        sample.metadata["patient"] = stem if dataset_format.is_published else normalize_name(sample.name)
        sample.metadata |= name_metadata
        sample.has_patient_id = "patient" in name_metadata


def add_dicom_patients(samples: Sequence[Sample], errors: ErrorCollector) -> None:
    """Give each sample the Patient ID of its DICOM header, as a table would; `errors` receives those without one."""
    from cupdisc.photos.dicom_header import read_dicom_identity

    for sample in samples:
        with errors.collect_errors():
            identity = read_dicom_identity(sample.photo)
            patient_id = identity and parse_cell("patient", identity.patient_id or "", str(sample.photo))
            if not patient_id:
                raise FileError(sample.photo, "has no DICOM Patient ID, which --patient-column dicom needs")
            sample.metadata["patient"], sample.has_patient_id = patient_id, True
            sample.table_columns.add("patient")


def add_inferred_patients(samples: Sequence[Sample]) -> list[str]:
    """Give each sample the patient that its path implies, if any, and return a message that describes the result."""
    names = [
        "/".join(
            [*(part for part in sample.name.split("/")[:-1] if not _parse_directory_name(part)), sample.photo.stem]
        )
        for sample in samples
    ]
    splits_by_name = defaultdict(set)
    for name, sample in zip(names, samples, strict=True):
        splits_by_name[normalize_name(name)].add(sample.metadata.get("split"))
    is_numbered_per_split = any(len(splits) > 1 for splits in splits_by_name.values())
    for sample, patient_id in zip(samples, infer_patient_ids(names), strict=True):
        if patient_id:
            prefix = f"{sample.metadata.get('split')}/" if is_numbered_per_split else ""
            sample.metadata["patient"], sample.has_patient_id = prefix + patient_id, True
    example = next((sample for sample in samples if sample.has_patient_id), None)
    if example is None:
        advice = (
            "; for DICOM photos, give --patient-column dicom"
            if samples and samples[0].photo.suffix.lower() in _DICOM_SUFFIXES
            else ""
        )
        return [f"no table or file name gives patients, so each new photo counts as a patient of its own{advice}"]
    patient_count = len({sample.metadata["patient"] for sample in samples})
    return [f"patients by file name: {patient_count}, such as {example.metadata['patient']} for {example.photo}"]


def add_table_metadata(
    samples: Sequence[Sample], rows: Sequence[LabelRow], errors: ErrorCollector, name_prefix: str = ""
) -> list[str]:
    """Update each sample's `metadata` from table rows, and return messages on unmatched rows and photos.

    Args:
        samples: modified in place; `add_filename_metadata` must have run.
        rows: of all label tables.
        errors: receives ambiguous and contradictory rows.
        name_prefix: a part of the photos' normalised names that the rows may omit.
    """
    by_name = defaultdict(list)
    for sample in samples:
        for photo_name in set(_iter_photo_names(sample)):
            by_name[photo_name].append(sample)
    by_number = defaultdict(list)
    for sample in samples:
        by_number[strip_zero_padding(get_normalized_stem(sample.photo).removeprefix(name_prefix))].append(sample)
    locations_by_sample: dict[str, dict[str, str]] = {}
    unmatched_rows = []
    for row in rows:
        path = PurePosixPath(normalize_name(row.photo).replace("\\", "/"))
        matches_by_name = (
            by_name.get(suffix)
            for suffix in (*_list_path_suffixes(path), *_list_path_suffixes(path.parent / path.stem))
        )
        matches_by_number = by_number.get(strip_zero_padding(path.name)) or by_number.get(
            strip_zero_padding(path.stem), []
        )
        matches = next(filter(None, matches_by_name), matches_by_number)
        if not matches:
            unmatched_rows.append(row)
        with errors.collect_errors():
            if len({sample.metadata["patient"] for sample in matches}) > 1:
                raise InputError(
                    f"{row.source_location}: {row.photo!r} could be {matches[0].photo} or {matches[1].photo}"
                )
            for sample in matches:
                _add_row(sample, row, locations_by_sample.setdefault(sample.name, {}))

    unlisted_samples = [sample for sample in samples if sample.name not in locations_by_sample]
    if rows and not locations_by_sample:
        errors.append(
            InputError(
                f"{rows[0].source_location}: neither {rows[0].photo!r} nor any later row names one of the photos"
            )
        )
    elif any("patient" in locations for locations in locations_by_sample.values()):
        # A photo without its patient could end up in another split than the same patient's other photos.
        samples_without_patient = [
            sample for sample in samples if "patient" not in locations_by_sample.get(sample.name, {})
        ]
        errors += [
            FileError(sample.photo, "the label table gives no patient for this photo")
            for sample in samples_without_patient
        ]
    notes = []
    if unmatched_rows:
        notes.append(f"rows that name no photo: {len(unmatched_rows)}, such as {unmatched_rows[0].source_location}")
    if locations_by_sample and unlisted_samples:
        notes.append(f"photos in no label table: {len(unlisted_samples)}, such as {unlisted_samples[0].photo}")
    return notes


def _parse_directory_name(directory: str) -> dict[str, Any]:
    return next(
        (
            metadata
            for pattern, metadata in _DIRECTORY_METADATA.items()
            if re.fullmatch(pattern, normalize_name(directory))
        ),
        {},
    )


def _add_row(sample: Sample, row: LabelRow, locations: dict[str, str]) -> None:
    """Add a row's values; `locations` maps each column to the row that set it earlier."""
    sample.table_columns |= row.cells.keys()
    for column, value in row.parse_metadata().items():
        existing_value = sample.metadata.get(column, value)
        if column == "split" and "test" not in (existing_value, value) and column not in locations:
            existing_value = value  # a table may hold validation photos out of a training directory
        if existing_value != value and (column in locations or column != "patient"):
            origin = locations.get(column, f"the path {sample.photo}")
            raise InputError(f"{row.source_location}: {column} is {value} here, but {existing_value} by {origin}")
        sample.metadata[column], locations[column] = value, row.source_location
        sample.has_patient_id |= column == "patient"


def _iter_photo_names(sample: Sample) -> Iterator[str]:
    """Yield each name that a table may use for the photo: with or without directories and extension."""
    yield normalize_name(sample.name)
    for name in (sample.photo.name, sample.photo.stem):
        yield from _list_path_suffixes(PurePosixPath(*map(normalize_name, (*sample.directories, name))))


def _list_path_suffixes(path: PurePosixPath) -> list[str]:
    return ["/".join(path.parts[start:]) for start in range(len(path.parts))]
