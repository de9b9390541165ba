"""The Triton kernels on the CPU. The interpreter is chosen on importing Triton, so it gets a process of its own."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scan_cases import assert_matches_oracle, make_scan_inputs

from cupdisc.errors import InputError

pytestmark = pytest.mark.skipif(not find_spec("triton"), reason="Triton is for Linux only")


@pytest.fixture(scope="module")
def check_in_interpreter():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as interpreter:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TRITON_INTERPRET", "1")
            interpreter.submit(int).result()
        yield lambda inputs: interpreter.submit(assert_matches_oracle, inputs, "triton").result()


@pytest.mark.parametrize(
    ("shape", "steps", "dtype"),
    [
        ((1, 3, 5, 5), "usual", torch.float32),  # three chunks, the last one short
        ((2, 1, 3, 40), "usual", torch.bfloat16),  # two images, two blocks of channels
        ((1, 3, 2, 8), "tiny", torch.float32),
        ((1, 2, 3, 8), "huge", torch.float32),
        ((1, 5, 1, 8), "mixed", torch.float16),
    ],
)
def test_outputs_and_gradients_match_the_oracle(check_in_interpreter, shape, steps, dtype):
    check_in_interpreter(make_scan_inputs(shape, steps, dtype))


@settings(max_examples=4)
@given(st.integers(1, 3), st.integers(1, 3), st.integers(1, 32), st.sampled_from([2, 4, 16]), st.integers(0, 999))
def test_any_shape_matches_the_oracle(check_in_interpreter, height, width, channels, states, seed):
    check_in_interpreter(make_scan_inputs((1, height, width, channels), states=states, seed=seed))


def test_a_state_size_that_triton_does_not_support_is_reported(check_in_interpreter):
    with pytest.raises(InputError, match="power of two, not 3"):
        check_in_interpreter(make_scan_inputs((1, 1, 1, 1), states=3))
