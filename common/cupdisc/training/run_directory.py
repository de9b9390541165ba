"""The directory that a run works in: its record and its lock."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

import cupdisc
from cupdisc.errors import InputError
from cupdisc.files import write_atomically
from cupdisc.inference.bundles import CHECKPOINT_PATH, LOCALISER_SUBDIRECTORY, WEIGHTS_PATH

FORMAT_VERSION = 2
LEGACY_FORMAT_VERSION = 1
"""That of version 0.2.3, whose recipe has the old component names and whose checkpoint has no scheduler."""
BUNDLE_SUBDIRECTORIES = ("configs", "models", "docs", "scripts", LOCALISER_SUBDIRECTORY)
SAMPLES_FILENAME = "samples.jpg"
_RECORD_FILENAME = "run.json"
_OUTPUT_NAMES = (*BUNDLE_SUBDIRECTORIES, "LICENSE", _RECORD_FILENAME, CHECKPOINT_PATH, SAMPLES_FILENAME)


def write_json(path: Path, content: Any) -> None:
    """Write `content` to `path` as indented JSON, atomically."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")


class RunDirectory:
    """A run's own directory, whose run.json records its recipe and, once it has finished, its scores.

    Args:
        path: the directory, which need not exist.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser().resolve()
        self.checkpoint_path, self.weights_path = self.path / CHECKPOINT_PATH, self.path / WEIGHTS_PATH
        self._record_path = self.path / _RECORD_FILENAME

    def read_record(self) -> dict[str, Any]:
        """Return the content of run.json; nothing if it is absent or is another program's."""
        try:
            record = json.loads(self._record_path.read_bytes())
        except FileNotFoundError, NotADirectoryError, ValueError:
            return {}
        return record if isinstance(record, dict) and "cupdisc" in record else {}

    @property
    def is_finished(self) -> bool:
        return "scores" in self.read_record() and self.weights_path.exists()

    @property
    def has_progress(self) -> bool:
        """Whether the directory has a checkpoint or weights, which another run must not overwrite."""
        return self.checkpoint_path.exists() or self.weights_path.exists()

    def _check_available(self, recipe: dict[str, Any]) -> None:
        record = self.read_record()
        if record and record.get("format_version") not in (FORMAT_VERSION, LEGACY_FORMAT_VERSION):
            raise InputError(
                f"{self._record_path} was written by cupdisc {record['cupdisc']}; give another --output_dir"
            )
        if (recorded := record.get("recipe")) is None:
            if existing := [name for name in _OUTPUT_NAMES if (self.path / name).exists()]:
                raise InputError(
                    f"{self.path} already holds {', '.join(existing)}; give a new directory as --output_dir"
                )
        elif self.has_progress and recorded != recipe:
            names = [name for name in recorded | recipe if recorded.get(name) != recipe.get(name)]
            raise RunConflictError(self.path, names)

    @contextmanager
    def lock_directory(self, recipe: dict[str, Any]) -> Iterator[None]:
        """Lock the directory, record the run's `recipe`, and delete the temporary files that a kill left.

        Raises:
            InputError: the directory is locked or read-only, or has another run's progress or unrelated files.
        """
        self._check_available(recipe)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = FileLock(self.path / ".lock").acquire(blocking=False)
        except Timeout:
            raise InputError(f"another run is training in {self.path}") from None
        except OSError as error:
            raise InputError(f"cannot write to {self.path} ({error.strerror}); give another --output_dir") from None
        with lock:
            for subdirectory in (".", *BUNDLE_SUBDIRECTORIES):
                for temporary_path in filter(Path.is_file, (self.path / subdirectory).glob(".partial-*")):
                    temporary_path.unlink()
            if not self.has_progress:
                record = {"format_version": FORMAT_VERSION, "cupdisc": cupdisc.__version__, "recipe": recipe}
                write_json(self._record_path, record)
            yield

    def record_scores(self, scores: dict[str, float], history: list[dict[str, float]]) -> None:
        """Mark the run as finished, with the `scores` of its weights and the `history` of all saved epochs."""
        write_json(self._record_path, self.read_record() | {"scores": scores, "history": history})


class RunConflictError(InputError):
    """A directory has the progress of a run with another recipe.

    Attributes:
        directory: the run's directory.
        names: the top-level ids and fingerprints that differ.
    """

    def __init__(self, directory: Path, names: list[str]) -> None:
        super().__init__(directory, names)
        self.directory, self.names = directory, names

    def __str__(self) -> str:
        return f"{self.directory} holds a run that differs in {', '.join(self.names)}; give another --output_dir"
