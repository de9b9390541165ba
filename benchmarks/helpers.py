"""The helpers that the benchmarks share with the tests, imported from tests/."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))

import degradations
import export_faults
import label_server

__all__ = ["degradations", "export_faults", "label_server"]
