"""The Triton back end and the network on a real GPU."""

import copy

import pytest
import torch
from scan_cases import STEP_RANGES, assert_matches_oracle, compute_output_and_gradients, make_scan_inputs

from cupdisc.losses.multiscale import MultiScaleLoss
from cupdisc.networks.eega_vmunet import EEGAVMUNet
from cupdisc.scan.operator import choose_backend

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("steps", STEP_RANGES)
def test_triton_matches_the_oracle(steps, dtype):
    assert choose_backend(torch.device("cuda")) == "triton"
    assert_matches_oracle(make_scan_inputs((3, 7, 11, 48), steps, dtype, "cuda"), "triton")


@pytest.mark.parametrize("shape", [(1, 64, 64, 64), (2, 1, 9, 16), (2, 9, 1, 16), (1, 1, 1, 16)])
def test_large_and_degenerate_maps_match_the_oracle(shape):
    assert_matches_oracle(make_scan_inputs(shape, device="cuda"), "triton")


def test_results_are_deterministic():
    inputs = make_scan_inputs((8, 32, 32, 128), device="cuda")
    assert all(
        map(
            torch.equal,
            compute_output_and_gradients(inputs, "triton"),
            compute_output_and_gradients(inputs, "triton"),
            strict=True,
        )
    )


def test_mixed_precision_training_step_agrees_with_the_plain_scan(monkeypatch):
    torch.manual_seed(0)
    network = EEGAVMUNet(width=32).to("cuda", memory_format=torch.channels_last)
    image = torch.rand(4, 3, 64, 64, device="cuda").contiguous(memory_format=torch.channels_last)
    target = (image[:, :2] > 0.5).float()
    gradients = []
    for backend in ("triton", "torch"):
        monkeypatch.setenv("CUPDISC_SCAN", backend)
        trained = copy.deepcopy(network)
        torch.manual_seed(1)
        with torch.autocast("cuda", torch.bfloat16):
            loss = MultiScaleLoss()(trained(image), target)
        loss.backward()
        gradients.append(torch.cat([parameter.grad.flatten() for parameter in trained.parameters()]))
    assert torch.cosine_similarity(*gradients, dim=0) > 0.95
