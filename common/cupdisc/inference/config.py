"""Reading a bundle's config as plain JSON, without MONAI."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Mapping
from dataclasses import fields
from typing import Any, Literal

from cupdisc.errors import InputError
from cupdisc.inference.settings import LandmarkSettings, LocaliserSettings, SegmenterSettings, Settings

type BundleKind = Literal["segmenter", "localiser", "landmark model"]
type Config = Mapping[str, Any]

KINDS: dict[type, BundleKind] = {
    SegmenterSettings: "segmenter",
    LocaliserSettings: "localiser",
    LandmarkSettings: "landmark model",
}


def get_bundle_kind(config: Config) -> BundleKind:
    """Return the kind of bundle that the inference `config` defines, by the setting that only that kind has."""
    return "segmenter" if "view" in config else "landmark model" if "field_scale" in config else "localiser"


def collect_dependencies(config: Config, *ids: str, excluded: Collection[str] = ()) -> dict[str, Any]:
    """Return the top-level entries `ids` of `config`, and all that they reference directly or indirectly.

    Args:
        config: an inference or training config.
        ids: top-level ids; absent ones are skipped.
        excluded: ids that are neither returned nor followed.
    """
    entries: dict[str, Any] = {}
    pending = list(ids)
    while pending:
        name = pending.pop()
        if name in config and name not in entries and name not in excluded:
            entries[name] = config[name]
            if isinstance(entries[name], dict):  # `cupdisc pack` adds a check there, which changes no output
                entries[name] = {key: value for key, value in entries[name].items() if key != "_requires_"}
            pending += re.findall(r"[@%](\w+)", json.dumps(entries[name], default=str))
    return entries


def get_conventions(config: Config) -> list[str]:
    """Return the `conventions` of an inference or training `config`; empty unless `network_def` references them."""
    return collect_dependencies(config, "network_def").get("conventions", [])


def parse_settings(config: Config) -> Settings:
    """Return the validated settings of the inference `config`, of the class that its kind requires.

    Raises:
        InputError: a required setting is missing, or a value is invalid.
    """
    if get_bundle_kind(config) == "segmenter":
        return _build_settings(SegmenterSettings, {**config, "conventions": get_conventions(config)})
    if get_bundle_kind(config) == "landmark model":
        return _build_settings(LandmarkSettings, config)
    if "threshold" not in config:
        raise InputError("must set `view` for a segmenter, or `threshold` for a localiser")
    return _build_settings(LocaliserSettings, config)


def _build_settings[S: Settings](settings_class: type[S], config: Config) -> S:
    return settings_class(
        **{field.name: config[field.name] for field in fields(settings_class) if field.name in config}
    )
