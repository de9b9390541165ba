"""Give each photo its patient, eye, visit and date, from a pattern, DICOM headers and tables."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from cupdisc.data.columns import normalize_header, normalize_name
from cupdisc.errors import FileError, InputError
from cupdisc.study.joining import KEY_COLUMNS, Join, join_by_file, join_by_patient, match_photo_column
from cupdisc.study.labels import normalize_id, normalize_visit
from cupdisc.study.pattern import match_pattern
from cupdisc.study.problems import Problem, ProblemList
from cupdisc.study.series import map_unique, unify_spellings
from cupdisc.study.user_table import UserTable, is_same_header, parse_key_columns, read_user_tables

_NORMALIZERS = {"patient": normalize_id, "visit": normalize_visit}


@dataclass(frozen=True)
class KeySources:
    """Where the keys come from. Where two sources disagree, the one that is listed first here wins.

    Attributes:
        pattern: a pattern on the photos' paths.
        dicom: whether to read the patient id, eye and date from DICOM headers.
        tables: CSV files or workbooks.
        date_order: one of `DATE_ORDERS`, for ambiguous dates.
    """

    pattern: str | None = None
    dicom: bool = False
    tables: Sequence[Path] = ()
    date_order: str | None = None


@dataclass
class Identification:
    """What the sources say about N photos. Each `add_` method fills only the values that are still missing.

    Attributes:
        photos: has the columns `name` (for messages), `path` (absolute), `relative_path`, `eye` and `eye_source`.
        reference: the header of the grader's ratios, which are parsed as numbers.
        keys: the `KEY_COLUMNS`; "eye" is the stated eye.
        attributes: the other fields of the pattern and columns of the tables.
        reference_rows: the table row from which each photo's grader's ratio comes.
    """

    photos: pd.DataFrame
    reference: str | None = None
    problems: ProblemList = field(default_factory=ProblemList)
    keys: pd.DataFrame = field(init=False)
    attributes: pd.DataFrame = field(init=False)
    reference_rows: pd.Series = field(init=False)

    def __post_init__(self) -> None:
        self.keys = pd.DataFrame(None, self.photos.index, KEY_COLUMNS, object)
        self.attributes = pd.DataFrame(index=self.photos.index)
        self.reference_rows = pd.Series(None, self.photos.index, object)

    @property
    def eyes(self) -> pd.Series:
        """The eye that the user set in review, else the stated one, else the detected one."""
        is_stated = self.keys["eye"].notna() & (self.photos["eye_source"] != "user")
        return self.keys["eye"].where(is_stated, self.photos["eye"].astype(object))

    def add_pattern(self, pattern: str, date_order: str | None) -> None:
        """Read the fields of `pattern`, or raise an InputError if it matches no photo."""
        names = self.photos["name"]
        # The parents of the input directory come second, or a stray file would take its patient from them.
        for column in ("relative_path", "path"):
            fields = match_pattern(pattern, self.photos[column].tolist())
            if (is_matched := fields.notna().any(axis=1)).any():
                break
        else:
            raise InputError(
                f"--pattern {pattern!r} matches no photo, such as {names.iloc[0]!r}; "
                "it must cover the whole name, so write * for the parts to ignore"
            )
        self.problems.add_all(Problem.PATTERN_MISMATCH, names[~is_matched], pattern)
        fields = parse_key_columns(fields, lambda _: names.__getitem__, date_order)
        key_columns = [column for column in fields if column in KEY_COLUMNS]
        self._fill_keys(fields[key_columns], "the pattern")
        self._fill_attributes(fields.drop(columns=key_columns), "the pattern")

    def add_dicom_headers(self) -> None:
        """Read the photos' DICOM headers, or raise an InputError if no photo has one."""
        from cupdisc.photos.dicom_header import read_dicom_identity

        rows: list[tuple[str | None, ...]] = []
        for name, path in zip(self.photos["name"], self.photos["path"], strict=True):
            try:
                identity, reason = read_dicom_identity(Path(path)), "it is not a DICOM file"
            except FileError as error:
                identity, reason = None, error.reason
            if identity is None:
                self.problems.add_all(Problem.NO_DICOM_HEADER, [name], reason)
                rows.append((None, None, None))
            else:
                patient, eye, date = identity
                rows.append((patient, eye, date.isoformat() if date else None))
        if not any(map(any, rows)):
            raise InputError(
                f"--dicom: no photo has a header with a patient id, eye or date, such as {self.photos['path'].iloc[-1]}"
                f"{f' ({reason})' if identity is None else ''}; if the photos have moved, give --photos"
            )
        self._fill_keys(pd.DataFrame(rows, columns=["patient", "eye", "date"], dtype=object), "the DICOM header")

    def add_tables(self, paths: Sequence[Path], date_order: str | None, own_tables: Sequence[OwnTable] = ()) -> None:
        """Join the tables at `paths` and `own_tables`: first all that name files, which may give the patients."""
        photo_count, photo_paths = len(self.photos), self.photos["path"].tolist()
        joins: list[tuple[Path | None, Join]] = []
        patient_tables = []

        def add_join(path: Path | None, join: Join) -> None:
            self._fill_keys(join.keys, join.table.source.location)
            joins.append((path, join))

        for table, photo_indices in own_tables:
            add_join(None, join_by_file(table, photo_indices, photo_count, self.reference, self.problems))
        for path in dict.fromkeys(paths):
            for table in read_user_tables(path, date_order):
                matches = match_photo_column(table, photo_paths, self.keys["patient"])
                if matches is None:
                    patient_tables.append((path, table))
                else:
                    add_join(path, join_by_file(table, matches, photo_count, self.reference, self.problems))
        for path, table in patient_tables:
            add_join(path, join_by_patient(table, self.keys.assign(eye=self.eyes), self.reference, self.problems))
        for path in dict.fromkeys(paths):
            self._list_photos_without_row(path, [join for join_path, join in joins if join_path == path])
        for _, join in joins:
            attributes = join.merge_eye_columns(self.eyes)
            for header in attributes:
                if self.reference and is_same_header(header, self.reference):
                    is_new = attributes[header].notna() & self.reference_rows.isna()
                    rows = pd.Series(join.row_indices)[is_new]
                    # The two columns of a pair give each eye its own value.
                    suffixes = "" if header in join.attributes else ", " + self.eyes[is_new] + " eye"
                    self.reference_rows[is_new] = map_unique(rows, join.table.source.describe_row) + suffixes
            self._fill_attributes(attributes, join.table.source.location)

    def finish_keys(self) -> None:
        """Give each patient and visit one spelling, and let the date name a visit that has no label."""
        keys = self.keys
        keys["patient"] = unify_spellings(keys["patient"], normalize_name)
        keys["visit"] = unify_spellings(keys["visit"].where(keys["visit"].notna(), keys["date"]), normalize_visit)
        patients = keys["patient"].dropna().drop_duplicates()
        similar = patients[map_unique(patients, normalize_id).duplicated(keep=False)]
        details = (f"{patient} is counted as a patient of its own" for patient in similar)
        self.problems.add_all(Problem.SIMILAR_PATIENTS, self.photos["name"][similar.index], details)

    def _list_photos_without_row(self, path: Path, joins: Sequence[Join]) -> None:
        has_row = np.any([join.row_indices >= 0 for join in joins], axis=0)
        if not has_row.any():
            table = joins[0].table
            row = ", ".join(table.source.rows[0][index] for index in sorted(set(table.key_columns.values())))
            keys = ", ".join(self.keys.iloc[0].dropna())
            raise FileError(
                path,
                f"no row matches exactly one photo, or the photos of a patient; its first row has {row!r}, "
                f"and the first photo is {self.photos['name'].iloc[0]!r}{f' ({keys})' if keys else ''}",
            )
        self.problems.add_all(Problem.PHOTO_WITHOUT_ROW, self.photos["name"][~has_row], str(path))

    def _fill_keys(self, keys: pd.DataFrame, source: str) -> None:
        for column in keys:
            self.keys[column] = self._merge_values(self.keys[column], keys[column].astype(object), column, source)

    def _fill_attributes(self, attributes: pd.DataFrame, source: str) -> None:
        for header, values in attributes.items():
            name = next((name for name in self.attributes if normalize_header(name) == normalize_header(header)), None)
            if name is None or name not in attributes or name == header:
                merged = values if name is None else self._merge_values(self.attributes[name], values, name, source)
                self.attributes[name or header] = merged
            else:  # two columns of one table, such as "CD" and "C/D"
                self.attributes[header] = values

    def _merge_values(self, values: pd.Series, new_values: pd.Series, column: str, source: str) -> pd.Series:
        """Return `values` with its gaps filled from `new_values`, and list the photos for which they differ."""
        normalize = _NORMALIZERS.get(column, lambda value: normalize_id(str(value)))
        pairs = pd.DataFrame({"old": values, "new": new_values}).dropna()
        pairs = pairs[pairs["old"] != pairs["new"]]
        pairs = pairs[map_unique(pairs["old"], normalize) != map_unique(pairs["new"], normalize)]
        details = (f"{column} is {old}, which is used, but {new} in {source}" for old, new in pairs.to_numpy())
        self.problems.add_all(Problem.CONFLICT, self.photos["name"][pairs.index], details)
        return values.where(values.notna(), new_values)


