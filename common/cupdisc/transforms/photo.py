"""MONAI dictionary transforms for inference: thin wrappers around the steps in `cupdisc.inference`.

They use the keys that MONAI's engines and MONAI Label fix: "image" goes in, "pred" and "result" come out.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import Compose, Transform

from cupdisc.errors import UnreadableFileError
from cupdisc.inference.bundles import Bundle, find_localiser
from cupdisc.inference.crop import crop_disc
from cupdisc.inference.disc_finder import DiscFinder
from cupdisc.inference.loaded_model import LoadedModel, load_landmark_model
from cupdisc.inference.locate import NO_DISC_REASON, letterbox_photo, refine_detection
from cupdisc.inference.monai_preprocessing import extract_image_transform
from cupdisc.inference.pipeline import postprocess_segmentation
from cupdisc.inference.preprocessing import REQUIRED_TARGETS, check_network_input, prepend_transform
from cupdisc.inference.result import Result
from cupdisc.inference.settings import LocaliserSettings, SegmenterSettings
from cupdisc.inference.torch_runtime import TorchNetwork
from cupdisc.photos.formats import is_volume_path
from cupdisc.photos.reading import read_photo
from cupdisc.transforms.slicer import mask_to_volume

Item = dict[str, Any]


class LoadPhotod(Transform):
    """Reads "image" into "photo". For a file that cannot be read that is None, and "unreadable" is the cause."""

    def __call__(self, data: Mapping[str, Any]) -> Item:
        try:
            return {**data, "photo": read_photo(data["image"])}
        except UnreadableFileError as error:
            return {**data, "photo": None, "unreadable": error.reason}


class CropDiscd(Transform):
    """Locates the disc and makes "image" the 3×S×S crop around it, which `MapBackd` undoes.

    An inferer receives only the image, so the image's metadata holds the `Crop`, which is None if there is no disc.

    Args:
        settings: the segmenter's settings.
        bundle_root: the segmenter's directory, which may contain a localiser.
        localiser: a localiser's name or directory, to use instead of that one or the shipped one.
    """

    def __init__(self, settings: SegmenterSettings, bundle_root: str | Path, localiser: str | None = None) -> None:
        self.settings, self.bundle_root = settings, bundle_root
        self.localiser_directory = find_localiser(bundle_root, localiser)

    @cached_property
    def finder(self) -> DiscFinder:
        localiser = LoadedModel(Bundle(self.localiser_directory), LocaliserSettings)
        return DiscFinder(localiser, load_landmark_model(self.bundle_root))

    def __call__(self, data: Mapping[str, Any]) -> Item:
        crop = detection = None
        if photo := data["photo"]:
            if self.settings.view == "disc":
                (detection,) = self.finder.find_discs([photo])
            crop = crop_disc(photo, detection, self.settings)
        image = torch.from_numpy(crop.image) if crop else _make_blank_image(self.settings.image_size)
        return {**data, "image": MetaTensor(image, meta={"crop": crop})}


class MapBackd(Transform):
    """Turns the "pred" of a `CropInferer` into the photo's mask, and measures it.

    "pred" becomes uint8 W×H, MONAI's order of axes; it is empty if there is no disc. "result" is the row of the table.
    When MONAI Label asks for a volume's format, as it does for 3D Slicer, "pred" is W×H×1 on Slicer's grid.
    "label_map" is the same array, under the name of the first output in metadata.json, which MONAI Label looks up.

    Args:
        mm_per_pixel: the scale, which overrides the photo's.
    """

    def __init__(self, mm_per_pixel: float | None = None) -> None:
        self.mm_per_pixel = mm_per_pixel

    def __call__(self, data: Mapping[str, Any]) -> Item:
        if photo := data["photo"]:
            result = postprocess_segmentation(photo, data["pred"].meta["segmentation"], self.mm_per_pixel)
        else:
            result = Result("unreadable", data["unreadable"])
        mask = np.zeros(photo.size[::-1] if photo else (1, 1), np.uint8) if result.mask is None else result.mask
        # MONAI Label would otherwise save the mask of a JPEG photo as a lossy JPEG.
        extension = data.get("result_extension") or ".png"
        pred = mask_to_volume(mask, photo, data["image_path"]) if photo and is_volume_path(extension) else mask.T
        return {**data, "pred": pred, "label_map": pred, "result": result.row(), "result_extension": extension}


class Letterboxd(Transform):
    """Makes "image" the 3×S×S input of the localiser with these `settings`."""

    def __init__(self, settings: LocaliserSettings) -> None:
        self.settings = settings

    def __call__(self, data: Mapping[str, Any]) -> Item:
        photo = data["photo"]
        image = (
            torch.from_numpy(letterbox_photo(photo, self.settings))
            if photo
            else _make_blank_image(self.settings.image_size)
        )
        return {**data, "image": image}


class BestBoxd(Transform):
    """Makes "result" the localiser's best box in pixels of the photo, with its score.

    Args:
        settings: the localiser's settings.
        network: the localiser, which runs again on close-ups if the score of "pred" is low.
        preprocessing: the config's `preprocessing`, whose transforms after `Letterboxd` also apply to the close-ups.
    """

    def __init__(
        self, settings: LocaliserSettings, network: torch.nn.Module, preprocessing: Compose | None = None
    ) -> None:
        self.settings, self.network = settings, network
        self.transform = (
            None
            if preprocessing is None
            else extract_image_transform(preprocessing, REQUIRED_TARGETS["localiser"], settings.image_size)
        )

    def __call__(self, data: Mapping[str, Any]) -> Item:
        photo = data["photo"]
        if not photo:
            return {**data, "result": {"status": "unreadable", "reason": data["unreadable"]}}
        image = data["image"].squeeze(0).cpu().numpy()  # an evaluator keeps the batch axis, and MONAI Label does not
        check_network_input(image, letterbox_photo(photo, self.settings), self.transform, type(self).__name__)
        network = TorchNetwork(self.network.eval(), next(self.network.parameters()).device)
        candidates = data["pred"].reshape(-1, 5).cpu().numpy()
        detection = refine_detection(prepend_transform(network, self.transform), photo, candidates, self.settings)
        row: Item = {"status": "no_disc", "reason": NO_DISC_REASON, "score": round(detection.score, 4)}
        if detection.is_detected:
            row |= {"status": "ok", "reason": ""}
            row |= {name: round(edge, 1) for name, edge in detection.box._asdict().items()}
        return {**data, "result": row}


def _make_blank_image(size_px: int) -> torch.Tensor:
    return torch.zeros(3, size_px, size_px)
