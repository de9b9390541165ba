import json

import numpy as np
import pytest
from bundle_routes import run_bundle, run_like_monai_label
from colour_models import draw_ramp_photo, edit_config, make_colour_bundle, make_convention_bundle
from PIL import Image

import cupdisc
from cupdisc.errors import InputError
from cupdisc.export.graph import export_graph
from cupdisc.geometry import Box
from cupdisc.inference.crop import crop_box
from cupdisc.inference.ensemble import EnsemblePipeline
from cupdisc.inference.pipeline import Pipeline
from cupdisc.inference.segment import run_segmenter
from cupdisc.inference.settings import SegmenterSettings
from cupdisc.photos.masks import read_mask
from cupdisc.photos.reading import read_photo

PIXELS = draw_ramp_photo()


@pytest.fixture
def bundle(tmp_path):
    return make_convention_bundle(tmp_path / "bundle")


@pytest.fixture
def photo_path(tmp_path):
    (tmp_path / "photos").mkdir()
    Image.fromarray(PIXELS).save(tmp_path / "photos" / "eye.png")
    return tmp_path / "photos" / "eye.png"


@pytest.mark.parametrize(
    ("config", "convention", "expected_vcdr"),
    [
        ({}, None, 0.5),
        ({"consensus": {"small": 3}}, None, 0.4),
        ({"consensus": {"small": 0, "absent": 5}}, None, 0.7),
        ({"convention": "large"}, None, 0.7),
        ({"convention": "large"}, "small", 0.3),
        ({"convention": "large"}, "consensus", 0.5),
    ],
)
def test_the_argument_else_the_config_selects_the_convention(bundle, config, convention, expected_vcdr):
    edit_config(bundle, **config)
    assert cupdisc.segment(PIXELS, bundle, convention=convention).vcdr == pytest.approx(expected_vcdr, abs=0.011)


def test_one_graph_serves_every_convention(bundle):
    export_graph(bundle)
    vcdrs = [cupdisc.segment(PIXELS, bundle, convention=name).vcdr for name in ("small", "large", None, "small")]
    assert vcdrs == pytest.approx([0.3, 0.7, 0.5, 0.3], abs=0.011)


def test_monai_gives_the_pipelines_mask_under_a_convention(bundle, photo_path, tmp_path):
    run_bundle(bundle, photo_path.parent, tmp_path / "out", convention="small")
    expected = cupdisc.segment(PIXELS, bundle, convention="small").mask
    assert np.array_equal(read_mask(tmp_path / "out" / "masks" / "eye.png.png"), expected)
    edit_config(bundle, convention="small")
    assert np.array_equal(run_like_monai_label(bundle, photo_path)["pred"].T, expected)


def test_an_unknown_convention_is_refused_with_the_valid_names(bundle, photo_path, tmp_path):
    with pytest.raises(InputError, match=r"'tiny'; choose from consensus, small, large$"):
        Pipeline(bundle, convention="tiny")
    with pytest.raises(RuntimeError) as wrapped:
        run_bundle(bundle, photo_path.parent, tmp_path / "out", convention="tiny")
    assert "choose from consensus, small, large" in str(wrapped.value.__cause__)


def test_the_identity_records_the_convention(bundle):
    consensus, small = (Pipeline(bundle, convention=name) for name in (None, "small"))
    assert (consensus.convention, small.convention) == ("consensus", "small")
    assert small.identity == json.loads(json.dumps(small.identity))
    assert small.identity["segmenter"]["settings"] == consensus.identity["segmenter"]["settings"] | {
        "convention": "small"
    }
    assert consensus.identity["segmenter"]["settings"]["convention"] == "consensus"


