"""Open the SQLite files of a results directory."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_BUSY_TIMEOUT_S = 60


class _Connection(sqlite3.Connection):
    """Reports SQLite's errors as OSErrors that name the file, also when several files are open."""

    path: Path
    advice: str

    def execute(self, sql: str, parameters: object = (), /) -> sqlite3.Cursor:
        with _translate_errors(self.path, self.advice):
            return super().execute(sql, parameters)  # type: ignore[arg-type]

    def __exit__(self, *exception: object) -> bool:  # type: ignore[override]
        with _translate_errors(self.path, self.advice):
            return super().__exit__(*exception)  # type: ignore[arg-type]


def connect_database(path: Path, schema: str, advice: str) -> sqlite3.Connection:
    """Open or create a database. The caller closes it, and serialises its use between threads.

    Args:
        path: The file.
        schema: Statements to run first.
        advice: What the user can do if the file is corrupt.

    Raises:
        OSError: Now or in a later statement, if the file is corrupt or cannot be written.
    """
    with _translate_errors(path, advice):
        database = sqlite3.connect(path, timeout=_BUSY_TIMEOUT_S, check_same_thread=False, factory=_Connection)
        database.path, database.advice = path, advice
        try:
            database.executescript(schema)
        except sqlite3.Error:
            database.close()
            raise
    return database


@contextmanager
def _translate_errors(path: Path, advice: str) -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise OSError(f"{path}: {error}") from error
    except sqlite3.DatabaseError as error:
        raise OSError(f"{path}: {error}; {advice}") from error
