"""Read the patient, eye, visit and other fields from photos' paths, by a pattern such as {patient}_{eye}_{visit}."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence

import pandas as pd

from cupdisc.data.columns import EYE_PATTERNS
from cupdisc.errors import InputError
from cupdisc.study.dates import DATE_PATTERN

_TOKEN = re.compile(r"(\{[^{}]*\}|\*\*/|\*+|\?)")
_SUFFIX = re.compile(r"(?:\.(?:[a-z][a-z0-9]{1,3}|dicom)){1,2}$", re.IGNORECASE)
_WILDCARDS = {"**/": "(?:[^/]*/)*", "?": "[^/]"}
_NUMBERED_VISIT = r"(?:visit|v|day|week|month|year|follow[-_ ]?up)[-_ ]\d+"


def strip_suffix(path: str) -> str:
    """Return `path` without a suffix such as .jpg or .nii.gz; the digits at the end of a DICOM UID stay."""
    return _SUFFIX.sub("", path)


def match_pattern(pattern: str, paths: Sequence[str]) -> pd.DataFrame:
    """Return the text of each field of `pattern` in each of the POSIX `paths`; None where a path does not match.

    The pattern must match whole trailing components of a path, with or without the suffix, in any letter case.

    Raises:
        InputError: `pattern` is malformed.
    """
    regex = _compile_pattern(pattern)
    names, empty_row = list(regex.groupindex), (None,) * regex.groups
    component_count = None if "**" in pattern else pattern.replace("\\", "/").count("/") + 1

    def match_path(path: str) -> tuple[str | None, ...]:
        path = unicodedata.normalize("NFC", path)
        if component_count:
            path = "/".join(path.split("/")[-component_count:])
        match = regex.search(strip_suffix(path)) or regex.search(path)
        return match.groups() if match else empty_row

    return pd.DataFrame(list(map(match_path, paths)), columns=names, dtype=object)


def _compile_pattern(pattern: str) -> re.Pattern[str]:
    text = unicodedata.normalize("NFC", pattern).replace("\\", "/").removeprefix("./").lstrip("/")
    tokens = [token for token in _TOKEN.split(text) if token]
    literals = "".join(token for token in tokens if not _TOKEN.fullmatch(token))
    if "{" in literals or "}" in literals:
        raise InputError(f"--pattern {pattern!r} has an unmatched brace")
    parts: list[str] = []
    names: list[str] = []
    for previous, token, following in zip(["/", *tokens], tokens, [*tokens[1:], "/"], strict=False):
        if not token.startswith("{"):
            parts.append("[^/]*?" if not token.strip("*") else _WILDCARDS.get(token) or re.escape(token))
            continue
        name = token[1:-1].strip().lower()
        if not name.isidentifier():
            raise InputError(f"--pattern {pattern!r}: {token} is not a field name, such as {{patient}}")
        if previous.startswith("{") and "eye" not in (name, names[-1]):
            raise InputError(f"--pattern {pattern!r} needs a separator between {previous} and {token}")
        field = _build_field_regex(name, previous, following, literals)
        parts.append(f"(?P={name})" if name in names else field)
        names.append(name)
    if not names:
        raise InputError(f"--pattern {pattern!r} has no field; write it like {{patient}}_{{eye}}_{{visit}}")
    return re.compile(f"(?:^|/){''.join(parts)}$", re.IGNORECASE)


def _build_field_regex(name: str, previous: str, following: str, literals: str) -> str:
    """Return the regular expression of a field between the tokens `previous` and `following`."""
    if name == "eye":
        before = "" if previous[-1].isalpha() else "(?<![a-z])"
        after = "" if following[0].isalpha() else "(?![a-z])"
        return f"{before}(?P<eye>(?:left|right)[-_ ]eye|{'|'.join(EYE_PATTERNS.values())}){after}"
    if previous.endswith("/") and following.startswith("/"):
        return f"(?P<{name}>[^/]+)"
    # Beside a wildcard, a field is a whole word: {visit}* must not read 12 as 1.
    before = "(?<![^/_ (])" if previous.endswith("*") else ""
    after = "(?![^/_ (.])" if following.startswith("*") else ""
    if name == "date":
        return rf"(?<!\d)(?P<date>{DATE_PATTERN}|\d{{6}})(?!\d)"
    if name == "visit":
        # Otherwise 7_OD_1_b and "7_OD_1 (2)" would become visits of their own.
        separators = re.escape("".join(set("-.") & set(strip_suffix(literals))))
        after = after and rf"(?![^/_ (.{separators}])"
        return f"{before}(?P<visit>{DATE_PATTERN}|{_NUMBERED_VISIT}|[^/_ (){separators}]+){after}"
    return f"{before}(?P<{name}>[^/]+?){after}"
