"""Does `cupdisc study` handle 200,000 rows in under 30 s and 1 GB?

    python benchmarks/study.py [--rows 200000]

The results are synthetic, with every column filled: both eyes at two visits, and a repeat photo for one eye in four.
The command joins a clinical table by patient, eye and visit and a grader's ratios by file, compares groups,
calibrates, and writes every output but the eye pages. The exit status is 1 if a limit is exceeded or a row is lost.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from processes import CORES, CUPDISC, Command, execute_command

from cupdisc import layout
from cupdisc.results.measurements import MEASUREMENT_COLUMNS
from cupdisc.results.run_record import build_run_record, write_run_record
from cupdisc.study.results_table import NUMERIC_COLUMNS

ROW_COUNT = 200_000
MAX_SECONDS, MAX_BYTES = 30, 1e9
PHOTO_NAMES = ("OD_1_a", "OD_1_b", "OS_1_a", "OD_2_a", "OS_2_a")  # of one patient


def write_inputs(directory: Path, row_count: int) -> None:
    """Write results/, clinical.csv and grader.csv under `directory`."""
    generator, indices = np.random.default_rng(0), np.arange(row_count)
    patients = indices // len(PHOTO_NAMES)
    names = pd.Series(np.resize(PHOTO_NAMES, row_count))
    files = pd.Series(patients).map("{:06}_".format) + names + ".jpg"
    vcdr = (generator.normal(0.45, 0.1, patients[-1] + 1)[patients] + generator.normal(0, 0.02, row_count)).clip(
        0.1, 0.9
    )
    columns = {
        column: generator.uniform(0, 400, row_count).round(1)
        if column.endswith(("_px", "_x", "_y", "_deg"))
        else generator.integers(5000, 60000, row_count)
        if column.endswith("_px2")
        else generator.uniform(0, 2, row_count).round(4)
        for column in NUMERIC_COLUMNS
    }
    columns |= {
        "file": files,
        "photo": files,
        "status": generator.choice(["ok", "review", "corrected"], row_count, p=[0.94, 0.05, 0.01]),
        "vcdr": vcdr.round(4),
        "eye": names.str[:2].map({"OD": "right", "OS": "left"}),
        "follows_isnt": vcdr < 0.5,
        "rotation_deg": 0,
        "mm_per_pixel": 0.0065,
        "mask": "masks/" + files + ".png",
        "overlay": "overlays/" + files + ".jpg",
        "content_hash": [generator.bytes(32).hex() for _ in indices],
    }
    results_directory = directory / "results"
    record = build_run_record({"segmenter": None, "localiser": None}, {}, directory / "photos", results_directory)
    write_run_record(results_directory, record | {"finished": True})
    pd.DataFrame(columns).reindex(columns=MEASUREMENT_COLUMNS).to_csv(
        results_directory / layout.TABLE_FILENAME, index=False
    )
    clinical = {
        "patient": patients,
        "eye": names.str[:2],
        "visit": names.str[3],
        "age": 40 + patients % 50,
        "diagnosis": np.array(["normal", "suspect", "glaucoma"])[patients % 3],
        "iop": generator.normal(16, 3, row_count).round(1),
    }
    pd.DataFrame(clinical).drop_duplicates(["patient", "eye", "visit"]).to_csv(directory / "clinical.csv", index=False)
    graded = (vcdr - 0.05 + generator.normal(0, 0.04, row_count)).clip(0, 1).round(2)
    pd.DataFrame({"file": files, "grader": graded})[::10].to_csv(directory / "grader.csv", index=False)


def build_command(directory: Path) -> Command:
    """Return the command that studies the inputs in `directory`."""
    return [
        *(*CUPDISC, "study", directory / "results", "--out", directory / "study"),
        *("--pattern", "{patient}_{eye}_{visit}_*", "--group", "diagnosis", "--reference", "grader"),
        *("--table", directory / "clinical.csv", "--table", directory / "grader.csv"),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=ROW_COUNT)
    row_count = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        write_inputs(directory, row_count)
        usage = execute_command(build_command(directory), min(2, len(CORES)), monitor_memory=True)
        written_count = pd.read_csv(directory / "study" / "photos.csv", usecols=["vcdr_calibrated"]).count().item()
    print("| Rows | Seconds | CPU seconds | Peak memory, MB |\n|---|---|---|---|")
    print(f"| {written_count:,} | {usage.wall_seconds:.1f} | {usage.cpu_seconds:.1f} | {usage.peak_bytes / 1e6:.0f} |")
    return int(usage.wall_seconds > MAX_SECONDS or usage.peak_bytes > MAX_BYTES or written_count != row_count)


if __name__ == "__main__":
    sys.exit(main())
