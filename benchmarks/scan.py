"""Time the selective scan beside mambapy and mamba-ssm, in a training step at the paper's width, or in inference.

python benchmarks/scan.py [--device cuda] [--batch 1]
python benchmarks/scan.py --step [--device cuda]
python benchmarks/scan.py --infer --batch 2
"""

from __future__ import annotations

import argparse
import os
import statistics
import sys
import time
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec

import torch
from torch.nn import functional as F

from cupdisc.losses.multiscale import MultiScaleLoss
from cupdisc.networks.eega_vmunet import EEGAVMUNet
from cupdisc.networks.vmunet import STATE_COUNT, SelectiveScan2d
from cupdisc.scan.operator import BACKENDS, choose_backend, selective_scan

STAGES = [(64, 192), (32, 384), (16, 768), (8, 1536)]
"""Side and channels of the scanned maps, for a 256×256 image at the paper's width."""


def read_clock(device: torch.device) -> float:
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter()


def measure_seconds(step_function: Callable[[], object], device: torch.device, repeats: int) -> float:
    """Return the median time of a call, after one warm-up. On a GPU each timing queues five, as training would."""
    calls, times = 5 if device.type == "cuda" else 1, []
    step_function()
    for _ in range(repeats):
        start = read_clock(device)
        for _ in range(calls):
            step_function()
        times.append((read_clock(device) - start) / calls)
    return statistics.median(times)


def make_forward_backward_step(scan: Callable[..., torch.Tensor], *inputs: torch.Tensor) -> Callable[[], object]:
    inputs = tuple(x.detach().contiguous().requires_grad_() for x in inputs)

    def run_step() -> object:
        y = scan(*inputs)
        return torch.autograd.grad(y, inputs, y.detach())

    return run_step


def run_mambapy_scan(u, delta, b, c, a_log, d, bias):
    from mambapy.mamba import MambaBlock

    return MambaBlock.selective_scan(None, u, F.softplus(delta + bias), -a_log.exp(), b, c, d)


def run_mamba_ssm_scan(u, delta, b, c, a_log, d, bias):
    from mamba_ssm.ops.selective_scan_interface import selective_scan_fn

    return selective_scan_fn(u, delta, -a_log.exp(), b, c, d, delta_bias=bias, delta_softplus=True)


def build_baseline_scans(inputs: list[torch.Tensor]) -> dict[str, Callable[[], object]]:
    """Return equivalent steps for the other packages, in their own layouts, so that reordering is not timed."""
    u, delta, bc, *parameters = inputs
    u, delta, b, c = (x.flatten(2, 3) for x in (u.expand_as(delta), delta, *bc.chunk(2, -1)))  # 4×B×L×C
    baselines = {}
    if find_spec("mambapy"):
        direction_steps = [
            make_forward_backward_step(run_mambapy_scan, *(x[k] for x in (u, delta, b, c, *parameters)))
            for k in range(4)
        ]
        baselines["mambapy"] = lambda: [direction_step() for direction_step in direction_steps]
    if u.is_cuda and find_spec("mamba_ssm"):
        u, delta, b, c = (x.permute(1, 0, 3, 2) for x in (u, delta, b, c))
        flat = (x.flatten(0, 1) for x in parameters)
        baselines["mamba-ssm"] = make_forward_backward_step(
            run_mamba_ssm_scan, u.flatten(1, 2), delta.flatten(1, 2), b, c, *flat
        )
    return baselines


