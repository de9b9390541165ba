"""Keep a copy of a user's file in previous_results/ before cupdisc replaces it."""

from __future__ import annotations

import hashlib
from pathlib import Path

from cupdisc import layout
from cupdisc.files import write_atomically


def archive_edited_mask(output_directory: Path, stem: str, contents: bytes) -> Path:
    """Copy the `contents` of the edited mask with the output `stem`, and return the copy's path."""
    return _write_copy(output_directory, f"edited_masks/{stem}", ".png", contents)


def archive_edited_table(output_directory: Path) -> Path:
    """Copy measurements.csv, and return the copy's path."""
    contents = (output_directory / layout.TABLE_FILENAME).read_bytes()
    return _write_copy(output_directory, "edited_tables/measurements", ".csv", contents)


def _write_copy(output_directory: Path, stem: str, suffix: str, contents: bytes) -> Path:
    path = output_directory / layout.ARCHIVE_DIRECTORY / f"{stem}~{hashlib.sha256(contents).hexdigest()[:8]}{suffix}"
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(contents)
    return path
