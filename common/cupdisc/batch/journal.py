"""The SQLite journal of a results directory's files and their records, from which a killed run resumes."""

from __future__ import annotations

import json
import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path, PurePath
from typing import Any

from cupdisc import layout
from cupdisc.batch.records import Job, Record, get_file_signature
from cupdisc.results.database import connect_database
from cupdisc.results.measurements import read_measurements
from cupdisc.results.naming import get_collision_key, get_mask_path, get_output_stem
from cupdisc.results.user_columns import UserColumns

_CONTENT_HASH = "json_extract(record, '$[1].content_hash')"
# Names are bytes, since not all are valid Unicode. With an exclusive lock, WAL also works on a network drive.
_SCHEMA = f"""
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS files (name BLOB PRIMARY KEY, stem TEXT, key TEXT UNIQUE, record TEXT);
CREATE INDEX IF NOT EXISTS files_by_content ON files ({_CONTENT_HASH});
CREATE TABLE IF NOT EXISTS listed (name BLOB PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS state (name TEXT PRIMARY KEY, value);
{UserColumns.SCHEMA}
CREATE TEMP TABLE inputs (name BLOB PRIMARY KEY, is_pending INTEGER) WITHOUT ROWID;
CREATE TEMP TABLE skipped (name BLOB PRIMARY KEY, reason TEXT) WITHOUT ROWID;
"""
_PAGE_SIZE = 256


@contextmanager
def open_journal(output_directory: Path, input_directory: Path) -> Iterator[Journal]:
    """Open or create the journal of a results directory.

    Args:
        output_directory: A locked results directory.
        input_directory: The absolute directory that file names are relative to.

    Raises:
        OSError: The journal is corrupt or cannot be written.
    """
    path = output_directory / layout.STATE_DIRECTORY / layout.JOURNAL_FILENAME
    with closing(connect_database(path, _SCHEMA, "delete it and run again (decisions are kept)")) as database:
        yield Journal(database, output_directory, input_directory)


