"""Recognising the folds that cupdisc 0.2.3 scored (scores.json format 1), so that they are not computed again."""

from __future__ import annotations

import json
from importlib.resources import files
from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser
from monai.bundle.utils import merge_kv

from cupdisc.experiments.training_config import TrainingConfig
from cupdisc.inference.bundles import is_shipped

_ARCHIVE_FILENAME = "release_0_2_3.json"  # the overlays and the localiser identity that 0.2.3 shipped
_V1_PATH_IDS = ("bundle_root", "dataset_dir", "output_dir", "device")


def _read_json(package: str, filename: str) -> Any:
    return json.loads((files(package) / filename).read_bytes())


def _load_v1_file(path: Path) -> dict[str, Any]:
    """Return a config file's contents; for a shipped file, those that 0.2.3 shipped. Raises KeyError if it is newer."""
    bundle_directory = path.parent.parent
    if not is_shipped(bundle_directory):
        return ConfigParser.load_config_file(path)
    if path.name == "train.json":
        defaults = _read_json("cupdisc.training", "defaults_0_2_3.json")
        return defaults["shared"] | defaults["bundles"][bundle_directory.name]
    return _read_json(__package__, _ARCHIVE_FILENAME)["overlays"][f"{bundle_directory.name}/{path.name}"]


def build_v1_config(training_config: TrainingConfig) -> dict[str, Any] | None:
    """Return the merged config that 0.2.3 hashed for the same model text, or None if 0.2.3 could not have run it.

    Shipped config files are replaced by their 0.2.3 contents. The user's own files and settings apply as they are.
    """
    parser = ConfigParser({})
    try:
        for path in training_config.config_files:
            for key, value in _load_v1_file(path).items():
                merge_kv(parser, key, value)
        parser.update(training_config.settings)
    except ValueError, KeyError, TypeError, AttributeError:  # a file or a nested id that is newer than 0.2.3
        return None
    return {name: value for name, value in parser.get().items() if name not in _V1_PATH_IDS}


def build_v1_teacher_identity(recorded_identity: dict[str, Any]) -> dict[str, Any]:
    """Return the pipeline identity from which 0.2.3 derived the file names of a teacher's masks.

    Args:
        recorded_identity: from the teacher's scores.json. After scoring on crops, it lacks the localiser.
    """
    if "segmenter" in recorded_identity:
        return recorded_identity
    has_localiser = recorded_identity["settings"]["view"] == "disc"
    return {
        "segmenter": recorded_identity,
        "localiser": _read_json(__package__, _ARCHIVE_FILENAME)["localiser"] if has_localiser else None,
    }
