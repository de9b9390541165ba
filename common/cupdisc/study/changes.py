"""Each eye's change between visits, and the limit within which a change may be noise."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from cupdisc.reporting.statistics import ALPHA
from cupdisc.study.labels import get_visit_key
from cupdisc.study.series import compute_group_ids, compute_ranks

MIN_DEGREES_OF_FREEDOM = 3
REPEAT_PHOTOS, VISIT_SCATTER = "repeat photos", "scatter between visits"


class Repeatability(NamedTuple):
    """The standard deviation of one eye's vCDR between photos.

    Attributes:
        source: `REPEAT_PHOTOS` or `VISIT_SCATTER`.
        sample_count: the eye visits with repeat photos, or the eyes with three or more visits.
    """

    standard_deviation: float
    degrees_of_freedom: int
    source: str
    sample_count: int

    @property
    def limit(self) -> float:
        """The difference that two photos of an unchanged eye exceed once in twenty; 2.77 SD with many repeats."""
        return float(stats.t.ppf(1 - ALPHA / 2, self.degrees_of_freedom)) * math.sqrt(2) * self.standard_deviation


def estimate_repeatability(eyes: pd.DataFrame) -> Repeatability | None:
    """Return the pooled deviation of repeat photos; with too few, that of visits about each eye's linear trend.

    Args:
        eyes: from `build_eye_table`.

    Returns:
        None if neither has `MIN_DEGREES_OF_FREEDOM`.
    """
    repeated = eyes[eyes["photo_count"] > 1]
    degrees = repeated["photo_count"] - 1
    if degrees.sum() >= MIN_DEGREES_OF_FREEDOM:
        variance = np.average(repeated["vcdr_sd"] ** 2, weights=degrees)
        return Repeatability(math.sqrt(variance), int(degrees.sum()), REPEAT_PHOTOS, len(repeated))

    ids = compute_group_ids(eyes, ("patient", "eye"))
    days = (pd.to_datetime(eyes["date"], format="%Y-%m-%d") - pd.Timestamp(0)).dt.days
    times = days.where(days.notna().groupby(ids).transform("all"), compute_ranks(eyes["visit"], get_visit_key))
    series = pd.DataFrame({"time": times.astype(float), "vcdr": eyes["vcdr"]})[ids.groupby(ids).transform("size") > 2]
    centred = series - series.groupby(ids).transform("mean")
    slopes = (centred["time"] * centred["vcdr"]).groupby(ids).transform("sum")
    slopes = (slopes / (centred["time"] ** 2).groupby(ids).transform("sum")).fillna(0)
    eye_count = ids[series.index].nunique()
    if (degree_count := len(series) - 2 * eye_count) < MIN_DEGREES_OF_FREEDOM:
        return None
    variance = ((centred["vcdr"] - slopes * centred["time"]) ** 2).sum() / degree_count
    return Repeatability(math.sqrt(variance), degree_count, VISIT_SCATTER, eye_count)


def build_change_table(eyes: pd.DataFrame, repeatability: Repeatability | None) -> pd.DataFrame:
    """Return a row for each pair of an eye's successive visits in `eyes`, which is from `build_eye_table`."""
    ids = compute_group_ids(eyes, ("patient", "eye"))
    visits = eyes[["patient", "eye", "visit", "date", "status", "vcdr"]]
    is_follow_up = ids.duplicated()
    current, previous = visits[is_follow_up], visits.shift()[is_follow_up]
    first_vcdr = visits["vcdr"].groupby(ids).transform("first")[is_follow_up]
    limit = round(repeatability.limit, 4) if repeatability else math.nan
    change, total_change = (current["vcdr"] - previous["vcdr"]).round(4), (current["vcdr"] - first_vcdr).round(4)

    def compare_with_limit(differences: pd.Series) -> pd.Series:
        return (differences.abs() > limit).astype("boolean").where(pd.Series(bool(repeatability), differences.index))

    current_date, previous_date = (pd.to_datetime(rows["date"], format="%Y-%m-%d") for rows in (current, previous))
    columns = {
        "patient": current["patient"],
        "eye": current["eye"],
        "from_visit": previous["visit"],
        "to_visit": current["visit"],
        "days": (current_date - previous_date).dt.days,
        "from_vcdr": previous["vcdr"],
        "to_vcdr": current["vcdr"],
        "vcdr_change": change,
        "repeatability_limit": limit,
        "exceeds_limit": compare_with_limit(change),
        "total_vcdr_change": total_change,
        "total_exceeds_limit": compare_with_limit(total_change),
        "limit_source": repeatability and repeatability.source,
        "from_status": previous["status"],
        "to_status": current["status"],
    }
    return pd.DataFrame(columns).reset_index(drop=True)
