"""Read and write CSV files that both Excel and programs parse correctly."""

from __future__ import annotations

import csv
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from cupdisc.errors import FileError
from cupdisc.files import write_atomically

_ENCODING = "utf-8-sig"  # without the byte-order mark, Excel garbles accents
_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r", "\n", " ")
_PATH_COLUMNS = ("file", "photo")
_DELIMITERS = ",;\t|"
_MAX_TITLE_LINES = 20


class VerbatimText(str):
    """A cell that the user typed into the table, which is written back unescaped."""


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    """Write a CSV file atomically, in constant memory, escaping text that a spreadsheet would evaluate.

    Args:
        path: The destination.
        columns: The header.
        rows: Mappings from column to value. None and missing values are empty cells.
    """
    with (
        write_atomically(path) as temporary_path,
        temporary_path.open("w", encoding=_ENCODING, errors="backslashreplace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(columns)
        for row in rows:
            texts = {column: escape_formula(column, value) for column, value in row.items() if isinstance(value, str)}
            writer.writerow(map({**row, **texts}.get, columns))


def read_table(path: Path) -> Iterator[dict[str, str]]:
    """Yield the rows of a `write_table` file as strings, with the escaping of paths removed."""
    with path.open(encoding=_ENCODING, newline="") as file:
        for row in csv.DictReader(file):
            yield row | {column: row[column].removeprefix("./") for column in _PATH_COLUMNS if column in row}


def read_saved_table(path: Path) -> Iterator[list[str]]:
    """Yield the header and then the rows of a table with a `file` column, which a spreadsheet may have saved.

    Title lines and blank rows are skipped, bytes that are not UTF-8 become U+FFFD, and an empty file yields nothing.

    Raises:
        FileError: There is no such header, or the file is not CSV.
    """
    advice = 'save it as "CSV UTF-8" with its header, or move it out of the results directory'
    with path.open(encoding=_ENCODING, errors="replace", newline="") as file:
        try:
            for delimiter in _DELIMITERS:
                file.seek(0)
                lines = (line for line in csv.reader(file, delimiter=delimiter) if any(line))
                for line in islice(lines, _MAX_TITLE_LINES):
                    if len(line) > 1 and "file" in (header := [cell.strip() for cell in line]):
                        yield header
                        yield from lines
                        return
        except csv.Error as error:
            raise FileError(path, f"cannot be read as a table ({error}); {advice}") from error
    if path.stat().st_size:
        raise FileError(path, f"has no `file` column; {advice}")


def unescape_formula(column: str, text: str) -> str:
    """Return the text for which `escape_formula` gave `text`."""
    if column in _PATH_COLUMNS:
        return text.removeprefix("./")
    return text[1:] if text.startswith("'") and text[1:].startswith(_FORMULA_PREFIXES) else text


def escape_formula(column: str, value: Any) -> Any:
    """Prefix text that a spreadsheet would evaluate. A path gets "./", so that it names the same file."""
    if isinstance(value, str) and value.startswith(_FORMULA_PREFIXES) and not isinstance(value, VerbatimText):
        return ("./" if column in _PATH_COLUMNS else "'") + value
    return value
