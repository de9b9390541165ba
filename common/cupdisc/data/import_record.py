"""`imported.json`: what `prepare` last took from each source, to tell a user's edits from its own output."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from cupdisc.errors import FileError

FORMAT_VERSION = 1
RECORD_FILENAME = "imported.json"


@dataclass
class ImportRecord:
    """The common ancestor in the three-way merge of a source and a dataset. Paths are relative to the dataset.

    Attributes:
        items: the imported values of each item, by its label's path.
        digests: the `compute_mask_digest` of each imported mask, by its path.
        patient_columns: the --patient-column of each set that was given one.
    """

    items: dict[str, dict[str, Any]] = field(default_factory=dict)
    digests: dict[str, str] = field(default_factory=dict)
    patient_columns: dict[str, str] = field(default_factory=dict)


def read_import_record(dataset_directory: Path) -> ImportRecord:
    """Return a dataset's record; an empty one if it is new, or was prepared by version 0.3.0 or earlier."""
    path = dataset_directory / RECORD_FILENAME
    if not path.is_file():
        return ImportRecord()
    try:
        content = json.loads(path.read_bytes())
        if (version := content.pop("format_version")) != FORMAT_VERSION:
            raise ValueError(f"its format_version is {version!r}, and this cupdisc reads {FORMAT_VERSION}")
        return ImportRecord(**content)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise FileError(path, f"cannot be read ({error}); delete it to prepare this dataset again") from error


def write_import_record(directory: Path, record: ImportRecord) -> None:
    """Write `record` into `directory`."""
    content = {"format_version": FORMAT_VERSION} | asdict(record)
    (directory / RECORD_FILENAME).write_text(json.dumps(content, indent=1, sort_keys=True) + "\n", encoding="utf-8")
