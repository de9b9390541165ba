"""Every feature through every interface that offers it, each beside its lower bound, the floor, as one table.

    python benchmarks/features.py FULL_SIZE_PHOTOS [--only segment measure] [--seconds 4]

The photos are used as they are, and converted to 512² and 12 megapixels in JPEG, PNG and DICOM. All runs on one core
unless a row says otherwise, and each floor is measured just before its rows. Times are for one photo. They leave
out start-up, unless the input is a number of photos or says cold.
"""

from __future__ import annotations

import argparse
import os
import shutil
import statistics
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path

import label
import numpy as np
import review_editor
import study
import torch
import training
from baselines import Baseline, measure_cpu_seconds, measure_decoding_baseline, measure_network_baseline
from feature_context import INPUT_FORMATS, SEGMENTERS, SHORT_RUN_COUNT, BenchmarkContext, BenchmarkRow
from ignite.engine import Engine
from inputs import LARGE, SMALL, BenchmarkInputs
from monai.bundle import ConfigParser
from processes import CORES, CUPDISC, MONAI_BUNDLE, Command, execute_command, measure_steady_state_time, run_on_photos

from cupdisc import layout
from cupdisc.data.dataset import load_split
from cupdisc.inference.bundles import DEFAULT_LOCALISER, DEFAULT_SEGMENTER, Bundle, find_bundle, list_shipped_bundles
from cupdisc.inference.runtime import OnnxNetwork
from cupdisc.inference.torch_runtime import TorchNetwork, load_trained_module
from cupdisc.photos.discovery import find_photos
from cupdisc.training.cpu_tuning import retain_freed_memory

LARGE_RUN_COUNT = 2000
PYTHON_LOOP = """
import pathlib, sys, cupdisc
(done := pathlib.Path(sys.argv[3], "masks")).mkdir(parents=True)
for path in pathlib.Path(sys.argv[1]).iterdir():
    if cupdisc.segment(path, model=sys.argv[2]).mask is None:
        sys.exit(f"{path}: no disc found, so the timing would be too low")
    (done / path.name).touch()
"""


def get_config_path(model: str, name: str) -> Command:
    return ["--config_file", find_bundle(model) / "configs" / f"{name}.json", "--bundle_root", find_bundle(model)]


def build_interface_commands(model: str) -> dict[str, Command]:
    path_options = ["--dataset_dir", "{photos}", "--output_dir", "{out}"]
    return {
        "`cupdisc segment`": [*CUPDISC, "segment", "{photos}", "--out", "{out}", "--model", model, "--device", "cpu"],
        "`cupdisc.segment()`": [sys.executable, "-c", PYTHON_LOOP, "{photos}", model, "{out}"],
        "`monai.bundle run`": [
            *MONAI_BUNDLE,
            "run",
            *get_config_path(model, "inference"),
            *path_options,
            "--device",
            "cpu",
        ],
    }


def format_title(job: str, model: str) -> str:
    return job if model == DEFAULT_SEGMENTER else f"{job}, {model}"


def benchmark_segment(context: BenchmarkContext) -> Iterator[BenchmarkRow]:
    for model, inputs in context.list_cases():
        baseline = max(measure_decoding_baseline(inputs.photos), measure_network_baseline(model))
        for job, command in build_interface_commands(model).items():
            # However short the run, use a worker process as a long one does.
            command = [*command, "--workers", "1"] if "segment" in command else command
            seconds = measure_steady_state_time(
                command, inputs.photos, SHORT_RUN_COUNT, context.get_photo_count(baseline)
            )
            yield BenchmarkRow(format_title(job, model), inputs.name, seconds, baseline)


