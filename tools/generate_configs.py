"""Write every file in bundles/*/configs: the wiring here, filled with the values in bundle_recipes.py.

Run `python tools/generate_configs.py`. With `--check` it writes nothing, and fails if a file differs.
"""

from __future__ import annotations

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from bundle_recipes import CHANGELOG, RECIPES, TRAINING_DEFAULTS, BundleRecipe, Config, build_component, reference_ids

import cupdisc
from cupdisc.conventions import CONSENSUS
from cupdisc.inference.config import get_conventions
from cupdisc.training.metadata import describe_network_data_format

BUNDLES_DIRECTORY = Path(__file__).resolve().parents[1] / "bundles"
MAX_LINE_LENGTH = 120
PATHS: Config = {"bundle_root": ".", "dataset_dir": "", "output_dir": ""}
DEVICE = build_component("cupdisc.training.devices.select_device")
LOGGING_CONFIG = """\
[loggers]
keys=root

[handlers]
keys=console

[formatters]
keys=plain

[logger_root]
level=WARNING
handlers=console

[handler_console]
class=StreamHandler
formatter=plain
args=(sys.stderr,)

[formatter_plain]
format=%(asctime)s %(levelname)s %(name)s: %(message)s
"""


def build_train_config(recipe: BundleRecipe) -> Config:
    """Return the content of train.json."""
    if recipe.kind == "segmenter":
        view = reference_ids("image_size", "view", "crop_scale", "enhance")
        crop_settings = build_component("cupdisc.inference.settings.SegmenterSettings", **view)
        targets, metrics = "MaskTargets", {"dice": build_component("cupdisc.metrics.engine.SegmentationMetric")}
        postprocessing = [
            build_component("Activationsd", keys="pred", sigmoid=True),
            build_component("AsDiscreted", keys="pred", threshold=0.5),
        ]
    elif recipe.kind == "landmark model":
        view = reference_ids("image_size", "field_scale")
        crop_settings = build_component("cupdisc.inference.settings.LandmarkSettings", **view)
        targets = "LandmarkTargets"
        metrics, postprocessing = {"fovea_accuracy": build_component("cupdisc.metrics.engine.LandmarkMetric")}, []
    else:
        view = reference_ids("image_size", "enhance") | {"threshold": recipe.inference["threshold"]}
        crop_settings = build_component("cupdisc.inference.settings.LocaliserSettings", **view)
        targets, metrics = "BoxTargets", {"box_iou": build_component("cupdisc.metrics.engine.DetectionMetric")}
        postprocessing = []
    return {
        **PATHS,
        **TRAINING_DEFAULTS | recipe.training,
        **recipe.model,
        "loss": recipe.loss,
        "augmentations": recipe.augmentations,
        "peak_learning_rate": "$@learning_rate * (0.1 if @fine_tune else 1)",
        "optimizer": build_component(
            "torch.optim.AdamW",
            params=build_component(
                "cupdisc.training.optimization.build_parameter_groups",
                network="@network",
                learning_rate="@peak_learning_rate",
                **reference_ids("weight_decay", "encoder_rate"),
            ),
            fused=True,
        ),
        "lr_scheduler": build_component(
            "cupdisc.training.optimization.WarmupDecayLR",
            step_count="$@train#trainer#max_epochs * len(@train#dataloader)",
            **reference_ids("optimizer", "schedule", "warmup"),
        ),
        "lr_epoch_level": build_component("cupdisc.training.optimization.is_epoch_level", lr_scheduler="@lr_scheduler"),
        "crop_settings": crop_settings,
        "targets": build_component(f"cupdisc.training.targets.{targets}"),
        "metrics": metrics,
        "device": DEVICE,
        "is_rank_zero": build_component("cupdisc.training.devices.is_rank_zero"),
        "network": "$@network_def.to(@device)",
        "train": _build_train_section(recipe),
        "validate": _build_validate_section(recipe, postprocessing),
        "initialize": [],
        "training": [build_component("cupdisc.training.run.run_training")],
        "run": "@training",
    }


