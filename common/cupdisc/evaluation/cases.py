"""The labelled photos to score, and the pixels in which they are scored."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cupdisc.data.dataset import Item, load_split
from cupdisc.data.photo_hash import get_item_hash
from cupdisc.errors import InputError
from cupdisc.geometry import Box
from cupdisc.inference.pipeline import Pipeline
from cupdisc.inference.quality_control import QualityControlInput
from cupdisc.measurement.label_map import CroppedLabelMap, box_to_slices
from cupdisc.metrics.scores import DiscAndCup, score_masks, split_disc_and_cup
from cupdisc.photos.discovery import find_common_directory
from cupdisc.photos.masks import read_mask, resample_mask
from cupdisc.photos.photo import Photo
from cupdisc.photos.reading import read_photo
from cupdisc.reporting.groups import Row

CROP_SIZE, CROP_SCALE = 256, 1.6


def select_items(dataset: Path, splits: Sequence[str], cameras: Sequence[str] = ()) -> list[Item]:
    """Return the items of some splits, each with its `split`, a `camera` and a unique `file` name.

    Args:
        dataset: the dataset directory.
        splits: the splits to load.
        cameras: keep only these; empty for all.
    """
    items = [item | {"split": split} for split in splits for item in load_split(dataset, split)]
    if not items:
        raise InputError(f"{dataset} has no {' or '.join(splits)} photos")
    image_directory = find_common_directory([item["image"] for item in items])
    for item in items:
        item["file"] = Path(item["image"]).relative_to(image_directory).as_posix()
        item.setdefault("camera", item.get("source", dataset.resolve().name))
    check_item_values(cameras, items, ["camera"])
    return [item for item in items if not cameras or item["camera"] in cameras]


def check_reference_masks(dataset: Path, items: Sequence[Item]) -> None:
    """Raise an `InputError` if an item of `dataset` is model-labelled: such labels leak held-out photos."""
    if files := [item["file"] for item in items if item.get("model_labelled")]:
        raise InputError(
            f"{dataset}: {len(files)} photos are model-labelled, such as {files[0]}, so scores would be inflated; "
            "use the dataset that it was made from (`cupdisc cross-validate` has --teacher)"
        )


def check_item_values(values: Sequence[str], items: Sequence[Item], keys: Sequence[str]) -> None:
    """Raise an `InputError` unless each of `values` occurs in `items` under one of `keys`, such as "camera"."""
    valid_values = sorted({item[key] for item in items for key in keys})
    for value in values:
        if value not in valid_values:
            kind = " or ".join(keys).replace("_", " ")
            raise InputError(f"none of these photos has the {kind} {value!r}; choose from {', '.join(valid_values)}")


class LabelRegion(NamedTuple):
    """The bool `disc` and `cup` inside `box`, outside which all is background. Most of a whole photo is."""

    disc: np.ndarray
    cup: np.ndarray
    box: Box

    @classmethod
    def from_mask(cls, mask: np.ndarray) -> LabelRegion:
        """Return the region of the disc in an H×W `mask` of 0/1/2."""
        box = Box.from_mask(mask) or Box(0, 0, 1, 1)
        disc, cup = split_disc_and_cup(mask[box_to_slices(box)])
        return cls(disc, cup, box)

    def expand_to(self, box: Box) -> np.ndarray:
        """Return the bool 2×H×W disc and cup in `box`, which contains the region's own."""
        masks = np.zeros((2, int(box.height), int(box.width)), bool)
        left, top = int(self.box.left - box.left), int(self.box.top - box.top)
        masks[:, top : top + self.disc.shape[0], left : left + self.disc.shape[1]] = self.disc, self.cup
        return masks