def test_a_plain_network_ignores_the_conventions_of_its_config(photo_path, tmp_path):
    bundle = make_colour_bundle(tmp_path / "plain", conventions=["small", "large"], consensus={"small": 3})
    pipeline = Pipeline(bundle)
    assert not {"conventions", "consensus", "convention"} & pipeline.identity["segmenter"]["settings"].keys()
    assert np.array_equal(run_like_monai_label(bundle, photo_path)["pred"].T, pipeline(read_photo(PIXELS)).mask)
    with pytest.raises(InputError, match=r"choose from consensus$"):
        Pipeline(bundle, convention="small")
    edit_config(bundle, convention="small")
    with pytest.raises(RuntimeError) as wrapped:
        run_like_monai_label(bundle, photo_path)
    assert str(wrapped.value.__cause__).endswith("choose from consensus")


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("$@conventions[:1]", r"B×2×\d+×\d+ logits, but must return 4 channels.*small, large"),
        (["small", "large"], r"B×4×\d+×\d+ logits, but must return 2 channels.*takes no `@conventions`"),
    ],
)
def test_a_wrong_channel_count_is_refused(bundle, photo_path, argument, message):
    edit_config(bundle, network_def={"_target_": "colour_models.ConventionSegmenter", "conventions": argument})
    with pytest.raises(InputError, match=rf"inference\.json: .*{message}"):
        Pipeline(bundle).load()
    with pytest.raises(InputError, match=message):
        run_like_monai_label(bundle, photo_path)


@pytest.mark.parametrize(
    "config",
    [
        {"conventions": "small"},
        {"conventions": ["small", "small"]},
        {"conventions": ["small", "consensus"]},
        {"consensus": [1, 2]},
        {"consensus": {"small": "2"}},
        {"consensus": {"small": -1}},
    ],
)
def test_invalid_convention_settings_are_refused(bundle, config):
    edit_config(bundle, **config)
    with pytest.raises(InputError, match=rf"inference\.json: `{next(iter(config))}`"):
        Pipeline(bundle)


def test_a_segmentation_keeps_the_logits_of_every_convention():
    photo = read_photo(np.random.default_rng(0).integers(0, 255, (64, 64, 3), np.uint8))
    settings = SegmenterSettings(32, "disc", conventions=["a", "b"], consensus={"a": 3})
    crops = [crop_box(photo, Box(x, 0, x + 32, 32), settings) for x in (0, 32)]
    segmentations = run_segmenter(lambda images: images[:, [0, 1, 2, 0]], crops, settings)
    for crop, segmentation in zip(crops, segmentations, strict=True):
        first, second = crop.image[[0, 1]], crop.image[[2, 0]]
        np.testing.assert_allclose(segmentation.convention_logits, [first, second], atol=1e-6)
        np.testing.assert_allclose(segmentation.logits, 0.75 * first + 0.25 * second, atol=1e-6)


def test_an_ensemble_averages_each_members_own_convention(bundle, tmp_path):
    small = make_convention_bundle(tmp_path / "small", conventions=["small"])
    assert EnsemblePipeline([bundle, small])(read_photo(PIXELS)).vcdr == pytest.approx(0.4, abs=0.011)
    edit_config(small, crop_scale=3)
    with pytest.raises(InputError, match="its crop_scale is not that of"):
        EnsemblePipeline([bundle, small])


@pytest.mark.parametrize("convention", ["small", "consensus", "large"])
def test_the_interval_spans_all_conventions(bundle, convention):
    edit_config(bundle, interval_base=0.01, interval_slope=0)
    result = cupdisc.segment(PIXELS, model=bundle, convention=convention)
    assert (result.vcdr_low, result.vcdr_high) == pytest.approx((0.3, 0.7), abs=0.03)


@pytest.mark.parametrize(("max_uncertainty", "is_uncertain"), [(0, True), (1, False)])
def test_the_bundle_sets_the_uncertainty_limit(bundle, max_uncertainty, is_uncertain):
    edit_config(bundle, max_uncertainty=max_uncertainty)
    assert ("the outlines are uncertain" in cupdisc.segment(PIXELS, model=bundle).reason) == is_uncertain
