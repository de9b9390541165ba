"""The shipped bundles, packed and downloaded, under MONAI's own checks, loader and exports."""

import json
import subprocess
import sys

import monai.bundle
import numpy as np
import onnx
import pytest
import torch
from skimage.data import retina

from cupdisc.export.archive import pack_bundle
from cupdisc.geometry import Box
from cupdisc.inference.bundles import Bundle, list_shipped_bundles
from cupdisc.inference.runtime import to_network_input
from cupdisc.inference.torch_runtime import load_trained_module
from cupdisc.photos.reading import read_photo

ZOO_FIELDS = {
    *("schema", "version", "changelog", "monai_version", "pytorch_version", "numpy_version", "name", "task"),
    *("required_packages_version", "description", "authors", "copyright", "data_source", "data_type", "image_classes"),
    *("label_classes", "pred_classes", "eval_metrics", "intended_use", "references", "network_data_format"),
}
RUN_EXPORTS_SCRIPT = """
import sys
sys.modules["cupdisc"] = sys.modules["monai"] = sys.modules["timm"] = None
import numpy, onnxruntime, torch
images = numpy.load("images.npy")
scripted, session = torch.jit.load("models/model.ts"), onnxruntime.InferenceSession("models/exported.onnx")
with torch.no_grad(), torch.jit.optimized_execution(False):
    for batch in (images[:1], images):
        outputs = scripted(torch.from_numpy(batch)).numpy(), session.run(["pred"], {"image": batch})[0]
        numpy.save(f"batch{len(batch)}.npy", outputs)
"""

every_bundle = pytest.mark.parametrize("name", list_shipped_bundles())


@pytest.fixture
def downloaded_bundle(name, tmp_path, monkeypatch):
    monai.bundle.download(
        name, bundle_dir=tmp_path, url=pack_bundle(name, tmp_path / "zips")[1].as_uri(), progress=False
    )
    monkeypatch.chdir(tmp_path / name)
    return tmp_path / name


@every_bundle
def test_a_bundle_has_the_files_and_metadata_that_the_zoo_requires(name):
    directory, size_px = Bundle(name).directory, Bundle(name).config["image_size"]
    metadata = json.loads((directory / "configs" / "metadata.json").read_bytes())
    assert {field for field in ZOO_FIELDS if not metadata.get(field)} == set()
    assert metadata["version"] in metadata["changelog"]
    assert metadata["network_data_format"]["inputs"]["image"]["spatial_shape"] == [size_px, size_px]
    assert "Apache License" in (directory / "LICENSE").read_text(encoding="utf-8")
    assert "research use" in (directory / "docs" / "data_license.txt").read_text(encoding="utf-8")
    assert "![" in (directory / "docs" / "README.md").read_text(encoding="utf-8")


@every_bundle
def test_a_bundle_passes_monais_checks(name):
    configs = Bundle(name).directory / "configs"
    monai.bundle.verify_net_in_out(
        "network_def", str(configs / "metadata.json"), str(configs / "inference.json"), "cpu"
    )
    for file, workflow_type in (("inference.json", "infer"), ("train.json", "train")):
        workflow = monai.bundle.ConfigWorkflow(str(configs / file), logging_file=False, workflow_type=workflow_type)
        workflow.initialize()
        assert workflow.check_properties() == []


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name == "eega_mamba")) for name in list_shipped_bundles()]
)
def test_the_loaded_and_the_exported_networks_give_the_trained_output(name, downloaded_bundle):
    photo, size_px = read_photo(retina()), Bundle(name).config["image_size"]
    boxes = Box(40, 460, 420, 840), Box(0, 400, 500, 900), photo.box
    images = np.stack([to_network_input(photo.view(box, size_px)) for box in boxes])
    loaded = monai.bundle.load(name, bundle_dir=downloaded_bundle.parent, device="cpu").eval()
    with torch.no_grad():
        expected = load_trained_module(Bundle(name))(torch.from_numpy(images)).numpy()
        np.testing.assert_array_equal(loaded(torch.from_numpy(images)), expected)
    shape = json.loads((downloaded_bundle / "configs" / "metadata.json").read_bytes())["network_data_format"][
        "outputs"
    ]["pred"]
    assert expected.shape[1:] == (shape["num_channels"], *shape["spatial_shape"])

    monai.bundle.ckpt_export(config_file="configs/inference.json")
    monai.bundle.onnx_export(args_file="configs/onnx_export.json")
    assert len(onnx.load("models/exported.onnx").graph.node) < 2000  # an unrolled scan has that many in one block
    np.save("images.npy", images)
    subprocess.run([sys.executable, "-c", RUN_EXPORTS_SCRIPT], check=True)
    for batch_size in (1, 3):
        for output in np.load(f"batch{batch_size}.npy"):
            np.testing.assert_allclose(output, expected[:batch_size], atol=2e-3, rtol=1e-3)