def benchmark_large_run(context: BenchmarkContext) -> Iterator[BenchmarkRow]:
    """With start-up, and on all cores."""
    inputs, job = context.get_inputs(SMALL, "JPEG"), "`cupdisc segment`"
    baseline = measure_network_baseline(DEFAULT_SEGMENTER)
    usage = run_on_photos(build_interface_commands(DEFAULT_SEGMENTER)[job], inputs.photos, LARGE_RUN_COUNT, len(CORES))
    per_core_baseline = Baseline(baseline.seconds / len(CORES), baseline.name)
    yield BenchmarkRow(
        f"{job}, {len(CORES)} cores",
        f"{LARGE_RUN_COUNT:,} of {inputs.name}",
        usage.wall_seconds / LARGE_RUN_COUNT,
        per_core_baseline,
    )


def measure_import_baseline(modules: str) -> Baseline:
    return Baseline(
        min(execute_command([sys.executable, "-c", f"import {modules}"]).wall_seconds for _ in range(2)),
        f"`import {modules}`",
    )


def benchmark_cold_start(context: BenchmarkContext) -> Iterator[BenchmarkRow]:
    plain_baseline, monai_baseline = measure_import_baseline("cv2, onnxruntime"), measure_import_baseline("monai")
    for model in SEGMENTERS:
        for job, command in build_interface_commands(model).items():
            needs_monai = "monai.bundle" in command or not Bundle(model).graph_path.exists()
            seconds = run_on_photos(command, context.original_inputs.photos, 1).wall_seconds
            yield BenchmarkRow(
                format_title(job, model), "one photo, cold", seconds, monai_baseline if needs_monai else plain_baseline
            )


def benchmark_measure(context: BenchmarkContext) -> Iterator[BenchmarkRow]:
    command = [*CUPDISC, "measure", "{photos}", "--out", "{out}", "--workers", "1"]
    for size in (SMALL, LARGE):
        baseline = measure_decoding_baseline(masks := context.get_inputs(size, "JPEG").masks)
        yield BenchmarkRow(
            "`cupdisc measure`",
            f"{size} mask",
            measure_steady_state_time(command, masks, SHORT_RUN_COUNT, context.get_photo_count(baseline)),
            baseline,
        )


def benchmark_prepare(context: BenchmarkContext) -> Iterator[BenchmarkRow]:
    for inputs in (context.get_inputs(*input_format) for input_format in INPUT_FORMATS):
        baseline = measure_decoding_baseline(inputs.photos, inputs.masks)
        extra_count = context.get_photo_count(baseline, 200 if SMALL in inputs.name else 24)
        short_seconds, long_seconds = (
            context.prepare_dataset(inputs, count, "test")[1]
            for count in (SHORT_RUN_COUNT, SHORT_RUN_COUNT + extra_count)
        )
        yield BenchmarkRow(
            "`cupdisc prepare`", f"{inputs.name} and mask", (long_seconds - short_seconds) / extra_count, baseline
        )


def benchmark_evaluate(context: BenchmarkContext) -> Iterator[BenchmarkRow]:
    """With start-up and the report, which are a large part of a usual test set's time."""
    for size, count in ((SMALL, 400), (LARGE, 100)):
        inputs = context.get_inputs(size, "JPEG")
        dataset, _ = context.prepare_dataset(inputs, count, "test")
        baseline = max(
            measure_decoding_baseline(inputs.photos, inputs.masks), measure_network_baseline(DEFAULT_SEGMENTER)
        )
        commands = {
            "`cupdisc evaluate`": [*CUPDISC, "evaluate", dataset, "--out", context.make_directory()],
            "`monai.bundle run evaluation`": [
                *(*MONAI_BUNDLE, "run", "evaluation", *get_config_path(DEFAULT_SEGMENTER, "evaluate")),
                *("--dataset_dir", dataset, "--output_dir", context.make_directory()),
            ],
        }
        for job, command in commands.items():
            yield BenchmarkRow(
                job,
                f"{count} of {inputs.name}",
                execute_command([*command, "--device", "cpu"]).cpu_seconds / count,
                baseline,
            )


