"""Read and write run.json, which records what produced the results in a directory."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import cupdisc
from cupdisc import layout
from cupdisc.errors import FileError
from cupdisc.files import write_atomically
from cupdisc.photos.discovery import to_absolute_path

type RunRecord = dict[str, Any]

_REQUIRED_TYPES = {"format_version": int, "cupdisc_version": str, "models": dict, "settings": dict, "finished": bool}


def build_run_record(
    models: Mapping[str, Any], settings: Mapping[str, Any], input_directory: Path, output_directory: Path
) -> RunRecord:
    """Return the record of an unfinished run, with the JSON types that `read_run_record` would return.

    Args:
        models: The identities of the "segmenter" and the "localiser"; None where the run has no such model.
        settings: The options that affect the results.
        input_directory: The directory that the table's `file` column is relative to.
        output_directory: The results directory.
    """
    record = {
        "format_version": layout.FORMAT_VERSION,
        "cupdisc_version": cupdisc.__version__,
        "models": models,
        "settings": settings,
        "input_folder": str(input_directory),
        "finished": False,
    }
    with suppress(ValueError):  # there is no relative path between drives
        record["relative_input_folder"] = Path(os.path.relpath(input_directory, output_directory)).as_posix()
    return json.loads(json.dumps(record))


def find_input_directory(output_directory: Path, record: RunRecord) -> Path:
    """Return the directory of a run's inputs, also if it was moved together with `output_directory`."""
    directory = Path(record.get("input_folder", ""))
    if not directory.is_dir() and "relative_input_folder" in record:
        moved_directory = to_absolute_path(output_directory / record["relative_input_folder"])
        return moved_directory if moved_directory.is_dir() else directory
    return directory


def write_run_record(output_directory: Path, record: RunRecord) -> None:
    """Replace the run.json of `output_directory` atomically."""
    with write_atomically(output_directory / layout.RUN_FILENAME) as temporary_path:
        temporary_path.write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")


def read_run_record(output_directory: Path) -> RunRecord | None:
    """Return the contents of the run.json of `output_directory`, or None if it has none.

    Raises:
        FileError: The file is not a run record, or has another format version.
    """
    path = output_directory / layout.RUN_FILENAME
    if not path.exists():
        return None
    try:
        record = json.loads(path.read_bytes())
        if record["format_version"] not in range(1, layout.FORMAT_VERSION + 1):
            raise FileError(
                output_directory,
                f"cupdisc {record['cupdisc_version']} wrote it in format version {record['format_version']}, "
                f"but this release reads up to version {layout.FORMAT_VERSION}; "
                "upgrade cupdisc or choose another --out",
            )
        if all(isinstance(record[key], expected_type) for key, expected_type in _REQUIRED_TYPES.items()):
            return record
    except json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError:
        pass
    raise FileError(path, "is not a run record that cupdisc wrote; choose another --out")


def get_convention(record: RunRecord | None) -> str | None:
    """Return the grading convention of a run; None for no run, for `cupdisc measure`, and before 0.3.0."""
    return record["settings"].get("convention") if record else None
