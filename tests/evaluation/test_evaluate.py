import json
import shutil
import subprocess
import traceback
from urllib.parse import unquote
from xml.etree import ElementTree

import numpy as np
import pytest
from colour_models import edit_config, make_colour_bundle
from monai.bundle import run
from PIL import Image

from cupdisc.__main__ import main
from cupdisc.evaluation.cases import select_items
from cupdisc.evaluation.complexity import compute_graph_complexity, compute_module_complexity
from cupdisc.evaluation.heatmaps import plot_heatmaps
from cupdisc.inference.bundles import DEFAULT_SEGMENTER, Bundle, list_shipped_bundles
from cupdisc.inference.torch_runtime import load_trained_module
from cupdisc.networks.optimodnet import OptiModNet
from cupdisc.photos.masks import read_mask, write_mask
from cupdisc.results.table import read_table

UNSAFE_NAME = "@<b>$x_1$ & 5%"


def run_evaluate(dataset, output_directory, *options):
    assert main(["evaluate", str(dataset), "--out", str(output_directory), *map(str, options)]) == 0
    return list(read_table(output_directory / "scores.csv"))


def read_report_table(output_directory, name):
    return {(row.get("camera"), row["model"]): row for row in read_table(output_directory / "tables" / f"{name}.csv")}


def get_numeric_column(rows, key):
    return np.array([float(row[key]) for row in rows])


@pytest.fixture(scope="module")
def dataset(make_dataset):
    """Test photos 0-3 have cups and diagnoses, and 4-5, of another camera, have neither."""
    canon = [{"camera": "canon", "glaucoma": int(number > 1)} for number in range(4)]
    slides = [{"camera": "slides", "has_cup": False} for _ in range(2)]
    return make_dataset(test=canon + slides, validation=[{"camera": "canon"}])


@pytest.fixture(scope="module")
def tool(dataset, tmp_path_factory):
    """Perfect masks in REFUGE's encoding, but none for photo 3."""
    directory = tmp_path_factory.mktemp("tool")
    for number in (0, 1, 2, 4, 5, 6):
        mask = read_mask(dataset / "labels" / f"{number}.png")
        Image.fromarray(np.array([255, 128, 0], np.uint8)[mask]).save(directory / f"{number}_mask.bmp")
    return directory


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return make_colour_bundle(tmp_path_factory.mktemp("models") / "colours")


