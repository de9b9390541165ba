"""The segment step as a MONAI inferer."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from monai.data import MetaTensor
from monai.inferers import Inferer
from monai.transforms import Compose

from cupdisc.inference.bundles import WEIGHTS_PATH, Bundle
from cupdisc.inference.config import get_conventions
from cupdisc.inference.monai_preprocessing import extract_image_transform
from cupdisc.inference.preprocessing import (
    REQUIRED_TARGETS,
    check_network_input,
    load_image_transform,
    prepend_transform,
)
from cupdisc.inference.runtime import Network, OnnxNetwork, find_current_graph
from cupdisc.inference.segment import segment_crops
from cupdisc.inference.settings import SegmenterSettings
from cupdisc.inference.torch_runtime import TorchNetwork


class CropInferer(Inferer):
    """Segments the 1×3×S×S output of `CropDiscd` into 1×2×S×S logits (disc, cup) under the selected convention.

    The logits may belong to a recrop, so their metadata holds the `Segmentation` with its box.

    On a CPU, a network that holds the bundle's own weights runs from the bundle's exported graph, as it does in
    `cupdisc segment`. That is faster, and gives the same mask as that command.

    Args:
        settings: the segmenter's settings.
        bundle_root: the segmenter's directory.
        preprocessing: the config's `preprocessing`, whose transforms after `CropDiscd` also apply to a recrop.
            By default the one in the bundle's inference.json, without overlays.
    """

    def __init__(
        self, settings: SegmenterSettings, bundle_root: str | Path, preprocessing: Compose | None = None
    ) -> None:
        self.directory = Path(str(bundle_root))
        bundle = Bundle(self.directory)
        # An overlay may have replaced `network_def` by a plain network and left `conventions` set.
        self.settings = settings if get_conventions(bundle.config) else replace(settings, conventions=())
        self.transform = (
            load_image_transform(bundle)
            if preprocessing is None
            else extract_image_transform(preprocessing, REQUIRED_TARGETS["segmenter"], settings.image_size)
        )
        self._cached_runtime: tuple[object, Network] | None = None

    def __call__(self, inputs: Any, network: Any, *args: Any, **kwargs: Any) -> MetaTensor:
        segmentation, logits = None, torch.full((2, *inputs.shape[2:]), -torch.inf)
        if crop := inputs.meta["crop"]:
            (image,) = inputs.as_tensor().cpu().numpy()
            check_network_input(image, crop.image, self.transform, type(self).__name__)
            runtime = prepend_transform(self._select_runtime(network, inputs.device), self.transform)
            (segmentation,) = segment_crops(runtime, [crop], self.settings)
            logits = torch.from_numpy(segmentation.logits)
        return MetaTensor(logits[None], meta={"segmentation": segmentation})

    def _select_runtime(self, network: torch.nn.Module, device: torch.device) -> Network:
        # Training replaces the files while MONAI Label serves, and torch counts each change to a tensor.
        mtimes = [file.stat().st_mtime_ns for file in (self.directory / WEIGHTS_PATH).parent.glob("model.*")]
        cache_key = network, device, mtimes, sum(parameter._version for parameter in network.parameters())
        if self._cached_runtime is None or self._cached_runtime[0] != cache_key:
            graph = self._find_matching_graph(network) if device.type == "cpu" else None
            self._cached_runtime = cache_key, OnnxNetwork(graph) if graph else TorchNetwork(network, device)
        return self._cached_runtime[1]

    def _find_matching_graph(self, network: torch.nn.Module) -> bytes | None:
        bundle = Bundle(self.directory)
        if bundle.config["image_size"] != self.settings.image_size or not (graph := find_current_graph(bundle)):
            return None
        stored, loaded = torch.load(bundle.weights_path, map_location="cpu", weights_only=True), network.state_dict()
        has_same_weights = stored.keys() == loaded.keys() and all(
            tensor.equal(stored[name].to(tensor)) for name, tensor in loaded.items()
        )
        return graph if has_same_weights else None
