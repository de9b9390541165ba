"""The config of the run in progress, with its overlays and overrides merged."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import Any

from monai.bundle import ConfigParser

from cupdisc.conventions import CONSENSUS
from cupdisc.inference.config import collect_dependencies, get_conventions, parse_settings
from cupdisc.inference.settings import SegmenterSettings

type Config = dict[str, Any]

# They say where a run happens, not what it learns, so a trained bundle does not inherit them.
PATH_IDS = ("bundle_root", "dataset_dir", "output_dir", "device")
# MONAI Label replaces these.
HOST_IDS = ("train#dataset#data", "validate#dataset#data", "train#handlers", "train#trainer#max_epochs")
# The training photos decide these.
CONVENTION_IDS = ("conventions", "consensus")


def copy_config(config: Any) -> Any:
    """Return a copy of the dicts and lists in `config`, which shares any other objects with it."""
    if isinstance(config, dict):
        return {key: copy_config(value) for key, value in config.items()}
    return [copy_config(value) for value in config] if isinstance(config, list) else config


def get_target_name(component: Any) -> str:
    """Return the class or function name of a `component`, which is a config with `_target_` or an instance."""
    target = component.get("_target_", "") if isinstance(component, dict) else type(component).__name__
    return str(target).rpartition(".")[2]


def is_hosted(config: Config) -> bool:
    """Return whether a host such as MONAI Label has put its own items into the merged `config`."""
    return isinstance(config["train"]["dataset"]["data"], list)


def make_portable_config(merged: Config, original: Config) -> Config:
    """Return the `merged` config as a trained bundle stores it, with the paths and host ids of the `original`."""
    public = {name: value for name, value in merged.items() if not name.startswith("_")}
    return copy_runtime_ids(original, json.loads(json.dumps(public, default=str)), is_hosted(merged))


def copy_runtime_ids(source: Config, target: Config, with_host_ids: bool) -> Config:
    """Return a copy of `target` that has the `PATH_IDS` of `source`, and its `HOST_IDS` if `with_host_ids`."""
    source_parser, target_parser = ConfigParser(source), ConfigParser(copy_config(target))
    for name in (*PATH_IDS, *(HOST_IDS if with_host_ids else ())):
        target_parser[name] = copy_config(source_parser[name])
    return target_parser.get()


def get_user_settings(config: Config) -> Config:
    """Return the top-level literals of `config`, as opposed to the components that they configure."""

    def is_literal(name: str, value: Any) -> bool:
        return name == "consensus" or not any(mark in json.dumps(value, default=str) for mark in ("{", "$"))

    return {
        name: value for name, value in config.items() if is_literal(name, value) and name not in ("initialize", "run")
    }


def select_conventions(config: Config, items: Iterable[Mapping[str, Any]], fine_tune: bool) -> Config:
    """Return the `conventions` and `consensus` that a run trains; nothing for a config without them.

    Args:
        config: the merged training config.
        items: the training photos. A run from scratch keeps the conventions that have a labelled cup among them.
        fine_tune: the starting weights fix the network's channels, so all conventions are kept.
    """
    if "conventions" not in config:
        return {}
    parser = ConfigParser(copy_config(config))
    conventions = parser.get_parsed_content("conventions") if get_conventions(config) else []
    consensus = parser.get_parsed_content("consensus")
    SegmenterSettings(32, "disc", conventions=conventions, consensus=consensus)  # validates both
    if not fine_tune:
        groups = {item.get("grader_group") for item in items if item.get("has_cup", True)}
        conventions = [name for name in conventions if name in groups]
    consensus = {name: weight for name, weight in consensus.items() if name in conventions}
    has_weight = any(consensus.get(name, 1) for name in conventions)
    return {"conventions": conventions, "consensus": consensus if has_weight else {}}


def build_inference_config(source: Config, trained: Config) -> Config:
    """Return the validated inference config of a trained bundle.

    Args:
        source: the inference config of the bundle that was trained.
        trained: the portable training config, which supplies the network, its view and its conventions.
    """
    names = get_user_settings(trained).keys() & source.keys()
    names = set(collect_dependencies(trained, "network_def", *names, excluded=PATH_IDS))
    # An option of the source's network that the trained config lacks, as one of an earlier version may.
    unused = collect_dependencies(source, "network_def").keys() - trained.keys()
    unused -= collect_dependencies(source, *(source.keys() - unused - {"network_def"}), excluded=["network_def"]).keys()
    config = {name: value for name, value in source.items() if name not in unused}
    config |= {name: value for name, value in trained.items() if name in names}
    if config.get("convention", CONSENSUS) not in (CONSENSUS, *get_conventions(config)):
        config["convention"] = CONSENSUS
    parse_settings(config)
    return config
