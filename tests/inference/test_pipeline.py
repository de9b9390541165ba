import io
import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from colour_models import ColourSegmenter, draw_flat_photo, edit_config, make_colour_bundle
from PIL import Image
from synthetic_masks import draw_mask

import cupdisc
from cupdisc.errors import InputError
from cupdisc.export.graph import export_graph
from cupdisc.extras import MissingExtraError
from cupdisc.geometry import Box
from cupdisc.inference.bundles import LOCALISER_SUBDIRECTORY, Bundle, find_bundle, find_localiser
from cupdisc.inference.cache import get_cached_pipeline
from cupdisc.inference.pipeline import Pipeline
from cupdisc.inference.result import Result
from cupdisc.photos.photo import Photo
from cupdisc.photos.reading import read_photo

MASK = draw_mask()
PIXELS = draw_flat_photo(MASK)


@pytest.fixture
def bundle(tmp_path):
    return make_colour_bundle(tmp_path / "colours")


def count_mismatched_pixels(result, mask=MASK):
    return np.count_nonzero(result.mask != mask)


def test_a_photo_gives_its_mask_and_the_row_of_that_mask(bundle):
    result = Pipeline(bundle)(read_photo(PIXELS))
    assert (result.status, result.reason, result.vcdr, result.disc_box) == ("ok", "", 24 / 60, (84, 90, 136, 150))
    assert count_mismatched_pixels(result) == 0
    assert result.vcdr_low < result.vcdr < result.vcdr_high
    remeasured = Result.from_mask(result.mask, read_photo(PIXELS)).row()
    assert remeasured == result.row() | {"vcdr_low": None, "vcdr_high": None, "quality": None}


def test_a_batch_keeps_its_order_around_a_photo_without_a_disc(bundle):
    pipeline = Pipeline(bundle).load()
    pipeline.device = "batched"  # only the grouping reads it from here on
    photos = [read_photo(draw_flat_photo(mask)) for mask in (MASK, 0 * MASK, MASK.T.copy())]
    results = pipeline.batch(photos)
    assert [result.vcdr for result in results] == [24 / 60, None, 32 / 52]
    assert (results[1].status, results[1].reason, results[1].mask) == ("no_disc", "no optic disc was found", None)


def test_a_second_crop_repairs_a_box_that_is_too_small(tmp_path):
    without_recrop, with_recrop = (
        make_colour_bundle(tmp_path / str(recrop), zoom=0.5, recrop=recrop) for recrop in (False, True)
    )
    assert Pipeline(without_recrop)(read_photo(PIXELS)).disc_height_px < 52
    assert count_mismatched_pixels(Pipeline(with_recrop)(read_photo(PIXELS))) == 0


def test_a_known_box_replaces_the_localiser(bundle):
    (bundle / LOCALISER_SUBDIRECTORY / "models" / "model.pt").write_bytes(b"loading this would fail")
    pipeline, photo, small_box = Pipeline(bundle), read_photo(PIXELS), Box(95, 105, 125, 135)
    assert np.array_equal(pipeline.predict_label_map(photo, small_box).label_map.to_mask(), MASK)
    (segmentation,) = pipeline.segment([photo], [small_box], allow_recrop=False)
    assert segmentation.box == small_box.square(pipeline.segmenter.settings.crop_scale)
    assert pipeline.predict_label_map(photo, Box(250, 20, 280, 50)) is None


def test_a_whole_view_needs_no_localiser(bundle):
    edit_config(bundle, view="whole")
    pipeline = Pipeline(bundle)
    assert pipeline.identity["localiser"] is None
    assert count_mismatched_pixels(pipeline(read_photo(PIXELS))) < 30


def test_enhancement_reaches_the_networks(bundle):
    edit_config(bundle, enhance=True)
    edit_config(bundle / LOCALISER_SUBDIRECTORY, enhance=True)
    pipeline, photo, inputs = Pipeline(bundle), read_photo(PIXELS), []
    for model in (pipeline.localiser, pipeline.segmenter):
        model.network = lambda images, network=model.network: inputs.append(images[0]) or network(images)
    (detection,) = pipeline.locate([photo])
    inputs.clear()
    pipeline(photo)
    boxes = photo.box.square(), detection.box.square(pipeline.segmenter.settings.crop_scale)
    for image, box in zip((inputs[0], inputs[-1]), boxes, strict=True):
        expected = photo.enhance_contrast().view(box, image.shape[1])
        np.testing.assert_allclose(image.transpose(1, 2, 0) * 255, expected, atol=1e-3)


def test_a_grey_photo_needs_review(bundle):
    result = Pipeline(bundle)(read_photo(PIXELS[..., 0]))
    assert result.status == "review"
    assert "grey" in result.reason


def test_the_header_gives_eye_and_scale_and_the_user_overrides_it(bundle):
    pipeline, photo = Pipeline(bundle), Photo(PIXELS, eye="left", mm_per_pixel=0.05)
    assert (pipeline(photo).eye, pipeline(photo).disc_height_mm) == ("left", 3)
    assert pipeline(photo, 0.025).disc_height_mm == 1.5


def test_segment_takes_a_path_an_image_or_an_array(bundle, tmp_path):
    image = Image.fromarray(PIXELS)
    image.save(tmp_path / "eye.png")
    for photo in (tmp_path / "eye.png", str(tmp_path / "eye.png"), image, PIXELS):
        assert count_mismatched_pixels(cupdisc.segment(photo, model=bundle)) == 0
    with pytest.raises(InputError, match=r"absent\.png"):
        cupdisc.segment(tmp_path / "absent.png", model=bundle)


