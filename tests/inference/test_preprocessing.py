"""Transforms that a user adds to `preprocessing`."""

import sys

import numpy as np
import pytest
from bundle_routes import run_bundle, run_like_monai_label
from colour_models import draw_flat_photo, draw_ramp_photo, edit_config, make_colour_bundle, make_convention_bundle
from PIL import Image
from synthetic_masks import draw_mask

import cupdisc
from cupdisc.__main__ import main
from cupdisc.errors import InputError
from cupdisc.export.graph import export_graph
from cupdisc.extras import MissingExtraError
from cupdisc.geometry import Box
from cupdisc.inference.bundles import LOCALISER_SUBDIRECTORY, Bundle
from cupdisc.inference.pipeline import Pipeline
from cupdisc.photos.masks import read_mask
from cupdisc.photos.reading import read_photo
from cupdisc.results.table import read_table

MASK = draw_mask()
INVERT = {"_target_": "ScaleIntensityRanged", "keys": "image", "a_min": 0, "a_max": 1, "b_min": 1, "b_max": 0}
DOUBLE = {"_target_": "ScaleIntensityd", "keys": "image", "minv": None, "maxv": None, "factor": 1.0}
SHIFT = {"_target_": "ShiftIntensityd", "keys": "image", "offset": "@offset"}


def add_transform(bundle, transform, index=2, **changes):
    preprocessing = Bundle(bundle).config["preprocessing"]
    preprocessing["transforms"].insert(index, transform)
    edit_config(bundle, preprocessing=preprocessing, **changes)


def remove_preprocessing_argument(bundle):
    """Make the config one of release 0.2.3, whose inferer and `BestBoxd` are not given `preprocessing`."""
    config = Bundle(bundle).config
    for component in (config["inferer"], *config["postprocessing"]["transforms"]):
        component.pop("preprocessing", None)
    edit_config(bundle, **config)


@pytest.fixture
def bundle(tmp_path):
    return make_colour_bundle(tmp_path / "bundle", zoom=0.5)  # a box that needs a recrop


