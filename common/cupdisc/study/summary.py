"""The counts and distributions that the report, the methods paragraph and the terminal all quote."""

from __future__ import annotations

from dataclasses import dataclass

import pandas as pd

from cupdisc.study.analysis import Study
from cupdisc.study.cohort import Distribution, select_fellow_eyes, select_first_visits, summarize_values
from cupdisc.study.selection import REASON_STAGES


@dataclass
class Summary:
    """A study in numbers.

    Attributes:
        left_out_counts: the photo count by reason, for each of `REASON_STAGES`.
        status_counts: of the used photos.
        lost_patient_count: the patients who have photos, of which none is used.
        first_visits: each eye's first row of `Study.eyes`.
        fellow_eyes: each patient's first row of `Study.patients` with both eyes.
        distributions: of "vcdr" in `first_visits`, and of "vcdr_asymmetry" and "vcdr_difference" in `fellow_eyes`,
            as far as these have rows.
    """

    photo_count: int
    left_out_counts: list[dict[str, int]]
    used_count: int
    status_counts: dict[str, int]
    eye_visit_count: int
    patient_count: int
    lost_patient_count: int
    first_visits: pd.DataFrame
    fellow_eyes: pd.DataFrame
    distributions: dict[str, Distribution]

    @property
    def eye_count(self) -> int:
        return len(self.first_visits)

    def describe_left_out(self) -> str:
        """Return the reasons with their counts, as "no disc found, 3; eye unknown, 1"."""
        return "; ".join(f"{reason}, {count:,}" for counts in self.left_out_counts for reason, count in counts.items())


def summarize_study(study: Study) -> Summary:
    """Return the summary of `study`."""
    photos = study.photos
    reason_counts, patient_count = photos["left_out_reason"].value_counts(), study.eyes["patient"].nunique()
    first_visits, fellow_eyes = (
        select_first_visits(study.eyes[["patient", "eye", "vcdr"]]),
        select_fellow_eyes(study.patients),
    )
    sources = {"vcdr": first_visits, "vcdr_asymmetry": fellow_eyes, "vcdr_difference": fellow_eyes}
    return Summary(
        len(photos),
        [
            {reason: int(reason_counts[reason]) for reason in stage if reason in reason_counts}
            for stage in REASON_STAGES
        ],
        int(photos["used"].sum()),
        photos["status"][photos["used"]].value_counts().to_dict(),
        len(study.eyes),
        patient_count,
        photos["patient"].nunique() - patient_count,
        first_visits,
        fellow_eyes,
        {column: summarize_values(rows, column) for column, rows in sources.items() if len(rows)},
    )
