"""How fast training is beside a stock MONAI pipeline, and how much memory a large dataset takes.

    python benchmarks/training.py speed DATASET [--device cuda] [--seconds 15]
    python benchmarks/training.py memory DATASET [--photos 10000]

speed: both sides have the bundle's network, loss, batch size and kinds of augmentation, and keep their photos decoded
and cropped. The stock side is built as in the model zoo: CacheDataset, per-sample Rand*d transforms in loader workers,
float32. Waiting is the fraction of the time that the training loop spends getting its next batch.

memory: one epoch of the standard command, on links to the photos of DATASET, which should be full-size.
It needs up to 0.8 MB a photo under TMPDIR.
"""

from __future__ import annotations

import argparse
import itertools
import math
import os
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import torch
from ignite.engine import Engine, Events
from monai import transforms as T
from monai.bundle import ConfigParser
from monai.data import CacheDataset, DataLoader
from monai.engines import SupervisedTrainer
from processes import CORES, MONAI_BUNDLE, execute_command

from cupdisc.data.dataset import Item, load_split, write_datalist
from cupdisc.geometry import Box
from cupdisc.inference.bundles import DEFAULT_SEGMENTER, find_bundle

BUNDLES = ("optimodnet", "cross_camera_unet")
KEYS = ("image", "label")
CACHED_PHOTOS = 64
STEPS_PER_EPOCH = 2000  # one epoch is longer than the timing, so that no epoch's start-up is timed


class Throughput(NamedTuple):
    photos_per_second: float
    wait_fraction: float


def load_train_config(bundle: str, items: list[Item], device: torch.device) -> ConfigParser:
    config = ConfigParser(ConfigParser.load_config_file(find_bundle(bundle) / "configs" / "train.json"))
    config.update({"train#dataset#data": items, "device": str(device), "min_steps": STEPS_PER_EPOCH})
    return config


def build_cupdisc_trainer(config: ConfigParser) -> Engine:
    """Return the bundle's trainer with its crops decoded, and without validation, checkpoints or logs."""
    config["train#handlers"] = [each for each in config["train#handlers"] if each["_target_"] == "LrScheduleHandler"]
    config.get_parsed_content("train#dataset").decode()
    return config.get_parsed_content("train#trainer")


def run_bare_step(trainer: Engine, images: torch.Tensor, targets: torch.Tensor) -> None:
    """Run the network and its loss, forward and backward, without data, optimiser or engine."""
    trainer.network.zero_grad()
    trainer.loss_function(trainer.inferer(images, trainer.network), targets).backward()


class CropAroundDiscd(T.Transform):
    def __init__(self, scale: float) -> None:
        self.scale = scale

    def __call__(self, data: dict) -> dict:
        box = Box.from_mask(data["label"][0].numpy()).square(self.scale)
        crop = T.SpatialCropd(KEYS, roi_start=(int(box.top), int(box.left)), roi_end=(int(box.bottom), int(box.right)))
        return crop(data)


def split_disc_and_cup(mask: torch.Tensor) -> torch.Tensor:
    return torch.cat([mask > 0, mask > 1]).float()


