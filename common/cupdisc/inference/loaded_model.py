"""A bundle with its settings, identity and network."""

from __future__ import annotations

from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

from cupdisc.errors import InputError
from cupdisc.inference.bundles import DEFAULT_LANDMARK_MODEL, LANDMARKS_SUBDIRECTORY, Bundle
from cupdisc.inference.preprocessing import get_custom_preprocessing, load_image_transform, prepend_transform
from cupdisc.inference.runtime import Network, load_network
from cupdisc.inference.segment import mix_logits
from cupdisc.inference.settings import LandmarkSettings, SegmenterSettings, Settings


class LoadedModel[S: Settings]:
    """A bundle with its settings. Its network is loaded on first use, so that reading `identity` is cheap.

    Args:
        bundle: of any kind.
        settings_class: the settings of the kind that `bundle` must be.
        threads: how many CPU threads the network may use.
        device: "cpu", or a torch device such as "cuda".
        convention: a segmenter's grading convention, which overrides its config's.
    """

    def __init__(
        self,
        bundle: Bundle,
        settings_class: type[S],
        threads: int | None = None,
        device: str = "cpu",
        convention: str | None = None,
    ) -> None:
        self.bundle = bundle
        self.settings: S = bundle.settings(settings_class, convention)
        self.threads = threads
        self.device = device
        self.identity: dict[str, Any] = {
            "name": bundle.directory.name,
            "weights_sha256": bundle.weights_hash,
            "fingerprint": bundle.fingerprint,
            "settings": self.settings.to_json(),
            "shipped": bundle.matches_shipped_bundle(),
        }
        self.transform = load_image_transform(bundle)
        if self.transform:
            self.identity["preprocessing"] = get_custom_preprocessing(bundle)

    @cached_property
    def network(self) -> Network:
        """The network, preceded by the transforms that the bundle adds to `preprocessing`."""
        network = load_network(self.bundle, self.threads, self.device)
        if isinstance(self.settings, SegmenterSettings):  # report a wrong channel count now, not as a photo's error
            size_px = self.settings.image_size
            try:
                mix_logits(network(np.zeros((1, 3, size_px, size_px), np.float32)), self.settings)
            except InputError as error:
                raise InputError(f"{self.bundle.config_path}: {error}") from error
        return prepend_transform(network, self.transform)


@cache
def load_shipped_landmark_model() -> LoadedModel[LandmarkSettings]:
    """Return the shipped landmark model. It is too small to gain from a second thread or a GPU."""
    return LoadedModel(Bundle(DEFAULT_LANDMARK_MODEL), LandmarkSettings, threads=1)


def load_landmark_model(segmenter: str | Path) -> LoadedModel[LandmarkSettings]:
    """Return the landmark model inside the directory `segmenter` if there is one, else the shipped one."""
    directory = Path(segmenter) / LANDMARKS_SUBDIRECTORY
    if directory.is_dir():
        return LoadedModel(Bundle(directory), LandmarkSettings, threads=1)
    return load_shipped_landmark_model()
