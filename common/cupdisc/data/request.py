"""The arguments of `cupdisc prepare`, and their validation."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cupdisc.data.encodings import parse_encoding
from cupdisc.data.formats import DATASET_FORMATS
from cupdisc.data.pairing import infer_dataset_name
from cupdisc.errors import FileError, InputError


@dataclass(frozen=True)
class PreparationRequest:
    """The arguments of `cupdisc prepare`, whose help describes each."""

    format: str
    source: Path
    output_directory: Path
    masks: Path | None = None
    labels: Sequence[Path] = ()
    name: str | None = None
    encoding: str | None = None
    drawn_on: str | None = None
    split: str | None = None
    validation: float | None = None
    seed: int | None = None
    grader_group: str | None = None
    patient_column: str | None = None
    cohort: str | None = None
    prefer: str | None = None
    skip_disc_check: bool = False

    @property
    def set_name(self) -> str:
        """The name of the set in the dataset."""
        is_published = DATASET_FORMATS[self.format].is_published
        return self.name or (self.format if is_published else infer_dataset_name(self.source))

    def validate_arguments(self) -> None:
        """Raise an `InputError` for the first invalid argument."""
        if not re.fullmatch(r'[^<>:"/\\|?*.][^<>:"/\\|?*]*', self.set_name):
            raise InputError(
                f"{self.set_name!r} cannot name a set, since it is also a directory name; give another --name"
            )
        if self.validation is not None and not 0 <= self.validation < 1:
            raise InputError(f"--validation is a fraction from 0 to below 1, such as 0.2, not {self.validation}")
        names = {"--grader-group": self.grader_group, "--cohort": self.cohort, "--patient-column": self.patient_column}
        for option, value in names.items():
            if value is not None and not value.strip():
                raise InputError(f"{option} must not be empty")
        if self.encoding:
            parse_encoding(self.encoding)
        output_path = self.output_directory.resolve()
        for directory in filter(None, (self.source, self.masks)):
            if not directory.is_dir() and not (directory == self.masks and directory.is_file()):
                raise FileError(directory, "is not a directory")
            input_path = directory.resolve()
            subdirectories = [output_path / part for part in ("images", "labels", "graders")]
            if input_path == output_path or any(map(input_path.is_relative_to, subdirectories)):
                raise FileError(
                    self.output_directory,
                    f"the dataset's files would mix with those of {directory}; give another --out",
                )
