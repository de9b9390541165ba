"""Join a user's table to the photos, by file or by patient."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from cupdisc.data.columns import normalize_header, normalize_name
from cupdisc.errors import InputError
from cupdisc.study.file_matching import NO_MATCH, SEVERAL_MATCHES, match_files
from cupdisc.study.labels import normalize_id, normalize_visit
from cupdisc.study.problems import Problem, ProblemList
from cupdisc.study.series import compute_group_ids, map_unique, take_rows
from cupdisc.study.user_table import BOTH_EYES, UserTable, split_eye_header

KEY_COLUMNS = ("patient", "eye", "visit", "date")


@dataclass
class Join:
    """A table's values for N photos.

    Attributes:
        table: the table.
        row_indices: each photo's row in the table, or `NO_MATCH`.
        keys: those of `KEY_COLUMNS` that the table adds, with N rows.
        attributes: its other columns, with N rows.
    """

    table: UserTable
    row_indices: np.ndarray
    keys: pd.DataFrame
    attributes: pd.DataFrame

    def merge_eye_columns(self, eyes: pd.Series) -> pd.DataFrame:
        """Return `attributes`, with each pair such as "IOP OD" and "IOP OS" merged into "IOP" by the photos' `eyes`."""
        headers_by_name: dict[str, dict[str | None, str]] = {}
        for header in self.attributes:
            name, eye = split_eye_header(header)
            headers_by_name.setdefault(normalize_header(name), {})[eye] = header
        attributes = self.attributes.copy(deep=False)
        for headers in headers_by_name.values():
            if headers.keys() == {"left", "right"}:
                right, left = attributes.pop(headers["right"]), attributes.pop(headers["left"])
                name, _ = split_eye_header(headers["right"])
                attributes[name] = right.where(eyes == "right", left.where(eyes == "left"))
            elif not {"photo", "eye"} & self.table.key_columns.keys():
                for eye, header in headers.items():
                    if eye and attributes[header].dtype == float:  # a grader's ratio for this eye alone
                        attributes[header] = attributes[header].where(eyes == eye)
        return attributes


def match_photo_column(table: UserTable, paths: Sequence[str], patients: pd.Series) -> np.ndarray | None:
    """Return `match_files` of the table's photo column, or None if the table is to be joined by patient.

    Args:
        table: the table.
        paths: the N photos' POSIX paths.
        patients: their patients as far as known, since a column named `id` may hold either.
    """
    if "photo" not in table.key_columns:
        return None
    photo_indices = match_files(table.get_cells(table.key_columns["photo"]).tolist(), paths)
    matched_count = int((photo_indices >= 0).sum())
    if patients.isna().all():
        return photo_indices if (photo_indices != NO_MATCH).any() or not _has_generic_id(table) else None
    if _has_generic_id(table):
        ids = map_unique(table.get_cells(_get_patient_column(table)), normalize_id)
        if ids.isin(map_unique(patients.dropna(), normalize_id)).sum() > matched_count:
            return None
    return photo_indices if matched_count or "patient" not in table.key_columns else None


def join_by_file(
    table: UserTable, photo_indices: np.ndarray, photo_count: int, reference: str | None, problems: ProblemList
) -> Join:
    """Join `table`, whose rows name the photos at `photo_indices`, and list the rows that name none."""
    keys, attributes = table.parse_keys(KEY_COLUMNS), table.parse_attributes(("photo", *KEY_COLUMNS), reference)
    if "eye" in keys:
        keys["eye"] = keys["eye"].where(keys["eye"] != BOTH_EYES)
    for problem, code in ((Problem.ROW_WITHOUT_PHOTO, NO_MATCH), (Problem.AMBIGUOUS_ROW, SEVERAL_MATCHES)):
        _list_rows(table, np.flatnonzero(photo_indices == code), ["photo"], problem, problems)
    matched_rows = pd.DataFrame({"photo": photo_indices, "row": np.arange(len(photo_indices))})[photo_indices >= 0]
    _check_duplicates(table, matched_rows, pd.concat([keys, attributes], axis=1, ignore_index=True), "")
    row_indices = np.full(photo_count, NO_MATCH)
    row_indices[matched_rows["photo"]] = matched_rows["row"]
    return Join(table, row_indices, take_rows(keys, row_indices), take_rows(attributes, row_indices))


