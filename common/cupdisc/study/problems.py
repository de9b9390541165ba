"""The rows of problems.csv: whatever matched nothing or contradicts something else."""

from __future__ import annotations

from collections.abc import Iterable
from enum import StrEnum

import pandas as pd


class Problem(StrEnum):
    """A kind of problem, as the `problem` column shows it."""

    EYE_MISMATCH = "stated eye contradicts the detected eye"
    PATTERN_MISMATCH = "photo does not match the pattern"
    NO_DICOM_HEADER = "photo has no readable DICOM header"
    PHOTO_WITHOUT_ROW = "photo matches no table row"
    ROW_WITHOUT_PHOTO = "table row matches no photo"
    AMBIGUOUS_ROW = "table row matches several photos"
    CONFLICT = "sources disagree"
    IDENTICAL_PHOTOS = "same photo under another patient, eye or visit"
    SIMILAR_PATIENTS = "patient ids differ only in leading zeros"
    AMBIGUOUS_REFERENCE = "grader's ratio fits several eyes or visits"
    AMBIGUOUS_GROUP = "photos of one eye and visit differ in group"


class ProblemList:
    """Collects problems."""

    def __init__(self) -> None:
        self._rows: dict[Problem, list[tuple[str, str]]] = {problem: [] for problem in Problem}

    def add_all(self, problem: Problem, locations: Iterable[str], details: Iterable[str] | str = "") -> None:
        """Add one `problem` for each of `locations`, which name a photo or a table row.

        Args:
            problem: the kind.
            locations: N texts.
            details: N texts, or one for all.
        """
        if isinstance(details, str):
            self._rows[problem] += ((location, details) for location in locations)
        else:
            self._rows[problem] += zip(locations, details, strict=True)

    def to_frame(self) -> pd.DataFrame:
        """Return the columns `problem`, `location` and `detail`, in the order of `Problem`."""
        rows = [(problem.value, *row) for problem, rows in self._rows.items() for row in dict.fromkeys(rows)]
        return pd.DataFrame(rows, columns=["problem", "location", "detail"], dtype=object)
