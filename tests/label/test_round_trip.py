"""Pack, download, serve, infer, correct, train and infer again, on a real MONAI Label server.

SimpleITK replaces 3D Slicer, which reads and writes its files through the same library.
"""

import json
import os
import shutil
import subprocess
import time
import zipfile
from pathlib import Path

import colour_models
import monai.bundle
import numpy as np
import pytest
import SimpleITK
import torch
from colour_models import draw_flat_photo, make_colour_bundle
from label_server import start_label_server
from PIL import ExifTags, Image, ImageOps
from skimage.data import retina
from synthetic_masks import draw_mask

import cupdisc
from cupdisc.__main__ import main
from cupdisc.geometry import Box
from cupdisc.inference.bundles import Bundle
from cupdisc.inference.runtime import find_current_graph
from cupdisc.inference.settings import SegmenterSettings
from cupdisc.photos.masks import read_mask
from cupdisc.training.crops import extract_crop

pytestmark = pytest.mark.slow

SEGMENTERS = ["cross_camera_unet", "optimodnet", "eega_mamba"]
DEFAULT = SEGMENTERS[0]
NUMBERED_IDS = ["T0001", "T0002", "T0003"]
# Slicer finds the files of a series with this class, which SimpleITK lacks. MONAI Label's environment has it.
FIND_SERIES_SCRIPT = """
import itk, json, sys
def find_series(path):
    series = itk.ArchetypeSeriesFileNames.New()
    series.SetArchetype(path)
    return list(series.GetFileNames(0))
print(json.dumps([find_series(path) for path in sys.argv[1:]]))
"""


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("label")


@pytest.fixture(scope="module")
def photos(root):
    directory = root / "my photos"
    (directory / "visit 2").mkdir(parents=True)
    eye, synthetic = Image.fromarray(retina()[200:1200]), Image.fromarray(draw_flat_photo(draw_mask()))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    eye.save(directory / "eye.jpg", quality=95)
    ImageOps.mirror(eye).rotate(90, expand=True).save(directory / "rotated.JPG", quality=95, exif=exif, dpi=(72, 72))
    synthetic.rotate(90, expand=True).save(directory / "synthetic.jpeg", quality=95, exif=exif, dpi=(300, 300))
    synthetic.save(directory / "visit 2" / "later.jpg")
    Image.new("RGB", (300, 200)).save(directory / "dark.png")
    for index, image_id in enumerate(NUMBERED_IDS):
        synthetic.rotate(0, translate=(10 * index, 0)).save(directory / f"{image_id}.jpg", quality=95)
    return directory


@pytest.fixture(scope="module")
def environment(root):
    """MONAI Label's environment. CUPDISC_TEST_LABEL_ENVIRONMENT may name one to reuse."""
    return Path(os.environ.get("CUPDISC_TEST_LABEL_ENVIRONMENT", root / "environment")).resolve()


@pytest.fixture(scope="module")
def server(root, photos, environment):
    for bundle in (*SEGMENTERS, make_colour_bundle(root / "colours")):
        assert main(["pack", str(bundle), "--out", str(root / "zips")]) == 0
        name = Path(bundle).name
        monai.bundle.download(name, bundle_dir=root / "downloads", url=(root / "zips" / f"{name}.zip").as_uri())
    # The copy that release 0.2.3 trained (see test_upgrade.py). Its network is in colour_models.py, as is that of
    # `colours`. The server can import that module only from a bundle.
    zipfile.ZipFile(Path(__file__).with_name("workspace_0_2_3.zip")).extractall(root / "old")
    old_copy = shutil.copytree(root / "old" / "trained", get_served_bundle(root, "trained"))
    for directory in (old_copy, old_copy / "localiser"):
        shutil.copy(colour_models.__file__, directory)
    old_source = (root / "old" / "untrained").rename(root / "downloads" / "trained")
    models = [*(root / "downloads" / name for name in (*SEGMENTERS, "colours")), old_source]
    with start_label_server(photos, models, root / "workspace", "--environment", str(environment)) as client:
        yield client


def get_served_bundle(root, name):
    return root / "workspace" / "monaibundle" / "model" / name


def submit_label(server, photo, label):
    server.request("PUT", f"/datastore/label?image={photo.stem}", files={"label": (label.name, label.read_bytes())})


def add_tall_cup(mask):
    disc = Box.from_mask(mask)
    cup = draw_mask(mask.shape[::-1], disc.centre, (0.2 * disc.width, 0.42 * disc.height), None)
    return np.where(mask > 0, 1 + cup, 0).astype(np.uint8)


