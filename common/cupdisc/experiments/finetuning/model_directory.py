"""The directory that a fine-tuning writes: its temporary files, its record, and the finished bundle."""

from __future__ import annotations

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

import cupdisc
from cupdisc.errors import FileError
from cupdisc.files import write_atomically
from cupdisc.inference.bundles import INFERENCE_CONFIG_PATH
from cupdisc.training.run_directory import SAMPLES_FILENAME, RunDirectory, write_json

FORMAT_VERSION = 1
RECORD_PATH = Path("docs", "finetuning.json")  # `cupdisc pack` includes docs/
_WORK_DIRECTORY = ".finetuning"
_LOCK_FILENAME = ".finetuning.lock"
_RUN_FILES = (SAMPLES_FILENAME, "run.json", "tensorboard", ".lock")  # the samples show patients' photos


def read_record(bundle_directory: Path) -> dict[str, Any]:
    """Return the record of the fine-tuning that wrote a bundle; nothing for any other directory."""
    path = bundle_directory / RECORD_PATH
    if not path.is_file():
        return {}
    with suppress(ValueError, KeyError, TypeError):
        record = json.loads(path.read_bytes())
        if record["format_version"] == FORMAT_VERSION and {"fingerprint", "verdict", "summary"} <= record.keys():
            return record
    raise FileError(path, f"is not a record of format version {FORMAT_VERSION}; it is damaged, or from a newer cupdisc")


class ModelDirectory:
    """The `--out` of a fine-tuning. Until that finishes, it holds only a hidden work directory.

    Attributes:
        path: the absolute directory, which need not exist.
        source_path: for the converted source, which each start writes again.
        start_path: for the bundle that the training starts from.
        dataset_path: for the datalist of the training photos.
        run: the training's own directory.
    """

    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().resolve()
        self._work_path = self.path / _WORK_DIRECTORY
        self._training_path = self._work_path / "training"
        self._fingerprint_path = self._training_path / "fingerprint.txt"
        self.source_path = self._work_path / "source"
        self.start_path, self.dataset_path = self._training_path / "start", self._training_path / "dataset"
        self.run = RunDirectory(self._training_path / "run")

    @property
    def is_finished(self) -> bool:
        return (self.path / RECORD_PATH).is_file() and (self.path / INFERENCE_CONFIG_PATH).is_file()

    @contextmanager
    def lock_directory(self) -> Iterator[None]:
        """Lock the directory. Afterwards delete the copies of photos and masks, and all else that no resume needs.

        Raises:
            FileError: the directory is locked, or holds something other than a fine-tuning.
        """
        existed = self.path.exists()
        if existed and not self.path.is_dir():
            raise FileError(self.path, "is a file; give a new directory as --out")
        is_own = self.is_finished or self._work_path.is_dir()
        if existed and not is_own and any(not path.name.startswith(".") for path in self.path.iterdir()):
            raise FileError(self.path, "is not empty, and `cupdisc finetune` did not write it; give a new --out")
        self.path.mkdir(parents=True, exist_ok=True)
        lock_path = self.path / _LOCK_FILENAME
        try:
            lock = FileLock(lock_path).acquire(blocking=False)
        except Timeout:
            raise FileError(self.path, "another fine-tuning is writing to it") from None
        try:
            with lock:
                try:
                    shutil.rmtree(self.source_path, ignore_errors=True)
                    yield
                finally:
                    can_resume = self.run.has_progress and not self.is_finished
                    shutil.rmtree(self.source_path if can_resume else self._work_path, ignore_errors=True)
        finally:
            if not self._work_path.exists():
                with suppress(OSError):
                    lock_path.unlink(missing_ok=True)
                    if not existed:
                        self.path.rmdir()  # only if it is empty

    def has_training(self, fingerprint: str) -> bool:
        """Return whether a training of `fingerprint` was started here."""
        return self._fingerprint_path.is_file() and self._fingerprint_path.read_text("ascii") == fingerprint

    @contextmanager
    def replace_training(self, fingerprint: str) -> Iterator[None]:
        """Delete any unfinished training, and record `fingerprint` once the block has written `start_path`."""
        self._fingerprint_path.unlink(missing_ok=True)
        if self._training_path.exists():
            shutil.rmtree(self._training_path)
        yield
        with write_atomically(self._fingerprint_path) as temporary_path:
            temporary_path.write_text(fingerprint, "ascii")

    def publish_bundle(self, record: dict[str, Any]) -> None:
        """Copy the trained bundle here, with `record`. Its inference.json is last, so no partial copy is a bundle."""
        header = {"format_version": FORMAT_VERSION, "cupdisc": cupdisc.__version__}
        write_json(self.run.path / RECORD_PATH, header | record)
        paths = [path.relative_to(self.run.path) for path in self.run.path.rglob("*") if path.is_file()]
        for path in sorted(paths, key=lambda path: path == INFERENCE_CONFIG_PATH):
            if path.parts[0] not in _RUN_FILES:
                with write_atomically(self.path / path) as temporary_path:
                    shutil.copyfile(self.run.path / path, temporary_path)
