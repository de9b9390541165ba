"""Reading the train.json files, overlays and run records of version 0.2.3."""

from __future__ import annotations

import json
from importlib.resources import files
from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser

from cupdisc.inference.bundles import DEFAULT_LOCALISER, list_shipped_bundles
from cupdisc.inference.config import collect_dependencies
from cupdisc.training.settings import PATH_IDS, Config, copy_config, get_target_name

RENAMED_TARGETS = {
    "cupdisc.evaluation.engine_metrics.DetectionScores": "cupdisc.metrics.engine.DetectionMetric",
    "cupdisc.evaluation.engine_metrics.SegmentationScores": "cupdisc.metrics.engine.SegmentationMetric",
    "cupdisc.training.devices.pick_device": "cupdisc.training.devices.select_device",
    "cupdisc.training.run.train": "cupdisc.training.run.run_training",
    "cupdisc.training.tiles.TileDataset": "cupdisc.training.crops.CropDataset",
}
# Arguments of the old trainer that now belong to `optimizer` and `lr_scheduler`, which read the top-level ids.
_MOVED_TRAINER_ARGUMENTS = ("learning_rate", "weight_decay", "schedule", "warmup", "fine_tune", "encoder_rate")
_RENAMED_TRAINER_ARGUMENTS = {"batches": "train_data_loader", "loss": "loss_function", "targets": "prepare_batch"}
_TEMPLATE_SEGMENTER = "optimodnet"
_MISSING = object()

LEGACY_FINGERPRINT_KEYS = ("data", "processes", "starting_weights")
"""The entries of a recorded recipe that are not config ids."""


def is_legacy_config(config: Config) -> bool:
    """Return whether the training `config` has the components of version 0.2.3."""
    return "batches" in config["train"]["trainer"]


def migrate_config(config: Config) -> Config:
    """Return a copy of a merged training `config` in the current format; the file or its overlays may be of 0.2.3."""
    config = _rename_targets(config)
    if is_legacy_config(config):
        _migrate_components(config)
    trainer = config["train"]["trainer"]
    for name in _MOVED_TRAINER_ARGUMENTS:
        if (value := trainer.pop(name, f"@{name}")) != f"@{name}":
            config[name] = value
    return config


def _rename_targets(config: Any) -> Any:
    if isinstance(config, list):
        return [_rename_targets(value) for value in config]
    if not isinstance(config, dict):
        return config
    config = {key: _rename_targets(value) for key, value in config.items()}
    if config.get("_target_") in RENAMED_TARGETS:
        config["_target_"] = RENAMED_TARGETS[config["_target_"]]
    return config


def _migrate_components(config: Config) -> None:
    """Rename the old arguments in place, and add the ids that are missing from a shipped train.json."""
    view_arguments = {key: value for key, value in config.pop("framing").items() if key != "_target_"}
    is_localiser = view_arguments["view"] == "letterbox"
    template_directory = list_shipped_bundles()[DEFAULT_LOCALISER if is_localiser else _TEMPLATE_SEGMENTER]
    template = ConfigParser.load_config_file(template_directory / "configs" / "train.json")
    config["crop_settings"] = {key: view_arguments.get(key, value) for key, value in template["crop_settings"].items()}

    train, validate = config["train"], config["validate"]
    train.setdefault("preprocessing", {"_target_": "Compose", "transforms": train["dataloader"]["augmentations"]})
    del train["dataloader"]["augmentations"], train["dataset"]["framing"], validate["dataset"]["framing"]
    train["trainer"] = {_RENAMED_TRAINER_ARGUMENTS.get(key, key): value for key, value in train["trainer"].items()}
    del validate["evaluator"]["_target_"], validate["evaluator"]["decollate"]
    for section in ("train", "validate"):
        config[section] = template[section] | config[section]
        for name in ("dataset", "dataloader", "trainer", "evaluator"):
            if name in template[section]:
                config[section][name] = template[section][name] | config[section][name]
    config["train"]["handlers"] = complete_handlers(config["train"]["handlers"], template["train"]["handlers"])
    existing_ids = config.keys() - {"train", "validate"}
    for name, value in sorted(collect_dependencies(template, "train", "validate", excluded=existing_ids).items()):
        config.setdefault(name, value)


def complete_handlers(handlers: list[Any], default_handlers: list[Any]) -> list[Any]:
    """Return the handlers that train, given those of `train#handlers` and those of the bundle's own train.json.

    A list with a `CheckpointHandler` is complete. Any other holds additions, as every list of version 0.2.3 does:
    they replace the default handlers of the same class, or else follow them.
    """
    names = [get_target_name(handler) for handler in handlers]
    if "CheckpointHandler" in names:
        return handlers
    default_names = [get_target_name(handler) for handler in default_handlers]
    completed = []
    for name in dict.fromkeys(default_names + names):
        candidates = handlers if name in names else copy_config(default_handlers)
        completed += [handler for handler in candidates if get_target_name(handler) == name]
    return completed


def get_recorded_config(recipe: Config) -> Config:
    """Return the portable training config in the `recipe` of a 0.2.3 run.json, in the current format."""
    return migrate_config({name: value for name, value in recipe.items() if name not in LEGACY_FINGERPRINT_KEYS})


def find_changed_settings(recipe: Config, config: Config, bundle_directory: Path) -> list[str]:
    """Return the top-level ids that a command sets differently than a run of version 0.2.3 did.

    A value that both left at their own version's default is not a difference.

    Args:
        recipe: the `recipe` in the run's run.json.
        config: the bundle's train.json, merged with the command's overlays and overrides.
        bundle_directory: the bundle that the command trains.
    """
    defaults = ConfigParser.load_config_file(bundle_directory / "configs" / "train.json")
    legacy_defaults = defaults
    if not is_legacy_config(defaults):
        shipped = json.loads(files(__package__).joinpath("defaults_0_2_3.json").read_bytes())
        if bundle_directory.name in shipped["bundles"]:
            legacy_defaults = shipped["shared"] | shipped["bundles"][bundle_directory.name]
    # MONAI normalises the separator in references when it parses a config.
    configs = [
        json.loads(json.dumps(migrate_config(each), default=str).replace("::", "#"))
        for each in (get_recorded_config(recipe), legacy_defaults, config, defaults)
    ]
    names = [name for name in configs[0] | configs[2] if name not in PATH_IDS and not name.startswith("_")]
    return [name for name in names if not _is_same_setting(*(each.get(name, _MISSING) for each in configs))]


def _is_same_setting(recorded: Any, legacy_default: Any, requested: Any, default: Any) -> bool:
    if recorded == requested or (recorded == legacy_default and requested == default):
        return True
    if not (isinstance(recorded, dict) and isinstance(requested, dict)):
        return False
    values = [value if isinstance(value, dict) else {} for value in (recorded, legacy_default, requested, default)]
    return all(_is_same_setting(*(value.get(key, _MISSING) for value in values)) for key in recorded | requested)