def _build_dataset(recipe: BundleRecipe, split: str, **arguments: Any) -> Config:
    return build_component(
        "cupdisc.training.crops.CropDataset",
        data=build_component("cupdisc.data.dataset.load_split", dataset_dir="$str(@dataset_dir)", split=split),
        settings="@crop_settings",
        device="@device",
        **arguments,
        **reference_ids("conventions", "consensus") if recipe.kind == "segmenter" else {},
    )


def _build_train_section(recipe: BundleRecipe) -> Config:
    validator = {"validator": "@validate#evaluator"}
    handlers = [
        build_component("ignite.handlers.ProgressBar", _disabled_="$not @is_rank_zero", disable=None),
        build_component(
            "LrScheduleHandler", lr_scheduler="@lr_scheduler", epoch_level="@lr_epoch_level", print_lr=False
        ),
        build_component(
            "ValidationHandler", _disabled_="$not @validate#dataset#data", **validator, interval="@val_interval"
        ),
        build_component(
            "ValidationHandler",
            _desc_="The last epoch is validated even if val_interval does not divide it",
            _disabled_="$not @validate#dataset#data or @train#trainer#max_epochs % max(@val_interval, 1) == 0",
            **validator,
            interval="$@train#trainer#max_epochs",
        ),
        build_component("cupdisc.training.monitoring.ValidationMetricsHandler", **validator),
        build_component(
            "cupdisc.training.checkpoints.CheckpointHandler",
            save_dir="$str(@output_dir)",
            save_dict=reference_ids("network", "optimizer", "lr_scheduler"),
            **validator,
            save_interval="@val_interval",
            keep="@keep",
        ),
        build_component(
            "StatsHandler",
            _disabled_="$not @is_rank_zero",
            iteration_log=False,
            epoch_print_logger=build_component("cupdisc.training.monitoring.log_epoch_scores", _mode_="callable"),
        ),
        build_component(
            "TensorBoardStatsHandler",
            _disabled_="$not (@is_rank_zero and @output_dir)",
            log_dir="$str(@output_dir) + '/tensorboard'",
            iteration_log=False,
        ),
    ]
    return {
        "preprocessing": build_component("Compose", transforms="@augmentations"),
        "dataset": _build_dataset(recipe, "training", oversize="@oversize"),
        "dataloader": build_component(
            "cupdisc.training.batches.TrainingBatches",
            dataset="@train#dataset",
            transform="@train#preprocessing",
            **reference_ids("batch_size", "seed", "views", "plain_views", "balance", "min_steps"),
        ),
        "inferer": build_component(
            "cupdisc.training.devices.MixedPrecisionInferer", device="@device", enabled="@mixed_precision"
        ),
        "handlers": handlers,
        "trainer": build_component(
            "cupdisc.training.trainer.Trainer",
            max_epochs="@epochs",
            train_data_loader="@train#dataloader",
            loss_function="@loss",
            prepare_batch="@targets",
            inferer="@train#inferer",
            train_handlers="@train#handlers",
            **reference_ids("device", "network", "optimizer", "seed", "clip"),
        ),
    }


def _build_validate_section(recipe: BundleRecipe, postprocessing: list[Config]) -> Config:
    return {
        "preprocessing": build_component("Compose", transforms=[]),
        "dataset": _build_dataset(recipe, "validation"),
        "dataloader": build_component(
            "cupdisc.training.batches.ValidationBatches",
            dataset="@validate#dataset",
            transform="@validate#preprocessing",
            batch_size="@batch_size",
        ),
        "inferer": "@train#inferer",
        "postprocessing": build_component("Compose", transforms=postprocessing),
        "key_metric": "@metrics",
        "additional_metrics": {},
        "handlers": [],
        "evaluator": build_component(
            "cupdisc.training.trainer.Evaluator",
            **reference_ids("device", "network"),
            val_data_loader="@validate#dataloader",
            prepare_batch="@targets",
            inferer="@validate#inferer",
            postprocessing="@validate#postprocessing",
            key_val_metric="@validate#key_metric",
            additional_metrics="@validate#additional_metrics",
            val_handlers="@validate#handlers",
        ),
    }