def compute_cup_dice(mask, ground_truth):
    return 2 * np.sum((mask == 2) & (ground_truth == 2)) / (np.sum(mask == 2) + np.sum(ground_truth == 2))


def test_the_server_lists_the_models_and_photos_and_reports_those_it_skips(server):
    info = server.request("GET", "/info/").json()
    assert list(info["models"]) == list(info["trainers"]) == [*SEGMENTERS, "colours", "trained"]
    assert info["models"][DEFAULT]["labels"] == {"rim": 1, "cup": 2}
    assert set(server.request("GET", "/datastore/?output=all").json()["objects"]) == {
        "eye",
        "rotated",
        "synthetic",
        "dark",
        *NUMBERED_IDS,
    }
    assert "later.jpg: it is in a subdirectory" in server.read_log()
    assert server.url in server.read_log().partition("Uvicorn running on")[2]


@pytest.mark.parametrize("headers", [{"Origin": "https://example.org"}, {"Host": "example.org"}])
def test_cross_origin_requests_are_refused(server, headers):
    with pytest.raises(RuntimeError, match="403"):
        server.request("GET", "/info/", headers=headers)
    server.request("GET", "/info/", headers={"Origin": server.url})


@pytest.mark.parametrize("photo", ["eye.jpg", "rotated.JPG"])
@pytest.mark.parametrize("name", SEGMENTERS)
def test_infer_gives_the_mask_and_ratios_of_cupdisc_segment(server, photos, name, photo):
    expected = cupdisc.segment(photos / photo, model=name)
    assert expected.mask.shape == (1000, 1411)
    np.testing.assert_array_equal(server.infer_mask(name, photos / photo), expected.mask)
    assert server.infer(name, photos / photo, "json").json().items() >= expected.row().items()


def test_an_elliptical_cup_keeps_its_axes(server, photos):
    assert compute_cup_dice(server.infer_mask("colours", photos / "synthetic.jpeg"), draw_mask()) > 0.95
    ratios = server.request("POST", "/infer/colours?image=synthetic&output=json").json()
    assert (ratios["vcdr"], ratios["hcdr"]) == pytest.approx((12 / 30, 16 / 26), abs=0.03)


def test_slicer_gets_a_mask_on_the_grid_of_its_photo(server, photos, tmp_path):
    response = server.infer(
        "colours", photos / "synthetic.jpeg", "image", result_extension=".nrrd", result_dtype="uint8"
    )
    (tmp_path / "mask.nrrd").write_bytes(response.content)
    mask, photo = SimpleITK.ReadImage(tmp_path / "mask.nrrd"), SimpleITK.ReadImage(photos / "synthetic.jpeg")
    assert mask.GetSpacing() == pytest.approx((*photo.GetSpacing(), 1))
    assert (mask.GetOrigin(), mask.GetDirection()) == ((0, 0, 0), tuple(np.eye(3).flat))
    cup_pixels = SimpleITK.GetArrayFromImage(photo)[..., 1] > 177
    assert compute_cup_dice(SimpleITK.GetArrayFromImage(mask)[0], 2 * cup_pixels) > 0.95


def test_a_photo_without_a_disc_or_a_broken_file_gets_an_empty_mask_and_a_reason(server, photos, tmp_path):
    (tmp_path / "broken.jpg").write_text("not a photo")
    for photo, status, shape in (
        (photos / "dark.png", "no_disc", (200, 300)),
        (tmp_path / "broken.jpg", "unreadable", (1, 1)),
    ):
        np.testing.assert_array_equal(server.infer_mask(DEFAULT, photo), np.zeros(shape, np.uint8), strict=True)
        row = server.infer(DEFAULT, photo, "json").json()
        assert (row["status"], row["vcdr"], bool(row["reason"])) == (status, None, True)


