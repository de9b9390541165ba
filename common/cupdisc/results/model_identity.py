"""Compare the identity that a results directory or a Label workspace recorded for a model with a current one.

An identity is one value of `Pipeline.identity`: a mapping with "fingerprint" (a hash of the weights and the network
definition) and "settings", and from 0.3.0 also "shipped", which says whether it was the installed bundle "name".
A bundle that adds transforms to the standard ones also has "preprocessing".
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

type ModelIdentity = Mapping[str, Any]

_LOCALISER_SETTINGS = {"image_size": 160, "threshold": 0.15, "enhance": False}
_SEGMENTER_SETTINGS = {"view": "disc", "crop_scale": 1.6, "enhance": False, "mirror": True, "recrop": True}
_UNCALIBRATED = _SEGMENTER_SETTINGS | {"interval_base": 0.1, "interval_slope": 1.0}
_CALIBRATED = _SEGMENTER_SETTINGS | {"interval_base": 0.0355, "interval_slope": 1.953}

# Every model that 0.1.0 to 0.2.3 shipped, as (name, fingerprint, settings). Later releases record "shipped" in the
# identity, so new weights need no entry. The fingerprint covers `image_size`.
_SHIPPED_BEFORE_0_3 = (
    ("disc_localiser", "7e0c2a7bc8a6e77f0c70498155fb7461cdfa4027b80f55297c0b663004eba9d8", _LOCALISER_SETTINGS),
    ("cross_camera_unet", "2bbbc67c1fd321c08ffc36fd1099b1c37ec56ca4690ffb282fed522746fa8cc9", _UNCALIBRATED),
    ("cross_camera_unet", "c3366c20ced3219b73d3b35e18fd02e39d9340ff794be4ca6cc808ead016ca46", _UNCALIBRATED),
    ("cross_camera_unet", "c3366c20ced3219b73d3b35e18fd02e39d9340ff794be4ca6cc808ead016ca46", _CALIBRATED),
    ("optimodnet", "3869873927dd55c0caf4461e104944f1c590498c669c35dddf50349355f8d90e", _UNCALIBRATED),
    ("optimodnet", "99c97bea57b7857565632c98e430cbdae84198432117bd248e0efc66889ce4ea", _UNCALIBRATED),
    ("eega_mamba", "461568ddcb0b2250f6211fa030cc709c74ce4f4fda5e75bffad384fe67cf0376", _UNCALIBRATED),
    ("eega_mamba", "baa439c7c04a9668faeee6cd158a0946f729b92f727eb19f34c104d35bd06f52", _UNCALIBRATED),
)


def is_same_model(recorded: ModelIdentity, current: ModelIdentity) -> bool:
    """Return whether two identities have the same fingerprint, preprocessing and settings, whatever their names.

    A setting that only one has is ignored, since a release may add settings. So is "convention", which a run chooses.
    """
    # Before 0.3.0, neither "shipped" nor "preprocessing" was recorded.
    keys = ("fingerprint", "preprocessing") if "shipped" in recorded else ("fingerprint",)
    setting_names = (recorded["settings"].keys() & current["settings"].keys()) - {"convention"}
    return all(recorded.get(key) == current.get(key) for key in keys) and all(
        recorded["settings"][name] == current["settings"][name] for name in setting_names
    )


def get_shipped_name(model: ModelIdentity) -> str | None:
    """Return the name under which the release that recorded `model` shipped it, or None for a user's model."""
    if "shipped" in model:
        return model["name"] if model["shipped"] else None
    for name, fingerprint, settings in _SHIPPED_BEFORE_0_3:
        if is_same_model({"fingerprint": fingerprint, "settings": settings}, model):
            return name
    return None


def is_shipped_update(recorded: ModelIdentity, current: ModelIdentity) -> bool:
    """Return whether `recorded` and `current` are the same shipped bundle, each as its own release shipped it."""
    name = get_shipped_name(recorded)
    return name is not None and name == get_shipped_name(current)