def benchmark_review(context: BenchmarkContext) -> Iterator[BenchmarkRow]:
    """In Chromium, on all cores. Medians of wall-clock time."""
    directory = context.make_directory()
    os.sched_setaffinity(0, CORES)
    durations_ms = review_editor.measure_editor(directory, photo_count=10)
    os.sched_setaffinity(0, CORES[:1])
    baseline = measure_decoding_baseline(sorted((directory / "photos").iterdir())[:3])
    for action in ("Next photo", "Save"):
        yield BenchmarkRow(
            f"`cupdisc review`, {action.lower()}, {len(CORES)} cores",
            f"{LARGE} JPEG among {review_editor.ROW_COUNT:,} rows",
            statistics.median(durations_ms[action]) / 1000,
            baseline,
        )


def benchmark_study(context: BenchmarkContext) -> Iterator[BenchmarkRow]:
    """The floor is pandas reading and writing the results table once. The command writes several tables."""
    for row_count in (1000, study.ROW_COUNT):
        study.write_inputs(directory := context.make_directory(), row_count)
        paths = directory / "results" / layout.TABLE_FILENAME, directory / "copy.csv"
        script = "import sys, pandas; pandas.read_csv(sys.argv[1]).to_csv(sys.argv[2])"
        baseline = Baseline(execute_command([sys.executable, "-c", script, *paths]).wall_seconds, "copying in pandas")
        seconds = execute_command(study.build_command(directory)).wall_seconds
        yield BenchmarkRow("`cupdisc study`", f"{row_count:,} rows, cold", seconds, baseline)


def benchmark_pack(context: BenchmarkContext) -> Iterator[BenchmarkRow]:
    zip_command = [sys.executable, "-m", "zipfile", "-c", context.make_directory() / "plain.zip"]
    baseline = Baseline(
        execute_command([*zip_command, *map(find_bundle, (DEFAULT_SEGMENTER, DEFAULT_LOCALISER))]).wall_seconds,
        "zipping",
    )
    seconds = execute_command([*CUPDISC, "pack", DEFAULT_SEGMENTER, "--out", context.make_directory()]).wall_seconds
    yield BenchmarkRow("`cupdisc pack`", "the default bundle, cold", seconds, baseline)


def measure_step_baseline(trainer: Engine, batch_size: int) -> Baseline:
    """Return the time of the forward and backward passes for one photo of the `trainer`'s last batch."""
    images, targets = trainer.prepare_batch(trainer.state.batch)
    with retain_freed_memory():
        seconds = measure_cpu_seconds(partial(training.run_bare_step, trainer, images, targets))
    return Baseline(seconds / batch_size, "network")


def benchmark_finetune(context: BenchmarkContext) -> Iterator[BenchmarkRow]:
    dataset, _ = context.prepare_dataset(context.original_inputs, SHORT_RUN_COUNT, "training")
    model_directory = context.make_directory() / "model"
    seconds = execute_command([*CUPDISC, "finetune", dataset, "--out", model_directory]).wall_seconds
    recipe = ConfigParser.load_config_file(model_directory / "configs" / "train.json")
    config = training.load_train_config(DEFAULT_SEGMENTER, load_split(dataset, "training"), torch.device("cpu"))
    config["batch_size"] = batch_size = recipe["batch_size"]
    training.measure_throughput(trainer := training.build_cupdisc_trainer(config), batch_size, 0)
    sample_count = recipe["epochs"] * recipe["min_steps"] * batch_size  # so few photos are repeated to fill an epoch
    network_seconds = sample_count * measure_step_baseline(trainer, batch_size).seconds
    baseline = Baseline(network_seconds + measure_import_baseline("monai").seconds, "network and `import monai`")
    yield BenchmarkRow("`cupdisc finetune`", f"{SHORT_RUN_COUNT} photos, cold", seconds, baseline)


