"""Decide which photos the study uses, and record why each other one is left out."""

from __future__ import annotations

import pandas as pd

from cupdisc.study.problems import Problem, ProblemList
from cupdisc.study.series import compute_group_ids

EYE_VISIT_KEYS = ("patient", "eye", "visit")
# Within one eye and visit, only the photos of the lowest rank are used.
_STATUS_RANKS = {"corrected": 0, "accepted": 1, "ok": 1, "review": 2}
_STATUS_REASONS = {
    "unreadable": "unreadable file",
    "no_disc": "no disc found",
    "ungradable": "ungradable",
    "excluded": "excluded in review",
}
NO_RATIO, DOUBTFUL = "no cup outlined", "doubtful and not reviewed"
NO_PATIENT, NO_EYE, NO_VISIT = "patient unknown", "eye unknown", "visit unknown"
DUPLICATE, OUTRANKED = "copy of another photo", "a corrected or better photo of the same eye and visit"
REASON_STAGES = (
    (*_STATUS_REASONS.values(), NO_RATIO),
    (DOUBTFUL, NO_PATIENT, NO_EYE, NO_VISIT, DUPLICATE, OUTRANKED),
)
"""Why a photo has no ratio, and why its ratio is not used. The first reason that applies holds."""


def select_photos(photos: pd.DataFrame, has_patients: bool, exclude_doubtful: bool, problems: ProblemList) -> pd.Series:
    """Return each photo's reason from `REASON_STAGES`; None if it is used.

    Args:
        photos: the columns of a `ResultsSet`, with `EYE_VISIT_KEYS`.
        has_patients: False if each photo is its own patient.
        exclude_doubtful: leave out all photos with the status "review".
        problems: receives identical photos that have different keys.
    """
    reasons = photos["status"].map(_STATUS_REASONS).astype(object)

    def leave_out(is_affected: pd.Series, reason: str) -> pd.DataFrame:
        reasons[is_affected.reindex(reasons.index, fill_value=False) & reasons.isna()] = reason
        return keys[reasons.isna()]

    keys = photos[[*EYE_VISIT_KEYS, "name"]].assign(
        rank=photos["status"].map(_STATUS_RANKS),
        eye_visit=compute_group_ids(photos, EYE_VISIT_KEYS),
        content=_get_content_ids(photos),
    )
    leave_out(photos["vcdr"].isna(), NO_RATIO)
    leave_out((photos["status"] == "review") & exclude_doubtful, DOUBTFUL)
    remaining = leave_out(photos["patient"].isna(), NO_PATIENT)
    # A photo with an unknown key is safe to use only if it cannot be a repeat of another.
    remaining = leave_out(remaining["eye"].isna() & remaining.duplicated("patient", keep=False), NO_EYE)
    if photos["visit"].notna().any():
        has_other_photo = remaining.duplicated(["patient", "eye"], keep=False)
        remaining = leave_out(remaining["visit"].isna() & has_other_photo, NO_VISIT)
    duplicate_keys = ["content", "eye_visit"] if has_patients else ["content"]
    remaining = leave_out(remaining.sort_values("rank", kind="stable").duplicated(duplicate_keys), DUPLICATE)
    is_copy = remaining.duplicated("content")
    originals = remaining.groupby("content")["name"].transform("first")[is_copy]
    problems.add_all(Problem.IDENTICAL_PHOTOS, remaining["name"][is_copy], "identical to " + originals)
    leave_out(remaining["rank"] > remaining.groupby("eye_visit")["rank"].transform("min"), OUTRANKED)
    return reasons


def _get_content_ids(photos: pd.DataFrame) -> pd.Series:
    """Return an integer that is equal for copies of a photo. Without a hash (format version 1), the path decides."""
    has_hash = photos["content_hash"].notna()
    fallback = photos[["path", "disc_x", "disc_y"]].where(~has_hash, axis=0)
    return compute_group_ids(fallback.assign(hash=photos["content_hash"]), ["hash", *fallback])