@pytest.fixture
def photo_path(tmp_path):
    """A photo with halved intensities, in which the colour networks find no disc unless a transform restores them."""
    (tmp_path / "photos").mkdir()
    Image.fromarray(draw_flat_photo(MASK) // 2).save(tmp_path / "photos" / "eye.png")
    (tmp_path / "photos" / "unreadable.jpg").touch()
    return tmp_path / "photos" / "eye.png"


@pytest.mark.parametrize("is_stored_config", [False, True])
def test_every_route_applies_a_transform_to_the_crop_and_the_recrop(bundle, photo_path, tmp_path, is_stored_config):
    add_transform(bundle / LOCALISER_SUBDIRECTORY, DOUBLE)
    assert cupdisc.segment(photo_path, bundle).status == "no_disc"
    add_transform(bundle, DOUBLE)
    if is_stored_config:
        remove_preprocessing_argument(bundle)
        export_graph(bundle)
    run_bundle(bundle, photo_path.parent, tmp_path / "monai")
    assert main(["segment", str(photo_path), "--model", str(bundle), "--out", str(tmp_path / "command")]) == 0
    known_box = Pipeline(bundle).predict_label_map(read_photo(photo_path), Box(95, 105, 125, 135))
    masks = {
        "python": cupdisc.segment(photo_path, bundle).mask,
        "known box": known_box.label_map.to_mask(),
        "label": run_like_monai_label(bundle, photo_path)["pred"].T,
        **{name: read_mask(tmp_path / name / "masks" / "eye.png.png") for name in ("monai", "command")},
    }
    assert {name: np.count_nonzero(mask != MASK) for name, mask in masks.items()} == dict.fromkeys(masks, 0)


@pytest.mark.parametrize("options", [[], ["--crops"]])
def test_evaluation_applies_the_transform(make_dataset, no_figures, tmp_path, options):
    bundle = make_colour_bundle(tmp_path / "bundle")
    add_transform(bundle, SHIFT, offset=-0.2)  # only the cup remains red enough to be disc
    arguments = [str(make_dataset(test=[{}])), "--model", str(bundle), "--out", str(tmp_path / "report"), *options]
    assert main(["evaluate", *arguments]) == 0
    (row,) = read_table(tmp_path / "report" / "scores.csv")
    cup_area, disc_area = 16 * 10, 26 * 30
    assert float(row["disc_dice"]) == pytest.approx(2 * cup_area / (cup_area + disc_area), abs=0.06)


def test_an_overlays_transform_reaches_the_recrop(bundle, photo_path, tmp_path):
    add_transform(bundle / LOCALISER_SUBDIRECTORY, DOUBLE)
    override = {"preprocessing#transforms": [*Bundle(bundle).config["preprocessing"]["transforms"], DOUBLE]}
    run_bundle(bundle, photo_path.parent, tmp_path / "out", **override)
    assert np.array_equal(read_mask(tmp_path / "out" / "masks" / "eye.png.png"), MASK)

    remove_preprocessing_argument(bundle)
    with pytest.raises(RuntimeError) as wrapped:
        run_bundle(bundle, photo_path.parent, tmp_path / "out", **override)
    assert 'give CropInferer the argument "preprocessing"' in str(wrapped.value.__cause__)


def test_a_localisers_transform_reaches_its_close_ups(photo_path, tmp_path):
    bundle = make_colour_bundle(tmp_path / "bundle")
    localiser = bundle / LOCALISER_SUBDIRECTORY
    add_transform(localiser, DOUBLE, network_def={"_target_": "colour_models.CloseUpLocaliser"})
    (detection,) = Pipeline(bundle).locate([read_photo(photo_path)])
    assert detection.score > 0.5  # the first pass scores 0.3
    run_bundle(localiser, photo_path.parent, tmp_path / "out")
    row, _ = read_table(tmp_path / "out" / "boxes.csv")
    assert float(row["score"]) == run_like_monai_label(localiser, photo_path)["result"]["score"]
    assert float(row["score"]) == round(detection.score, 4)

    remove_preprocessing_argument(localiser)
    with pytest.raises(InputError, match='give BestBoxd the argument "preprocessing"'):
        run_like_monai_label(localiser, photo_path)


def test_a_transform_and_the_ids_that_it_references_are_in_the_identity(tmp_path):
    bundle = make_convention_bundle(tmp_path / "bundle")
    identities, vcdrs = [Pipeline(bundle).identity["segmenter"]], []
    add_transform(bundle, SHIFT)
    for offset in (10 / 255, 20 / 255):
        edit_config(bundle, offset=offset)
        identities.append(Pipeline(bundle).identity["segmenter"])
        vcdrs.append(cupdisc.segment(draw_ramp_photo(), bundle).vcdr)
    assert vcdrs == pytest.approx([0.6, 0.7], abs=0.015)
    assert "preprocessing" not in identities[0]
    assert identities[1]["preprocessing"] != identities[2]["preprocessing"]
    assert len({identity["fingerprint"] for identity in identities}) == 1  # the graph stays current


def test_only_an_enabled_transform_needs_monai(bundle, monkeypatch):
    monkeypatch.setitem(sys.modules, "monai", None)
    add_transform(bundle, DOUBLE | {"_disabled_": True})
    assert "preprocessing" not in Pipeline(bundle).identity["segmenter"]
    add_transform(bundle, DOUBLE)
    with pytest.raises(MissingExtraError, match="a transform added to `preprocessing` needs"):
        Pipeline(bundle)


@pytest.mark.parametrize(
    "transform",
    [
        INVERT,
        {"_target_": "NormalizeIntensityd", "keys": "image", "channel_wise": True},
        {"_target_": "GaussianSmoothd", "keys": "image", "sigma": 4},
        {"_target_": "GaussianSharpend", "keys": "image"},
        {"_target_": "HistogramNormalized", "keys": "image"},
        {"_target_": "EnsureTyped", "keys": "image", "device": "@device"},
        {"_target_": "Compose", "transforms": [{"_target_": "AdjustContrastd", "keys": "image", "gamma": 2}]},
        {"_target_": "Lambdad", "keys": "image", "func": "$lambda image: image.flip(0)"},  # RGB to BGR
    ],
    ids=lambda transform: transform["_target_"],
)
def test_intensity_transforms_are_accepted(bundle, transform):
    add_transform(bundle, transform)
    assert "preprocessing" in Pipeline(bundle).identity["segmenter"]


@pytest.mark.parametrize(
    ("transform", "index", "message"),
    [
        ({"_target_": "ScaleIntensityd"}, 1, "add transforms after CropDiscd"),
        ({"_target_": "RandGaussianNoised"}, 2, "RandGaussianNoised after CropDiscd: it is random"),
        ({"_target_": "Flipd", "spatial_axis": 1}, 2, "Flipd after CropDiscd: it moves pixels"),
        ({"_target_": "Zoomd", "zoom": 1.03}, 2, "it moves pixels"),
        ({"_target_": "Transposed", "indices": [0, 2, 1]}, 2, "it moves pixels"),
        ({"_target_": "Lambdad", "func": "$lambda image: image.flip(2)"}, 2, "it moves pixels"),
        ({"_target_": "Lambdad", "func": "$lambda image: image.roll(4, 2)"}, 2, "it moves pixels"),
        ({"_target_": "Resized", "spatial_size": [64, 64]}, 2, "3×64×64 instead of"),
        ({"_target_": "ToNumpyd"}, 2, "must remain a float32 MetaTensor"),
        ({"_target_": "ScaleIntensityd", "keys": "label"}, 2, "it fails on a dictionary"),
    ],
)
def test_a_transform_that_cannot_apply_on_every_route_is_refused(bundle, transform, index, message):
    add_transform(bundle, {"keys": "image"} | transform, index)
    with pytest.raises(InputError, match=rf"inference\.json: .*{message}"):
        Pipeline(bundle)


def test_bundle_run_refuses_a_transform_before_the_crop(bundle, photo_path, tmp_path):
    add_transform(bundle, DOUBLE, 1)
    with pytest.raises(RuntimeError) as wrapped:
        run_bundle(bundle, photo_path.parent, tmp_path / "out")
    assert "add transforms after CropDiscd" in str(wrapped.value.__cause__)