def test_numbered_photos_are_served_on_paths_that_itk_does_not_stack(server, photos, tmp_path, environment):
    samples = [server.request("POST", "/activelearning/first", json={"client_id": "slicer"}).json()]
    samples += [server.request("GET", f"/datastore/image/info?image={name}").json() for name in NUMBERED_IDS[1:]]
    # A client on another file system downloads each photo into one cache directory.
    downloads = [shutil.copy(sample["path"], tmp_path / sample["name"]) for sample in samples]
    paths = [photos / "T0002.jpg", *(sample["path"] for sample in samples), *downloads]
    # Not sys.executable, which has no itk.
    python = next(path for path in environment.glob("*/python*") if path.name in ("python", "python.exe"))
    stack, *series = json.loads(subprocess.check_output([python, "-c", FIND_SERIES_SCRIPT, *paths]))
    assert len(stack) == 3
    for image_id, path, file_names in zip(2 * NUMBERED_IDS, paths[1:], series, strict=True):
        volume, photo = SimpleITK.ReadImage(file_names or [path]), SimpleITK.ReadImage(photos / f"{image_id}.jpg")
        np.testing.assert_array_equal(SimpleITK.GetArrayFromImage(volume), SimpleITK.GetArrayFromImage(photo)[None])

    SimpleITK.WriteImage(SimpleITK.VectorIndexSelectionCast(SimpleITK.ReadImage(stack), 1) > 100, tmp_path / "a.nii.gz")
    with pytest.raises(RuntimeError, match=r"400 .*a\.nii\.gz: the label has 3 slices"):
        submit_label(server, photos / "T0002.jpg", tmp_path / "a.nii.gz")
    assert not any((photos / "labels" / "final").iterdir())
    with pytest.raises(RuntimeError, match=r"400 .*no label to train on"):
        server.request("POST", "/train/trained?run_sync=true", json={})


def test_a_photo_that_slicer_uploads_is_segmented_on_its_grid_and_can_be_labelled(server, photos, tmp_path):
    volume, upload = SimpleITK.GetImageFromArray(draw_flat_photo(draw_mask())[None], True), tmp_path / "tmp.nii.gz"
    volume.SetSpacing((0.25, 0.25, 1))
    volume.SetOrigin((5, -7, 2))
    volume.SetDirection((-1, 0, 0, 0, -1, 0, 0, 0, 1))
    SimpleITK.WriteImage(volume, upload)
    expected = server.infer_mask("colours", upload)
    assert compute_cup_dice(expected, draw_mask()) > 0.95

    files = {"file": (upload.name, upload.read_bytes())}
    with pytest.raises(RuntimeError, match=r"400 .*belongs to a different photo"):
        server.request("PUT", "/datastore/?image=eye", files=files)
    server.request("PUT", "/datastore/?image=uploaded", files=files)
    session_id = server.request("PUT", "/session/", files={"files": files["file"]}).json()["session_id"]
    options = server.request("GET", "/info/").json()["models"]["colours"]["config"]
    params = {name: value[0] for name, value in options.items()} | {"result_extension": ".nrrd", "client_id": "slicer"}
    for query in (f"image=unknown&session_id={session_id}", "image=uploaded"):
        response = server.request("POST", f"/infer/colours?{query}&output=image", data={"params": json.dumps(params)})
        (tmp_path / "mask.nrrd").write_bytes(response.content)
        mask = SimpleITK.ReadImage(tmp_path / "mask.nrrd")
        assert mask.IsSameImageGeometryAs(volume)
        np.testing.assert_array_equal(SimpleITK.GetArrayFromImage(mask)[0], expected)

    SimpleITK.WriteImage(mask, tmp_path / "mask.nii.gz")
    for name in ("mask.nrrd", "mask.nii.gz"):
        submit_label(server, Path("uploaded"), tmp_path / name)
    (stored_label,) = (photos / "labels" / "final").iterdir()
    np.testing.assert_array_equal(read_mask(stored_label), expected)
    settings = Bundle(DEFAULT).settings(SegmenterSettings)
    crop = extract_crop({"image": photos / "uploaded.nii.gz", "label": stored_label}, settings, settings.image_size)
    assert compute_cup_dice(2 * (crop[1] > 177), 2 * (crop[4] > 127)) > 0.95
    server.request("DELETE", "/datastore/label?id=uploaded&tag=final")

    SimpleITK.WriteImage(SimpleITK.ReadImage([photos / f"{name}.jpg" for name in NUMBERED_IDS]), upload)
    with pytest.raises(RuntimeError, match=r"400 .*3 slices"):
        server.infer_mask("colours", upload)


@pytest.mark.parametrize("values", [{"device": "$'cpu'"}, {"model_filename": ["@device"]}, {"bundle_root": "."}])
@pytest.mark.parametrize("path", ["/infer/colours?image=eye", "/batch/infer/colours", "/train/colours"])
def test_only_known_keys_with_literal_values_reach_a_config(server, path, values):
    arguments = {"data": {"params": json.dumps(values)}} if path.startswith("/infer") else {"json": values}
    with pytest.raises(RuntimeError, match=f"400 .*{next(iter(values))}"):
        server.request("POST", path, **arguments)


