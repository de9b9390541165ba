import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from cupdisc.errors import InputError
from cupdisc.losses.multiscale import MultiScaleLoss
from cupdisc.networks.eega import DAM, Laplacian
from cupdisc.networks.eega_vmunet import VARIANTS, EEGAVMUNet
from cupdisc.networks.numba_attention import compute_attention

PARAMETER_COUNTS = {
    "vmunet": 27_427_586,
    "ega": 34_450_702,
    "eega_no_gam": 34_668_265,
    "eega_no_dam": 35_711_035,
    "eega": 35_953_801,
    "eega_msloss": 35_953_801,
}


@pytest.fixture(autouse=True)
def set_seed():
    torch.manual_seed(0)


@pytest.mark.parametrize("variant", VARIANTS)
def test_parameter_counts_at_the_papers_width(variant):
    with torch.device("meta"):
        network = EEGAVMUNet(variant=variant)
    assert sum(parameter.numel() for parameter in network.parameters()) == PARAMETER_COUNTS[variant]
    assert sum(p.numel() for name, p in network.named_parameters() if ".scan." in name) == 5_389_824


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_trainable_parameter_gets_a_gradient(variant):
    network = EEGAVMUNet(16, variant)
    image = torch.rand(2, 3, 64, 96)
    outputs = network(image)
    scales = [1, 4, 8, 16, 32] if variant == "eega_msloss" else [1]
    assert [output.shape for output in outputs] == [(2, 2, 64 // scale, 96 // scale) for scale in scales]
    MultiScaleLoss()(outputs, image[:, :2].round()).backward()
    assert all(p.grad is not None and p.grad.isfinite().all() for p in network.parameters() if p.requires_grad)


def test_mixed_precision_and_channels_last_match_float32():
    network, image = EEGAVMUNet(16).eval(), torch.rand(2, 3, 64, 64)
    expected = network(image).detach()
    network.to(memory_format=torch.channels_last)
    with torch.autocast("cpu", torch.bfloat16):
        logits = network(image.contiguous(memory_format=torch.channels_last))
        loss = MultiScaleLoss()(logits, image[:, :2].round())
    loss.backward()
    assert (logits - expected).abs().mean() < 0.05 * expected.std()
    assert network.embed.weight.grad.isfinite().all()


def test_scan_parameters_keep_their_initialisation_and_have_no_weight_decay():
    network = EEGAVMUNet(16)
    scan = network.encoder[0][0].scan
    step = torch.nn.functional.softplus(scan.delta_bias)
    assert step.min() > 0.00099 and step.max() < 0.101
    torch.testing.assert_close(scan.A_log[3, 5].exp(), torch.arange(1.0, 17))
    assert len(network.no_weight_decay()) == 2 * 15
    assert {"bottom.0.scan.A_log", "bottom.0.scan.D"} <= network.no_weight_decay()


def test_laplacian_is_zero_on_a_constant_and_signed_at_a_step():
    x = torch.ones(1, 1, 16, 32)
    assert Laplacian()(x).abs().max() < 1e-6
    x[..., :16] = 0
    band = Laplacian()(x)[0, 0, 8]
    assert band[15] < -0.2 and band[16] > 0.2 and band[:8].abs().max() == 0


def test_dual_attention_follows_its_formula():
    dam, x = DAM(16), 0.3 * torch.randn(2, 16, 4, 6)
    torch.testing.assert_close(dam(x), 2 * x)
    torch.nn.init.constant_(dam.position_gain, 0.5)
    torch.nn.init.constant_(dam.channel_gain, 2)
    query, key, value, flat = (y.flatten(2) for y in (dam.query(x), dam.key(x), dam.value(x), x))
    position = value @ (query.mT @ key).softmax(-1).mT
    similarity = flat @ flat.mT
    channel = (similarity.amax(-1, keepdim=True) - similarity).softmax(-1) @ flat
    torch.testing.assert_close(dam(x).flatten(2), 2 * flat + 0.5 * position + 2 * channel)
    with torch.inference_mode():
        torch.testing.assert_close(dam(x).flatten(2), 2 * flat + 0.5 * position + 2 * channel)


@given(st.integers(1, 200), st.integers(1, 6), st.integers(1, 9), st.sampled_from([0.1, 3, 1e4]), st.integers(-9, 9))
def test_attention_for_inference_follows_its_formula(length, depth, channels, query_scale, offset):
    generator = torch.Generator().manual_seed(length)
    query, key, value = (torch.randn(2, length, size, generator=generator) for size in (depth, depth, channels))
    query, key = query_scale * query, key + offset
    scores = query.double() @ key.double().mT
    tolerance = 1e-5 + 1e-6 * scores.abs().max().item()  # of the scores, in float32
    torch.testing.assert_close(
        compute_attention(query, key, value), (scores.softmax(-1) @ value.double()).float(), rtol=0, atol=tolerance
    )


def test_invalid_settings_and_sizes_are_reported():
    with pytest.raises(InputError, match="eega_no_gam"):
        EEGAVMUNet(variant="full")
    with pytest.raises(InputError, match="multiple of 16"):
        EEGAVMUNet(width=40)
    with pytest.raises(InputError, match="multiples of 32"):
        EEGAVMUNet(16)(torch.rand(1, 3, 64, 80))
