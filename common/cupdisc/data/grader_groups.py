"""The grader group of a dataset item: the people whose grading convention its label follows."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

MODEL_LABELLED_GROUP = "model_labelled"
UNNAMED_GROUP = "unnamed"
# Each public group, and the set names (lowercase, alphanumeric characters only) that denote it.
_SET_NAME_PATTERNS = {
    "refuge": r"refuge(zeiss|canon)?",
    "drishti": r"drishti(gs1?)?",
    "origa": r"origa(light)?",
    "papila": r"papila(db)?",
    "g1020": r"g1020",
}


def get_set_grader_group(set_name: str) -> str:
    """Return the public group that `set_name` denotes ("drishti" for "Drishti-GS"), or else `set_name`."""
    key = re.sub(r"[\W_]", "", set_name.casefold())
    return next((group for group, pattern in _SET_NAME_PATTERNS.items() if re.fullmatch(pattern, key)), set_name)


def infer_grader_group(item: Mapping[str, Any]) -> str:
    """Return the grader group of an item that stores none.

    Args:
        item: a datalist item. Its `model_labelled`, `source`, `camera` and `image` are used where present.
    """
    if item.get("model_labelled"):
        return MODEL_LABELLED_GROUP
    source = item.get("source")
    # The `refuge` and `drishti` formats are recognisable under any --name, by camera suffix and by file name.
    if source and item.get("camera") in (f"{source}_zeiss", f"{source}_canon"):
        is_refuge = re.fullmatch(r"[gnvt]\d{4}", PurePath(item["image"]).stem.casefold())
        return "refuge" if is_refuge else get_set_grader_group(source)
    if PurePath(item["image"]).name.casefold().startswith("drishtigs_"):
        return "drishti"
    return get_set_grader_group(source or item.get("camera") or UNNAMED_GROUP)
