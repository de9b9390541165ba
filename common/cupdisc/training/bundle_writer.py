"""Writing the complete bundle that a run leaves, and replacing the weights of the bundle that it trained."""

from __future__ import annotations

import filecmp
import logging
import shutil
import time
import warnings
from pathlib import Path

import torch
from monai.bundle import ConfigParser

from cupdisc.data.training_record import RECORD_PATH
from cupdisc.export.graph import export_graph
from cupdisc.files import write_atomically
from cupdisc.inference.bundles import (
    INFERENCE_CONFIG_PATH,
    LANDMARKS_SUBDIRECTORY,
    LOCALISER_SUBDIRECTORY,
    WEIGHTS_PATH,
    Bundle,
)
from cupdisc.inference.config import get_conventions
from cupdisc.inference.user_code import list_bundled_modules
from cupdisc.training.checkpoints import save_tensors
from cupdisc.training.metadata import describe_network_data_format
from cupdisc.training.run_directory import BUNDLE_SUBDIRECTORIES, write_json
from cupdisc.training.settings import CONVENTION_IDS, Config, build_inference_config

logger = logging.getLogger(__name__)

GRAPH_PATH = WEIGHTS_PATH.with_suffix(".onnx")
METADATA_PATH = Path("configs", "metadata.json")
TRAIN_CONFIG_PATH = Path("configs", "train.json")
_COPIED_PATTERNS = (
    "LICENSE",
    "configs/*",
    "docs/data_*",
    "scripts/**/*.py",
    f"{LOCALISER_SUBDIRECTORY}/**/*",
    f"{LANDMARKS_SUBDIRECTORY}/**/*",
)
_LABEL_REQUEST_FILENAME = "monailabel_train.json"  # MONAI Label writes a multi-GPU request, with its paths, there


def write_trained_bundle(
    source: Bundle, directory: Path, config: Config, weights: dict[str, torch.Tensor], scores: dict[str, float]
) -> None:
    """Make `directory` a complete bundle. Every step can be repeated after a kill.

    Args:
        source: the bundle that was trained.
        directory: the run's directory.
        config: the portable training config.
        weights: the trained network's state dict.
        scores: the validation scores of `weights`.
    """
    for pattern in _COPIED_PATTERNS:
        for path in source.directory.glob(pattern):
            if path.is_file() and path.name != _LABEL_REQUEST_FILENAME:
                _copy_file(path, directory / path.relative_to(source.directory))
    for relative_path, path in list_bundled_modules(source.directory).items():
        _copy_file(path, directory / relative_path)
    write_json(directory / TRAIN_CONFIG_PATH, config)
    write_json(directory / INFERENCE_CONFIG_PATH, build_inference_config(source.config, config))
    _write_descriptions(source, directory, config, scores)
    save_tensors(weights, directory / WEIGHTS_PATH)
    if source.graph_path.exists():
        try:
            export_graph(directory)
        except RuntimeError as error:
            warnings.warn(f"this network has no exported graph, so it will run in torch: {error}", stacklevel=1)


def _write_descriptions(source: Bundle, directory: Path, config: Config, scores: dict[str, float]) -> None:
    """Replace what the `source` bundle says of its own weights."""
    image_size = config["image_size"]
    metadata = ConfigParser.load_config_file(source.directory / METADATA_PATH)
    data_format = describe_network_data_format(source.kind, image_size, get_conventions(config))
    write_json(directory / METADATA_PATH, metadata | {"eval_metrics": scores, "network_data_format": data_format})
    if (export_path := directory / "configs" / "onnx_export.json").exists():
        arguments = ConfigParser.load_config_file(export_path)
        if "input_shape" in arguments:
            write_json(export_path, arguments | {"input_shape": [2, 3, image_size, image_size]})
    rows = "".join(f"| {name} | {value:.4g} |\n" for name, value in scores.items())
    with write_atomically(directory / "docs" / "README.md") as temporary_path:
        temporary_path.write_text(
            f"# A bundle trained from {source.directory.name}\n\nIts recipe is configs/train.json. It is for research "
            f"use, on the terms of its training data and starting weights.\n\n| Validation | |\n|---|---|\n{rows}",
            encoding="utf-8",
        )


def has_same_network(source: Bundle, config: Config) -> bool:
    """Return whether the training `config` has the network and view of `source`, whatever conventions it trains."""
    trained = build_inference_config(source.config, config)
    names = (trained.keys() | source.config.keys()) - {*CONVENTION_IDS, "convention"}
    return all(trained.get(name) == source.config.get(name) for name in names)


def publish_weights(directory: Path, target: Bundle) -> None:
    """Give the `target` bundle the weights of the finished run in `directory`, and keep a backup of the bundle."""
    if target.weights_path.exists():
        if filecmp.cmp(target.weights_path, directory / WEIGHTS_PATH, shallow=False):
            return
        logger.info("The weights that were in %s are kept in %s", target.weights_path, _back_up_bundle(target))
    for path in (INFERENCE_CONFIG_PATH, TRAIN_CONFIG_PATH):
        current, trained = (ConfigParser.load_config_file(root / path) for root in (target.directory, directory))
        updated = current | {name: trained[name] for name in (*CONVENTION_IDS, "convention") if name in current}
        if updated != current:
            write_json(target.directory / path, updated)
    # The weights go last: until then a fine-tuning still finds its starting weights, and so its own directory.
    for path in (METADATA_PATH, RECORD_PATH, GRAPH_PATH, WEIGHTS_PATH):
        if (directory / path).exists():
            _copy_file(directory / path, target.directory / path)
    logger.info("%s now holds the new weights", target.weights_path)


def _copy_file(source: Path, target: Path) -> None:
    with write_atomically(target) as temporary_path:
        shutil.copyfile(source, temporary_path)


def _back_up_bundle(bundle: Bundle) -> Path:
    """Keep a working copy under previous/, named after its weights' hash and modification time."""
    timestamp = time.strftime("%Y%m%d-%H%M%S", time.localtime(bundle.weights_path.stat().st_mtime))
    backup = bundle.directory / "previous" / f"{timestamp}-{bundle.weights_hash[:10]}"
    if not backup.exists():
        temporary_path = backup.with_name(f".partial-{backup.name}")
        for name in BUNDLE_SUBDIRECTORIES:
            if (bundle.directory / name).is_dir():
                shutil.copytree(bundle.directory / name, temporary_path / name, dirs_exist_ok=True)
        for relative_path, path in list_bundled_modules(bundle.directory).items():
            _copy_file(path, temporary_path / relative_path)
        temporary_path.rename(backup)
    return backup
