"""Random inputs for the scan, and the comparison of a back end with the float64 reference."""

import torch

from cupdisc.scan.operator import selective_scan

RESULT_NAMES = ("y", "du", "ddelta", "dbc", "da_log", "dd", "dbias")
STEP_RANGES = {"usual": (-3, 1), "tiny": (-16, 1), "huge": (300, 50), "mixed": (0, 12)}
"""Mean and standard deviation of the step size before softplus."""


def make_scan_inputs(shape, steps="usual", dtype=torch.float32, device="cpu", states=16, seed=0):
    """Return the six inputs for a B×H×W×E map; the three that a network computes have `dtype`."""
    generator = torch.Generator().manual_seed(seed)

    def sample_normal(*size):
        return torch.randn(size, generator=generator).to(device)

    mean, std = STEP_RANGES[steps]
    channels = shape[3]
    maps = [sample_normal(*shape), mean + std * sample_normal(4, *shape), sample_normal(4, *shape[:3], 2 * states)]
    # D is scaled with the steps, or its term would hide the state's.
    skip = sample_normal(4, channels) * (1e-7 if steps == "tiny" else 1)
    return [*(x.to(dtype) for x in maps), 1 + sample_normal(4, channels, states), skip, sample_normal(4, channels)]


def compute_output_and_gradients(inputs, backend):
    inputs = [x.detach().requires_grad_() for x in inputs]
    y = selective_scan(*inputs, backend=backend)
    dy = torch.randn(y.shape, generator=torch.Generator().manual_seed(1)).to(y)
    return [y.detach(), *torch.autograd.grad(y, inputs, dy)]


def assert_matches_oracle(inputs, backend):
    results = compute_output_and_gradients(inputs, backend)
    expected = compute_output_and_gradients([x.double() for x in inputs], "torch")
    assert results[0].dtype == torch.float32
    for name, result, reference in zip(RESULT_NAMES, results, expected, strict=True):
        tolerance = 1e-4 if result.dtype == torch.float32 else 1e-2
        error, magnitude = (result - reference).abs().max(), reference.abs().max()
        assert error <= tolerance * magnitude + 1e-14, (
            f"{name} differs by {error:.2e} at a magnitude of {magnitude:.2e}"
        )
