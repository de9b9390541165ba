"""The oracle against the definition, the choice of back end, and the inputs that are refused."""

import itertools
import math

import pytest
import torch
from scan_cases import make_scan_inputs
from torch.nn import functional as F

from cupdisc.errors import InputError
from cupdisc.scan import operator
from cupdisc.scan.operator import choose_backend, selective_scan

CPU = torch.device("cpu")


def compute_reference_scan(u, delta, bc, a_log, d, bias):
    _, height, width, _ = u.shape
    rows = list(itertools.product(range(height), range(width)))
    columns = sorted(rows, key=lambda pixel: pixel[::-1])
    y = torch.zeros_like(u)
    for image, (k, pixels) in itertools.product(range(len(u)), enumerate([rows, columns, rows[::-1], columns[::-1]])):
        state = torch.zeros_like(a_log[k])
        for i, j in pixels:
            x, step, (b, c) = u[image, i, j], F.softplus(delta[k, image, i, j] + bias[k]), bc[k, image, i, j].chunk(2)
            state = (-step[:, None] * a_log[k].exp()).exp() * state + torch.outer(step * x, b)
            y[image, i, j] += state @ c + d[k] * x
    return y


@pytest.mark.parametrize("shape", [(2, 3, 5, 4), (1, 13, 5, 2), (1, 1, 1, 1)])
def test_the_oracle_follows_the_definition(shape):
    inputs = [x.double() for x in make_scan_inputs(shape, states=3)]
    torch.testing.assert_close(selective_scan(*inputs, backend="torch"), compute_reference_scan(*inputs))


@pytest.mark.parametrize("backend", ["numba", "torch"])
def test_an_impulse_halves_at_each_step(backend):
    u = torch.tensor([1.0, 0, 0]).view(1, 1, 3, 1)
    bc = torch.zeros(4, 1, 1, 3, 2)
    bc[0] = 1
    zero = torch.zeros(4, 1)
    y = selective_scan(u, torch.zeros(4, *u.shape), bc, zero[..., None], zero, zero, backend)
    assert y.flatten().tolist() == pytest.approx([math.log(2), math.log(2) / 2, math.log(2) / 4], rel=1e-5)


@pytest.mark.parametrize("backend", ["numba", "torch"])
def test_autocast_does_not_lower_the_scans_precision(backend):
    inputs = make_scan_inputs((1, 3, 4, 8))
    with torch.autocast("cpu", torch.bfloat16):
        y = selective_scan(*inputs, backend=backend)
    assert torch.equal(y, selective_scan(*inputs, backend=backend))


def test_the_device_selects_the_back_end_unless_one_is_named(monkeypatch):
    monkeypatch.delenv("CUPDISC_SCAN", raising=False)
    for installed, gpu_backend in [(True, "triton"), (None, "torch")]:
        monkeypatch.setattr(operator, "find_spec", lambda _, spec=installed: spec)
        assert [choose_backend(torch.device(name)) for name in ("cpu", "cuda", "mps")] == [
            "numba",
            gpu_backend,
            "torch",
        ]
    monkeypatch.setenv("CUPDISC_SCAN", "torch")
    assert choose_backend(CPU) == "torch"
    assert choose_backend(CPU, "numba") == "numba"


def test_an_unknown_or_incompatible_back_end_is_reported(monkeypatch):
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    with pytest.raises(InputError, match="'fast': choose from numba"):
        choose_backend(CPU, "fast")
    for device, backend in [("cpu", "triton"), ("cpu", "mamba_ssm"), ("cuda", "numba")]:
        with pytest.raises(InputError, match=f"'{backend}' runs on .* is on {device}"):
            choose_backend(torch.device(device), backend)


@pytest.mark.parametrize("input_index", range(6))
def test_a_wrong_shape_never_reaches_a_kernel(input_index):
    inputs = make_scan_inputs((1, 2, 3, 8))
    inputs[input_index] = inputs[input_index][..., 1:]
    with pytest.raises(InputError, match="The scan takes"):
        selective_scan(*inputs)
