import json

import pytest
from colour_models import draw_ramp_photo, make_colour_bundle, make_convention_bundle
from monai.bundle import run
from PIL import Image
from synthetic_masks import draw_mask

from cupdisc.__main__ import main
from cupdisc.data.dataset import write_datalist
from cupdisc.photos.masks import write_mask
from cupdisc.results.table import read_table

pytestmark = pytest.mark.usefixtures("no_figures")

EXPECTED_VCDRS = {"small": 0.3, "consensus": 0.5, "large": 0.7}


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    """The same photo under the grader groups small, large and clinic."""
    directory = tmp_path_factory.mktemp("dataset")
    write_mask(directory / "label.png", draw_mask((320, 240), (110, 120), (50, 50), (25, 25)))
    groups = ("small", "large", "clinic")
    for group in groups:
        Image.fromarray(draw_ramp_photo()).save(directory / f"{group}.png")
    items = [{"image": f"{group}.png", "label": "label.png", "grader_group": group} for group in groups]
    write_datalist(directory, {"test": items})
    return directory


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return make_convention_bundle(tmp_path_factory.mktemp("models") / "graded")


def assert_conventions(output_directory, expected_conventions):
    rows = list(read_table(output_directory / "scores.csv"))
    assert [row["convention"] for row in rows] == expected_conventions
    expected_vcdrs = [EXPECTED_VCDRS[name] for name in expected_conventions]
    assert [float(row["vcdr"]) for row in rows] == pytest.approx(expected_vcdrs, abs=0.03)


@pytest.mark.parametrize(
    ("options", "expected_conventions", "expected_name"),
    [
        ([], ["consensus"] * 3, "consensus"),
        (["--convention", "large"], ["large"] * 3, "large"),
        (["--convention", "own"], ["small", "large", "consensus"], "own"),
        (["--convention", "own", "--crops"], ["small", "large", "consensus"], "own"),
    ],
)
def test_the_convention_selects_the_outlines_and_is_reported(
    dataset, bundle, tmp_path, capsys, options, expected_conventions, expected_name
):
    assert main(["evaluate", str(dataset), "--model", str(bundle), "--out", str(tmp_path), *options]) == 0
    assert_conventions(tmp_path, expected_conventions)
    assert json.loads((tmp_path / "evaluation.json").read_bytes())["convention"] == expected_name
    texts = [(tmp_path / name).read_text(encoding="utf-8") for name in ("report.html", "tables/segmentation.tex")]
    for text in (*texts, capsys.readouterr().out):
        assert f"Grading convention: {expected_name}" in text


def test_a_plain_segmenter_has_only_the_consensus(dataset, bundle, tmp_path, capsys):
    plain = make_colour_bundle(tmp_path / "plain")
    command = ["evaluate", str(dataset), "--model", str(bundle), str(plain), "--out", str(tmp_path / "report")]
    assert main([*command, "--convention", "large"]) == 1
    assert "has no convention 'large'" in capsys.readouterr().err
    assert main([*command, "--convention", "own"]) == 0
    assert "(consensus, large, small for graded; consensus for plain)" in capsys.readouterr().out


def test_evaluate_json_takes_a_convention(dataset, bundle, tmp_path):
    config_file = str(bundle / "configs" / "evaluate.json")
    run(config_file=config_file, dataset_dir=str(dataset), output_dir=str(tmp_path), convention="own")
    assert_conventions(tmp_path, ["small", "large", "consensus"])