def build_inference_config(recipe: BundleRecipe) -> Config:
    """Return the content of inference.json."""

    def build_transform(name: str, *ids: str) -> Config:
        return build_component(f"cupdisc.transforms.photo.{name}", **reference_ids(*ids))

    if recipe.kind == "segmenter":
        options = {"localiser": None, "mm_per_pixel": None, "convention": CONSENSUS}
        setting_ids = ["enhance", "view", "crop_scale", "conventions", "consensus", "convention"]
        crop = build_transform("CropDiscd", "settings", "bundle_root", "localiser")
        inferer = build_component(
            "cupdisc.inference.inferer.CropInferer", **reference_ids("settings", "bundle_root", "preprocessing")
        )
        decode, writer = build_transform("MapBackd", "mm_per_pixel"), "inference.bundle_run.MaskWriter"
    elif recipe.kind == "landmark model":
        options, setting_ids = {"localiser": None}, ["field_scale"]
        crop = build_component("cupdisc.transforms.landmarks.CropFieldd", **reference_ids("settings", "localiser"))
        decode = build_component("cupdisc.transforms.landmarks.DecodeLandmarksd", settings="@settings")
        inferer, writer = build_component("SimpleInferer"), "transforms.landmarks.LandmarkWriter"
    else:
        options, setting_ids = {}, ["enhance"]
        crop, inferer = build_transform("Letterboxd", "settings"), build_component("SimpleInferer")
        decode, writer = (
            build_transform("BestBoxd", "settings", "network", "preprocessing"),
            "inference.bundle_run.BoxWriter",
        )
    return {
        "imports": ["$import torch"],
        "bundle_root": build_component("cupdisc.workflow.bundle_root"),
        "dataset_dir": "",
        "output_dir": "$str(@bundle_root) + '/eval'",
        "device": "$'cuda' if torch.cuda.is_available() else 'cpu'",
        **options,
        **recipe.inference,
        **recipe.model,
        "network": "$@network_def.to(@device)",
        "settings": build_component(
            f"cupdisc.inference.settings.{recipe.kind.split()[0].title()}Settings",
            **reference_ids("image_size", *setting_ids, *recipe.inference),
        ),
        "preprocessing": build_component("Compose", transforms=[build_transform("LoadPhotod"), crop]),
        "inferer": inferer,
        "postprocessing": build_component("Compose", transforms=[decode]),
        "dataset": build_component(
            "Dataset",
            data=build_component(
                "cupdisc.inference.bundle_run.photo_items", **reference_ids("dataset_dir", "output_dir")
            ),
            transform="@preprocessing",
        ),
        "dataloader": build_component("cupdisc.inference.bundle_run.PhotoLoader", dataset="@dataset"),
        "handlers": [
            build_component(
                "CheckpointLoader",
                load_path="$str(@bundle_root) + '/models/model.pt'",
                load_dict={"model": "@network"},
                map_location="cpu",
            ),
            build_component(f"cupdisc.{writer}", output_dir="@output_dir"),
        ],
        "evaluator": build_component(
            "SupervisedEvaluator",
            val_data_loader="@dataloader",
            **reference_ids("device", "network", "inferer", "postprocessing"),
            val_handlers="@handlers",
            decollate=False,
        ),
        "run": [build_component("cupdisc.inference.bundle_run.run_on_photos")],
    }


def build_evaluate_config() -> Config:
    """Return the content of evaluate.json."""
    options = {"split": "test", "crops": False, "convention": ""}
    evaluation = build_component(
        "cupdisc.evaluation.bundle_run.evaluate_bundle",
        **{name: f"$str(@{name})" for name in PATHS},
        **reference_ids(*options),
    )
    return {**PATHS, **options, "evaluation": [evaluation], "run": "@evaluation"}


