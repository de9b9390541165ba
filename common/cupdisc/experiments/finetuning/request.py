"""The arguments of a fine-tuning."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cupdisc.errors import InputError


@dataclass(frozen=True)
class FinetuningRequest:
    """The arguments of `cupdisc finetune`, whose help describes each."""

    source: Path
    output_directory: Path
    model: str | None = None
    convention: str | None = None
    pattern: str | None = None
    tables: Sequence[Path] = ()
    dicom: bool = False
    holdout: float | None = None
    seed: int = 0
    settings: Sequence[str] = ()
    device: str | None = None
    photos: Path | None = None
    masks: Path | None = None
    encoding: str | None = None
    drawn_on: str | None = None
    skip_disc_check: bool = False

    @property
    def gives_patients(self) -> bool:
        """Whether an option says who the patients are."""
        return self.pattern is not None or bool(self.tables) or self.dicom

    def __post_init__(self) -> None:
        if self.holdout is not None and not 0 <= self.holdout < 1:
            raise InputError(f"--holdout is a fraction from 0 to below 1, such as 0.25, not {self.holdout}")
        if self.seed < 0:
            raise InputError(f"--seed must be 0 or more, not {self.seed}")
