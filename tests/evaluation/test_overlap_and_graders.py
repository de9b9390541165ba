import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from colour_models import make_colour_bundle
from synthetic_masks import draw_mask, draw_photo

from cupdisc.data.dataset import load_split, write_datalist
from cupdisc.data.training_record import RECORD_PATH, read_training_record, write_training_record
from cupdisc.evaluation.estimates import estimate_mean, run_paired_test
from cupdisc.evaluation.evaluate import evaluate_models
from cupdisc.inference.bundles import DEFAULT_SEGMENTER, find_bundle
from cupdisc.photos.masks import read_mask, write_mask
from cupdisc.results.table import read_table
from cupdisc.training.fingerprints import compute_data_fingerprint

pytestmark = pytest.mark.usefixtures("no_figures")


@pytest.fixture
def dataset(make_dataset):
    """Test photo 2 is a recompressed copy of training photo 0, and 3 has the patient of training photo 1."""
    directory = make_dataset(
        training=[{"patient": name, "camera": "canon"} for name in "ab"],
        test=[{"patient": "c"}, {"patient": "b"}, {"patient": "d"}],
    )
    for index in range(5):
        source_index = 0 if index == 2 else index
        photo = draw_photo(read_mask(directory / "labels" / f"{source_index}.png"), seed=source_index)
        photo.save(directory / f"{index}.png", "JPEG", quality=80 if index == 2 else 95)
    return directory


def get_overlaps(dataset, model, output_directory, **options):
    evaluate_models(dataset, output_directory, [str(model)], crops=True, **options)
    return [row["trained_on"] for row in read_table(output_directory / "scores.csv")]


def test_the_report_says_which_photos_a_bundle_learnt_from(dataset, tmp_path):
    model = make_colour_bundle(tmp_path / "model")
    assert get_overlaps(dataset, model, tmp_path) == ["unknown"] * 3
    assert "no complete list of the training photos of model" in (tmp_path / "report.html").read_text("utf-8")
    write_training_record(model, load_split(dataset, "training"))
    assert get_overlaps(dataset, model, tmp_path) == ["photo", "patient", "no"]
    for name in ("report.html", "tables/segmentation.tex", "evaluation.json"):
        assert "model learnt from 1 of these 3 photos, and from other" in (tmp_path / name).read_text("utf-8")


def test_a_run_of_0_3_0_is_recognised_by_its_data_fingerprint(dataset, tmp_path):
    model = make_colour_bundle(tmp_path / "model")
    recipe = {"data": compute_data_fingerprint(load_split(dataset, "training"))}
    (model / "run.json").write_text(json.dumps({"cupdisc": "0.3.0", "recipe": recipe}))
    assert get_overlaps(dataset, model, tmp_path, split="training") == ["photo"] * 2


def test_a_fine_tuned_bundle_inherits_the_photos_of_its_starting_weights(dataset, tmp_path):
    first, second = load_split(dataset, "training")
    write_training_record(tmp_path / "first", [first])
    write_training_record(tmp_path / "second", [], [second], tmp_path / "first")
    record = read_training_record(tmp_path / "second")
    assert (record.find_items([first, second, load_split(dataset, "test")[2]]), record.is_complete) == ({0, 1}, True)
    write_training_record(tmp_path / "third", [first], [], tmp_path / "without a record")
    assert not read_training_record(tmp_path / "third").is_complete


def test_an_earlier_copy_of_the_shipped_weights_has_the_shipped_record(tmp_path):
    copy = shutil.copytree(find_bundle(DEFAULT_SEGMENTER), tmp_path / "copy")
    (copy / RECORD_PATH).unlink()
    assert len(read_training_record(copy).hashes) > 2900


def test_the_publishers_photos_are_found_in_the_shipped_record(real_data):
    paths = ["published/ORIGA/Images/001.jpg", "published/G1020/Images/image_1.jpg", "refuge/test/images/T0001.jpg"]
    items = [{"image": next(real_data.glob(path.replace(".jpg", ".*[gp]")))} for path in paths]
    assert read_training_record(find_bundle(DEFAULT_SEGMENTER)).find_items(items) == {0, 1}


def test_graders_are_compared_with_each_other_and_with_the_model(tmp_path):
    cup_heights = {"ann": (10, 12, 10), "bo": (16, 15, None), "tool": (13, 12, 10)}
    items = []
    for index in range(3):
        paths = {name: tmp_path / name / f"{index}.png" for name in cup_heights}
        for name, heights in cup_heights.items():
            write_mask(paths[name], draw_mask(cup=heights[index] and (16, heights[index])))
        draw_photo(draw_mask()).save(tmp_path / f"{index}.jpg")
        grader_labels = {name: paths[name] for name in ("ann", "bo")}
        items.append({"image": tmp_path / f"{index}.jpg", "label": paths["ann"], "grader_labels": grader_labels})
    write_datalist(tmp_path, {"test": items})
    evaluate_models(tmp_path, tmp_path / "out", masks=[str(tmp_path / "tool")])
    records = list(read_table(tmp_path / "out" / "tables" / "graders.csv"))
    assert [record["model"] for record in records] == ["bo against ann", "tool against ann", "tool against bo"]
    assert [float(record["bias"]) for record in records] == pytest.approx([4.5 / 30, 1 / 30, -3 / 30], abs=1e-5)
    assert [(record["photos"], record["disc_dice"]) for record in records] == [("3", "1.0")] * 3
    assert len(list(read_table(tmp_path / "out" / "tables" / "grader_scores.csv"))) == 9


def test_repeating_each_patients_photo_does_not_narrow_the_interval():
    values = np.random.default_rng(0).normal(0.15, 1, 60)
    single, repeated = (
        [
            {"file": f"{index}_{copy}", "patient": index, "score": value}
            for index, value in enumerate(values)
            for copy in range(copy_count)
        ]
        for copy_count in (1, 9)
    )
    assert estimate_mean(repeated, "score") == pytest.approx(estimate_mean(single, "score"), abs=0.04)
    baseline = [row | {"score": 0} for row in repeated]
    assert run_paired_test(repeated, baseline, "score", 0.05)["score_p"] == pytest.approx(
        run_paired_test(single, baseline, "score", 0.05)["score_p"], abs=0.03
    )


def test_the_default_model_is_scored_without_importing_torch(dataset, tmp_path):
    script = (
        "import sys; from pathlib import Path; from cupdisc.evaluation import evaluate, report\n"
        "report.draw_figures = lambda evaluation: []\n"
        f"evaluate.evaluate_models(*map(Path, sys.argv[1:]), [{DEFAULT_SEGMENTER!r}], device='cpu')\n"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, dataset, tmp_path], check=True)
