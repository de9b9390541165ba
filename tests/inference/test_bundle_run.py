import json

import numpy as np
import pytest
import torch
from bundle_routes import run_bundle, run_like_monai_label
from colour_models import draw_flat_photo, make_colour_bundle
from monai.bundle import ConfigParser
from PIL import ExifTags, Image
from synthetic_masks import draw_mask

import cupdisc
from cupdisc import layout
from cupdisc.__main__ import main
from cupdisc.errors import InputError
from cupdisc.export.graph import export_graph
from cupdisc.files import compute_sha256
from cupdisc.inference.bundle_run import MaskWriter
from cupdisc.inference.bundles import LOCALISER_SUBDIRECTORY, Bundle
from cupdisc.photos.masks import read_mask
from cupdisc.results.table import read_table

SEGMENTERS = ["cross_camera_unet", "optimodnet", "eega_mamba"]


@pytest.fixture
def photos(tmp_path):
    directory = tmp_path / "photos"
    (directory / "sub").mkdir(parents=True)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(draw_flat_photo(draw_mask())).rotate(90, expand=True).save(directory / "sub" / "eye.jpg", exif=exif)
    Image.fromarray(draw_flat_photo(0 * draw_mask())).save(directory / "blank.png")
    (directory / "empty.jpg").touch()
    return directory


@pytest.mark.parametrize("name", SEGMENTERS)
def test_bundle_run_gives_the_masks_and_rows_of_the_pipeline(name, photos, tmp_path):
    bundle = make_colour_bundle(tmp_path / "bundle", name, zoom=0.5)  # a box that needs a recrop
    output_directory = photos / "out"
    for _ in range(2):  # the first run's masks are not photos
        run_bundle(bundle, photos, output_directory)
    blank, empty, eye = read_table(output_directory / "measurements.csv")
    expected = cupdisc.segment(photos / "sub" / "eye.jpg", model=bundle)
    assert expected.vcdr == pytest.approx(0.4, abs=0.02)
    assert np.array_equal(read_mask(output_directory / eye.pop("mask")), expected.mask)
    review_cells = dict.fromkeys(("eye_source", "review_note", "reviewed_at"), "") | {
        "model_vcdr": eye["vcdr"],
        "content_hash": compute_sha256(photos / "sub" / "eye.jpg"),
    }
    assert eye == {"file": "sub/eye.jpg", "photo": "sub/eye.jpg", "overlay": ""} | review_cells | {
        column: "" if value is None else str(value) for column, value in expected.row().items()
    }
    assert (blank["status"], blank["vcdr"], blank["mask"]) == ("no_disc", "", "")
    assert (empty["status"], empty["reason"]) == ("unreadable", "the file is empty")


def test_bundle_run_writes_the_table_of_the_segment_command(photos, tmp_path):
    bundle = make_colour_bundle(tmp_path / "bundle")
    run_bundle(bundle, photos, tmp_path / "monai")
    assert main(["segment", str(photos), "--model", str(bundle), "--out", str(tmp_path / "command")]) == 0
    rows, expected_rows = (read_table(tmp_path / name / "measurements.csv") for name in ("monai", "command"))
    assert [list(row.items()) for row in rows] == [list((row | {"overlay": ""}).items()) for row in expected_rows]


def test_the_localiser_writes_boxes_in_pixels_of_the_photo(photos, tmp_path):
    run_bundle(make_colour_bundle(tmp_path / "bundle") / LOCALISER_SUBDIRECTORY, photos, tmp_path / "out")
    rows = list(read_table(tmp_path / "out" / "boxes.csv"))
    assert [row["status"] for row in rows] == ["no_disc", "unreadable", "ok"]
    box = [float(rows[2][edge]) for edge in ("left", "top", "right", "bottom")]
    assert box == pytest.approx([84, 90, 136, 150], abs=2)


@pytest.mark.parametrize("photo", ["sub/eye.jpg", "blank.png"])
def test_the_three_parts_that_monai_label_runs_are_enough(photo, photos, tmp_path):
    bundle = make_colour_bundle(tmp_path / "bundle", zoom=0.5)
    data = run_like_monai_label(bundle, photos / photo)
    expected = cupdisc.segment(photos / photo, model=bundle)
    assert (data["pred"].shape, data["pred"].dtype, data["result_extension"]) == ((320, 240), np.uint8, ".png")
    np.testing.assert_array_equal(data["pred"].T, 0 if expected.mask is None else expected.mask)
    assert json.loads(json.dumps(data["result"])) == expected.row()


def test_the_inferer_uses_the_graph_only_for_the_weights_that_it_was_made_from(tmp_path):
    bundle = make_colour_bundle(tmp_path)
    export_graph(bundle)
    parser = ConfigParser(Bundle(bundle).config | {"bundle_root": str(bundle)})
    image = parser.get_parsed_content("preprocessing")({"image": draw_flat_photo(draw_mask())})["image"][None]
    inferer, network = parser.get_parsed_content("inferer"), parser.get_parsed_content("network_def")
    calls = []
    network.register_forward_hook(lambda *_: calls.append(1))
    assert inferer(image, network).max() > 0
    assert not calls
    with torch.no_grad():
        network.colours.bias -= 1
    assert inferer(image, network).max() < 0


def test_a_misspelt_setting_is_refused(photos, tmp_path):
    with pytest.raises(RuntimeError) as wrapped:
        run_bundle(make_colour_bundle(tmp_path / "bundle"), photos, tmp_path / "out", miror=False)
    assert "did you mean 'mirror'" in str(wrapped.value.__cause__)


def test_a_run_without_photos_or_into_a_results_directory_is_refused(tmp_path):
    with pytest.raises(RuntimeError) as wrapped:
        run_bundle(make_colour_bundle(tmp_path / "bundle"), "", tmp_path / "out")
    assert "no photos found" in str(wrapped.value.__cause__)
    (tmp_path / layout.STATE_DIRECTORY).mkdir()
    with pytest.raises(InputError, match="another --output_dir"):
        MaskWriter(tmp_path)
