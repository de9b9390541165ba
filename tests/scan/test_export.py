"""One scan layer in each exported form: the loop stays a loop, and the batch size stays dynamic."""

import io

import onnx
import pytest
import torch

from cupdisc.inference.runtime import OnnxNetwork
from cupdisc.networks.vmunet import SelectiveScan2d

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning")


@pytest.fixture
def layer():
    torch.manual_seed(0)
    return SelectiveScan2d(8, rank=2).eval().requires_grad_(False)


def assert_matches_at_any_batch_size(exported, layer):
    for batch_size in (1, 3):
        x = torch.randn(batch_size, 23, 25, 8)
        torch.testing.assert_close(torch.as_tensor(exported(x)), layer(x), rtol=1e-4, atol=1e-4)


def test_torchscript_matches_at_any_batch_size(layer):
    buffer = io.BytesIO()
    torch.jit.save(torch.jit.script(layer), buffer)
    with torch.jit.optimized_execution(False):
        assert_matches_at_any_batch_size(torch.jit.load(io.BytesIO(buffer.getvalue())), layer)


@pytest.mark.parametrize(("dynamo", "examples", "loop"), [(True, 2, "Scan"), (False, 1, "Loop")])
def test_onnx_has_one_loop_and_matches_at_any_batch_size(layer, tmp_path, dynamo, examples, loop):
    path, example = tmp_path / "scan.onnx", torch.zeros(examples, 23, 25, 8)
    torch.onnx.export(layer, (example,), path, input_names=["image"], dynamic_axes={"image": [0]}, dynamo=dynamo)
    model = onnx.load(path)
    operations = [node.op_type for node in model.graph.node]
    assert operations.count(loop) == 1 and len(operations) < 23 * 25
    network = OnnxNetwork(model.SerializeToString(), threads=1)
    assert_matches_at_any_batch_size(lambda x: network(x.numpy()), layer)
