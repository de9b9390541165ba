"""The default models as they ship: their graphs are current, and give what their weights give in torch."""

import shutil

import numpy as np
import pytest
from skimage.data import retina

from cupdisc.inference.bundles import DEFAULT_LOCALISER, DEFAULT_SEGMENTER, find_bundle
from cupdisc.inference.pipeline import Pipeline
from cupdisc.inference.runtime import OnnxNetwork
from cupdisc.photos.reading import read_photo


@pytest.fixture(scope="module")
def torch_pipeline(tmp_path_factory):
    directory = tmp_path_factory.mktemp("without_graphs")
    for name in (DEFAULT_SEGMENTER, DEFAULT_LOCALISER):
        for part in ("configs", "models"):
            shutil.copytree(find_bundle(name) / part, directory / name / part, ignore=shutil.ignore_patterns("*.onnx"))
    return Pipeline(directory / DEFAULT_SEGMENTER, directory / DEFAULT_LOCALISER, device="cpu")


def assert_same_within_rounding(result, expected):
    assert result.status == expected.status != "no_disc"
    assert np.count_nonzero(result.mask != expected.mask) < 0.005 * expected.disc_area_px2
    assert result.vcdr == pytest.approx(expected.vcdr, abs=2 / expected.disc_height_px)


def test_graphs_are_current_and_give_the_bundles_mask(torch_pipeline):
    pipeline, photo = Pipeline(), read_photo(retina())
    assert isinstance(pipeline.segmenter.network, OnnxNetwork)
    assert isinstance(pipeline.localiser.network, OnnxNetwork)
    assert_same_within_rounding(pipeline(photo), torch_pipeline(photo))


def test_graphs_give_the_bundles_masks_of_full_size_photos(torch_pipeline, real_data):
    photos = [read_photo(path) for path in sorted((real_data / "full_size").rglob("*.*"))]
    assert photos
    for result, expected in zip(Pipeline().batch(photos), torch_pipeline.batch(photos), strict=True):
        assert_same_within_rounding(result, expected)
