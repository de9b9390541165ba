"""Build a study's tables and statistics from results directories."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from cupdisc.data.columns import normalize_name
from cupdisc.errors import InputError
from cupdisc.results.measurements import MEASUREMENT_COLUMNS
from cupdisc.study.aggregation import CALIBRATED_COLUMNS, build_eye_table, build_patient_table
from cupdisc.study.agreement import GraderAgreement, calibrate_photos, compare_with_grader
from cupdisc.study.changes import Repeatability, build_change_table, estimate_repeatability
from cupdisc.study.cohort import Group, compare_groups
from cupdisc.study.convention_check import ConventionCheck, check_conventions
from cupdisc.study.dictionary import describe_column
from cupdisc.study.identification import Identification, KeySources, identify_photos
from cupdisc.study.numbers import convert_numeric_column, parse_ratios
from cupdisc.study.problems import Problem, ProblemList
from cupdisc.study.results_set import ResultsSet, read_results_set
from cupdisc.study.selection import EYE_VISIT_KEYS, select_photos
from cupdisc.study.series import compute_group_ids, unify_spellings
from cupdisc.study.user_table import is_same_header

_BUILT_IN_GROUPS = ("eye", "visit", "status")
_LEADING_COLUMNS = (
    *("file", "results", "patient", "eye", "visit", "date", "used", "left_out_reason", "status", "reason"),
    *("vcdr", "vcdr_low", "vcdr_high", *CALIBRATED_COLUMNS, "reference_vcdr"),
    *("stated_eye", "detected_eye", "eye_mismatch"),
)


@dataclass(frozen=True)
class StudyOptions:
    """The options of `cupdisc study`.

    Attributes:
        sources: of the patient, eye and visit.
        reference: the column of a grader's vCDR.
        group: the column whose levels are compared.
        exclude_doubtful: leave out the photos with the status "review".
        photo_directory: where the photos are now, if they have moved.
    """

    sources: KeySources = field(default_factory=KeySources)
    reference: str | None = None
    group: str | None = None
    exclude_doubtful: bool = False
    photo_directory: Path | None = None


@dataclass
class Study:
    """A study's tables and statistics.

    Attributes:
        photos: the columns of photos.csv, and `name`, `path` and `eye_row` (the index in `eyes`).
        attributes: the names of the user's columns.
        has_patients: False if each photo is its own patient.
        group_column: the column of `eyes` whose levels are `groups`.
    """

    options: StudyOptions
    results: ResultsSet
    photos: pd.DataFrame
    eyes: pd.DataFrame
    patients: pd.DataFrame
    changes: pd.DataFrame
    problems: pd.DataFrame
    attributes: list[str]
    has_patients: bool
    repeatability: Repeatability | None
    agreement: GraderAgreement | None
    convention_check: ConventionCheck | None
    group_column: str | None
    groups: list[Group]

    def get_tables(self) -> dict[str, pd.DataFrame]:
        """Return the tables that are written, by name."""
        columns = dict.fromkeys([*_LEADING_COLUMNS, *MEASUREMENT_COLUMNS, *self.attributes])
        return {
            "photos": self.photos[[column for column in columns if column in self.photos]],
            "eyes": self.eyes,
            "patients": self.patients,
            "changes": self.changes,
            "problems": self.problems,
        }


def build_study(results_paths: Sequence[Path], options: StudyOptions) -> Study:
    """Return the study of the results directories at `results_paths`, or raise an InputError."""
    results = read_results_set(results_paths, options.photo_directory, options.sources.date_order)
    identification = identify_photos(results.photos, options.sources, options.reference, results.own_tables)
    problems, has_patients = identification.problems, bool(identification.keys["patient"].notna().any())
    photos = _add_keys(identification, has_patients)
    photos["left_out_reason"] = select_photos(photos, has_patients, options.exclude_doubtful, problems)
    photos["used"] = photos["left_out_reason"].isna()

    attributes, agreement, convention_check = identification.attributes, None, None
    if options.reference is not None:
        header = _find_column("--reference", options.reference, list(attributes))
        photos["reference_vcdr"] = _get_unambiguous_ratios(photos, attributes.pop(header), identification)
        agreement = compare_with_grader(photos[photos["used"] & photos["reference_vcdr"].notna()], header)
        if agreement.calibration:
            photos[list(CALIBRATED_COLUMNS)] = calibrate_photos(photos, agreement.calibration)
        if agreement.statistics:
            convention_check = check_conventions(results, agreement.pairs)
    names = {header: _get_output_name(header, list(attributes)) for header in attributes}
    group_column = None
    if options.group is not None:
        header = _find_column("--group", options.group, [*attributes, *_BUILT_IN_GROUPS])
        group_column = names.get(header, header)
        if header in attributes:
            attributes[header] = unify_spellings(attributes[header], lambda level: normalize_name(str(level)))
    converted = {
        name: cells if (cells := attributes[header]).dtype == float else convert_numeric_column(cells)
        for header, name in names.items()
    }
    photos = pd.concat([photos, pd.DataFrame(converted, photos.index)], axis=1)

    eyes, photos["eye_row"] = build_eye_table(photos, list(converted))
    groups = []
    if group_column:
        _list_ambiguous_groups(photos, eyes, group_column, problems)
        groups = compare_groups(eyes, group_column, "vcdr")
    repeatability = estimate_repeatability(eyes)
    return Study(
        options,
        results,
        photos,
        eyes,
        build_patient_table(eyes, list(converted)),
        build_change_table(eyes, repeatability),
        problems.to_frame(),
        list(converted),
        has_patients,
        repeatability,
        agreement,
        convention_check,
        group_column,
        groups,
    )


def _add_keys(identification: Identification, has_patients: bool) -> pd.DataFrame:
    """Return the photos with their keys, and list those whose stated eye contradicts the detected one."""
    photos, keys = identification.photos, identification.keys
    is_mismatch = keys["eye"].notna() & photos["eye"].notna() & (keys["eye"] != photos["eye"])
    verbs = (photos["eye_source"][is_mismatch] == "user").map({True: "set in review to", False: "detected as"})
    details = map(
        "stated as {}, {} {}".format, keys["eye"][is_mismatch], verbs, photos["eye"][is_mismatch], strict=True
    )
    identification.problems.add_all(Problem.EYE_MISMATCH, photos["name"][is_mismatch], details)
    columns = keys.assign(
        patient=keys["patient"] if has_patients else photos["name"].astype(object),
        eye=identification.eyes,
        stated_eye=keys["eye"],
        detected_eye=photos["eye"],
        eye_mismatch=is_mismatch,
    )
    return pd.concat([photos.drop(columns="eye"), columns], axis=1)


def _find_column(option: str, name: str, headers: Sequence[str]) -> str:
    for header in sorted(headers, key=lambda header: header != name):
        if is_same_header(header, name):
            return header
    choices = f"choose from {', '.join(headers)}" if headers else "give the table that has it as --table"
    raise InputError(f"{option}: there is no column {name!r}; {choices}")


def _get_output_name(header: str, headers: Sequence[str]) -> str:
    """Return `header`, prefixed by "table_" if cupdisc has a column of that name."""
    name = header
    while (
        describe_column(name)
        or name in ("name", "path", "relative_path", "eye_row")
        or (name != header and name in headers)
    ):
        name = f"table_{name}"
    return name


def _get_unambiguous_ratios(photos: pd.DataFrame, ratios: pd.Series, identification: Identification) -> pd.Series:
    """Return the grader's `ratios`, without those whose table row was joined to several eyes or visits."""
    if ratios.dtype != float:  # a field of the pattern
        ratios = parse_ratios(ratios, photos["name"].__getitem__)
    rows = identification.reference_rows[photos["used"]].dropna()
    eye_visit_counts = compute_group_ids(photos, EYE_VISIT_KEYS)[rows.index].groupby(rows).nunique()
    ambiguous_rows = eye_visit_counts.index[eye_visit_counts > 1]
    hint = "not used; add an eye, visit or file column to the table"
    identification.problems.add_all(Problem.AMBIGUOUS_REFERENCE, ambiguous_rows, hint)
    return ratios.mask(identification.reference_rows.isin(ambiguous_rows))


def _list_ambiguous_groups(photos: pd.DataFrame, eyes: pd.DataFrame, column: str, problems: ProblemList) -> None:
    ambiguous = photos[photos[column].notna() & photos["eye_row"].isin(eyes.index[eyes[column].isna()])]
    problems.add_all(
        Problem.AMBIGUOUS_GROUP, ambiguous["name"], (f"{column} is {level}" for level in ambiguous[column])
    )