def benchmark_train(context: BenchmarkContext) -> Iterator[BenchmarkRow]:
    """The trainer that `monai.bundle run training` builds, timed from inside, where start-up does not distort it."""
    dataset, _ = context.prepare_dataset(context.original_inputs, SHORT_RUN_COUNT, "training")
    for model in list_shipped_bundles():
        config = training.load_train_config(model, load_split(dataset, "training"), torch.device("cpu"))
        config["batch_size"] = batch_size = 4
        trainer = training.build_cupdisc_trainer(config)
        throughput = training.measure_throughput(trainer, batch_size, context.seconds)
        baseline = measure_step_baseline(trainer, batch_size)
        yield BenchmarkRow(
            f"`monai.bundle run training`, {model}", "a photo of a batch", 1 / throughput.photos_per_second, baseline
        )


def benchmark_monai_label(context: BenchmarkContext) -> Iterator[BenchmarkRow]:
    with label.serve_models(
        SEGMENTERS, context.original_inputs.photos[0], context.make_directory(), context.label_environment
    ) as server:
        for model, inputs in context.list_cases():
            if "JPEG" in inputs.name or inputs is context.original_inputs:
                measured = label.measure_inference_seconds(server, model, inputs.photos[:3])
                baseline = max(measure_decoding_baseline(inputs.photos), measure_network_baseline(model))
                yield BenchmarkRow(format_title("MONAI Label", model), inputs.name, measured, baseline)


def benchmark_exports(context: BenchmarkContext) -> Iterator[BenchmarkRow]:
    for model in list_shipped_bundles():
        bundle_directory = shutil.copytree(find_bundle(model), context.make_directory() / model)
        command_prefix = ["env", "--chdir", bundle_directory, *MONAI_BUNDLE]
        execute_command([*command_prefix, "ckpt_export", "--config_file", "configs/inference.json"])
        execute_command([*command_prefix, "onnx_export", "--args_file", "configs/onnx_export.json"])
        graphs = {
            "ONNX": OnnxNetwork((bundle_directory / "models" / "exported.onnx").read_bytes(), threads=1),
            "TorchScript": TorchNetwork(torch.jit.load(bundle_directory / "models" / "model.ts"), "cpu"),
        }
        size = Bundle(model).config["image_size"]
        images = np.random.default_rng(0).random((2, 3, size, size), np.float32)
        baseline = Baseline(
            measure_cpu_seconds(partial(TorchNetwork(load_trained_module(Bundle(model)), "cpu"), images)), "torch"
        )
        for name, graph in graphs.items():
            yield BenchmarkRow(
                f"{name}, {model}", f"two of {size}²", measure_cpu_seconds(partial(graph, images)), baseline
            )


FEATURES: dict[str, Callable[[BenchmarkContext], Iterator[BenchmarkRow]]] = {
    feature.__name__.removeprefix("benchmark_"): feature
    # Training goes last, because it tunes the whole process's allocator.
    for feature in (
        benchmark_segment,
        benchmark_large_run,
        benchmark_cold_start,
        benchmark_monai_label,
        benchmark_measure,
        benchmark_review,
        benchmark_study,
        benchmark_prepare,
        benchmark_evaluate,
        benchmark_pack,
        benchmark_exports,
        benchmark_finetune,
        benchmark_train,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photos", type=Path, help="full-size photos that all show a disc; six are used")
    parser.add_argument("--only", nargs="+", choices=FEATURES, default=FEATURES, metavar="FEATURE", help="%(choices)s")
    parser.add_argument("--seconds", type=float, default=4, help="about how long each timing's floor should last")
    parser.add_argument("--label-environment", help="a MONAI Label environment to use again (default: install one)")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", ".*torch.jit", FutureWarning)
    os.sched_setaffinity(0, CORES[:1])
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as temporary_directory:
        original_inputs = BenchmarkInputs.from_photos(
            list(islice(find_photos([arguments.photos]), SHORT_RUN_COUNT)), Path(temporary_directory)
        )
        context = BenchmarkContext(
            original_inputs, Path(temporary_directory), arguments.seconds, arguments.label_environment
        )
        print("| Job | Input | Time | Floor | Ratio |\n|---|---|---|---|---|")
        for name in arguments.only:
            for row in FEATURES[name](context):
                print(row, flush=True)


if __name__ == "__main__":
    main()
