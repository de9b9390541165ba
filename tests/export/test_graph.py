import monai.bundle
import numpy as np
import onnx
import pytest
import torch
from colour_models import ColourSegmenter, copy_bundle, edit_config, make_colour_bundle
from monai.bundle import ConfigParser

from cupdisc.export.graph import export_graph
from cupdisc.inference.bundles import Bundle
from cupdisc.inference.runtime import OnnxNetwork, load_network
from cupdisc.inference.torch_runtime import TorchNetwork
from cupdisc.networks.pyramid_unet import PyramidUNet


@pytest.mark.parametrize("name", ["disc_localiser", "cross_camera_unet", "optimodnet"])
def test_the_graph_is_half_the_size_and_matches_the_network_at_any_batch_size(name, tmp_path):
    torch.manual_seed(0)
    config = Bundle(name).config
    network = ConfigParser(config).get_parsed_content("network_def")
    images = torch.rand(3, 3, config["image_size"], config["image_size"]) * torch.rand(3, 3, 1, 1)
    with torch.no_grad():
        # Untrained, a network ignores its input unless batch norm is fitted, and amplifies rounding at unit scale.
        for layer in network.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.momentum = 1
                layer.weight.fill_(0.5)
                layer.bias.fill_(0.5)
        network(images[:2])
        expected = network.eval()(images).numpy()

    path = export_graph(copy_bundle(name, tmp_path, network))
    graph = load_network(Bundle(tmp_path), threads=1)
    assert isinstance(graph, OnnxNetwork)
    assert path.stat().st_size < 2.2 * sum(parameter.numel() for parameter in network.parameters())
    assert "BatchNormalization" not in {node.op_type for node in onnx.load(path).graph.node}
    error = np.abs(graph(images.numpy()) - expected).mean()
    assert error < 0.05 * np.abs(expected[0] - expected[1]).mean()


@pytest.mark.slow
def test_every_export_of_a_network_with_conventions_has_all_its_channel_pairs(tmp_path, monkeypatch):
    torch.manual_seed(0)
    arguments = {"encoder": "test_resnet", "channels": 8, "standardize": True}
    conventions = ["refuge", "origa", "papila"]
    network = PyramidUNet(conventions=conventions, **arguments).eval()
    for parameter in network.head.parameters():
        torch.nn.init.normal_(parameter)
    definition = {"_target_": "cupdisc.networks.pyramid_unet.PyramidUNet", "conventions": "@conventions"} | arguments
    copy_bundle("cross_camera_unet", tmp_path, network, network_def=definition, conventions=conventions, consensus={})
    size_px = Bundle(tmp_path).config["image_size"]
    images = torch.rand(3, 3, size_px, size_px) * torch.rand(3, 3, 1, 1)
    with torch.no_grad():
        expected = network(images).numpy()
    assert expected.shape == (3, 6, size_px, size_px)

    monkeypatch.chdir(tmp_path)
    monai.bundle.ckpt_export(config_file="configs/inference.json")
    monai.bundle.onnx_export(args_file="configs/onnx_export.json")
    for exported in (
        OnnxNetwork(export_graph(tmp_path).read_bytes(), threads=1),
        OnnxNetwork((tmp_path / "models" / "exported.onnx").read_bytes(), threads=1),
        TorchNetwork(torch.jit.load("models/model.ts"), "cpu"),
    ):
        np.testing.assert_allclose(exported(images.numpy()), expected, atol=0.01 * expected.std())


@pytest.mark.parametrize(
    ("change", "runtime"),
    [
        (lambda bundle: edit_config(bundle, mirror=False, crop_scale=2), OnnxNetwork),
        (lambda bundle: edit_config(bundle, gain=2), TorchNetwork),
        (lambda bundle: edit_config(bundle, image_size=128), TorchNetwork),
        (lambda bundle: torch.save(ColourSegmenter().half().state_dict(), bundle / "models/model.pt"), TorchNetwork),
        (lambda bundle: (bundle / "models/model.onnx").write_bytes(b"\x08"), TorchNetwork),
    ],
)
def test_a_graph_is_used_only_while_weights_and_network_settings_are_unchanged(change, runtime, tmp_path):
    export_graph(make_colour_bundle(tmp_path))
    change(tmp_path)
    assert isinstance(load_network(Bundle(tmp_path)), runtime)
