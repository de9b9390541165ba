import csv

import numpy as np
import pytest
from bundle_routes import run_bundle
from PIL import Image
from skimage.data import retina
from training_runs import FAST_TRAINING_OVERRIDES, copy_configs, read_run_record, train_bundle

import cupdisc
from cupdisc.inference.bundles import DEFAULT_LANDMARK_MODEL, DEFAULT_SEGMENTER, LANDMARKS_SUBDIRECTORY, find_bundle
from cupdisc.inference.pipeline import Pipeline


def test_a_trained_landmark_model_replaces_the_shipped_one_inside_a_segmenter(dataset, tmp_path):
    segmenter = copy_configs(DEFAULT_SEGMENTER, tmp_path)
    (segmenter / "models").symlink_to(find_bundle(DEFAULT_SEGMENTER) / "models")
    output_directory = segmenter / LANDMARKS_SUBDIRECTORY
    train_bundle(
        copy_configs(DEFAULT_LANDMARK_MODEL, tmp_path), dataset, output_directory, "", **FAST_TRAINING_OVERRIDES
    )
    assert "fovea_accuracy" in str(read_run_record(output_directory))
    pipeline = Pipeline(segmenter).load()
    assert pipeline.finder.landmark_model.bundle.directory == output_directory
    assert pipeline.identity["localiser"] != Pipeline().identity["localiser"]


def test_bundle_run_writes_the_landmarks_that_the_pipeline_gives(tmp_path):
    (photos := tmp_path / "photos").mkdir()
    Image.fromarray(retina()).reduce(2).save(photos / "eye.png")
    Image.fromarray(np.zeros((64, 64, 3), np.uint8)).save(photos / "none.png")
    run_bundle(find_bundle(DEFAULT_LANDMARK_MODEL), photos, tmp_path / "out")
    eye, none = csv.DictReader((tmp_path / "out" / "landmarks.csv").read_text("utf-8-sig").splitlines())
    expected = cupdisc.segment(photos / "eye.png")
    assert (eye["eye"], eye["rotation_deg"], none["status"]) == ("left", "0", "no_disc")
    assert (float(eye["fovea_x"]), float(eye["fovea_y"])) == pytest.approx((expected.fovea_x, expected.fovea_y), abs=1)
