"""A finished results directory that threads share, and that is locked only while one of them uses it."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from cupdisc import layout
from cupdisc.batch.open_directory import OpenDirectory, open_directory
from cupdisc.batch.outputs import OutputWriter
from cupdisc.batch.photo_source import PhotoSource
from cupdisc.batch.records import get_file_signature
from cupdisc.errors import FileError
from cupdisc.results.directory import lock_for_review
from cupdisc.results.run_record import RunRecord, read_run_record, write_run_record


class SharedDirectory:
    """The results directory at `path`, whose photos are in `photo_directory` if they have moved.

    Attributes:
        lock: A thread holds it while it uses the databases.
        run_record: The contents of run.json. It and the attributes below are reloaded after a run.
        photos: The rows' photos.
        writer: Writes outputs with the last run's settings.
        row_count: The table's; known once the directory has been opened.
    """

    run_record: RunRecord
    row_count: int
    _generation: str

    def __init__(self, path: Path, photo_directory: str | Path | None) -> None:
        self.lock = threading.RLock()
        self._path, self._photo_directory = path, photo_directory
        self._resources, self._user_count = ExitStack(), 0
        self._open_directory: OpenDirectory
        self._load_run_record()

    def get_generation(self) -> str:
        """Return a string that changes whenever a run rewrites the directory."""
        return get_file_signature(self._path / layout.RUN_FILENAME)

    def upgrade_format(self) -> None:
        """Keep earlier releases, which would ignore the decisions, out of the open directory."""
        if self.run_record["format_version"] != layout.FORMAT_VERSION:
            upgraded_record = self.run_record | {"format_version": layout.FORMAT_VERSION}
            write_run_record(self._path, upgraded_record)
            self.run_record = upgraded_record

    @contextmanager
    def open_exclusively(self) -> Iterator[OpenDirectory]:
        """Do as `keep_open`, and hold `lock` throughout."""
        with self.lock, self.keep_open() as opened:
            yield opened

    @contextmanager
    def keep_open(self) -> Iterator[OpenDirectory]:
        """Keep the directory open, and locked against other processes.

        Raises:
            DirectoryBusyError: A run is writing to it.
            FileError: Its last run did not finish.
        """
        with self.lock:
            if not self._user_count:
                self._open_databases()
            self._user_count += 1
        try:
            yield self._open_directory
        finally:
            with self.lock:
                self._user_count -= 1
                if not self._user_count:
                    self._resources.close()

    def _open_databases(self) -> None:
        with ExitStack() as resources:
            resources.enter_context(lock_for_review(self._path))
            if self.get_generation() != self._generation:
                self._load_run_record()
            if not self.run_record["finished"]:
                raise FileError(self._path, "its last run did not finish; run that command again first")
            opened = resources.enter_context(open_directory(self._path, self.photos.input_directory))
            self.row_count = self.row_count or opened.journal.count_listed_files()
            self._open_directory, self._resources = opened, resources.pop_all()

    def _load_run_record(self) -> None:
        generation, run_record = self.get_generation(), read_run_record(self._path)
        if run_record is None:
            raise FileError(self._path, f"has no {layout.RUN_FILENAME}, so it is not a results directory")
        self.photos = PhotoSource(self._path, run_record, self._photo_directory)
        self.writer = OutputWriter(self._path, run_record["settings"].get("mm_per_pixel"), self.photos.is_input)
        self.run_record, self.row_count = run_record, 0
        self._generation = generation
