import shutil
from importlib.resources import files
from pathlib import Path

import pytest
from PIL import Image

import cupdisc
from cupdisc.study.analysis import StudyOptions, build_study
from cupdisc.study.identification import KeySources


def build_graded_study(ratios):
    lines = (f"{index}.png,{ratio}\n" for index, ratio in enumerate(ratios))
    Path("grader.csv").write_text("file,grader\n" + "".join(lines), encoding="utf-8")
    return build_study([Path("results")], StudyOptions(KeySources(tables=[Path("grader.csv")]), "grader"))


def test_a_closer_convention_is_named():
    Path("photos").mkdir()
    with Image.open(files("cupdisc.commands") / "retina.jpg") as photo:
        for index in range(5):
            photo.resize((600 + 20 * index,) * 2).save(f"photos/{index}.png", compress_level=0)
    measured = cupdisc.segment_directory("photos", "results", worker_count=1)["vcdr"]
    graded = [cupdisc.segment(f"photos/{index}.png", convention="drishti").vcdr for index in range(5)]

    check = build_graded_study(graded).convention_check
    assert check.better_convention == "drishti"
    assert check.errors["drishti"] == pytest.approx(0, abs=0.02)
    assert "--convention drishti" in check.describe_outcome("consensus")
    assert build_graded_study(measured).convention_check.better_convention is None
    shutil.rmtree("photos")
    assert "--photos" in build_graded_study(graded).convention_check.skip_reason
