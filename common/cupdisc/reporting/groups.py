"""Per-photo rows, grouped by camera and model."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

Row = dict[str, Any]
ALL_CAMERAS = "all cameras"
REFERENCE_NAME = "(reference masks)"
RowsByModel = dict[str, list[Row]]


def group_rows(rows: Iterable[Row], key: str) -> dict[str, list[Row]]:
    """Return `rows` grouped by their value of `key`, in order of first occurrence."""
    groups = defaultdict(list)
    for row in rows:
        groups[row[key]].append(row)
    return dict(groups)


def group_by_camera(rows: Sequence[Row], required_column: str, pooled: bool = True) -> dict[str, RowsByModel]:
    """Return rows by camera, then by model.

    Args:
        rows: per-photo scores.
        required_column: rows without it are omitted.
        pooled: if there are several cameras, add all rows under `ALL_CAMERAS`.
    """
    rows = [row for row in rows if required_column in row]
    cameras = dict(sorted(group_rows(rows, "camera").items()))
    if pooled and len(cameras) > 1:
        cameras[ALL_CAMERAS] = rows
    return {camera: group_rows(camera_rows, "model") for camera, camera_rows in cameras.items()}


def get_column_values(rows: Iterable[Row], key: str) -> np.ndarray:
    """Return the float values of `key` in the `rows` that have it."""
    return np.array([row[key] for row in rows if key in row], float)


def get_vcdr_pairs(rows: Sequence[Row]) -> tuple[np.ndarray, np.ndarray]:
    """Return the predicted and the reference vCDRs of the `rows` that have both."""
    measured = [row for row in rows if "vcdr" in row and "true_vcdr" in row]
    return get_column_values(measured, "vcdr"), get_column_values(measured, "true_vcdr")


def get_screening_data(models: RowsByModel) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Return the vCDRs and bool diagnoses by model, and last for the reference; {} without both diagnoses.

    A photo whose disc was missed gets a ratio that is wrong at every threshold.
    """
    data_by_model, reference = {}, {}
    for model, rows in models.items():
        rows = [row for row in rows if "glaucoma" in row and "true_vcdr" in row]
        glaucoma = get_column_values(rows, "glaucoma") > 0
        if glaucoma.any() and not glaucoma.all():
            data_by_model[model] = np.array([row.get("vcdr", -1 if row["glaucoma"] else 1e9) for row in rows]), glaucoma
            reference = {REFERENCE_NAME: (get_column_values(rows, "true_vcdr"), glaucoma)}
    return data_by_model | reference
