"""Combine the used photos into one row per eye and visit, and those into one row per patient and visit."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from cupdisc.study.labels import get_natural_key, get_visit_key
from cupdisc.study.results_table import NUMERIC_COLUMNS
from cupdisc.study.selection import EYE_VISIT_KEYS
from cupdisc.study.series import compute_group_ids, compute_ranks, get_common_values

CALIBRATED_COLUMNS = ("vcdr_calibrated", "vcdr_calibrated_low", "vcdr_calibrated_high")
_ANGLE_PERIODS = {"thinnest_rim_angle_deg": 360, "disc_torsion_deg": 180}
# These describe the photo and not the eye.
_PHOTO_COLUMNS = ("disc_x", "disc_y", "fovea_x", "fovea_y", "rotation_deg", "mm_per_pixel")
_RIM_COLUMNS = ("rim_inferior_px", "rim_superior_px", "rim_nasal_px", "rim_temporal_px")


def build_eye_table(photos: pd.DataFrame, attributes: Sequence[str]) -> tuple[pd.DataFrame, pd.Series]:
    """Return one row per eye and visit, in order of patient, eye and time, and the row index of each used photo.

    Args:
        photos: all photos, with `used`.
        attributes: the user's columns. Each keeps the value that an eye's photos share.
    """
    measures, columns = photos, [*EYE_VISIT_KEYS, "date", "status", "eye_mismatch", "vcdr", "follows_isnt"]
    photos = photos.loc[photos["used"], [*columns, *_ANGLE_PERIODS, *attributes]]
    ids = compute_group_ids(photos, EYE_VISIT_KEYS)
    groups = photos.groupby(ids)
    first_rows = photos.loc[~ids.duplicated(), list(EYE_VISIT_KEYS)].reset_index(drop=True)
    visit_ids = compute_group_ids(photos, ("patient", "visit"))
    dates = pd.to_datetime(photos["date"], format="%Y-%m-%d").groupby(visit_ids).transform("min").groupby(ids).first()
    extra_columns = [column for column in (*CALIBRATED_COLUMNS, "reference_vcdr") if column in measures]
    mean_columns = ["vcdr_low", "vcdr_high", *extra_columns]
    mean_columns += [name for name in NUMERIC_COLUMNS if name not in ("vcdr", *mean_columns, *_PHOTO_COLUMNS)]
    # One column at a time, since a copy of all measures would add a third to a large study's memory.
    means = pd.DataFrame(
        {name: measures[name][measures["used"]].groupby(ids).mean() for name in mean_columns}, copy=False
    )
    for column, period in _ANGLE_PERIODS.items():
        radians = photos[column] * (2 * np.pi / period)
        means[column] = np.arctan2(*(f(radians).groupby(ids).mean() for f in (np.sin, np.cos))) * (period / 2 / np.pi)
    means["thinnest_rim_angle_deg"] = means["thinnest_rim_angle_deg"].round(4) % 360
    rim_widths = means[list(_RIM_COLUMNS)]
    follows_isnt = (rim_widths.diff(axis=1).iloc[:, 1:] <= 0).all(axis=1).astype("boolean")
    summary = {
        "date": dates.dt.strftime("%Y-%m-%d").astype(object),
        "photo_count": groups.size(),
        "status": get_common_values(photos["status"], ids).fillna("ok"),  # only "ok" and "accepted" can be mixed
        "eye_mismatch": groups["eye_mismatch"].any(),
        "vcdr": groups["vcdr"].mean(),
        "vcdr_sd": groups["vcdr"].std(),
        "vcdr_range": (groups["vcdr"].max() - groups["vcdr"].min()).where(groups.size() > 1),
    }
    trailing_columns = {
        # Where the photos agree, their own verdict holds, since it was reached before rounding.
        "follows_isnt": get_common_values(photos["follows_isnt"], ids).fillna(
            follows_isnt.where(rim_widths.notna().all(axis=1))
        ),
        **{name: get_common_values(photos[name], ids) for name in attributes},
    }
    eyes = pd.concat([first_rows, pd.DataFrame(summary), means, pd.DataFrame(trailing_columns)], axis=1)
    order = _order_rows(eyes, ["eye"])
    return eyes.iloc[order].reset_index(drop=True), pd.Series(np.argsort(order)[ids], photos.index)


def build_patient_table(eyes: pd.DataFrame, attributes: Sequence[str]) -> pd.DataFrame:
    """Return one row per patient and visit, in order of patient and time.

    Args:
        eyes: from `build_eye_table`.
        attributes: the user's columns. One that ever differs between fellow eyes gets a column for each eye.
    """
    ids = compute_group_ids(eyes, ("patient", "visit"))
    groups = eyes.groupby(ids)
    patients = eyes.loc[~ids.duplicated(), ["patient", "visit", "date"]].reset_index(drop=True)
    patients["eye_count"] = groups.size()

    def add_eye_columns(name: str) -> None:
        for eye in ("right", "left"):
            is_eye = eyes["eye"] == eye
            patients[f"{name}_{eye}"] = eyes[name][is_eye].set_axis(ids[is_eye])

    for name in ("vcdr", "vcdr_calibrated"):
        if name in eyes:
            add_eye_columns(name)
            patients[f"{name}_max"] = groups[name].max()
            patients[f"{name}_difference"] = patients[f"{name}_right"] - patients[f"{name}_left"]
            patients[f"{name}_asymmetry"] = patients[f"{name}_difference"].abs()
    add_eye_columns("status")
    for name in attributes:
        if (groups[name].nunique() > 1).any():
            add_eye_columns(name)
        else:
            patients[name] = groups[name].first()
    return patients.iloc[_order_rows(patients, [])].reset_index(drop=True)


def _order_rows(rows: pd.DataFrame, middle_keys: Sequence[str]) -> np.ndarray:
    """Return the row order by patient, `middle_keys` (right before left) and time.

    A patient's visits are ordered by date if all have one, and otherwise by label.
    """
    patient_ranks = compute_ranks(rows["patient"], get_natural_key)
    is_dated = rows["date"].notna().groupby(patient_ranks).transform("all")
    keys = [
        patient_ranks,
        *(-compute_ranks(rows[key], str) for key in middle_keys),
        compute_ranks(rows["date"].where(is_dated), str),
        compute_ranks(rows["visit"], get_visit_key),
    ]
    return np.lexsort(keys[::-1])