class Journal:
    """The files of all runs in a results directory, those listed in its table, and the inputs of this run.

    Nothing is held in memory. Records may be stored during any iteration.

    Attributes:
        user_columns: The columns that the user added to the table.
    """

    def __init__(self, database: sqlite3.Connection, output_directory: Path, input_directory: Path) -> None:
        self._database = database
        self._output_directory = output_directory
        self._input_directory = input_directory
        self.user_columns = UserColumns(database)

    def get_state(self, name: str, default: Any = None) -> Any:
        """Return the value that `set_state` stored as `name`, or `default`."""
        entry = self._database.execute("SELECT value FROM state WHERE name = ?", (name,)).fetchone()
        return entry[0] if entry else default

    def set_state(self, name: str, value: int | str) -> None:
        """Store one value about the whole directory."""
        with self._database:
            self._database.execute("INSERT OR REPLACE INTO state VALUES (?, ?)", (name, value))

    def import_table(self) -> bool:
        """List the rows of the table if the journal was lost or is of format version 1, and return whether it did."""
        if self._database.execute("SELECT 1 FROM listed").fetchone():
            return False
        with self._database:
            for row in read_measurements(self._output_directory):
                name = row.pop("file")
                if PurePath(name).anchor or ".." in PurePath(name).parts:
                    continue
                encoded_name = os.fsencode(name)
                if not self._database.execute("SELECT 1 FROM files WHERE name = ?", (encoded_name,)).fetchone():
                    self._insert_file(encoded_name)
                query = "UPDATE files SET record = ? WHERE name = ? AND record IS NULL"
                self._database.execute(query, (json.dumps(Record(name, row)), encoded_name))
                self._database.execute("INSERT OR IGNORE INTO listed VALUES (?)", (encoded_name,))
        return True

    def register_files(self, paths: Iterable[Path], is_current: Callable[[Job], bool]) -> tuple[int, int]:
        """Register this run's inputs, and return their count and the count of those that are pending.

        Args:
            paths: Absolute paths under the input directory; duplicates count once.
            is_current: Returns whether a job's previous record is still valid.
        """
        with self._database:
            for path in paths:
                name = self._encode_name(path)
                entry = self._database.execute("SELECT stem, record FROM files WHERE name = ?", (name,)).fetchone()
                if not entry:
                    self._insert_file(name)
                is_pending = not (entry and is_current(self._build_job(name, *entry)))
                self._database.execute("INSERT OR IGNORE INTO inputs VALUES (?, ?)", (name, is_pending))
        return self._database.execute("SELECT count(*), coalesce(sum(is_pending), 0) FROM inputs").fetchone()

    def list_inputs_in_table(self) -> None:
        """Make this run's inputs the listed files."""
        with self._database:
            self._database.execute("DELETE FROM listed")
            self._database.execute("INSERT INTO listed SELECT name FROM inputs")

    def record_skipped_file(self, path: Path, reason: str) -> None:
        """Record that this run skipped the file or directory `path`."""
        self._database.execute("INSERT OR IGNORE INTO skipped VALUES (?, ?)", (self._encode_name(path), reason))

    def iter_pending_jobs(self) -> Iterator[Job]:
        """Yield the pending jobs in order of name."""
        for page in self._iter_pages("name, stem, record FROM inputs JOIN files USING (name) WHERE is_pending"):
            yield from (self._build_job(*entry) for entry in page)

    def iter_jobs_with_changed_masks(self) -> Iterator[Job]:
        """Yield the files of all runs whose masks are not as their records left them."""
        index = Record._fields.index("mask_signature")
        for page in self._iter_pages(
            f"name, stem, json_extract(record, '$[{index}]') FROM files WHERE record NOT NULL"
        ):
            for name, stem, mask_signature in page:
                if mask_signature != get_file_signature(f"{self._output_directory}/{get_mask_path(stem)}"):
                    entry = self._database.execute("SELECT record FROM files WHERE name = ?", (name,)).fetchone()
                    yield self._build_job(name, stem, *entry)

    def get_listed_job(self, name: str) -> Job | None:
        """Return the file that the table lists as `name`, with its record."""
        return next(self._select_listed_jobs("name = ?", os.fsencode(name)), None)

    def find_listed_jobs(self, content_hash: str) -> list[Job]:
        """Return the listed files that have `content_hash`, with their records."""
        return list(self._select_listed_jobs(f"{_CONTENT_HASH} = ?", content_hash))

    def count_listed_files(self) -> int:
        """Return the number of rows in the table."""
        return self._database.execute("SELECT count(*) FROM listed").fetchone()[0]

    def iter_row_pages(self, columns: Sequence[str] | None = None) -> Iterator[list[dict[str, Any]]]:
        """Yield the listed rows in order of name, a few hundred at a time.

        Args:
            columns: The columns to return besides "file", with None for empty cells; by default all that are not
                empty, and the user's own.
        """
        if columns:
            paths = ", ".join(["'$[0]'", *(f"'$[1].{column}'" for column in columns)])
            keys = ("file", *columns)
            for page in self._iter_pages(
                f"name, json_extract(record, {paths}) FROM listed JOIN files USING (name) WHERE 1"
            ):
                yield [dict(zip(keys, json.loads(values), strict=True)) for _, values in page]
            return
        selection = "record" if self.user_columns.names else "json_extract(record, '$[0]', '$[1]')"
        for page in self._iter_pages(f"name, {selection} FROM listed JOIN files USING (name) WHERE 1"):
            records = [Record(*json.loads(record)) for _, record in page]
            yield [{"file": record.name, **record.row, **self._find_user_cells(record)} for record in records]

    def store_records(self, records: Iterable[Record]) -> None:
        """Store the records of registered files in one transaction."""
        with self._database:
            for record in records:
                entry = (json.dumps(record), os.fsencode(record.name))
                self._database.execute("UPDATE files SET record = ? WHERE name = ?", entry)

    def iter_skipped_files(self) -> Iterator[tuple[str, str]]:
        """Yield the (name, reason) of what this run skipped, in order of name."""
        for name, reason in self._database.execute("SELECT name, reason FROM skipped ORDER BY name"):
            yield os.fsdecode(name), reason

    def count_absent_files(self) -> int:
        """Return the number of files that earlier runs measured, and that the table lists under no name."""
        query = f"SELECT {_CONTENT_HASH} FROM files WHERE record NOT NULL AND name NOT IN (SELECT name FROM listed)"
        return sum(
            not (content_hash and self.find_listed_jobs(content_hash))
            for (content_hash,) in self._database.execute(query)
        )

    def _find_user_cells(self, record: Record) -> dict[str, str]:
        return self.user_columns.find_cells(record.identity) if self.user_columns.names else {}

    def _iter_pages(self, selection: str) -> Iterator[list[Any]]:
        """Yield the pages of a `selection` that starts with the name and ends with a WHERE clause."""
        query, last_name = f"SELECT {selection} AND name > ? ORDER BY name LIMIT {_PAGE_SIZE}", b""
        while page := self._database.execute(query, (last_name,)).fetchall():
            yield page
            last_name = page[-1][0]

    def _select_listed_jobs(self, condition: str, value: object) -> Iterator[Job]:
        query = f"SELECT name, stem, record FROM files CROSS JOIN listed USING (name) WHERE {condition} ORDER BY name"
        return (self._build_job(*entry) for entry in self._database.execute(query, (value,)).fetchall())

    def _insert_file(self, name: bytes) -> None:
        for append_hash in (False, True):
            stem = get_output_stem(os.fsdecode(name), append_hash=append_hash)
            entry = (name, stem, get_collision_key(stem))
            if self._database.execute("INSERT OR IGNORE INTO files VALUES (?, ?, ?, NULL)", entry).rowcount:
                return
        raise OSError(f"{os.fsdecode(name)}: its mask's name collides with another file's; rename it")

    def _encode_name(self, path: Path) -> bytes:
        return os.fsencode(path.relative_to(self._input_directory).as_posix())

    def _build_job(self, encoded_name: bytes, stem: str, record: str | None) -> Job:
        name = os.fsdecode(encoded_name)
        return Job(name, self._input_directory / name, stem, Record(*json.loads(record)) if record else None)
