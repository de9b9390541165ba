"""Keep the columns that a user adds to measurements.csv. Their cells follow the photo, as decisions do."""

from __future__ import annotations

import json
import os
import sqlite3
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import zip_longest
from pathlib import Path

from cupdisc.errors import FileError
from cupdisc.results.measurements import MEASUREMENT_COLUMNS, find_own_columns
from cupdisc.results.photo_identity import PhotoIdentity, compute_content_hash, is_similar_thumbnail
from cupdisc.results.table import VerbatimText, read_saved_table


class UserColumns:
    """The user's columns, stored in `database`, which has `SCHEMA`."""

    SCHEMA = """
    CREATE TABLE IF NOT EXISTS user_columns (name TEXT);
    CREATE TABLE IF NOT EXISTS user_cells (
        name BLOB, path BLOB, content_hash TEXT, thumbnail TEXT, cells TEXT, UNIQUE (name, content_hash)
    );
    CREATE INDEX IF NOT EXISTS user_cells_by_content ON user_cells (content_hash);
    CREATE INDEX IF NOT EXISTS user_cells_by_path ON user_cells (path);
    """

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    @cached_property
    def names(self) -> list[str]:
        """The headers, in the user's order."""
        return [name for (name,) in self._database.execute("SELECT name FROM user_columns ORDER BY rowid")]

    def import_cells(self, table_path: Path, identify_photo: Callable[[str], PhotoIdentity]) -> None:
        """Replace the columns with those of a table that the user may have saved. Absent rows keep their cells.

        Args:
            table_path: A measurements.csv.
            identify_photo: Returns the identity of the photo that is listed under a name.

        Raises:
            FileError: The table cannot be read without loss.
        """
        lines = read_saved_table(table_path)
        if (header := next(lines, None)) is None:
            return
        own_indices = find_own_columns(header)
        names = _name_columns(header, set(own_indices.values()))
        used_indices = {index for index in names if header[index]}  # a spreadsheet may save blank columns
        with self._database:
            for line in lines if names else ():
                row = dict(zip_longest(range(len(header)), line, fillvalue=""))
                cells = {index: row[index] for index in names if row[index]}
                name = row[own_indices["file"]].removeprefix("./")
                if cells and "\N{REPLACEMENT CHARACTER}" in "".join([name, *header, *cells.values()]):
                    raise FileError(table_path, 'is not UTF-8, so your columns cannot be kept; save it as "CSV UTF-8"')
                used_indices |= cells.keys()
                identity = identify_photo(name)
                # The row's own hash is right even if the table was saved from a window that was open during a run.
                content_hash = row.get(own_indices.get("content_hash", -1), "")
                if len(content_hash) == 64 and content_hash != identity.content_hash:
                    identity = PhotoIdentity(name, content_hash=content_hash)
                self._store_cells(identity, {names[index]: cell for index, cell in cells.items()})
            self._database.execute("DELETE FROM user_columns")
            self.names = [names[index] for index in sorted(used_indices)]
            for name in self.names:
                self._database.execute("INSERT INTO user_columns VALUES (?)", (name,))

    def find_cells(self, identity: PhotoIdentity) -> dict[str, str]:
        """Return a photo's cells by header: those of its name and content, else its content's, else its image's."""
        query = "SELECT rowid, * FROM user_cells WHERE {} ORDER BY name = ?1 DESC, rowid DESC"
        name, path = os.fsencode(identity.name), os.fsencode(identity.path)
        same_content = query.format("content_hash = ?2 AND (?2 != '' OR name = ?1)")
        entry = self._database.execute(same_content, (name, identity.content_hash)).fetchone()
        if entry is None:
            candidates = self._database.execute(query.format("name = ?1 OR path = ?2"), (name, path)).fetchall()
            if entry := next((entry for entry in candidates if _is_same_photo(identity, *entry[1:5])), None):
                with self._database:  # from now on, the cells follow this content
                    self._database.execute("DELETE FROM user_cells WHERE rowid = ? AND content_hash = ''", entry[:1])
                    self._store_cells(identity, json.loads(entry[-1]))
        cells = json.loads(entry[-1]) if entry else {}
        return {header: VerbatimText(cells[header]) for header in self.names if header in cells}

    def _store_cells(self, identity: PhotoIdentity, cells: dict[str, str]) -> None:
        self._database.execute(
            "INSERT OR REPLACE INTO user_cells VALUES (?, ?, ?, ?, ?)",
            (os.fsencode(identity.name), os.fsencode(identity.path), *identity[2:4], json.dumps(cells)),
        )


def _is_same_photo(identity: PhotoIdentity, name: bytes, path: bytes, content_hash: str, thumbnail: str) -> bool:
    if content_hash:
        return is_similar_thumbnail(thumbnail, identity.thumbnail)
    old_path = os.fsdecode(path)  # format version 1 recorded no hash
    return (
        identity.replaces_file(os.fsdecode(name), old_path)
        or compute_content_hash(Path(old_path)) == identity.content_hash
    )


def _name_columns(header: Sequence[str], own_indices: set[int]) -> dict[int, str]:
    """Return a unique header for each of the user's columns, by index."""
    names: dict[int, str] = {}
    for index, cell in enumerate(header):
        if index not in own_indices:
            name = cell or f"column_{index + 1}"
            while name in MEASUREMENT_COLUMNS or name in names.values():
                name += "_user"
            names[index] = name
    return names
