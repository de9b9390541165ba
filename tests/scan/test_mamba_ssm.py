"""The mamba-ssm back end without a GPU: its data layout, its errors, and mamba-ssm's reference implementation."""

import sys
from importlib import import_module
from importlib.util import find_spec, module_from_spec
from types import SimpleNamespace
from unittest.mock import MagicMock, Mock

import pytest
import torch
from scan_cases import RESULT_NAMES, STEP_RANGES, assert_matches_oracle, compute_output_and_gradients, make_scan_inputs
from torch.nn import functional as F

from cupdisc.errors import InputError
from cupdisc.scan import operator
from cupdisc.scan.operator import selective_scan

INTERFACE_MODULE = "mamba_ssm.ops.selective_scan_interface"


@pytest.fixture
def set_scan_function(monkeypatch):
    """Replace mamba-ssm's `selective_scan_fn`, and let its back end run on the CPU."""
    monkeypatch.setattr(operator, "choose_backend", lambda _, backend: backend)
    return lambda function: monkeypatch.setitem(
        sys.modules, INTERFACE_MODULE, function and SimpleNamespace(selective_scan_fn=function)
    )


@pytest.fixture(scope="module")
def selective_scan_ref():
    """mamba-ssm's own PyTorch scan, imported without the package's GPU modules."""
    if not (spec := find_spec("mamba_ssm")):
        pytest.skip("mamba-ssm is not installed")
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "mamba_ssm", module_from_spec(spec))
        for name in ("selective_scan_cuda", "mamba_ssm.ops.triton.layer_norm"):
            patch.setitem(sys.modules, name, MagicMock())
        function = import_module(INTERFACE_MODULE).selective_scan_ref
        del sys.modules[INTERFACE_MODULE]
    return function


def fake_mamba_ssm_scan(u, delta, a, b, c, d, delta_bias, delta_softplus):
    """The interface of mamba-ssm's `selective_scan_fn`: B×E×L sequences, with B and C as B×groups×N×L."""
    assert delta_softplus
    step = F.softplus(delta + delta_bias[:, None])
    b, c = (x.repeat_interleave(u.shape[1] // x.shape[1], 1) for x in (b, c))
    state, outputs = 0, []
    for t in range(u.shape[2]):
        state = (step[..., t, None] * a).exp() * state + (step * u)[..., t, None] * b[..., t]
        outputs.append((state * c[..., t]).sum(-1))
    return torch.stack(outputs, -1) + d[:, None] * u


def test_mamba_ssm_gets_its_layout(set_scan_function):
    set_scan_function(fake_mamba_ssm_scan)
    assert_matches_oracle(make_scan_inputs((2, 3, 5, 6)), "mamba_ssm")


@pytest.mark.parametrize("backend", ["numba", "torch"])
@pytest.mark.parametrize("steps", STEP_RANGES)
def test_outputs_and_gradients_match_the_reference_of_mamba_ssm(selective_scan_ref, set_scan_function, backend, steps):
    set_scan_function(selective_scan_ref)
    inputs = make_scan_inputs((2, 5, 7, 6), steps)
    results, references = (compute_output_and_gradients(inputs, name) for name in (backend, "mamba_ssm"))
    for name, result, reference in zip(RESULT_NAMES, results, references, strict=True):
        assert (result - reference).abs().max() <= 1e-4 * reference.abs().max() + 1e-14, name


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (None, "import of mamba_ssm"),
        (
            Mock(side_effect=RuntimeError("selective_scan_cuda is not installed. To use Mamba-1, reinstall with:\n")),
            r"\(selective_scan_cuda is not installed\)",
        ),
    ],
)
def test_a_missing_package_or_kernel_is_reported(set_scan_function, function, cause):
    set_scan_function(function)
    with pytest.raises(InputError, match=f"{cause}.*docs/selective-scan.md"):
        selective_scan(*make_scan_inputs((1, 2, 2, 4)), backend="mamba_ssm")


def test_another_runtime_error_is_not_reported_as_a_missing_kernel(set_scan_function):
    set_scan_function(Mock(side_effect=torch.OutOfMemoryError("CUDA out of memory")))
    with pytest.raises(torch.OutOfMemoryError):
        selective_scan(*make_scan_inputs((1, 2, 2, 4)), backend="mamba_ssm")
