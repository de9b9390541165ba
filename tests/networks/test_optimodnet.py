import pytest
import torch

from cupdisc.networks.optimodnet import GroupedQueryAttention, OptiModNet


@pytest.mark.parametrize(
    ("settings", "parameters"),
    [
        ({}, 1_933_958),
        ({"out_channels": 1}, 1_933_714),
        ({"channel_attention": False}, 1_922_568),
        ({"grouped_query": False}, 2_132_102),
        ({"grouped_query": False, "channel_attention": False}, 2_120_712),
    ],
)
def test_parameter_counts(settings, parameters):
    assert sum(parameter.numel() for parameter in OptiModNet(**settings).parameters()) == parameters


@pytest.mark.parametrize("group", [1, 2])
def test_each_query_head_uses_the_keys_of_its_group(group):
    attention, x = GroupedQueryAttention(group), torch.randn(2, 5, 128)
    query, key, value = (layer(x).split(16, 2) for layer in (attention.query, attention.key, attention.value))
    heads = [(query[h] @ key[h // group].mT / 4).softmax(2) @ value[h // group] for h in range(8)]
    torch.testing.assert_close(attention(x), attention.project(torch.cat(heads, 2)))


def test_training_gives_four_stages_that_reach_every_parameter():
    network = OptiModNet()
    outputs = network(torch.rand(1, 3, 256, 256))
    assert [tuple(logits.shape) for logits in outputs] == [(1, 2, size_px, size_px) for size_px in (32, 64, 128, 256)]
    sum(logits.mean() for logits in outputs).backward()
    assert all(parameter.grad is not None for parameter in network.parameters())


def test_scripted_network_matches():
    network, image = OptiModNet().eval(), torch.rand(2, 3, 256, 256)
    with torch.no_grad():
        logits = network(image)
        torch.testing.assert_close(torch.jit.script(network)(image), logits)
    assert logits.shape == (2, 2, 256, 256)


def test_a_smaller_input_trains_the_whole_position_table():
    network = OptiModNet()
    outputs = network(torch.rand(2, 3, 128, 128))
    assert [logits.shape[-1] for logits in outputs] == [16, 32, 64, 128]
    outputs[-1].square().mean().backward()
    assert network.position.grad.any(1).all()