@pytest.fixture(scope="module")
def report(dataset, tool, model, tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("report")
    run_evaluate(dataset, output_directory, "--model", model, model / "localiser", "--masks", f"{UNSAFE_NAME}={tool}")
    return output_directory


def test_every_photo_and_model_has_a_row(report):
    rows = list(read_table(report / "scores.csv"))
    models = ("colours", "localiser", f"'{UNSAFE_NAME}")
    assert [(row["file"], row["model"]) for row in rows] == [(f"{n}.png", name) for n in range(6) for name in models]
    assert get_numeric_column(rows[::3], "disc_dice").min() > 0.97
    assert get_numeric_column(rows[:12:3], "true_vcdr") == pytest.approx(np.array([20, 22, 24, 26]) / 60, abs=1e-5)
    assert [row["cup_dice"] for row in rows[2::3]] == ["1.0", "1.0", "1.0", "0.0", "", ""]


def test_a_miss_counts_and_cameras_are_reported_separately(report):
    scores, name = read_report_table(report, "segmentation"), f"'{UNSAFE_NAME}"
    assert [float(scores[camera, name]["disc_dice"]) for camera in ("canon", "slides", "all cameras")] == pytest.approx(
        [3 / 4, 1, 5 / 6], abs=1e-5
    )
    assert (scores["canon", name]["disc_missed"], float(scores["canon", name]["disc_hd95"])) == ("1", 250 / 4)
    agreement = read_report_table(report, "agreement")["canon", name]
    assert (agreement["photos"], agreement["missed"], agreement["bias"], agreement["icc"]) == ("3", "1", "0.0", "1.0")
    screening = read_report_table(report, "screening")
    assert (screening["canon", name]["auc"], screening["canon", "(reference masks)"]["auc"]) == ("0.5", "1.0")
    difference = float(scores["canon", name]["cup_dice"]) - float(scores["canon", "colours"]["cup_dice"])
    assert float(read_report_table(report, "comparisons")["canon", name]["cup_dice"]) == pytest.approx(
        difference, abs=1e-5
    )


def test_localiser_and_cost(report):
    localisation = read_report_table(report, "localisation")["all cameras", "localiser"]
    assert [localisation[key] for key in ("map50", "precision", "recall", "crop_holds_disc")] == ["1.0"] * 4
    cost = read_report_table(report, "costs")[None, "colours"]
    assert (cost["parameters"], float(cost["gmacs"])) == ("8", pytest.approx(6 * 160**2 / 1e9, rel=1e-4))


def test_figures_are_svg_and_latex_is_escaped(report):
    figures = sorted((report / "figures").iterdir())
    assert {"roc.svg", "bland_altman_1_canon.svg", "worst_cases_2_slides.svg"} <= {figure.name for figure in figures}
    assert all(ElementTree.parse(figure).getroot().tag.endswith("svg") for figure in figures)
    latex = (report / "tables" / "segmentation.tex").read_text(encoding="utf-8")
    assert r"@$<$b$>$\$x\_1\$ \& 5\%" in latex
    assert latex.isascii()


PROBE = """<body><pre id=state></pre><script>
function probe(page) {
  state.textContent = JSON.stringify({
    loaded: [...page.images].map(image => image.naturalWidth > 0),
    models: [...page.querySelectorAll("#agreement th[scope=row]")].map(th => encodeURIComponent(th.textContent)),
    downloads: [...page.querySelectorAll("figure.image")].map(
      figure => figure.querySelector("a[download]").href == figure.querySelector("img").src),
    sections: [...page.querySelectorAll("nav a")].map(a => page.querySelector(a.hash) && a.textContent),
    overflows: [page.documentElement, ...page.querySelectorAll(".scroll")].some(e => e.scrollWidth > e.clientWidth),
  });
}</script><iframe src=report.html width=1200 onload=probe(this.contentDocument)></iframe>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_the_page_is_self_contained_in_a_browser(report, tmp_path):
    shutil.copy(report / "report.html", tmp_path)
    (tmp_path / "probe.html").write_text(PROBE, encoding="utf-8")
    flags = ["--headless", "--no-sandbox", "--disable-background-networking", "--allow-file-access-from-files"]
    command = ["chromium", *flags, f"--user-data-dir={tmp_path}/user", "--dump-dom", (tmp_path / "probe.html").as_uri()]
    page = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    page_state = json.loads(page.partition('id="state">')[2].partition("</pre>")[0])
    assert page_state["loaded"] == [True] * len(list((report / "figures").iterdir()))
    assert [unquote(name) for name in page_state["models"]] == ["colours", UNSAFE_NAME]
    assert page_state["downloads"] == page_state["loaded"]
    assert page_state["sections"][-4:] == ["Worst cases", "Boundary errors", "Size and speed", "Other definitions"]
    assert not page_state["overflows"]


def test_without_cups_or_diagnoses_those_parts_are_absent(dataset, tool, report, tmp_path):
    output_directory = shutil.copytree(report, tmp_path / "out")
    (output_directory / "tables" / "mine.csv").touch()
    assert len(run_evaluate(dataset, output_directory, "--masks", tool, "--camera", "slides")) == 2
    assert {path.stem for path in output_directory.glob("*/*")} == {
        *("segmentation", "other_definitions", "boundary_errors_1_slides", "worst_cases_1_slides", "mine")
    }
    page = (output_directory / "report.html").read_text(encoding="utf-8")
    assert "Cup Dice" not in page
    assert "The best is bold" not in page
    assert "The best is bold" in (report / "report.html").read_text(encoding="utf-8")


def test_the_titles_of_the_worst_cases_give_the_vcdr_and_lie_inside_the_figure(dataset):
    item = select_items(dataset, ["test"])[0]
    row = item | {"file": "W" * 14 + ".png", "disc_dice": 0.9, "disc_missed": 0, "vcdr": 0.5, "true_vcdr": 0.333}
    figure = plot_heatmaps({"a model with a name of several words": [row | {"outlines": []}]}, crops=False)
    title, label = figure.axes[0].texts
    assert title.get_text().endswith("Dice 90.0\nvCDR 0.50 (0.33)")
    for text in (title, label):
        assert all(figure.bbox.contains(*corner) for corner in text.get_window_extent().corners())


@pytest.mark.usefixtures("no_figures")
class TestScores:
    def test_end_to_end_scores_are_those_of_the_masks_of_segment(self, dataset, model, tmp_path):
        photos = [str(dataset / f"{number}.png") for number in range(6)]
        assert main(["segment", *photos, "--model", str(model), "--out", str(tmp_path / "run"), "--workers", "1"]) == 0
        rows = run_evaluate(dataset, tmp_path / "out", "--model", model, "--masks", tmp_path / "run")
        for key in ("disc_dice", "cup_hd95", "vcdr"):
            assert [row[key] for row in rows[::2]] == [row[key] for row in rows[1::2]]

    @pytest.mark.parametrize("settings", [{}, {"view": "whole"}, {"crop_scale": 2.2, "image_size": 128}])
    def test_crops_are_the_same_pixels_whatever_the_network_sees(self, dataset, tool, tmp_path, settings):
        model = make_colour_bundle(tmp_path / "model", **settings)
        rows = run_evaluate(
            dataset, tmp_path / "out", "--model", model, "--masks", tool, "--crops", "--camera", "canon"
        )
        assert get_numeric_column(rows[::2], "disc_dice").min() > 0.99
        assert get_numeric_column(rows[::2], "cup_dice").min() > 0.98
        assert get_numeric_column(rows[1::2], "disc_hd95") == pytest.approx([0, 0, 0, 256 * 2**0.5], abs=1e-3)
        assert {row["pixels"] for row in rows} == {"crop_256"}

    def test_a_localiser_that_finds_nothing_fails_its_segmenter_too(self, dataset, tmp_path):
        model = make_colour_bundle(tmp_path / "model")
        edit_config(model / "localiser", threshold=0.95)
        run_evaluate(dataset, tmp_path, "--model", model, model / "localiser", "--split", "validation")
        assert read_report_table(tmp_path, "segmentation")["canon", "model"]["disc_missed"] == "1"
        localisation = read_report_table(tmp_path, "localisation")["canon", "localiser"]
        assert [localisation[key] for key in ("map50", "recall", "crop_holds_disc", "box_iou")] == ["1.0", *["0.0"] * 3]

    def test_a_tool_that_draws_only_discs_is_not_scored_on_cups(self, dataset, tmp_path):
        write_mask(tmp_path / "discs" / "6.png", read_mask(dataset / "labels" / "6.png").clip(0, 1))
        options = "--masks", tmp_path / "discs", "--split", "validation"
        assert run_evaluate(dataset, tmp_path / "out", *options)[0]["cup_missed"] == "1"
        assert run_evaluate(dataset, tmp_path / "out", *options, "--encoding", "0,1")[0]["cup_missed"] == ""

    def test_disc_and_cup_in_separate_files(self, dataset, tmp_path):
        mask = read_mask(dataset / "labels" / "6.png")
        for name, region in (("disc", mask > 0), ("cup", mask > 1)):
            Image.fromarray(region).save(tmp_path / f"6_{name}.png")
        (row,) = run_evaluate(dataset, tmp_path / "out", "--masks", tmp_path, "--split", "validation")
        assert (row["disc_dice"], row["cup_dice"]) == ("1.0", "1.0")

    @pytest.mark.parametrize("configs", [["evaluate.json"], ["train.json", "evaluate.json"]])
    def test_evaluate_json_gives_the_scores_of_the_command(self, dataset, model, report, tmp_path, configs):
        files = [str(model / "configs" / name) for name in configs]
        run(config_file=files, dataset_dir=str(dataset), output_dir=str(tmp_path))
        assert list(read_table(tmp_path / "scores.csv")) == list(read_table(report / "scores.csv"))[::3]


def test_every_bundle_has_the_same_evaluate_json_and_it_refuses_a_misspelling(dataset, model):
    configs = [directory / "configs" / "evaluate.json" for directory in list_shipped_bundles().values()]
    assert len({config.read_bytes() for config in configs if config.exists()}) == 1
    with pytest.raises(RuntimeError) as error:
        run(config_file=str(model / "configs" / "evaluate.json"), dataset_dir=str(dataset), crop=True)
    assert "did you mean 'crops'" in "".join(traceback.format_exception(error.value))


def test_bad_input_is_named(dataset, tool, model, tmp_path, capsys):
    write_mask(tmp_path / "small" / "0.png", read_mask(dataset / "labels" / "0.png")[::2, ::2])
    write_mask(tmp_path / "unpaired" / "other.png", np.zeros((4, 4), np.uint8))
    for options, message in [
        (["--masks", tmp_path / "small"], "0.png: is 100×75, but the reference"),
        (["--masks", tmp_path / "unpaired"], "holds no mask that is named after a photo"),
        (["--masks", tmp_path / "absent"], "no such file or directory"),
        (["--masks", tool, "--camera", "nikon"], "choose from canon, slides"),
        (["--masks", tool, "--split", "training"], "has no training photos"),
        (["--masks", tool, tool], "two models are called"),
        (["--model", model / "localiser", "--crops"], "cannot be scored on crops"),
    ]:
        assert main(["evaluate", str(dataset), "--out", str(tmp_path / "out"), *map(str, options)]) == 1
        assert message in capsys.readouterr().err


def test_an_exported_graph_is_counted_like_its_module():
    bundle = Bundle(DEFAULT_SEGMENTER)
    expected = compute_module_complexity(load_trained_module(bundle), bundle.config["image_size"])
    assert compute_graph_complexity(bundle.graph_path.read_bytes()) == pytest.approx(expected, rel=0.02)


def test_attention_products_are_counted():
    assert compute_module_complexity(OptiModNet(), 256) == {
        "parameters": 1_933_958,
        "gmacs": pytest.approx(3.12, abs=0.015),
    }
