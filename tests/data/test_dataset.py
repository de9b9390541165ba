import json

import pytest

from cupdisc.data.dataset import load_split, read_datalist, write_datalist
from cupdisc.errors import InputError

ITEM = {"image": "a.jpg", "label": "a.png", "patient": "p"}


def test_a_dataset_can_be_moved_and_may_point_outside(tmp_path):
    first, outside = tmp_path / "first", tmp_path / "outside.png"
    write_datalist(first, {"test": [{"image": first / "é.jpg", "label": outside}]})
    (first / "é.jpg").touch()
    outside.touch()
    moved = first.rename(tmp_path / "moved")
    assert load_split(moved, "test") == [
        {"image": str(moved / "é.jpg"), "label": str(outside), "grader_group": "unnamed"}
    ]
    assert load_split(moved, "training") == []


@pytest.mark.parametrize(
    ("datalist", "cause"),
    [
        ([], "must be an object"),
        ({"format_version": 3, "training": []}, "format_version is 3"),
        ({"training": ITEM}, "must be a list"),
        ({"training": [{"image": "a.jpg"}]}, "item 1 of training must have an image and a label"),
        ({"training": [ITEM | {"has_cup": "false"}]}, 'has_cup "false"'),
        ({"training": [ITEM | {"grader_labels": ["a.png"]}]}, "not an object of grader: path"),
        ({"training": [ITEM | {"fovea": [1]}]}, r"fovea \[1\], not"),
        ({"training": [ITEM], "validation": [ITEM]}, "patient p is in both"),
        ({"training": [ITEM]}, r"a\.jpg, which is missing"),
    ],
)
def test_a_malformed_datalist_is_refused(tmp_path, datalist, cause):
    (tmp_path / "dataset.json").write_text(json.dumps(datalist), encoding="utf-8-sig")
    with pytest.raises(InputError, match=rf"dataset\.json.*{cause}"):
        load_split(tmp_path, "training")


@pytest.mark.parametrize(
    ("metadata", "expected_group"),
    [
        ({"source": "refuge", "camera": "refuge_zeiss", "image": "images/refuge/g0001.jpg"}, "refuge"),
        ({"source": "second", "camera": "second_canon", "image": "images/second/V0001.jpg"}, "refuge"),
        ({"source": "india", "camera": "india", "image": "images/india/drishtiGS_002.png"}, "drishti"),
        ({"source": "ORIGA-light", "camera": "ORIGA-light"}, "origa"),
        ({"source": "clinic", "camera": "clinic_canon"}, "clinic"),
        ({"camera": "refuge_canon"}, "refuge"),
        ({"source": "g1020", "model_labelled": True}, "model_labelled"),
        ({"source": "refuge", "grader_group": "residents"}, "residents"),
    ],
)
def test_an_item_without_a_grader_group_gets_one_when_read(tmp_path, metadata, expected_group):
    (tmp_path / "dataset.json").write_text(json.dumps({"format_version": 1, "training": [ITEM | metadata]}))
    assert read_datalist(tmp_path)["training"] == [ITEM | metadata | {"grader_group": expected_group}]


def test_a_directory_without_a_datalist_points_to_prepare(tmp_path):
    with pytest.raises(InputError, match="cupdisc prepare"):
        load_split(tmp_path, "training")
