"""The installed `cupdisc` command in an environment without the [monai] extra. Run with `tox -e plain`."""

import csv
import shutil
import subprocess
import sys
import sysconfig
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path

import nibabel
import numpy as np
import pytest

import cupdisc
from cupdisc.extras import MONAI_EXTRA_MODULES
from cupdisc.inference.bundles import DEFAULT_SEGMENTER
from cupdisc.photos.masks import read_mask

pytestmark = pytest.mark.plain

MAX_ENVIRONMENT_BYTES = 900e6
RETINA_PATH = files("cupdisc.commands") / "retina.jpg"


def run_cupdisc(directory, *arguments, expected_status=0):
    executable = shutil.which("cupdisc", path=sysconfig.get_path("scripts"))
    process = subprocess.run([executable, *arguments], cwd=directory, capture_output=True, text=True)
    assert process.returncode == expected_status, process.stdout + process.stderr
    return process


def read_only_row(results_directory):
    with (results_directory / "measurements.csv").open(encoding="utf-8-sig", newline="") as file:
        (row,) = csv.DictReader(file)
    return row


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """A working directory with the demo's results, its photo in photos/, and a dataset of that photo and its mask."""
    directory = tmp_path_factory.mktemp("plain")
    (directory / "photos").mkdir()
    shutil.copy(RETINA_PATH, directory / "photos")
    run_cupdisc(directory, "demo")
    run_cupdisc(
        directory,
        "prepare",
        "folders",
        "photos",
        "--masks",
        "cupdisc-demo/masks",
        "--split",
        "test",
        "--out",
        "dataset",
    )
    return directory


def test_the_environment_has_the_wheel_without_the_extra_and_is_small():
    assert Path(cupdisc.__file__).is_relative_to(sys.prefix)
    assert [name for name in MONAI_EXTRA_MODULES if find_spec(name)] == []
    assert sum(path.lstat().st_size for path in Path(sys.prefix).rglob("*")) < MAX_ENVIRONMENT_BYTES


def test_demo_segment_and_measure_agree(directory):
    demo_row = read_only_row(directory / "cupdisc-demo")
    assert 0 < float(demo_row["vcdr"]) < 1
    run_cupdisc(directory, "segment", "photos", "--out", "segmented")
    assert read_only_row(directory / "segmented")["vcdr"] == demo_row["vcdr"]

    mask = read_mask(directory / "cupdisc-demo" / demo_row["mask"])
    nibabel.save(nibabel.Nifti1Image(mask.T, np.eye(4)), directory / "slicer.nii.gz")
    run_cupdisc(directory, "measure", "slicer.nii.gz", "--out", "measured")
    assert float(read_only_row(directory / "measured")["vcdr"]) == pytest.approx(float(demo_row["vcdr"]), abs=0.02)


def test_a_study_writes_its_report(directory):
    run_cupdisc(directory, "study", "cupdisc-demo", "--out", "study")
    assert (directory / "study" / "report.html").is_file() and any((directory / "study").rglob("*.svg"))


def test_a_bundle_with_an_onnx_export_is_packed(directory):
    run_cupdisc(directory, "pack", DEFAULT_SEGMENTER, "--out", "zips")
    assert (directory / "zips" / f"{DEFAULT_SEGMENTER}.zip").is_file()


@pytest.mark.parametrize(
    "command",
    [
        "segment photos --model optimodnet --out output",
        "segment photos --device cuda --out output",
        f"evaluate dataset --model {DEFAULT_SEGMENTER} --out output",
        f"cross-validate dataset --model {DEFAULT_SEGMENTER} --out output",
        "ablate optimodnet dataset --out output",
        "finetune photos --out output",
        "label photos --workspace output",
        "pack optimodnet --out output",
    ],
)
def test_a_command_that_needs_the_extra_says_so_in_one_line(command, directory, tmp_path):
    arguments = [tmp_path / "output" if word == "output" else word for word in command.split()]
    (line,) = run_cupdisc(directory, *arguments, expected_status=1).stderr.splitlines()
    assert 'pip install ".[monai]"' in line