type OwnTable = tuple[UserTable, np.ndarray]
"""The columns that a user added to a measurements.csv, and the photo index of each row."""


def identify_photos(
    photos: pd.DataFrame, sources: KeySources, reference: str | None = None, own_tables: Sequence[OwnTable] = ()
) -> Identification:
    """Apply all `sources` to `photos`; see `Identification` for the arguments."""
    identification = Identification(photos, reference)
    if sources.pattern is not None:
        identification.add_pattern(sources.pattern, sources.date_order)
    if sources.dicom:
        identification.add_dicom_headers()
    identification.add_tables(sources.tables, sources.date_order, own_tables)
    identification.finish_keys()
    return identification


def identify_patients(
    files: Sequence[str], pattern: str | None, tables: Sequence[Path], input_directory: Path | None = None
) -> dict[str, str]:
    """Return the patient of each of `files` that has one.

    Args:
        files: relative POSIX paths, as in the `file` column.
        pattern: a pattern on those paths.
        tables: CSV files or workbooks with a photo and a patient column.
        input_directory: the directory that `files` are relative to, whose name a pattern or table may include.
    """
    paths = [f"{input_directory.as_posix()}/{file}" for file in files] if input_directory else files
    columns = {"name": files, "relative_path": files, "path": paths, "eye": None, "eye_source": None}
    # The patients do not depend on dates, so any order will do.
    sources = KeySources(pattern, tables=tables, date_order="dmy")
    patients = identify_photos(pd.DataFrame(columns, dtype=object), sources).keys["patient"]
    return {file: patient for file, patient in zip(files, patients, strict=True) if isinstance(patient, str)}