def test_segment_keeps_its_pipeline_until_the_weights_change(bundle):
    first = get_cached_pipeline(bundle, None)
    assert get_cached_pipeline(str(bundle), None) is first
    network = ColourSegmenter()
    network.colours.bias.data[1] = -1
    torch.save(network.state_dict(), bundle / "models" / "model.pt")
    os.utime(bundle / "models" / "model.pt", (1, 1))
    assert cupdisc.segment(PIXELS, model=bundle).vcdr == 0
    assert json.dumps(get_cached_pipeline(bundle, None).identity) != json.dumps(first.identity)


def test_a_result_shows_the_same_overlay_in_a_notebook_from_a_path_or_an_array(bundle, tmp_path):
    Image.fromarray(PIXELS).save(tmp_path / "eye.png")
    from_path, from_array = (cupdisc.segment(photo, bundle)._repr_jpeg_() for photo in (tmp_path / "eye.png", PIXELS))
    assert from_path == from_array and Image.open(io.BytesIO(from_path)).size == (480, 320)


def test_exported_graphs_need_neither_torch_nor_monai(bundle, tmp_path):
    export_graph(bundle)
    export_graph(bundle / LOCALISER_SUBDIRECTORY)
    export_graph(bundle / "landmarks")
    Image.fromarray(PIXELS).save(tmp_path / "eye.png")
    script = (
        "import sys, cupdisc; print(cupdisc.segment(*sys.argv[1:]).vcdr,"
        "{'torch', 'monai', 'scipy', 'skimage', 'onnx'} & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", script, tmp_path / "eye.png", bundle], text=True)
    assert output.split() == ["0.4", "set()"]


def test_a_bundle_without_a_graph_reports_the_missing_extra(bundle, monkeypatch):
    monkeypatch.setitem(sys.modules, "monai", None)
    with pytest.raises(MissingExtraError, match=r"has no current ONNX graph, needs the \[monai\] extra"):
        Pipeline(bundle, device="cpu").load()


def test_a_bundle_has_one_kind(bundle):
    edit_config(bundle, threshold=0.5)  # a localiser's setting, here an id of the user's
    assert (Bundle(bundle).kind, Bundle(bundle / LOCALISER_SUBDIRECTORY).kind) == ("segmenter", "localiser")
    assert Pipeline(bundle)(read_photo(PIXELS)).status == "ok"


def test_only_an_unmodified_copy_counts_as_shipped(tmp_path):
    directory = tmp_path / "disc_localiser"
    for part in ("configs", "models"):
        shutil.copytree(find_bundle("disc_localiser") / part, directory / part)
    assert Pipeline(localiser=directory).identity == Pipeline().identity
    assert Pipeline().identity["localiser"]["shipped"]
    edit_config(directory, threshold=0.99)
    assert not Bundle(directory).matches_shipped_bundle()
    shutil.copy(find_bundle("disc_localiser") / "configs" / "inference.json", directory / "configs")
    (directory / "models" / "model.pt").write_bytes(b"retrained")
    assert not Bundle(directory).matches_shipped_bundle()


def test_the_localiser_is_the_argument_else_the_bundled_one_else_the_shipped_one(bundle, tmp_path):
    shipped = find_bundle("disc_localiser")
    assert find_localiser(bundle, "disc_localiser") == find_localiser(tmp_path) == shipped
    assert find_localiser(bundle) == (bundle / LOCALISER_SUBDIRECTORY).resolve()


def test_a_directory_named_like_a_shipped_bundle_needs_its_path(tmp_path, monkeypatch):
    directory = make_colour_bundle(tmp_path / "optimodnet").resolve()
    monkeypatch.chdir(tmp_path)
    assert find_bundle("./optimodnet") == directory
    with pytest.warns(UserWarning, match="shipped optimodnet"):
        assert find_bundle("optimodnet") != directory


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda bundle: (bundle / "configs/inference.json").unlink(), "nor a shipped bundle"),
        (lambda bundle: (bundle / "configs/inference.json").write_bytes(b"{"), "not valid JSON"),
        (lambda bundle: (bundle / "models/model.pt").unlink(), "has no weights"),
        (lambda bundle: (bundle / "models/model.pt").write_bytes(b"text"), "not the weights"),
        (lambda bundle: torch.save({}, bundle / "models/model.pt"), "Missing key"),
        (lambda bundle: edit_config(bundle, image_size="@size"), "`image_size` must be"),
        (lambda bundle: edit_config(bundle, mirror="false"), "`mirror` must be true or false"),
        (lambda bundle: edit_config(bundle, network_def={"_target_": "colour_models.Typo"}), "cannot build"),
    ],
)
def test_an_invalid_bundle_is_refused_with_the_cause(bundle, corrupt, message):
    corrupt(bundle)
    with pytest.raises(InputError, match=message):
        Pipeline(bundle).load()


def test_swapped_bundles_and_unknown_devices_are_refused(bundle):
    with pytest.raises(InputError, match="not a segmenter"):
        Pipeline(bundle / LOCALISER_SUBDIRECTORY)
    with pytest.raises(InputError, match="not a localiser"):
        Pipeline(bundle, bundle)
    with pytest.raises(InputError, match="'gpu' cannot be used"):
        Pipeline(bundle, device="gpu").load()


def test_a_gpu_is_the_default_only_for_a_segmenter_without_a_graph(monkeypatch):
    monkeypatch.setattr("cupdisc.inference.devices.has_gpu", lambda: True)
    assert (Pipeline("cross_camera_unet").device, Pipeline("eega_mamba").device) == ("cpu", "cuda")
