"""Describe the cohort: the distribution of the vCDR, fellow eyes, and groups. Each eye counts once."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd

from cupdisc.errors import InputError
from cupdisc.reporting.clustered import estimate_difference, estimate_mean, estimate_percentile
from cupdisc.reporting.statistics import Estimate
from cupdisc.study.labels import get_group_key

PERCENTILES = (97.5, 99.5)
MAX_GROUP_COUNT = 30


class Distribution(NamedTuple):
    """A summary of `values`, whose intervals allow for several values per patient."""

    values: np.ndarray
    patient_count: int
    mean: Estimate
    standard_deviation: float
    percentiles: dict[float, Estimate]


class Group(NamedTuple):
    """A group's `distribution`, and the `difference` of its mean from the first group's, with its `p_value`."""

    name: str
    distribution: Distribution
    difference: Estimate | None
    p_value: float | None


def summarize_values(rows: pd.DataFrame, column: str) -> Distribution:
    """Return the distribution of `column` in `rows`, which are not empty and have a `patient`."""
    values, (patients, labels) = rows[column].to_numpy(float), pd.factorize(rows["patient"])
    percentiles = {percent: estimate_percentile(values, patients, percent) for percent in (50, *PERCENTILES)}
    return Distribution(values, len(labels), estimate_mean(values, patients), float(rows[column].std()), percentiles)


def select_first_visits(eyes: pd.DataFrame) -> pd.DataFrame:
    """Return each eye's first row of `eyes`, which is from `build_eye_table`."""
    return eyes.drop_duplicates(["patient", "eye"])


def select_fellow_eyes(patients: pd.DataFrame) -> pd.DataFrame:
    """Return each patient's first row of `patients` that has both eyes."""
    return patients[patients["vcdr_asymmetry"].notna()].drop_duplicates("patient")


def compare_groups(eyes: pd.DataFrame, column: str, measure: str) -> list[Group]:
    """Compare the mean of `measure` between the levels of `column`, at each eye's first visit in each level.

    Raises:
        InputError: `column` has no level, or more than `MAX_GROUP_COUNT`.
    """
    rows = eyes[eyes[column].notna()].drop_duplicates(list(dict.fromkeys(["patient", "eye", column])))
    levels = sorted(rows[column].unique().tolist(), key=get_group_key)
    if not 0 < len(levels) <= MAX_GROUP_COUNT:
        raise InputError(
            f"--group {column!r} has {len(levels)} different values among the eyes used, but must have from 1 to "
            f"{MAX_GROUP_COUNT}; for a quantity such as age, add a column of bands to the table"
        )
    values, patients = rows[measure].to_numpy(), pd.factorize(rows["patient"])[0]
    in_first = (rows[column] == levels[0]).to_numpy()
    groups: list[Group] = []
    for level in levels:
        in_group = (rows[column] == level).to_numpy()
        in_pair = in_group | in_first
        comparison = (
            estimate_difference(values[in_pair], in_group[in_pair], patients[in_pair]) if groups else (None, None)
        )
        name = level if isinstance(level, str) else f"{level:.15g}"
        groups.append(Group(name, summarize_values(rows.loc[in_group, ["patient", measure]], measure), *comparison))
    return groups
