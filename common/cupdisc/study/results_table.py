"""Read a measurements.csv as a pandas DataFrame."""

from __future__ import annotations

import os
import warnings
from dataclasses import fields
from pathlib import Path

import pandas as pd

from cupdisc import layout
from cupdisc.batch.review_store import ReviewStore
from cupdisc.errors import FileError
from cupdisc.measurement.measures import Measures
from cupdisc.results.measurements import MEASUREMENT_COLUMNS, STATUSES, find_own_columns
from cupdisc.results.run_record import read_run_record
from cupdisc.study.numbers import parse_number
from cupdisc.study.series import map_unique

NUMERIC_COLUMNS = (
    *(field.name for field in fields(Measures) if str(field.type).startswith(("float", "int"))),
    "model_vcdr",
)
_BOOLEANS = dict.fromkeys(("true", "wahr", "vrai", "verdadero", "vero", "waar"), True) | dict.fromkeys(
    ("false", "falsch", "faux", "falso", "onwaar"), False
)


def find_results_table(path: Path) -> Path:
    """Return the table of the results directory `path`, or `path` itself if it is a file.

    The table is first brought up to date with the decisions made in review.

    Raises:
        FileError: there is no table, or it is that of an earlier run than the last, which did not finish.
    """
    if path.is_file():
        if path.name != layout.TABLE_FILENAME:
            return path
        path = path.parent
    if not path.is_dir():
        raise FileError(path, "no such results directory")
    record = read_run_record(path)
    if record and not record["finished"]:
        raise FileError(path, "its last run has not finished; run the same `cupdisc segment` command again")
    if not (path / layout.TABLE_FILENAME).is_file():
        raise FileError(path, f"has no {layout.TABLE_FILENAME}; give the --out directory of `cupdisc segment`")
    if record and os.access(path / layout.DECISIONS_FILENAME, os.W_OK):
        ReviewStore(path).close()  # writes the decisions that a running or killed review server has not yet written
    return path / layout.TABLE_FILENAME


def read_results_table(path: Path) -> pd.DataFrame:
    """Return the table at `path` with all of `MEASUREMENT_COLUMNS`, and then the user's own columns as text.

    Measures are floats. The table may be an earlier release's, or have been saved again by a spreadsheet.

    Raises:
        FileError: the file is not such a table, or a cell is invalid.
    """
    try:
        with path.open(encoding="utf-8-sig") as file:
            delimiter = max(",;\t", key=file.readline().count)
        options = {"sep": delimiter, "encoding": "utf-8-sig", "keep_default_na": False, "index_col": False}
        header = _rename_user_columns(list(pd.read_csv(path, nrows=0, **options).columns))
        text_types = {column: "str" for column in header if column not in NUMERIC_COLUMNS}
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # a column of mixed types is parsed below
            warnings.simplefilter("error", pd.errors.ParserWarning)
            frame = pd.read_csv(path, header=0, names=header, dtype=text_types, na_values=[""], **options)
    except UnicodeDecodeError:
        raise FileError(path, 'is not UTF-8; save it as "CSV UTF-8", or run `cupdisc segment` again') from None
    except (ValueError, pd.errors.ParserWarning) as error:
        raise FileError(path, f"cannot be read as a table ({str(error).strip()})") from error
    if missing_columns := [column for column in ("file", "status", "vcdr") if column not in frame]:
        raise FileError(path, f"has no column {missing_columns[0]!r}, so it is not a table of `cupdisc segment`")
    own_columns = [column for column in frame if column not in MEASUREMENT_COLUMNS and frame[column].notna().any()]
    frame = frame.dropna(how="all").reindex(columns=[*MEASUREMENT_COLUMNS, *own_columns])
    for column in MEASUREMENT_COLUMNS:
        if column in NUMERIC_COLUMNS:
            frame[column] = _parse_measures(path, frame[column])
        elif column not in header:
            frame[column] = frame[column].astype("str")
    _check_cells(path, frame["file"], frame["file"].notna(), "a file name")
    _check_cells(path, frame["status"], frame["status"].isin(STATUSES), f"one of {', '.join(STATUSES)}")
    _check_cells(path, frame["vcdr"], frame["vcdr"].isna() | frame["vcdr"].between(0, 1), "a ratio from 0 to 1")
    _check_cells(path, frame["eye"], frame["eye"].isna() | frame["eye"].isin(["left", "right"]), "left or right")
    frame["follows_isnt"] = map_unique(frame["follows_isnt"], lambda text: _BOOLEANS.get(text.lower())).astype(
        "boolean"
    )
    for column in ("file", "photo"):
        frame[column] = frame[column].str.removeprefix("./")
    return frame.reset_index(drop=True)


def _rename_user_columns(header: list[str]) -> list[str]:
    """Prefix "table_" to each column that the user added to an old table under a name that cupdisc now uses."""
    standard_columns = find_own_columns(header)
    return [
        f"table_{name}" if name in MEASUREMENT_COLUMNS and name not in standard_columns else name for name in header
    ]


def _parse_measures(path: Path, cells: pd.Series) -> pd.Series:
    if pd.api.types.is_numeric_dtype(cells):
        return cells.astype(float)
    numbers = map_unique(cells, lambda cell: parse_number(str(cell))).astype(float)
    _check_cells(path, cells, numbers.notna() | cells.isna(), "a number")
    return numbers


def _check_cells(path: Path, cells: pd.Series, is_valid: pd.Series, expected: str) -> None:
    if not is_valid.all():
        index = is_valid.idxmin()
        value = "empty" if pd.isna(cells[index]) else repr(str(cells[index]))
        raise FileError(path, f"line {index + 2}: {cells.name} is {value}, but must be {expected}")