def compare_backends(device: torch.device, batch_size: int, repeats: int) -> None:
    """Print forward plus backward of all four directions, in float32, at each stage's shape."""
    bandwidth = None
    if device.type == "cuda":
        source, copy = torch.empty(2, 2**27, device=device)
        bandwidth = 2 * source.nbytes / measure_seconds(lambda: copy.copy_(source), device, repeats)
        print(f"A plain copy moves {bandwidth / 1e9:.0f} GB/s")
    for size_px, channels in STAGES:
        layer, shape = SelectiveScan2d(channels, rank=1).to(device), (batch_size, size_px, size_px)
        sizes = [(*shape, channels), (4, *shape, channels), (4, *shape, 2 * STATE_COUNT)]
        inputs = [*(torch.randn(size, device=device) for size in sizes), layer.A_log, layer.D, layer.delta_bias]
        cupdisc_seconds = measure_seconds(make_forward_backward_step(selective_scan, *inputs), device, 5 * repeats)
        line = f"L={size_px * size_px:<4} E={channels:<4} cupdisc {cupdisc_seconds * 1e3:.2f} ms"
        if bandwidth:
            # The minimum traffic of any kernel: the inputs read twice, their gradients written, y written and dy read.
            min_bytes = 3 * sum(x.nbytes for x in inputs) + 2 * inputs[0].nbytes
            line += f" ({min_bytes / cupdisc_seconds / bandwidth:.0%} of the bandwidth)"
        for name, step_function in build_baseline_scans(inputs).items():
            baseline_seconds = measure_seconds(step_function, device, repeats)
            line += f" | {name} {baseline_seconds * 1e3:.2f} ms, {baseline_seconds / cupdisc_seconds:.1f} times ours"
        print(line, flush=True)


def get_peak_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device)
    import resource  # not on Windows

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def benchmark_training_step(device: torch.device, batch_size: int, repeats: int) -> None:
    """Print the time of one AdamW step at the paper's width, the scans' fraction of it, and the peak memory."""
    network = EEGAVMUNet().to(device, memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(network.parameters())
    image = torch.rand(batch_size, 3, 256, 256, device=device).contiguous(memory_format=torch.channels_last)
    scan_seconds = []

    def wrap_with_timer(method: Callable[..., object]) -> staticmethod:
        def call_timed(*arguments: object) -> object:
            start = read_clock(device)
            result = method(*arguments)
            scan_seconds.append(read_clock(device) - start)
            return result

        return staticmethod(call_timed)

    def run_training_step() -> None:
        optimiser.zero_grad()
        with torch.autocast(device.type, torch.bfloat16, enabled=device.type == "cuda"):
            loss = MultiScaleLoss()(network(image), image[:, :2].round())
        loss.backward()
        optimiser.step()

    step_seconds = measure_seconds(run_training_step, device, repeats)
    # Timed separately, since synchronising a GPU around each scan slows the step.
    function = import_module(f"cupdisc.scan.{BACKENDS[choose_backend(device)]}").ScanFunction
    function.forward, function.backward = wrap_with_timer(function.forward), wrap_with_timer(function.backward)
    run_training_step()
    print(
        f"step {step_seconds:.3f} s, scans {sum(scan_seconds) / step_seconds:.0%} of it, "
        f"peak memory {get_peak_bytes(device) / 1e9:.2f} GB"
    )


def benchmark_inference(device: torch.device, batch_size: int, repeats: int) -> None:
    """Print the time for one crop as shipped (128×128, width 32), with the chosen back end and in plain PyTorch."""
    network = EEGAVMUNet(32).eval().to(device)
    image = torch.rand(batch_size, 3, 128, 128, device=device).contiguous(memory_format=torch.channels_last)
    for backend in (choose_backend(device), "torch"):
        os.environ["CUPDISC_SCAN"] = backend
        with torch.inference_mode():
            seconds = measure_seconds(lambda: network(image), device, repeats)
        print(f"{backend}: {seconds / batch_size * 1e3:.1f} ms a crop")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument(
        "--step", dest="job", action="store_const", const=benchmark_training_step, help="time a training step"
    )
    parser.add_argument(
        "--infer", dest="job", action="store_const", const=benchmark_inference, help="time the shipped width"
    )
    parser.set_defaults(job=compare_backends)
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--repeats", type=int, help="timings of each: 3, but 1 for a CPU's slow comparison at batch 8")
    options = parser.parse_args()
    device, batch_size = options.device, options.batch
    hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else f"{torch.get_num_threads()} CPU threads"
    print(f"{hardware}, back end {choose_backend(device)}, batch {batch_size}, torch {torch.__version__}")
    torch.manual_seed(0)
    is_slow = device.type == "cpu" and batch_size >= 8 and options.job is compare_backends
    options.job(device, batch_size, options.repeats or (1 if is_slow else 3))


if __name__ == "__main__":
    main()