class EvaluationCase:
    """An item with its reference mask, scored at the photo's own size or, with `crops`, around its disc.

    Attributes:
        size: the photo's width and height.
        disc: the bounding box of the ground-truth disc, if there is one.
        crop: the part of the photo that is scored at 256², or None for all of it.
        reference: the reference disc and cup, in the pixels that are scored.
    """

    def __init__(self, item: Item, crops: bool) -> None:
        self.item = item
        mask = read_mask(item["label"])
        self.size = mask.shape[1], mask.shape[0]
        region = LabelRegion.from_mask(mask)
        self.disc = region.box if region.disc.any() else None
        if crops and self.disc is None:
            raise InputError(f"{item['label']}: has no disc to crop around")
        self.crop = self.disc.square(CROP_SCALE) if crops and self.disc else None
        self.reference = self.to_region(mask) if self.crop else region
        self._scored_box = Box(0, 0, *((CROP_SIZE, CROP_SIZE) if self.crop else self.size))
        self._photo: Photo | None = None

    @cached_property
    def ground_truth(self) -> DiscAndCup:
        """The reference disc and cup as bool masks of all the pixels that are scored."""
        return self.reference.expand_to(self._scored_box)

    @cached_property
    def grader_regions(self) -> dict[str, LabelRegion]:
        """Each grader's disc and cup, in the pixels that are scored; empty unless the photo has several graders."""
        paths = self.item.get("grader_labels", {})
        regions = {}
        for grader, path in sorted(paths.items()) if len(paths) > 1 else []:
            mask = read_mask(path)
            self.check_size(mask.shape[::-1], path)
            regions[grader] = self.to_region(mask)
        return regions

    def read_photo(self) -> Photo:
        """Read the photo, which must have the size of its reference mask."""
        self._photo = read_photo(self.item["image"])
        self.check_size(self._photo.size, self.item["image"])
        return self._photo

    def get_photo_hash(self) -> str | None:
        """Return the item's hash if it stores one or its photo has been read; otherwise None."""
        return get_item_hash(self.item, self._photo) if self._photo else self.item.get("photo_hash")

    def to_region(self, mask: np.ndarray | CroppedLabelMap | None) -> LabelRegion:
        """Return the photo's H×W 0/1/2 `mask`, or its label map, in the pixels that are scored; None is empty."""
        if mask is None:
            return LabelRegion.from_mask(np.zeros((1, 1), np.uint8))
        if self.crop:
            disc, cup = self.crop_to_reference(mask.to_mask() if isinstance(mask, CroppedLabelMap) else mask)
            return LabelRegion(disc, cup, Box(0, 0, CROP_SIZE, CROP_SIZE))
        if isinstance(mask, CroppedLabelMap):
            disc, cup = split_disc_and_cup(mask.labels)
            return LabelRegion(disc, cup, mask.box)
        return LabelRegion.from_mask(mask)

    def score_regions(self, prediction: LabelRegion, reference: LabelRegion, has_cup: bool) -> Row:
        """Return `score_masks` of two regions in the pixels that are scored."""
        corners = np.array([prediction.box, reference.box])
        box = Box(*corners[:, :2].min(axis=0), *corners[:, 2:].max(axis=0))
        shape = int(self._scored_box.height), int(self._scored_box.width)
        return score_masks(prediction.expand_to(box), reference.expand_to(box), has_cup, shape)

    def predict_label_map(self, pipeline: Pipeline) -> QualityControlInput | None:
        """Run `pipeline` with the ground-truth disc box instead of its localiser; None if either has no disc."""
        return self.disc and pipeline.predict_label_map(self.read_photo(), self.disc)

    def check_size(self, size: tuple[int, ...], path: str | Path) -> None:
        """Raise an `InputError` that names `path` unless `size` (width, height) is that of the reference mask."""
        if size != self.size:
            raise InputError(
                f"{path}: is {size[0]}×{size[1]}, but the reference {self.item['label']} is "
                f"{self.size[0]}×{self.size[1]}; both must have the photo's own size"
            )

    def crop_to_reference(self, mask: np.ndarray | None) -> DiscAndCup:
        """Return the bool disc and cup of an H×W 0/1/2 `mask` in the pixels that are scored; None gives empty ones."""
        if mask is None:
            mask = np.zeros(self.size[::-1], np.uint8)
        if self.crop is None:
            return split_disc_and_cup(mask)
        return np.ascontiguousarray(resample_mask(mask, self.crop, CROP_SIZE).transpose(2, 0, 1) >= 128)
