import pytest
import torch
from monai.bundle import ConfigParser

from cupdisc.inference.bundles import find_bundle
from cupdisc.training.optimization import build_parameter_groups


@pytest.fixture(scope="module")
def network():
    configs = find_bundle("cross_camera_unet") / "configs"
    config = ConfigParser.load_config_files([str(configs / "train.json"), str(configs / "dinov2.json")])
    return ConfigParser(config).get_parsed_content("network_def")


@pytest.mark.parametrize("size_px", [128, 192])
def test_all_but_the_first_blocks_learn_at_any_size(network, size_px):
    network.zero_grad()
    logits = network(torch.rand(2, 3, size_px, size_px))
    assert logits.shape == (2, 10, size_px, size_px)
    logits.square().mean().backward()
    learns = [block.attn.qkv.weight.grad is not None for block in network.encoder.model.blocks]
    assert learns == [False] * 3 + [True] * 9


def test_only_the_encoder_learns_at_its_own_rate(network):
    groups = build_parameter_groups(network, 1, 0.05, encoder_rate=0.1)
    settings = {weights: (group["lr"], group["weight_decay"]) for group in groups for weights in group["params"]}
    layers = network.encoder.model.blocks[-1].mlp.fc1, network.head
    found = [settings[weights] for layer in layers for weights in (layer.weight, layer.bias)]
    assert found == [(0.1, 0.05), (0.1, 0), (1, 0.05), (1, 0)]
    assert len(build_parameter_groups(network, 1, 0.05)) == 2  # as in stored checkpoints