def build_stock_transforms(config: ConfigParser) -> T.Compose:
    """Return MONAI's closest transform for each of the bundle's augmentations, with the same probability."""
    size_px, modes = config["image_size"], ("bilinear", "nearest")
    augmentations = {type(each).__name__: each for each in config.get_parsed_content("augmentations")}
    warp, colour, lighting, focus, noise, edges = (
        augmentations[f"Rand{name}d"] for name in ("Warp", "Colour", "Lighting", "Focus", "Noise", "Edges")
    )
    cached_transforms = [
        T.LoadImaged(KEYS, ensure_channel_first=True),
        CropAroundDiscd(config["crop_scale"] * config["oversize"]),
        T.Resized(KEYS, [round(size_px * config["oversize"])] * 2, mode=modes),
        T.ScaleIntensityRanged("image", 0, 255, 0, 1),
        T.Lambdad("label", split_disc_and_cup),
    ]
    random_transforms = [
        T.RandAffined(
            KEYS,
            (size_px, size_px),
            prob=1,
            rotate_range=math.radians(warp.degrees),
            translate_range=[warp.shift * size_px] * 2,
            scale_range=[warp.zoom - 1] * 2,
            mode=modes,
            cache_grid=True,
        ),
        *(T.RandFlipd(KEYS, probability, axis) for axis, probability in enumerate(warp.flip)),
        T.Rand2DElasticd(KEYS, (32, 32), (0, warp.elastic_px / 32), prob=warp.elastic, mode=modes),
        T.RandAdjustContrastd("image", colour.prob, (0.7, 1.4)),
        T.RandScaleIntensityd("image", 0.4, colour.prob, channel_wise=True),
        T.RandScaleIntensityFixedMeand("image", 0.4, prob=colour.prob),
        T.RandBiasFieldd("image", degree=2, prob=lighting.prob),
        T.RandGaussianSmoothd("image", prob=focus.prob),
        T.RandGaussianNoised("image", noise.prob, std=noise.std),
        T.RandCoarseDropoutd("image", 1, size_px // 6, fill_value=0, prob=edges.prob),
        T.EnsureTyped(KEYS, track_meta=False),  # MetaTensors would slow its network down
    ]
    return T.Compose(cached_transforms + random_transforms)


def build_stock_trainer(config: ConfigParser) -> Engine:
    """Return a model-zoo-style trainer. Its network has one pair of output channels, as a stock loss requires."""
    config.update({"conventions": [], "consensus": {}})
    worker_count, device = min(4, os.cpu_count() or 1), torch.device(config["device"])
    items = [{key: item[key] for key in KEYS} for item in config["train#dataset#data"]]
    dataset = CacheDataset(items, build_stock_transforms(config), num_workers=worker_count, progress=False)
    sampler = torch.utils.data.RandomSampler(dataset, num_samples=STEPS_PER_EPOCH * config["batch_size"])
    loader = DataLoader(
        dataset,
        worker_count,
        batch_size=config["batch_size"],
        sampler=sampler,
        pin_memory=device.type == "cuda",
        multiprocessing_context="fork" if sys.platform == "linux" else None,  # a fork server cannot take the cache
    )
    network = config.get_parsed_content("network")
    optimizer = torch.optim.AdamW(network.parameters(), config["learning_rate"])
    return SupervisedTrainer(device, 1, loader, network, optimizer, config.get_parsed_content("loss"), decollate=False)


def measure_throughput(trainer: Engine, batch_size: int, seconds: float) -> Throughput:
    """Train for `seconds`, after enough steps to warm the kernels up and to drain the loader's queue."""
    on_gpu = trainer.state.device.type == "cuda"
    warmup_steps, timestamps, wait_times = 10 if on_gpu else 2, [], []

    def read_clock() -> float:
        if on_gpu:
            torch.cuda.synchronize()
        return time.perf_counter()

    trainer.add_event_handler(Events.GET_BATCH_STARTED, lambda: wait_times.append(-time.perf_counter()))
    trainer.add_event_handler(Events.GET_BATCH_COMPLETED, lambda: wait_times.append(time.perf_counter()))

    @trainer.on(Events.ITERATION_COMPLETED)
    def update_timer() -> None:
        steps = trainer.state.iteration - warmup_steps
        if steps == 0:
            wait_times.clear()
            timestamps.append(read_clock())
        elif steps >= 3 and time.perf_counter() > timestamps[0] + seconds:
            timestamps.append(read_clock())
            trainer.terminate()

    trainer.run()
    elapsed = timestamps[1] - timestamps[0]
    return Throughput((trainer.state.iteration - warmup_steps) * batch_size / elapsed, sum(wait_times) / elapsed)


def benchmark_speed(arguments: argparse.Namespace) -> None:
    device = torch.device(arguments.device)
    seconds = arguments.seconds or (2 if device.type == "cuda" else 15)
    items = [item for item in load_split(arguments.dataset, "training") if item.get("has_cup", True)][:CACHED_PHOTOS]
    speeds = {}
    # The stock side goes first, because our trainer tunes the whole process's allocator.
    for build, bundle in itertools.product((build_stock_trainer, build_cupdisc_trainer), arguments.bundles):
        config = load_train_config(bundle, items, device)
        speeds[build, bundle] = measure_throughput(build(config), config["batch_size"], seconds)
    print(torch.cuda.get_device_name(device) if device.type == "cuda" else f"CPU, {torch.get_num_threads()} threads")
    print("| Bundle | Photos/s | Stock MONAI | Ratio | Waiting for data | Stock MONAI |\n|---|---|---|---|---|---|")
    for bundle in arguments.bundles:
        cupdisc_speed, stock_speed = speeds[build_cupdisc_trainer, bundle], speeds[build_stock_trainer, bundle]
        print(
            f"| {bundle} | {cupdisc_speed.photos_per_second:.1f} | {stock_speed.photos_per_second:.1f} "
            f"| {cupdisc_speed.photos_per_second / stock_speed.photos_per_second:.2f}× "
            f"| {cupdisc_speed.wait_fraction:.1%} | {stock_speed.wait_fraction:.1%} |"
        )


def benchmark_memory(arguments: argparse.Namespace) -> None:
    originals = load_split(arguments.dataset, "training")
    with tempfile.TemporaryDirectory() as temporary_directory:
        items = []
        for index, original in zip(range(arguments.photos), itertools.cycle(originals)):
            items.append({key: Path(temporary_directory, f"{key}{index}{Path(original[key]).suffix}") for key in KEYS})
            for key in KEYS:
                items[-1][key].symlink_to(original[key])
        write_datalist(temporary_directory, {"training": items, "validation": originals})
        config = find_bundle(arguments.bundle) / "configs" / "train.json"
        flags = {
            "config_file": config,
            "dataset_dir": temporary_directory,
            "output_dir": Path(temporary_directory, "out"),
            "epochs": 1,
        }
        if "pretrained" in ConfigParser.load_config_file(config):
            flags["pretrained"] = False  # saves a download
        command = [*MONAI_BUNDLE, "run", "training", *(f"--{name}={value}" for name, value in flags.items())]
        usage = execute_command(command, len(CORES), monitor_memory=True)
    print("| Bundle | Photos | Seconds to read them and train one epoch | Peak memory, GB |\n|---|---|---|---|")
    print(f"| {arguments.bundle} | {arguments.photos:,} | {usage.wall_seconds:.0f} | {usage.peak_bytes / 1e9:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    modes = parser.add_subparsers(required=True)
    speed_parser, memory_parser = modes.add_parser("speed"), modes.add_parser("memory")
    for mode, function in ((speed_parser, benchmark_speed), (memory_parser, benchmark_memory)):
        mode.add_argument("dataset")
        mode.set_defaults(function=function)
    speed_parser.add_argument("--device", default="cpu")
    speed_parser.add_argument("--seconds", type=float, help="for each side and bundle; by default 15, or 2 on a GPU")
    speed_parser.add_argument("--bundles", nargs="+", default=BUNDLES)
    memory_parser.add_argument("--photos", type=int, default=10_000)
    memory_parser.add_argument("--bundle", default=DEFAULT_SEGMENTER)
    arguments = parser.parse_args()
    arguments.function(arguments)


if __name__ == "__main__":
    main()