def join_by_patient(table: UserTable, photo_keys: pd.DataFrame, reference: str | None, problems: ProblemList) -> Join:
    """Join `table` by patient, and by eye and visit or date if both sides have them; list the rows without a photo.

    Args:
        table: a row with no eye, or with both, applies to all photos of its patient.
        photo_keys: the `KEY_COLUMNS` of the N photos.
        reference: the header of the grader's ratios.
        problems: receives the unmatched rows.
    """
    if photo_keys["patient"].isna().all():
        raise InputError(
            f"{table.source.location}: has no column that names the photos, and no photo has a patient to join it by; "
            "add a `file` column, or give --pattern or --dicom"
        )
    columns = {role: index for role, index in table.key_columns.items() if role != "photo"}
    table = replace(table, key_columns=columns | {"patient": _get_patient_column(table)})
    has_time = photo_keys[["visit", "date"]].notna().any()
    # Without a time on both sides, a date is not that of the photos, and stays an ordinary column.
    uses_time = any(has_time[role] and role in columns for role in ("visit", "date"))
    uses_time |= bool(has_time["date"]) and "visit" in columns and "date" in table.parse_keys(["visit"])
    roles = KEY_COLUMNS if uses_time else KEY_COLUMNS[:2]
    keys, attributes = table.parse_keys(roles), table.parse_attributes(roles, reference)
    time_roles = [role for role in ("visit", "date") if role in keys and has_time[role]][:1]

    photo_side = pd.DataFrame({"patient": map_unique(photo_keys["patient"], normalize_name)})
    row_side = pd.DataFrame({"patient": _match_patients(keys["patient"], photo_side["patient"])})
    for role in time_roles:
        photo_side[role], row_side[role] = (map_unique(side[role], normalize_visit) for side in (photo_keys, keys))
    row_side["row"] = row_side.index
    row_side = row_side.dropna()
    if "eye" in keys:
        photo_side["eye"] = photo_keys["eye"].astype(object).fillna(BOTH_EYES)
        eyes = keys["eye"].fillna(BOTH_EYES)
        row_side = pd.concat(
            row_side[eyes[row_side.index].isin([eye, BOTH_EYES])].assign(eye=eye)
            for eye in ("right", "left", BOTH_EYES)
        )
    join_columns = list(photo_side)
    hint = "" if time_roles else "; if they are different visits, the table and the photos both need a visit or a date"
    _check_duplicates(table, row_side, attributes, hint)
    row_side = row_side.astype(dict.fromkeys(join_columns, object))
    pairs = photo_side.reset_index(names="photo").merge(row_side.drop_duplicates(join_columns), on=join_columns)
    row_indices = np.full(len(photo_side), NO_MATCH)
    row_indices[pairs["photo"]] = pairs["row"].astype(int)
    matched_rows = row_side.merge(pairs[join_columns].drop_duplicates(), on=join_columns)["row"]
    unmatched_rows = np.setdiff1d(np.arange(len(keys)), matched_rows)
    _list_rows(table, unmatched_rows, join_columns, Problem.ROW_WITHOUT_PHOTO, problems)
    added_keys = keys.drop(columns=join_columns)
    return Join(table, row_indices, take_rows(added_keys, row_indices), take_rows(attributes, row_indices))


def _has_generic_id(table: UserTable) -> bool:
    return normalize_header(table.source.header[table.key_columns["photo"]]) in ("id", "name")


def _get_patient_column(table: UserTable) -> int:
    return table.key_columns["patient" if "patient" in table.key_columns else "photo"]


def _match_patients(ids: pd.Series, photo_patients: pd.Series) -> pd.Series:
    """Return the member of `photo_patients` that each of `ids` equals, or else equals apart from leading zeros."""
    exact_ids = set(photo_patients.dropna())
    unpadded_ids: dict[str, str | None] = {}
    for patient in exact_ids:
        key = normalize_id(patient)
        unpadded_ids[key] = None if key in unpadded_ids else patient
    names = map_unique(ids, normalize_name)
    # If the table has both 007 and 7, they are two patients.
    for name in exact_ids.intersection(names):
        unpadded_ids[normalize_id(name)] = None
    return map_unique(names, lambda name: name if name in exact_ids else unpadded_ids.get(normalize_id(name)))


def _check_duplicates(table: UserTable, row_keys: pd.DataFrame, values: pd.DataFrame, hint: str) -> None:
    """Raise an InputError if two table rows with equal `row_keys`, apart from its column "row", differ in `values`."""
    key_columns = [column for column in row_keys if column != "row"]
    repeated = row_keys[row_keys.duplicated(key_columns, keep=False)]
    if repeated.empty or values.columns.empty:
        return
    rows = repeated["row"].to_numpy(int)
    variants = pd.DataFrame(
        {
            "key": compute_group_ids(repeated, key_columns).to_numpy(),
            "value": compute_group_ids(values.iloc[rows], list(values)).to_numpy(),
        },
        rows,
    ).drop_duplicates()
    conflicting_keys = variants["key"][variants["key"].duplicated()]
    if not conflicting_keys.empty:
        first, second = variants.index[variants["key"] == conflicting_keys.iloc[0]][:2]
        raise InputError(
            f"{table.source.describe_row(second)}: has the same {' and '.join(key_columns)} as line "
            f"{table.source.line_numbers[first]}, but other values{hint}"
        )


def _list_rows(
    table: UserTable, row_indices: np.ndarray, roles: Sequence[str], problem: Problem, problems: ProblemList
) -> None:
    source, rows = table.source, row_indices.tolist()
    columns = [table.key_columns.get(role, table.key_columns.get("visit")) for role in roles]
    details = (", ".join(source.rows[row][column] for column in columns if column is not None) for row in rows)
    problems.add_all(problem, map(source.describe_row, rows), details)
