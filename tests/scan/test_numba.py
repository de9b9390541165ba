import hashlib
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scan_cases import STEP_RANGES, assert_matches_oracle, compute_output_and_gradients, make_scan_inputs

from cupdisc.networks import numba_attention
from cupdisc.scan import numba_kernels, simd
from cupdisc.scan.operator import selective_scan

COMPILE_FORWARD = """
import numba
from cupdisc.scan.numba_kernels import forward
indices, (two, three, four, five) = numba.int64, (numba.types.Array(numba.float32, n, "C") for n in range(2, 6))
forward.compile((indices[::1], three, four, four, three, two, two, indices[:, ::1], three, five))
print(len(forward.stats.cache_hits), forward.stats.cache_path)
"""


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("steps", STEP_RANGES)
def test_every_step_size_and_precision_matches_the_oracle(steps, dtype):
    if (steps, dtype) == ("tiny", torch.float16):
        pytest.skip("these gradients are below the range of float16")
    assert_matches_oracle(make_scan_inputs((2, 5, 7, 72), steps, dtype), "numba")


@given(
    shape=st.tuples(st.integers(1, 3), st.integers(1, 9), st.integers(1, 9), st.sampled_from([1, 7, 64, 65, 128])),
    steps=st.sampled_from(list(STEP_RANGES)),
    states=st.sampled_from([1, 5, 16, 20]),
    seed=st.integers(0, 999),
)
def test_any_shape_matches_the_oracle(shape, steps, states, seed):
    assert_matches_oracle(make_scan_inputs(shape, steps, states=states, seed=seed), "numba")


def test_rounding_error_does_not_accumulate_with_slow_decay():
    inputs = make_scan_inputs((1, 64, 64, 2), states=2)
    inputs[1] -= 6
    assert_matches_oracle(inputs, "numba")


def test_strided_inputs_and_inference_mode_change_nothing():
    inputs = make_scan_inputs((2, 5, 7, 64))
    expected = compute_output_and_gradients(inputs, "numba")
    strided = [x.mT.contiguous().mT for x in inputs]
    assert all(map(torch.equal, compute_output_and_gradients(strided, "numba"), expected, strict=True))
    with torch.inference_mode():
        assert torch.equal(selective_scan(*inputs), expected[0])


def test_a_nan_propagates_to_its_own_image_only():
    inputs = make_scan_inputs((2, 3, 3, 4))
    inputs[1][0, 0, 0, 0] = torch.nan
    y = selective_scan(*inputs)
    assert y[0].isnan().all() and y[1].isfinite().all()


def test_any_number_of_threads_and_callers_gives_identical_results(monkeypatch):
    inputs = make_scan_inputs((3, 9, 9, 192))
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
    expected = compute_output_and_gradients(inputs, "numba")
    monkeypatch.setattr(torch, "get_num_threads", lambda: 4)
    with ThreadPoolExecutor(3) as callers:
        for results in callers.map(compute_output_and_gradients, [inputs] * 6, ["numba"] * 6):
            assert all(map(torch.equal, results, expected, strict=True))


@pytest.mark.parametrize("kernels", [numba_kernels, numba_attention])
def test_a_change_to_the_vector_type_invalidates_the_cached_kernels(kernels):
    digest = hashlib.sha256(Path(simd.__file__).read_text(encoding="utf-8").encode()).hexdigest()[:12]
    assert digest in Path(kernels.__file__).read_text(encoding="utf-8"), f"put {digest} in {kernels.__name__}"


@pytest.mark.skipif(sys.platform != "linux", reason="moves the user's cache with XDG_CACHE_HOME")
def test_a_read_only_installation_compiles_once(tmp_path):
    package = tmp_path / "cupdisc" / "scan"
    shutil.copytree(Path(simd.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    (package.parent / "__init__.py").touch()
    (package / "__pycache__").touch()  # a file of that name blocks root too, unlike permissions
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache"), "NUMBA_CACHE_DIR": ""}
    for cache_hits in (0, 1):
        output = subprocess.check_output([sys.executable, "-c", COMPILE_FORWARD], cwd=tmp_path, env=environment)
        assert output.decode().startswith(f"{cache_hits} {tmp_path / 'cache'}")
