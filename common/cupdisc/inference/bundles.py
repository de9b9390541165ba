"""Finding a bundle and reading what inference needs from it, without MONAI."""

from __future__ import annotations

import hashlib
import json
import warnings
from functools import cached_property
from importlib.resources import files
from pathlib import Path
from typing import Any

from cupdisc.errors import InputError
from cupdisc.files import compute_sha256
from cupdisc.inference.config import KINDS, BundleKind, collect_dependencies, get_bundle_kind, parse_settings
from cupdisc.inference.settings import Settings

DEFAULT_SEGMENTER = "cross_camera_unet"
DEFAULT_LOCALISER = "disc_localiser"
DEFAULT_LANDMARK_MODEL = "retina_landmarks"
LOCALISER_SUBDIRECTORY = "localiser"
"""The subdirectory in which a segmenter's bundle may contain a localiser's bundle."""
LANDMARKS_SUBDIRECTORY = "landmarks"
"""Likewise, for a landmark model."""

INFERENCE_CONFIG_PATH = Path("configs", "inference.json")
WEIGHTS_PATH = Path("models", "model.pt")
CHECKPOINT_PATH = "checkpoint.pt"


def list_shipped_bundles() -> dict[str, Path]:
    """Return the directory of each installed bundle, by its name."""
    root = Path(str(files("cupdisc.bundles"))).resolve()
    return {
        directory.name: directory
        for directory in sorted(root.iterdir())
        if (directory / INFERENCE_CONFIG_PATH).is_file()
    }


def is_shipped(directory: Path) -> bool:
    """Return whether `directory` is an installed bundle, or its source in a clone of the repository."""
    return directory.name in list_shipped_bundles() and (directory.parent / "__init__.py").exists()


def find_bundle(name_or_directory: str | Path) -> Path:
    """Return the directory of a shipped bundle, given its bare name, or of any bundle, given its path.

    Raises:
        InputError: `name_or_directory` is neither.
    """
    shipped_bundles = list_shipped_bundles()
    directory = Path(name_or_directory).expanduser().resolve()
    is_bundle = (directory / INFERENCE_CONFIG_PATH).is_file()
    if isinstance(name_or_directory, str) and name_or_directory in shipped_bundles:
        if is_bundle and directory != shipped_bundles[name_or_directory]:
            message = f"using the shipped {name_or_directory}; write ./{name_or_directory} for the directory"
            warnings.warn(message, stacklevel=2)
        return shipped_bundles[name_or_directory]
    if not is_bundle:
        if (directory / CHECKPOINT_PATH).exists():
            raise InputError(
                f"{name_or_directory}: its training has not finished; run the training command again to resume it"
            )
        raise InputError(
            f"{name_or_directory}: neither a directory with {INFERENCE_CONFIG_PATH.as_posix()} "
            f"nor a shipped bundle ({', '.join(shipped_bundles)})"
        )
    return directory


def find_localiser(segmenter: str | Path, localiser: str | Path | None = None) -> Path:
    """Return the directory of `localiser` if given, else of the one inside `segmenter`, else of the shipped one."""
    bundled_localiser = Path(segmenter) / LOCALISER_SUBDIRECTORY
    return find_bundle(localiser or (bundled_localiser if bundled_localiser.is_dir() else DEFAULT_LOCALISER))


class Bundle:
    """A bundle's directory, inference config, weights and exported graph.

    Args:
        name_or_directory: a shipped bundle's name, or any bundle's directory.

    Raises:
        InputError: there is no such bundle, or its inference.json is invalid.
    """

    def __init__(self, name_or_directory: str | Path) -> None:
        self.directory = find_bundle(name_or_directory)
        self.config_path = self.directory / INFERENCE_CONFIG_PATH
        self.weights_path = self.directory / WEIGHTS_PATH
        self.graph_path = self.weights_path.with_suffix(".onnx")
        try:
            self.config: dict[str, Any] = json.loads(self.config_path.read_bytes())
        except ValueError as error:
            raise InputError(f"{self.config_path}: not valid JSON ({error})") from error
        if not isinstance(self.config, dict) or not {"network_def", "image_size"} <= self.config.keys():
            raise InputError(f"{self.config_path}: must set `network_def` and `image_size`")

    @property
    def kind(self) -> BundleKind:
        return get_bundle_kind(self.config)

    def settings[S: Settings](self, settings_class: type[S], convention: str | None = None) -> S:
        """Return the validated settings.

        Args:
            settings_class: the settings of the kind of bundle that the caller needs.
            convention: a grading convention, which overrides the config's.

        Raises:
            InputError: the bundle is of another kind, or a setting is invalid.
        """
        try:
            settings = parse_settings(self.config if convention is None else self.config | {"convention": convention})
        except InputError as error:
            raise InputError(f"{self.config_path}: {error}") from error
        if not isinstance(settings, settings_class):
            raise InputError(f"{self.config_path}: this bundle is a {self.kind}, not a {KINDS[settings_class]}")
        return settings

    def matches_shipped_bundle(self) -> bool:
        """Return whether this is the shipped bundle of its name, or a copy with the same weights and config."""
        shipped_directory = list_shipped_bundles().get(self.directory.name)
        if shipped_directory is None or shipped_directory == self.directory:
            return shipped_directory is not None
        shipped = Bundle(shipped_directory)
        return shipped.config == self.config and shipped.weights_hash == self.weights_hash

    @cached_property
    def weights_hash(self) -> str:
        """The SHA-256 digest of models/model.pt."""
        if not self.weights_path.is_file():
            raise InputError(f"{self.weights_path}: no such file, so this bundle has no weights; train it first")
        return compute_sha256(self.weights_path)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of all that determines the network's output: its weights, its definition and the ids that it uses."""
        definition = collect_dependencies(self.config, "network_def", "image_size")
        return hashlib.sha256(json.dumps([self.weights_hash, definition], sort_keys=True).encode()).hexdigest()
