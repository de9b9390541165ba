"""Resuming a run that cupdisc 0.2.3 wrote with `COMMAND`, on synthetic photos and with a tiny network."""

import os
import shutil
import zipfile
from pathlib import Path

import colour_models
import pytest

from cupdisc.__main__ import main
from cupdisc.data.dataset import load_split
from cupdisc.experiments.trials import Trial
from cupdisc.inference.pipeline import Pipeline
from cupdisc.photos.masks import read_mask, write_mask
from cupdisc.results.table import read_table

pytestmark = pytest.mark.usefixtures("no_figures")

COMMAND = (
    "cross-validate dataset --model student=optimodnet+tiny.json+seed=3 --teacher cross_camera_unet+unet+tiny.json "
    "--unlabelled clinic --by-camera --out run"
)


class UnexpectedWorkError(Exception):
    """A training or a prediction was started."""


@pytest.fixture(autouse=True)
def old_rows(tmp_path, monkeypatch):
    """Extracts the run into the working directory, and returns the rows of its scores.csv."""
    with zipfile.ZipFile(Path(__file__).with_name("fixtures") / "cross_validation_0_2_3.zip") as archive:
        archive.extractall(tmp_path)
    monkeypatch.chdir(tmp_path)
    return list(read_table(Path("run/scores.csv")))


@pytest.fixture
def forbid_work(monkeypatch):
    def raise_error(*arguments, **options):
        raise UnexpectedWorkError

    monkeypatch.setattr(Trial, "start_training", raise_error)
    monkeypatch.setattr(Pipeline, "segment", raise_error)


def read_rows(columns):
    return [{column: row[column] for column in columns} for row in read_table(Path("run/scores.csv"))]


@pytest.mark.parametrize("options", [[], ["--convention", "own"]])
def test_the_report_is_rebuilt_without_training_labelling_or_scoring(old_rows, forbid_work, options):
    Path("run/scores.csv").unlink()
    for bundle in Path("run/runs").glob("student*/*/bundle"):
        shutil.rmtree(bundle)
    assert main([*COMMAND.split(), *options]) == 0
    assert read_rows(old_rows[0]) == old_rows
    assert read_rows(["convention"]) == [{"convention": "consensus"}] * 12


def test_other_settings_are_not_given_the_old_scores(forbid_work):
    with pytest.raises(UnexpectedWorkError):
        main(COMMAND.replace("seed=3", "seed=4").split())


def test_a_corrected_mask_is_not_given_the_old_scores(forbid_work):
    write_mask("dataset/labels/1.png", read_mask("dataset/labels/2.png"))
    with pytest.raises(UnexpectedWorkError):
        main(COMMAND.split())


def test_a_trained_fold_without_scores_is_scored_with_its_old_weights_and_labels(old_rows, monkeypatch, capsys):
    monkeypatch.setenv("PYTHONPATH", str(Path(colour_models.__file__).parent), prepend=os.pathsep)
    (directory,) = Path("run/runs").glob("student*/without_a*")
    (directory / "scores.json").unlink()
    weights_path = directory / "bundle" / "models" / "model.pt"
    modification_time = weights_path.stat().st_mtime_ns
    assert main(COMMAND.split()) == 0
    assert weights_path.stat().st_mtime_ns == modification_time
    assert sum(item.get("model_labelled", False) for item in load_split(directory, "training")) == 2
    assert capsys.readouterr().out.count("Scored ") == 1
    assert read_rows(old_rows[0]) == old_rows
