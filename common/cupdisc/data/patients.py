"""Which photos belong to one patient, where no table says so, and across sets."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any

from cupdisc.data.columns import EYE_PATTERNS, normalize_name, strip_zero_padding

DEFAULT_COHORT = "default"
_EYE_WORD = re.compile(rf"(?<![^\W\d_])(?:{'|'.join(EYE_PATTERNS.values())})(?![^\W\d_])")
_EXPORT_SUFFIX = re.compile(r"_[a-z]+\.rf\.[0-9a-f]+$")  # Roboflow's, on each augmented copy of a photo
_SEPARATORS = "-_ .()"
_MAX_PHOTOS_PER_PATIENT = 20
_MIN_PATIENT_DIRECTORY_COUNT = 5


def get_patient_id(item: Mapping[str, Any]) -> str:
    """Return an item's `patient` without the name of its set."""
    return item["patient"].removeprefix(f"{item.get('source')}/")


def get_cohort_patient(item: Mapping[str, Any]) -> tuple[str, str] | None:
    """Return the cohort and id that identify an item's patient in every set, or None if only its file name does."""
    if "patient" not in item:
        return None
    patient_id = get_patient_id(item)
    if "cohort" in item:
        return item["cohort"], patient_id
    # Up to version 0.3.0, `prepare` stored no cohort, and named the patient after the file unless a table gave one.
    is_legacy_id = "sha256" in item and "photo_hash" not in item and patient_id != item["patient"]
    if is_legacy_id and not normalize_name(str(item["label"])).endswith(f"/{patient_id}.png"):
        return DEFAULT_COHORT, patient_id
    return None


def infer_patient_ids(names: Sequence[str]) -> list[str | None]:
    """Return the patient id that each photo's name implies, or None.

    A name implies the text before its eye, as in `P12_OD_2.jpg`, or else its directory if each has few photos.

    Args:
        names: each photo's descriptive directories and stem, without directories that give a split or a diagnosis.
    """
    paths = [PurePosixPath(_EXPORT_SUFFIX.sub("", normalize_name(name))) for name in names]
    directories = _find_patient_directories(paths)
    prefixes = [_get_text_before_eye(path.name) for path in paths]
    if not _is_plausible_grouping(prefixes):
        prefixes = [None] * len(paths)
    elif any(directories):
        # `P12/20240101_OD.jpg` or `20240101/P12_OD.jpg`: a date identifies nobody.
        prefixes = [None if prefix and _is_date(prefix) else prefix for prefix in prefixes]
        directories = [None if directory and _is_date(directory) else directory for directory in directories]
    patient_ids: list[str | None] = []
    for name, path, directory, prefix in zip(names, paths, directories, prefixes, strict=True):
        remainder = "_".join(filter(None, (part.strip(_SEPARATORS) for part in _EYE_WORD.split(path.name))))
        is_shared_stem = _EYE_WORD.search(path.name) or _EXPORT_SUFFIX.search(normalize_name(name))
        patient_id = directory or prefix or ((remainder or path.parent.name) if is_shared_stem else None)
        patient_ids.append(strip_zero_padding(patient_id) if patient_id else None)
    return patient_ids


def _get_text_before_eye(stem: str) -> str | None:
    prefixes = (stem[: match.start()].strip(_SEPARATORS) for match in _EYE_WORD.finditer(stem))
    return next((prefix for prefix in prefixes if re.search(r"\d", prefix)), None)


def _find_patient_directories(paths: Sequence[PurePosixPath]) -> list[str | None]:
    """Return each path's directory at the first depth that divides the photos as patients would."""
    for depth in range(max((len(path.parent.parts) for path in paths), default=0)):
        directories = [path.parts[depth] if depth < len(path.parent.parts) else None for path in paths]
        stems_by_directory = defaultdict(list)
        for directory, path in zip(directories, paths, strict=True):
            stems_by_directory[directory].append(path.name)
        stems_by_directory.pop(None, None)
        directory_count = len(stems_by_directory)
        # Directories of visits or cameras hold the same patients, whose ids are in the file names.
        prefix_counts = Counter(
            prefix for stems in stems_by_directory.values() for prefix in set(map(_get_text_before_eye, stems))
        )
        shared_count = sum(count > 1 for prefix, count in prefix_counts.items() if prefix and not _is_date(prefix))
        if (
            directory_count >= _MIN_PATIENT_DIRECTORY_COUNT
            and len(paths) <= _MAX_PHOTOS_PER_PATIENT * directory_count
            and shared_count < 2
        ):
            return directories
    return [None] * len(paths)


def _is_plausible_grouping(patient_ids: Sequence[str | None]) -> bool:
    """Return False if one id, such as a year or a study's name, covers too many photos to be a patient's."""
    counts = Counter(filter(None, patient_ids))
    return len(counts) > 1 and max(counts.values()) <= max(_MAX_PHOTOS_PER_PATIENT, len(patient_ids) / 4)


def _is_date(text: str) -> bool:
    return bool(re.fullmatch(r"(19|20)\d\d\D?[01]\d\D?[0-3]\d(\D?\d{4,6})?|\d\d?\D\d\d?\D(19|20)\d\d", text))