@pytest.mark.parametrize("path", ["/train/", "/infer/wsi/colours", "/scoring/", "/infer/colours?image=main.py"])
def test_unguarded_routes_and_paths_outside_the_datastore_are_not_served(server, path):
    with pytest.raises(RuntimeError, match=": 404 "):
        server.request("POST", path)


def test_each_correction_is_learnt_and_the_next_infer_shows_it(server, root, photos, tmp_path):
    eye, rotated = photos / "eye.jpg", photos / "rotated.JPG"

    def assert_learnt(photo, correction, before):
        after = server.infer_mask(DEFAULT, photo)
        assert compute_cup_dice(before, correction) + 0.02 < compute_cup_dice(after, correction)
        assert np.mean((after > 0) != (before > 0)) < 0.25 * np.mean(
            before > 0
        )  # it did not restart from random weights
        assert find_current_graph(Bundle(get_served_bundle(root, DEFAULT)))
        np.testing.assert_array_equal(after, cupdisc.segment(photo, model=get_served_bundle(root, DEFAULT)).mask)

    # A PNG, with synchronous training.
    before = server.infer_mask(DEFAULT, eye)
    Image.fromarray(add_tall_cup(before)).save(tmp_path / "eye.png")
    submit_label(server, eye, tmp_path / "eye.png")
    server.request("POST", f"/train/{DEFAULT}?run_sync=true", json={"max_epochs": 8})
    assert_learnt(eye, add_tall_cup(before), before)

    # As Slicer does: a volume in the stored orientation, every option's first value, and asynchronous training.
    before = server.infer_mask(DEFAULT, rotated)
    volume = SimpleITK.GetImageFromArray(np.rot90(add_tall_cup(before))[None].astype(np.int16))
    volume.SetSpacing((25.4 / 72, 25.4 / 72, 1))
    SimpleITK.WriteImage(volume, tmp_path / "rotated.nii.gz")
    submit_label(server, rotated, tmp_path / "rotated.nii.gz")
    options = server.request("GET", "/info/").json()["trainers"][DEFAULT]["config"]
    options = {name: value[0] if isinstance(value, list) else value for name, value in options.items()}
    server.request("POST", f"/train/{DEFAULT}", json=options | {"max_epochs": 16})
    while (task := server.request("GET", "/train/").json())["status"] in ("SUBMITTED", "RUNNING"):
        time.sleep(0.5)
    assert task["status"] == "DONE", server.read_log()[-4000:]
    assert_learnt(rotated, add_tall_cup(before), before)

    shipped, tuned = (torch.load(Bundle(bundle).weights_path) for bundle in (DEFAULT, get_served_bundle(root, DEFAULT)))
    assert all(torch.equal(tuned[name].to(value), value) for name, value in shipped.items() if "running_" in name)

    for name in SEGMENTERS[1:]:
        server.request("POST", f"/train/{name}?run_sync=true", json={"max_epochs": 1})
        trained = cupdisc.segment(eye, model=get_served_bundle(root, name)).mask
        assert not np.array_equal(trained, cupdisc.segment(eye, model=name).mask)
        np.testing.assert_array_equal(server.infer_mask(name, eye), trained)
    assert all(Bundle(root / "downloads" / name).weights_hash == Bundle(name).weights_hash for name in SEGMENTERS)


def test_a_copy_that_release_0_2_3_trained_is_served_and_trained_further(server, root, photos, tmp_path):
    copy, photo = get_served_bundle(root, "trained"), photos / "synthetic.jpeg"
    assert "trained: serving the copy that has been trained" in server.read_log()
    old_hash = Bundle(root / "old" / "trained").weights_hash
    assert Bundle(copy).weights_hash == old_hash
    mask = server.infer_mask("trained", photo)
    np.testing.assert_array_equal(mask, cupdisc.segment(photo, model=root / "old" / "trained").mask)

    Image.fromarray(add_tall_cup(mask)).save(tmp_path / "label.png")
    submit_label(server, photo, tmp_path / "label.png")
    server.request("POST", "/train/trained?run_sync=true", json={"max_epochs": 1, "val_split": 0})
    assert Bundle(copy).weights_hash != old_hash
    assert old_hash in {Bundle(path).weights_hash for path in (copy / "previous").iterdir()}
    assert len(list((copy / "runs").iterdir())) == 2
    np.testing.assert_array_equal(server.infer_mask("trained", photo), cupdisc.segment(photo, model=copy).mask)
