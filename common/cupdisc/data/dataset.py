"""A prepared dataset's index, `dataset.json`: a MONAI datalist with a format version."""

from __future__ import annotations

import json
import logging
import math
import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from cupdisc.data.grader_groups import infer_grader_group
from cupdisc.data.migration import migrate_dicom_labels
from cupdisc.data.patients import get_cohort_patient
from cupdisc.errors import InputError
from cupdisc.files import write_atomically

logger = logging.getLogger(__name__)

FORMAT_VERSION = 2
DATALIST_FILENAME = "dataset.json"
SPLITS = ("training", "validation", "test")
_CHOICES = {"has_cup": (True, False), "model_labelled": (True, False), "glaucoma": (0, 1), "eye": ("left", "right")}
_TEXT_KEYS = ("patient", "source", "camera", "grader_group", "split_group", "cohort")

Item = dict[str, Any]


def load_split(dataset_dir: str | Path, split: str) -> list[Item]:
    """Return the items of one split, with absolute file paths; an empty split gives [].

    Args:
        dataset_dir: the directory that contains `dataset.json`.
        split: "training", "validation" or "test".
    """
    if split not in SPLITS:
        raise InputError(f"there is no split {split!r}; choose from {', '.join(SPLITS)}")
    if dataset_dir == "":
        return []  # MONAI's checks of a config build the dataset without having any data
    directory = Path(dataset_dir).resolve()

    def resolve_path(stored_path: str) -> str:
        path = os.path.normpath(directory / stored_path)
        if not Path(path).is_file():
            raise InputError(f"{directory / DATALIST_FILENAME} lists {path}, which is missing")
        return path

    splits = read_datalist(directory)
    if split == "validation":
        _warn_of_shared_patients(directory, splits)
    return [_map_paths(item, resolve_path) for item in splits[split]]


def read_datalist(dataset_dir: str | Path) -> dict[str, list[Item]]:
    """Return the validated items of every split in `dataset_dir`, with their paths as stored."""
    path = Path(dataset_dir) / DATALIST_FILENAME
    if not path.is_file():
        raise InputError(
            f"{dataset_dir} is not a dataset: it has no {DATALIST_FILENAME}; make one with `cupdisc prepare`"
        )
    try:
        datalist = json.loads(path.read_bytes())
        splits = _validate_splits(datalist)
    except ValueError as error:
        raise InputError(f"{path} is malformed: {error}") from error
    if datalist.get("format_version") == 1:
        return {split: [migrate_dicom_labels(item, path.parent) for item in items] for split, items in splits.items()}
    return splits


def write_datalist(dataset_dir: str | Path, splits: Mapping[str, Sequence[Item]]) -> None:
    """Write `dataset.json` atomically.

    Args:
        dataset_dir: the dataset directory. Paths inside it are stored as relative paths, so that it can be moved.
        splits: the items of each split; an absent split is empty.
    """
    directory = Path(dataset_dir).resolve()

    def to_stored_path(path: str | Path) -> str:
        path = Path(path)
        return (path.relative_to(directory) if path.is_relative_to(directory) else path).as_posix()

    datalist: dict[str, Any] = {"format_version": FORMAT_VERSION} | {split: [] for split in SPLITS}
    for split, items in splits.items():
        datalist[split] += [_map_paths(item, to_stored_path) for item in items]
    with write_atomically(directory / DATALIST_FILENAME) as temporary_path:
        temporary_path.write_text(json.dumps(datalist, indent=1) + "\n", encoding="utf-8")


def _warn_of_shared_patients(directory: Path, splits: Mapping[str, Sequence[Item]]) -> None:
    """Version 0.3.0 divided each set on its own. Moving photos when reading would keep its runs from resuming."""
    training_patients = set(map(get_cohort_patient, splits["training"])) - {None}
    if shared := [item for item in splits["validation"] if get_cohort_patient(item) in training_patients]:
        logger.warning(
            "%s: %d validation photos, such as %s, have a patient id that another set has in training; "
            "repeat any `cupdisc prepare` call to move them",
            *(directory, len(shared), shared[0]["image"]),
        )


def _map_paths(item: Item, convert_path: Callable[[str], str]) -> Item:
    """Return a copy of `item` with `convert_path` applied to each of its file paths."""
    item = item | {key: convert_path(item[key]) for key in ("image", "label")}
    if "grader_labels" in item:
        item["grader_labels"] = {grader: convert_path(path) for grader, path in item["grader_labels"].items()}
    return item


def _validate_splits(datalist: Any) -> dict[str, list[Item]]:
    if not isinstance(datalist, dict) or not datalist.keys() & SPLITS:
        raise ValueError(f"it must be an object with the lists {', '.join(SPLITS)}")
    version = datalist.get("format_version", FORMAT_VERSION)
    if version not in (1, FORMAT_VERSION):
        raise ValueError(f"its format_version is {version!r}, and this cupdisc reads up to {FORMAT_VERSION}")
    splits = {}
    for split in SPLITS:
        items = datalist.get(split, [])
        if not isinstance(items, list):
            raise ValueError(f"{split} must be a list")
        splits[split] = [_validate_item(item, f"item {number} of {split}") for number, item in enumerate(items, 1)]
    training_patients = {item["patient"] for item in splits["training"] if "patient" in item}
    for item in splits["validation"]:
        if item.get("patient") in training_patients:
            raise ValueError(f"patient {item['patient']} is in both training and validation")
    return splits


def _validate_item(item: Any, location: str) -> Item:
    if not isinstance(item, dict) or not all(isinstance(item.get(key), str) for key in ("image", "label")):
        raise ValueError(f"{location} must have an image and a label path")
    item = {key: value for key, value in item.items() if value is not None}
    for key, choices in _CHOICES.items():
        if key in item and item[key] not in choices:
            raise ValueError(f"{location} has {key} {json.dumps(item[key])}, not one of {json.dumps(choices)}")
    grader_labels = item.get("grader_labels", {})
    if not isinstance(grader_labels, dict) or not all(isinstance(path, str) for path in grader_labels.values()):
        raise ValueError(f"{location} has grader_labels {json.dumps(grader_labels)}, not an object of grader: path")
    if "fovea" in item and not _is_point(item["fovea"]):
        raise ValueError(f"{location} has fovea {json.dumps(item['fovea'])}, not [x, y]")
    if "photo_hash" in item and not re.fullmatch("[0-9a-f]{64}", str(item["photo_hash"])):
        raise ValueError(f"{location} has photo_hash {json.dumps(item['photo_hash'])}, not 64 hexadecimal digits")
    item |= {key: str(item[key]) for key in _TEXT_KEYS if key in item}
    return item | {"grader_group": item.get("grader_group") or infer_grader_group(item)}


def _is_point(value: Any) -> bool:
    is_pair = isinstance(value, list) and len(value) == 2
    return is_pair and all(isinstance(number, int | float) and math.isfinite(number) for number in value)
