"""The first component of a 0.2.3 train.json that MONAI instantiates when it is given an empty run id."""

from __future__ import annotations

from typing import Any

from monai.bundle import ConfigComponent

from cupdisc.workflow import get_running_workflow

_LEGACY_IDS = ("targets", "metrics", "device", "network", "train", "validate")


def Framing(**_arguments: Any) -> None:
    """Skip the config's other old components, which `run_training` builds from the migrated config instead.

    3D Slicer sends MONAI Label an empty run id, which makes MONAI instantiate every id before the run starts.
    """
    resolver = get_running_workflow().parser.ref_resolver
    for item_id, item in resolver.items.items():
        if resolver.split_id(item_id)[0] in _LEGACY_IDS and isinstance(item, ConfigComponent):
            item.update_config(item.get_config() | {"_disabled_": True})
