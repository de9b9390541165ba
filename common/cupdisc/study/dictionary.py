"""The data dictionary: the unit and meaning of each column of a study's tables."""

from __future__ import annotations

import re
from collections.abc import Mapping

import pandas as pd

_DESCRIPTIONS = {
    "file": "The photo, relative to the directory that was segmented.",
    "results": "The results directory that has this photo's row.",
    "patient": "The patient's id; the photo's name if no source gives patients.",
    "eye": "right or left: as set in review, else as stated by the pattern, DICOM header or table, else as detected.",
    "visit": "The visit's label, or its date if it has no label.",
    "date": "The date as YYYY-MM-DD; for a visit, that of its earliest photo.",
    "used": "Whether the photo contributes to the eye and patient tables.",
    "left_out_reason": "Why the photo is not used.",
    "stated_eye": "The eye according to the pattern, DICOM header or table.",
    "detected_eye": "The eye in measurements.csv, which the nasal and temporal measures follow.",
    "eye_source": "user if the eye was set in review.",
    "eye_mismatch": "Whether the stated eye contradicts the detected eye; for an eye, in any of its photos.",
    "status": "ok; review (doubtful, not yet reviewed); accepted or corrected in review; or why there is no ratio.",
    "reason": "Why the status is not ok.",
    "photo_count": "The number of photos that are averaged.",
    "eye_count": "The number of eyes measured at this visit.",
    "vcdr": "Vertical cup-to-disc ratio: cup height over disc height.",
    "vcdr_sd": "Standard deviation of the vCDR between repeat photos.",
    "vcdr_range": "Highest minus lowest vCDR of repeat photos.",
    "vcdr_calibrated": "The vCDR on the grader's scale. A corrected photo keeps its own vCDR.",
    "reference_vcdr": "The grader's vCDR, from the --reference column.",
    "model_vcdr": "The model's own vCDR, before any correction.",
    "hcdr": "Horizontal cup-to-disc ratio: cup width over disc width.",
    "area_cdr": "Cup area over disc area.",
    "disc_x": "The disc's centroid, in pixels from the left of the photo.",
    "disc_y": "The disc's centroid, in pixels from the top of the photo.",
    "fovea_x": "The fovea, in pixels from the left of the photo.",
    "fovea_y": "The fovea, in pixels from the top of the photo.",
    "follows_isnt": "Whether the rim widths are ordered inferior ≥ superior ≥ nasal ≥ temporal.",
    "thinnest_rim_ratio": "The least ratio of rim width to the disc's diameter in the same direction.",
    "thinnest_rim_angle": "Direction of the thinnest rim: 0 temporal, 90 superior, 180 nasal, 270 inferior.",
    "disc_fovea_distance": "Distance from the disc's centroid to the fovea.",
    "disc_fovea_angle": "Angle of the line from the disc to the fovea, positive if the fovea is lower.",
    "disc_fovea_ratio": "The disc's diameter over the disc-fovea distance.",
    "disc_ovality": "The disc's long axis over its short axis.",
    "disc_torsion": "Angle between the disc's long axis and the vertical.",
    "rotation": "90 if the eye's vertical runs along the photo's x axis, else 0.",
    "quality": "From 0 to 1; a lower score predicts a larger error of the outlines.",
    "mm_per_pixel": "The photo's scale, if it is known.",
    "mask": "The mask, relative to the results directory.",
    "overlay": "The picture of the outlines, relative to the results directory.",
    "photo": "The photo that the row belongs to; differs from file after `cupdisc measure`.",
    "review_note": "The note that was entered in review.",
    "reviewed_at": "When the photo was reviewed, in UTC.",
    "content_hash": "SHA-256 of the photo, which is equal for copies.",
    "from_visit": "The earlier of two successive visits.",
    "to_visit": "The later of two successive visits.",
    "days": "Days between the two visits.",
    "from_vcdr": "The vCDR at the earlier visit.",
    "to_vcdr": "The vCDR at the later visit.",
    "from_status": "The status at the earlier visit.",
    "to_status": "The status at the later visit.",
    "vcdr_change": "The later minus the earlier vCDR.",
    "total_vcdr_change": "The later vCDR minus that of the eye's first visit.",
    "repeatability_limit": "The difference that two photos of an unchanged eye exceed once in twenty.",
    "limit_source": "What the limit was measured on: repeat photos, or the scatter between visits.",
    "exceeds_limit": "Whether vcdr_change exceeds the limit, in either direction.",
    "total_exceeds_limit": "Whether total_vcdr_change exceeds the limit, in either direction.",
    "problem": "What matched nothing, or contradicts something else.",
    "location": "The photo or table row concerned.",
    "detail": "The values concerned.",
    **{
        f"{part}_{size}": f"The {part}'s {size}."
        for part in ("disc", "cup", "rim")
        for size in ("height", "width", "area")
    },
    **{
        f"rim_{sector}": f"Mean rim width in the {sector} 90° sector."
        for sector in ("inferior", "superior", "nasal", "temporal")
    },
}
_UNITS = {"px": "pixels", "px2": "square pixels", "mm": "mm", "mm2": "mm²", "deg": "degrees"}
_VARIANTS = {
    "low": "Lower bound of the 90% interval of {}.",
    "high": "Upper bound of the 90% interval of {}.",
    "right": "{} of the right eye.",
    "left": "{} of the left eye.",
    "max": "The larger {} of the two eyes, or that of the only eye measured.",
    "difference": "{} of the right eye minus that of the left.",
    "asymmetry": "Absolute difference in {} between the two eyes.",
}


def describe_column(name: str) -> tuple[str, str] | None:
    """Return the unit and the meaning of one of cupdisc's own columns; None for any other name."""
    if name in _DESCRIPTIONS:
        return "", _DESCRIPTIONS[name]
    stem, _, suffix = name.rpartition("_")
    if suffix in _UNITS and stem in _DESCRIPTIONS:
        return _UNITS[suffix], _DESCRIPTIONS[stem]
    if suffix in _VARIANTS and re.fullmatch("vcdr|vcdr_calibrated|status", stem):
        return "", _VARIANTS[suffix].format(stem)
    return None


def build_dictionary(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Return a row for each column of `tables`, which are given by name."""
    rows = []
    for table_name, table in tables.items():
        for name in table:
            unit, meaning = describe_column(name) or ("", "From your pattern or table.")
            if table_name == "eyes" and table[name].dtype == float and describe_column(name) and "vcdr_" not in name:
                meaning += " Mean of the photos used."
            rows.append((table_name, name, unit, meaning))
    return pd.DataFrame(rows, columns=["table", "column", "unit", "meaning"], dtype=object)
