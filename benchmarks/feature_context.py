"""The shared inputs and the table rows of features.py."""

from __future__ import annotations

import shutil
import tempfile
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from baselines import Baseline
from inputs import LARGE, SMALL, BenchmarkInputs
from processes import CUPDISC, execute_command

from cupdisc.inference.bundles import DEFAULT_SEGMENTER, Bundle, list_shipped_bundles

INPUT_FORMATS = [(size, input_format) for size in (SMALL, LARGE) for input_format in ("JPEG", "PNG", "DICOM")]
SEGMENTERS = [name for name in list_shipped_bundles() if Bundle(name).kind == "segmenter"]
SHORT_RUN_COUNT = 6


class BenchmarkRow(NamedTuple):
    job: str
    input: str
    seconds: float
    baseline: Baseline

    def __str__(self) -> str:
        measured, lower_bound = (
            f"{1000 * seconds:,.{seconds < 0.1:d}f} ms" for seconds in (self.seconds, self.baseline.seconds)
        )
        ratio = self.seconds / self.baseline.seconds
        return f"| {self.job} | {self.input} | {measured} | {self.baseline.name}, {lower_bound} | {ratio:.1f}× |"


@dataclass(eq=False)
class BenchmarkContext:
    """The features' shared inputs, temporary directory, and target duration of a long run in `seconds`."""

    original_inputs: BenchmarkInputs
    temporary_directory: Path
    seconds: float
    label_environment: str | None

    def __post_init__(self) -> None:
        self.get_inputs = cache(
            partial(BenchmarkInputs.convert_format, self.original_inputs.photos[:3], directory=self.temporary_directory)
        )

    def get_photo_count(self, baseline: Baseline, max_count: int = 200) -> int:
        """Return the number of photos to time after the warm-up."""
        return SHORT_RUN_COUNT * max(1, round(min(self.seconds / baseline.seconds, max_count) / SHORT_RUN_COUNT))

    def make_directory(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.temporary_directory))

    def prepare_dataset(self, inputs: BenchmarkInputs, count: int, split: str) -> tuple[Path, float]:
        """Return a prepared dataset, and the CPU seconds that preparing it took."""
        source, output_directory = self.make_directory(), self.make_directory()
        inputs.write_source(count, source)
        usage = execute_command([*CUPDISC, "prepare", "folders", source, "--out", output_directory, "--split", split])
        shutil.rmtree(source)
        return output_directory, usage.cpu_seconds

    def list_cases(self) -> list[tuple[str, BenchmarkInputs]]:
        """Return each segmenter with the original photos, and the default one with every size and format."""
        format_cases = [(DEFAULT_SEGMENTER, self.get_inputs(*input_format)) for input_format in INPUT_FORMATS]
        return [(model, self.original_inputs) for model in SEGMENTERS] + format_cases
