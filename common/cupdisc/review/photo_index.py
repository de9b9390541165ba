"""The photos that the server may serve, and the log of their changes, from which every open page updates itself."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cupdisc import layout
from cupdisc.batch.review_store import PhotoState, ReviewStore
from cupdisc.errors import InputError
from cupdisc.results.review_page import PAGE_COLUMNS


class UnknownPhotoError(InputError):
    """No row of the results has the given `photo_id`."""


class PhotoIndex:
    """Gives each row of `store` an integer id for the life of the server, so that no request names a path."""

    def __init__(self, store: ReviewStore) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._ids: dict[str, int] = {}
        self._names: list[str] = []
        self._overlay_paths: dict[int, str | None] = {}
        self._changed_rows: list[list[Any]] = []

    def list_rows(self) -> dict[str, Any]:
        """Return all "rows", and the "generation" and "sequence" after which `list_changes` continues."""
        position = {"generation": self._store.get_generation(), "sequence": len(self._changed_rows)}
        rows = self._store.list_rows(PAGE_COLUMNS)
        with self._lock:
            return position | {"rows": [self._register_row(row) for row in rows]}

    def list_changes(self, sequence: int) -> dict[str, Any]:
        """Return the "rows" that decisions have changed since `sequence`, and the current position."""
        with self._lock:
            changes = {"rows": self._changed_rows[sequence:], "sequence": len(self._changed_rows)}
        return changes | {"generation": self._store.get_generation()}

    def record_change(self, state: PhotoState) -> None:
        """Log the rows that a decision has changed."""
        with self._lock:
            self._changed_rows += map(self._register_row, [state.row, *state.duplicate_rows])

    def encode_row(self, row: Mapping[str, Any]) -> list[Any]:
        """Return the values of `PAGE_COLUMNS` in `row`, followed by its id."""
        with self._lock:
            return self._register_row(row)

    @contextmanager
    def resolve_name(self, photo_id: int) -> Iterator[str]:
        """Yield the `file` column of a photo. Raise UnknownPhotoError also if a rerun has dropped its row."""
        if not 0 <= photo_id < len(self._names):
            raise UnknownPhotoError(f"the results have no photo with the id {photo_id}")
        name = self._names[photo_id]
        try:
            yield name
        except KeyError as error:
            if error.args != (name,):
                raise
            raise UnknownPhotoError(f"{name} is no longer in the results") from None

    def read_overlay(self, photo_id: int) -> bytes:
        """Return a photo's overlay as JPEG bytes, or raise UnknownPhotoError."""
        directory = self._store.directory
        path = Path(directory, self._overlay_paths.get(photo_id) or "").resolve()
        # A results directory may come from someone else, with links or paths that lead out of it.
        if not (path.is_relative_to(directory.resolve() / layout.OVERLAYS_DIRECTORY) and path.is_file()):
            raise UnknownPhotoError(f"the results have no overlay for the id {photo_id}")
        return path.read_bytes()

    def _register_row(self, row: Mapping[str, Any]) -> list[Any]:
        photo_id = self._ids.setdefault(row["file"], len(self._names))
        if photo_id == len(self._names):
            self._names.append(row["file"])
        self._overlay_paths[photo_id] = row.get("overlay")
        return [*map(row.get, PAGE_COLUMNS), photo_id]
