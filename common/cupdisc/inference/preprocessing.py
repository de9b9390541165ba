"""The transforms that a user adds to a bundle's `preprocessing`. MONAI is imported only if there are any.

They become part of the `Network`, so that every input of the network passes through them, on every route: the first
crop, a recrop, a mirror image and a localiser's close-up.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from cupdisc.errors import InputError
from cupdisc.extras import require_monai_extra
from cupdisc.inference.bundles import Bundle
from cupdisc.inference.config import BundleKind, collect_dependencies
from cupdisc.inference.runtime import Network

type ImageTransform = Callable[[np.ndarray], np.ndarray]
"""Maps a float32 3×S×S image to another, with every pixel at the same position."""

REQUIRED_TARGETS: dict[BundleKind, list[str]] = {
    "segmenter": ["cupdisc.transforms.photo.LoadPhotod", "cupdisc.transforms.photo.CropDiscd"],
    "localiser": ["cupdisc.transforms.photo.LoadPhotod", "cupdisc.transforms.photo.Letterboxd"],
    "landmark model": ["cupdisc.transforms.photo.LoadPhotod", "cupdisc.transforms.landmarks.CropFieldd"],
}
"""The transforms with which `preprocessing` must begin. `Pipeline` runs their steps without MONAI."""

# A model's identity records `settings` and the localiser separately; the others say where a run happens.
_IDS_OUTSIDE_IDENTITY = ("settings", "localiser", "bundle_root", "dataset_dir", "output_dir", "device")


def get_custom_preprocessing(bundle: Bundle) -> dict[str, Any]:
    """Return the config entries that define the bundle's `preprocessing`; empty if it has only `REQUIRED_TARGETS`."""
    match bundle.config.get("preprocessing"):
        case {"_target_": "Compose", "transforms": list(transforms)}:
            targets = [
                transform.get("_target_") if isinstance(transform, dict) else transform
                for transform in transforms
                if not (isinstance(transform, dict) and transform.get("_disabled_") is True)
            ]
            if targets == REQUIRED_TARGETS[bundle.kind]:
                return {}
    return collect_dependencies(bundle.config, "preprocessing", excluded=_IDS_OUTSIDE_IDENTITY)


def load_image_transform(bundle: Bundle) -> ImageTransform | None:
    """Return the transforms that the bundle's `preprocessing` has after `REQUIRED_TARGETS`; None if there are none.

    Raises:
        InputError: they cannot be built or cannot be applied on every route, or MONAI is not installed.
    """
    if not get_custom_preprocessing(bundle):
        return None
    require_monai_extra(f"{bundle.config_path}: a transform added to `preprocessing`")
    from cupdisc.inference.monai_preprocessing import extract_image_transform
    from cupdisc.inference.torch_runtime import build_component

    preprocessing = build_component(bundle, "preprocessing")
    try:
        return extract_image_transform(preprocessing, REQUIRED_TARGETS[bundle.kind], bundle.config["image_size"])
    except InputError as error:
        raise InputError(f"{bundle.config_path}: {error}") from error


def prepend_transform(network: Network, transform: ImageTransform | None) -> Network:
    """Return a network that applies `transform` to each image of a batch, and then runs `network`."""
    if transform is None:
        return network
    return lambda images: network(np.stack([transform(image) for image in images]))


def check_network_input(actual: np.ndarray, image: np.ndarray, transform: ImageTransform | None, target: str) -> None:
    """Check that a MONAI component knows all transforms that `preprocessing` applied, since it must apply them again.

    Args:
        actual: the 3×S×S output of `preprocessing`.
        image: the same image before any added transform.
        transform: the added transforms that the component knows.
        target: the component's class name, for the error message.

    Raises:
        InputError: `transform` does not turn `image` into `actual`.
    """
    expected = transform(image) if transform else image
    if actual.shape != expected.shape or not np.allclose(actual, expected, atol=1e-4, equal_nan=True):
        raise InputError(
            f"`preprocessing` has a transform that {target} cannot apply to a second crop; "
            f'give {target} the argument "preprocessing": "@preprocessing" in inference.json'
        )
