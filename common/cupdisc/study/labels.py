"""Compare and order the labels of patients, visits and groups."""

from __future__ import annotations

import math
import re

from cupdisc.data.columns import normalize_name, strip_zero_padding

type SortKey = tuple[str | int, ...]

_DAYS_PER_UNIT = {"d|days?": 1, "w|wks?|weeks?": 7, "m|mos?|months?": 30.44, "y|yrs?|years?": 365.25}
_FIRST_VISITS = {"screen(ing)?": -2, "base(line)?|bl|pre(op)?|before|initial|first|enrol+ment|t0": -1}
_LAST_VISITS = "final|last|end|exit"
_CONTROL_GROUPS = re.compile("controls?|normal|healthy|no|none|negative|false|placebo|sham")


def normalize_id(label: str) -> str:
    """Return a key that is equal for ids that differ in letter case or in what a spreadsheet does to a number."""
    return strip_zero_padding(normalize_name(label))


def normalize_visit(label: str) -> str:
    """Return a key that is equal for "1", "01", "V1" and "Visit 1", and for "Month 6" and "month_06"."""
    words = re.findall(r"\d+(?:\.\d+)?|[^\W\d_]+", normalize_name(label))
    return " ".join(strip_zero_padding(word) for word in words if word not in ("v", "visit")) or label


def get_natural_key(label: str) -> SortKey:
    """Return a key that sorts "p2" before "p10"."""
    parts = re.split(r"(\d{1,18})", label.casefold())
    return tuple(int(part) if index % 2 else part for index, part in enumerate(parts))


def get_visit_key(label: str) -> tuple[float, SortKey]:
    """Return a key that sorts "screening", "baseline", numbers, durations such as "6m" and "1y", and "final"."""
    visit = normalize_visit(label)
    compact = visit.replace(" ", "")
    position = math.inf if re.fullmatch(_LAST_VISITS, compact) else 0.0
    for pattern, first_position in _FIRST_VISITS.items():
        if re.fullmatch(pattern, compact):
            position = first_position
    for unit, days in _DAYS_PER_UNIT.items():
        if match := re.fullmatch(rf"([\d.]+) (?:{unit})|(?:{unit}) ([\d.]+)", visit):
            position = days * float(match[1] or match[2])
    return position, get_natural_key(visit)


def get_group_key(label: str | float) -> tuple[bool, SortKey | float]:
    """Return a key that sorts a control group first, since the others are compared with the first."""
    if isinstance(label, str):
        return not _CONTROL_GROUPS.fullmatch(label.casefold()), get_natural_key(label)
    return True, label
