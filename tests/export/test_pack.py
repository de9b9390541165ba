import hashlib
import json
import sys
import zipfile
from contextlib import chdir

import monai.bundle
import numpy as np
import pytest
import torch
from colour_models import draw_flat_photo, edit_config, make_colour_bundle
from PIL import Image
from synthetic_masks import draw_mask

import cupdisc
from cupdisc.__main__ import main
from cupdisc.errors import InputError
from cupdisc.export.archive import pack_bundle
from cupdisc.export.graph import export_graph
from cupdisc.inference.bundles import INFERENCE_CONFIG_PATH, WEIGHTS_PATH, Bundle
from cupdisc.inference.runtime import find_current_graph


@pytest.fixture
def bundle(tmp_path):
    return make_colour_bundle(tmp_path / "mine")


def install_archive(archive, directory):
    monai.bundle.download(archive.stem, bundle_dir=directory, url=archive.as_uri(), progress=False)
    return directory / archive.stem


def test_the_zip_is_versioned_checksummed_and_reproducible(bundle, tmp_path):
    output_directory = tmp_path / "zips"
    for _ in range(2):
        assert (
            main(["pack", str(bundle), "--out", str(output_directory), "--name", "clinic", "--version", "1.2.0"]) == 0
        )
    for name in ("clinic.zip", "clinic_v1.2.0.zip"):
        digest = hashlib.sha256((output_directory / "clinic.zip").read_bytes()).hexdigest()
        assert (output_directory / f"{name}.sha256").read_text() == f"{digest}  {name}\n"
    metadata = json.loads(
        (install_archive(output_directory / "clinic.zip", tmp_path / "in") / "configs" / "metadata.json").read_bytes()
    )
    assert metadata["version"] == "1.2.0" in metadata["changelog"]
    edit_config(bundle, mirror=False)
    with pytest.raises(InputError, match="new --version"):
        pack_bundle(bundle, output_directory, "clinic", "1.2.0")


def test_runs_results_and_a_stale_graph_are_excluded(bundle, tmp_path):
    export_graph(bundle)
    edit_config(bundle, gain=20)
    for name in ("runs/1/checkpoint.pt", "eval/patient.png", "models/best.pt", "samples.jpg", "configs/.partial.json"):
        (bundle / name).parent.mkdir(parents=True, exist_ok=True)
        (bundle / name).touch()
    names = zipfile.ZipFile(pack_bundle(bundle, tmp_path)[0]).namelist()
    other_names = [name for name in names if "/configs/" not in name or "partial" in name]
    assert other_names == [
        f"mine/{path}"
        for path in sorted(
            prefix + name
            for prefix in ("", "landmarks/", "localiser/")
            for name in ("colour_models.py", "models/model.pt")
        )
    ]


def test_a_downloaded_bundle_runs_from_any_directory_and_keeps_its_graph(bundle, tmp_path):
    export_graph(bundle)
    installed = install_archive(pack_bundle(bundle, tmp_path / "zips")[1], tmp_path / "in")
    assert find_current_graph(Bundle(installed))
    Image.fromarray(draw_flat_photo(draw_mask())).save(tmp_path / "eye.png")
    with chdir(tmp_path / "zips"):
        monai.bundle.run(
            config_file=str(installed / INFERENCE_CONFIG_PATH),
            logging_file=False,
            dataset_dir=str(tmp_path / "eye.png"),
        )
    mask = np.array(Image.open(next((installed / "eval" / "masks").iterdir())))
    np.testing.assert_array_equal(mask, cupdisc.segment(tmp_path / "eye.png", model=bundle).mask)
    assert pack_bundle(installed, tmp_path / "again")[1].read_bytes() == (tmp_path / "zips" / "mine.zip").read_bytes()


@pytest.mark.parametrize("fault", ["missing", "old"])
def test_without_a_recent_cupdisc_every_entry_point_says_what_to_install(fault, bundle, tmp_path, monkeypatch):
    installed = install_archive(pack_bundle(bundle, tmp_path / "zips")[1], tmp_path / "in")
    expected_message = f"cupdisc, version {cupdisc.__version__} or newer.*pip install"
    if fault == "old":
        monkeypatch.setattr(cupdisc, "__version__", "0.0.9")
    else:
        for name in [name for name in sys.modules if name.partition(".")[0] == "cupdisc"]:
            monkeypatch.setitem(sys.modules, name, None)
    monkeypatch.chdir(installed)
    for entry_point in (
        lambda: monai.bundle.run(config_file="configs/inference.json"),
        lambda: monai.bundle.run("training", config_file="configs/train.json"),
        lambda: monai.bundle.run(config_file="configs/evaluate.json"),
        lambda: monai.bundle.load("mine", bundle_dir=installed.parent),
        lambda: monai.bundle.ckpt_export(config_file="configs/inference.json"),
    ):
        with pytest.raises(SystemExit, match=expected_message):
            entry_point()


@pytest.mark.parametrize(
    ("corrupt_bundle", "options", "message"),
    [
        (lambda bundle: (bundle / WEIGHTS_PATH).unlink(), {}, "no weights"),
        (
            lambda bundle: torch.save({"model": torch.load(bundle / WEIGHTS_PATH)}, bundle / WEIGHTS_PATH),
            {},
            "not the weights",
        ),
        (lambda bundle: (bundle / "configs" / "metadata.json").write_text("{"), {}, "not valid JSON"),
        (lambda bundle: None, {"version": "new"}, "three numbers"),
        (lambda bundle: None, {"name": "my model"}, "only letters"),
    ],
)
def test_a_bundle_that_would_not_work_is_not_packed(corrupt_bundle, options, message, bundle, tmp_path):
    corrupt_bundle(bundle)
    with pytest.raises(InputError, match=message):
        pack_bundle(bundle, tmp_path / "zips", **options)
    assert not (tmp_path / "zips").exists()
