"""The headers and values with which users' tables give a photo, patient, eye, diagnosis or split."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

from cupdisc.errors import InputError

MISSING_VALUES = ("", "-", "?", "na", "n/a", "#n/a", "nan", "null", "none", "unknown")
EYE_PATTERNS = {"left": "left|lefteye|l|le|os|oi", "right": "right|righteye|r|re|od"}

_ID_WORDS = "id|no|nr|num|number|code|identifier"
_PERSON_WORDS = "patient|subject|participant|person|individual|paciente|paziente|patienten|proband|pat|pt|subj"
# For each role, patterns of normalised headers in order of precedence.
_HEADER_PATTERNS = {
    "photo": (
        *("filename", "file", "imagename", "imgname", "image", "photo", "imagefile", "imagepath", "path", "imageid"),
        *("photoid", "(image|img|photo|picture|fundus|file|drishtigs)(file)?(name|path|id)?", "id", "name"),
    ),
    "patient": (
        f"({_PERSON_WORDS})({_ID_WORDS})|({_ID_WORDS})({_PERSON_WORDS})|patient|subject|participant",
        f"(pid|mrn|ptid|eid|u?subjid)({_ID_WORDS})?|(medicalrecord|hospital|chart|nhs)(no|nr|num|number)",
        "person|individual|paciente|paziente|proband|subj|patientname",
        f"(case|study|record)({_ID_WORDS})",
    ),
    "eye": ("eye|laterality|side", "eyeside|whicheye|imagelaterality|odos|leftright|rightleft"),
    "glaucoma": (
        "glaucoma|diagnosis|glaucomalabel|labelglaucoma1|binarylabels",
        "glaucoma(status|diagnosis|yn|01)|hasglaucoma",
    ),
    "split": ("split|partition|subset",),
    "fovea_x": ("foveax",),
    "fovea_y": ("foveay",),
}
_VALUE_PATTERNS: dict[str, dict[Any, str]] = {
    "glaucoma": {
        1: "1|yes|y|true|positive|glaucoma|glaucomatous",
        0: "0|no|n|false|negative|normal|healthy|nonglaucoma|noglaucoma",
        None: "(glaucoma)?suspects?",
    },
    "eye": EYE_PATTERNS,
    "split": {"training": "train.*", "validation": "val|valid.*", "test": "test.*"},
}


def find_column(header: Sequence[str], role: str, location: str) -> int | None:
    """Return the index of the column that has `role`, or None if there is none.

    Args:
        header: the header's cells.
        role: "photo", "patient", "eye", "glaucoma", "split", "fovea_x" or "fovea_y".
        location: the table, for error messages.

    Raises:
        InputError: two columns fit equally well.
    """
    indices = find_matching_columns(header, role)
    if len(indices) > 1:
        raise InputError(f"{location}: both {header[indices[0]]!r} and {header[indices[1]]!r} could give the {role}")
    return indices[0] if indices else None


def find_matching_columns(header: Sequence[str], role: str) -> list[int]:
    """Return the indices of the cells of `header` that fit `role` best."""
    names = [normalize_header(cell) for cell in header]
    for pattern in _HEADER_PATTERNS[role]:
        if indices := [index for index, name in enumerate(names) if re.fullmatch(pattern, name)]:
            return indices
    return []


def parse_cell(role: str, cell: str, location: str) -> Any:
    """Return the value of a cell, or None if it is missing.

    Args:
        role: any that `find_column` takes, except "photo".
        cell: the cell's text.
        location: the file and line, for error messages.
    """
    if cell.casefold() in MISSING_VALUES:
        return None
    if role == "patient":
        return strip_zero_padding(normalize_name(cell))
    if role in ("fovea_x", "fovea_y"):
        if not re.fullmatch(r"[-+]?\d+([.,]\d*)?([eE][-+]?\d\d?)?", cell):
            raise InputError(f"{location}: {role} is {cell!r}; write a number of pixels, or leave it empty")
        return float(cell.replace(",", "."))
    word = re.sub(r"(?<=[a-z])[-_ .](?=[a-z])|\.$", "", strip_zero_padding(normalize_name(cell)))
    for value, pattern in _VALUE_PATTERNS[role].items():
        if re.fullmatch(pattern, word):
            return value
    choices = " or ".join(str(value) for value in _VALUE_PATTERNS[role] if value is not None)
    raise InputError(f"{location}: {role} is {cell!r}; write {choices}, or leave it empty")


def normalize_header(header: str) -> str:
    """Return the letters and digits of `normalize_name(header)`."""
    return re.sub(r"[\W_]", "", normalize_name(header))


def normalize_name(name: str) -> str:
    """Return `name` case-folded and in Unicode form NFKC, for comparison."""
    return unicodedata.normalize("NFKC", name).casefold()


def strip_zero_padding(name: str) -> str:
    """Return `1` for `001` and `1.0`, which spreadsheets interconvert; other names are unchanged."""
    return re.sub(r"^0*(\d+)(?:[.,]0+)?$", r"\1", name)