def build_export_arguments(recipe: BundleRecipe) -> Config:
    """Return the content of onnx_export.json."""
    image_size = recipe.model["image_size"]
    return {
        "net_id": "network_def",
        "config_file": "configs/inference.json",
        "meta_file": "configs/metadata.json",
        "ckpt_file": "models/model.pt",
        "filepath": "models/exported.onnx",
        **({"input_shape": [2, 3, image_size, image_size]} if recipe.has_fixed_export_shape else {}),
        "converter_kwargs": {"input_names": ["image"], "output_names": ["pred"], "dynamic_axes": {"image": [0]}},
    }


def build_metadata(recipe: BundleRecipe) -> Config:
    """Return the content of metadata.json."""
    return {
        "schema": (
            "https://github.com/Project-MONAI/MONAI-extra-test-data/releases/download/0.8.1/meta_schema_20240725.json"
        ),
        "version": cupdisc.__version__,
        "changelog": recipe.changelog if recipe.kind == "landmark model" else CHANGELOG | recipe.changelog,
        "monai_version": "1.6.2",
        "pytorch_version": "2.15.0",
        "numpy_version": "2.5.5",
        "required_packages_version": {"cupdisc": cupdisc.__version__, "pytorch-ignite": "0.5.5", **recipe.packages},
        "supported_apps": {},
        **recipe.metadata,
        "authors": "The cupdisc contributors",
        "copyright": "Copyright (c) The cupdisc contributors",
        "data_source": "Public fundus sets, credited with their terms in docs/data_license.txt",
        "data_type": "JPEG, PNG, TIFF or DICOM",
        "image_classes": "A colour fundus photo of any size, whole or cropped to the disc",
        "intended_use": "Research only. It measures and does not diagnose.",
        "network_data_format": describe_network_data_format(
            recipe.kind, recipe.model["image_size"], get_conventions(recipe.model)
        ),
    }


def format_json(value: Any, indent: int = 0, prefix_length: int = 0) -> str:
    """Return `value` as JSON, with each nested container on one line if it fits.

    Args:
        value: the JSON value.
        indent: the number of spaces before the line on which it starts.
        prefix_length: the length of the key before it on that line.
    """
    line = json.dumps(value)
    if not isinstance(value, dict | list) or (indent and indent + prefix_length + len(line) < MAX_LINE_LENGTH):
        return line
    keys = [f"{json.dumps(key)}: " for key in value] if isinstance(value, dict) else [""] * len(value)
    items = value.values() if isinstance(value, dict) else value
    lines = [
        " " * (indent + 2) + key + format_json(item, indent + 2, len(key))
        for key, item in zip(keys, items, strict=True)
    ]
    return line[0] + "\n" + ",\n".join(lines) + "\n" + " " * indent + line[-1]


def generate_files() -> dict[Path, str]:
    """Return the text of every config file, by its path."""
    files: dict[Path, str] = {}
    for name, recipe in RECIPES.items():
        configs = {
            "train": build_train_config(recipe),
            # The trainer joins torchrun's process group by itself. MONAI Label names one device for all processes.
            "multi_gpu_train": {"device": DEVICE},
            "inference": build_inference_config(recipe),
            **({} if recipe.kind == "landmark model" else {"evaluate": build_evaluate_config()}),
            "onnx_export": build_export_arguments(recipe),
            "metadata": build_metadata(recipe),
            **recipe.overlays,
        }
        directory = BUNDLES_DIRECTORY / name / "configs"
        files |= {directory / f"{stem}.json": format_json(config) + "\n" for stem, config in configs.items()}
        files[directory / "logging.conf"] = LOGGING_CONFIG
    return files


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="list the files that differ, and write nothing")
    arguments = parser.parse_args()
    files = generate_files()
    outdated = [path for path, text in files.items() if not path.exists() or path.read_text("utf-8") != text]
    if arguments.check:
        unknown = sorted(set(BUNDLES_DIRECTORY.glob("*/configs/*")) - files.keys())
        sys.exit("\n".join(f"{path} is not what {parser.prog} generates" for path in outdated + unknown) or None)
    for path in outdated:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(files[path], encoding="utf-8", newline="\n")


if __name__ == "__main__":
    main()
