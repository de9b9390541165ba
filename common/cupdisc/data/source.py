"""Reading a source directory: its photos, masks and label tables."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

from cupdisc.data.columns import normalize_name
from cupdisc.data.error_collector import ErrorCollector
from cupdisc.data.formats import DatasetFormat
from cupdisc.data.label_table import DICOM_PATIENT_COLUMN, NO_PATIENT_COLUMN, LabelRow, NoHeaderError
from cupdisc.data.mask_files import is_mask_file, is_source_mask_path, list_mask_paths
from cupdisc.data.metadata import add_dicom_patients, add_filename_metadata, add_inferred_patients, add_table_metadata
from cupdisc.data.pairing import Sample, pair_photos_with_masks
from cupdisc.data.request import PreparationRequest
from cupdisc.data.tables import TABLE_SUFFIXES
from cupdisc.errors import FileError, InputError
from cupdisc.photos.discovery import find_files, to_absolute_path


def find_samples(
    dataset_format: DatasetFormat, request: PreparationRequest, errors: ErrorCollector
) -> tuple[list[Sample], list[str]]:
    """Return the paired photos with their metadata, and informational messages for the user.

    Args:
        dataset_format: the set's file layout.
        request: gives the directories and tables. Its `output_directory` is excluded from the search.
        errors: receives unpaired files and invalid table rows.
    """
    source, output_directory = to_absolute_path(request.source), to_absolute_path(request.output_directory)
    mask_input = to_absolute_path(request.masks or source)
    mask_root = mask_input if mask_input.is_dir() else mask_input.parent
    skipped_paths: set[Path] = set()

    def find_input_files(root: Path) -> list[Path]:
        files = find_files(
            [root], lambda path: _is_table(path) or is_mask_file(path), lambda path, _: skipped_paths.add(path)
        )
        return [
            path
            for path in files
            if not (path.is_relative_to(output_directory) and output_directory.is_relative_to(root))
        ]

    def filter_set_files(files: list[Path], root: Path) -> list[Path]:
        paths = [path for path in files if not _is_table(path)]
        set_paths = _select_set_files(paths, root, dataset_format)
        skipped_paths.update(set(paths) - set(set_paths))
        return set_paths

    source_files = find_input_files(source)
    photos: list[Path] = []
    mask_files: list[Path] = []
    for path in filter_set_files(source_files, source):
        if not (mask_input != source and path.is_relative_to(mask_input) and mask_input.is_relative_to(source)):
            is_mask = is_source_mask_path(path) or dataset_format.is_mask(path.relative_to(source))
            (mask_files if is_mask else photos).append(path)
    if mask_input != source:
        skipped_paths.update(mask_files)
        mask_files = sorted(set(filter_set_files(find_input_files(mask_input), mask_root)) - set(photos))
    if not photos:
        raise FileError(source, "found no photos that are named as this format names them")
    if not mask_files:
        raise FileError(mask_input, "found no masks; if they are elsewhere, give their directory with --masks")
    masks = []
    for file in mask_files:
        with errors.collect_errors():
            masks += list_mask_paths(file)

    samples = pair_photos_with_masks(source, photos, mask_root, masks, errors, dataset_format.allows_graders)
    messages = _describe_masks(samples, masks)
    for sample in samples:
        sample.is_stereo = dataset_format.is_stereo(sample.photo)
    add_filename_metadata(samples, dataset_format, source)
    rows, table_messages = _read_tables(
        request.labels or filter(_is_table, source_files), request, dataset_format, errors
    )
    messages += table_messages + add_table_metadata(samples, rows, errors, dataset_format.name_prefix)
    if request.patient_column == DICOM_PATIENT_COLUMN:
        add_dicom_patients(samples, errors)
    elif not dataset_format.is_published and not any(sample.has_patient_id for sample in samples):
        messages += _add_patients_without_table(samples, rows, request, errors)
    if skipped_paths:
        messages.append(f"other files and directories skipped: {len(skipped_paths)}, such as {min(skipped_paths)}")
    return samples, messages


def _select_set_files(paths: list[Path], root: Path, dataset_format: DatasetFormat) -> list[Path]:
    """Return the `paths` that are named as the set's files are, without a repack's copies if it has the originals."""
    names = {path: normalize_name(path.relative_to(root).as_posix()) for path in paths}
    paths = [path for path in paths if re.search(dataset_format.files, names[path])]
    if pattern := dataset_format.derived_directories:
        originals = [path for path in paths if not re.search(f"(^|/)({pattern})/", names[path])]
        if any(not dataset_format.is_mask(path.relative_to(root)) for path in originals):
            return originals
        return [path for path in paths if path in originals or "_square/" in names[path]] or paths
    return paths


def _describe_masks(samples: list[Sample], masks: list[Path]) -> list[str]:
    messages = []
    if graders := sorted({grader for sample in samples for grader in sample.grader_masks}):
        messages.append(f"graders: {', '.join(graders)}; each label is their mean outline")
    used_paths = {
        path for sample in samples for paths in (sample.masks, *sample.grader_masks.values()) for path in paths.values()
    }
    if unused_paths := [path for path in masks if path not in used_paths and is_source_mask_path(path)]:
        messages.append(f"annotations not used, as a mask image exists: {len(unused_paths)}, such as {unused_paths[0]}")
    return messages


def _add_patients_without_table(
    samples: list[Sample], rows: list[LabelRow], request: PreparationRequest, errors: ErrorCollector
) -> list[str]:
    if request.patient_column == NO_PATIENT_COLUMN:
        return []
    if row := next((row for row in rows if row.possible_patient_header), None):
        header = row.possible_patient_header
        errors.append(
            InputError(
                f"{row.source_location}: the values of {header!r} repeat as patient ids do; give --patient-column "
                f'"{header}" to keep each in one split, or --patient-column {NO_PATIENT_COLUMN}'
            )
        )
    return add_inferred_patients(samples)


def _read_tables(
    tables: Iterable[Path], request: PreparationRequest, dataset_format: DatasetFormat, errors: ErrorCollector
) -> tuple[list[LabelRow], list[str]]:
    rows, messages = [], []
    for table in tables:
        with errors.collect_errors():
            try:
                table_rows = dataset_format.read_table(table, request.patient_column)
            except NoHeaderError as error:
                if request.labels or table.stem.lower() == "labels":
                    raise
                messages.append(f"skipped {error}")
            else:
                columns = [column for column in table_rows[0].cells if column not in dataset_format.ignored_columns]
                if columns or (table_rows[0].possible_patient_header and not dataset_format.is_published):
                    rows += [row.drop_columns(dataset_format.ignored_columns) for row in table_rows]
                    messages.append(f"read {', '.join(columns)} from {table}")
                if ignored_columns := [column for column in table_rows[0].cells if column not in columns]:
                    messages.append(f"this format does not use {', '.join(ignored_columns)} from {table}")
    return rows, messages


def _is_table(path: Path) -> bool:
    return path.suffix.lower() in TABLE_SUFFIXES and not path.name.startswith("~$")  # Excel's lock files
