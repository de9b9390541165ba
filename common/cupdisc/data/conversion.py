"""Validating one photo against its mask files, and converting those to a 0/1/2 mask."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from cupdisc.data.alignment import DiscChecker, Misalignment, find_misalignment
from cupdisc.data.encodings import DecodedMask
from cupdisc.data.formats import DatasetFormat
from cupdisc.data.mask_files import decode_mask_files, is_annotation_path, merge_regions
from cupdisc.data.mean_outline import compute_mean_mask
from cupdisc.data.orientation import read_stored_size, to_display_grid
from cupdisc.data.pairing import Sample
from cupdisc.data.photo_hash import compute_photo_hash
from cupdisc.errors import FileError
from cupdisc.files import compute_sha256
from cupdisc.geometry import Box, compute_box_iou
from cupdisc.photos.formats import is_nifti_path
from cupdisc.photos.masks import CUP, RIM, encode_mask_png, read_mask_values
from cupdisc.photos.photo import Photo
from cupdisc.photos.reading import read_photo

DECISIVE_IOU_GAIN = 0.25


class LabelError(FileError):
    """A photo is readable, but its mask cannot be used."""


class EncodedLabel(NamedTuple):
    """A 0/1/2 mask as a `png`, with the `compute_mask_digest` of its pixels."""

    png: bytes
    digest: str


class ConvertedMask(NamedTuple):
    """One grader's validated mask.

    Attributes:
        encoding: None unless the mask is one file of pixels.
        transposition_gain: for a NIfTI mask, by how much transposing raises its box's IoU with the disc; else None.
        misalignment: None unless the disc was detected elsewhere.
    """

    path: Path
    label: EncodedLabel
    has_cup: bool
    encoding: str | None
    transposition_gain: float | None
    misalignment: Misalignment | None


class ConvertedSample(NamedTuple):
    """A validated sample. `masks` has each grader's mask, under "" if it has no graders, and `label` their mean."""

    sample: Sample
    label: EncodedLabel
    has_cup: bool
    masks: dict[str, ConvertedMask]
    sha256: str
    photo_hash: str | None
    eye: str | None


@dataclass(frozen=True)
class SampleConverter:
    """Converts the samples of one set.

    Attributes:
        dataset_format: the format of the set.
        drawn_on: "displayed" or "stored", for photos that their header rotates; None if the user did not say.
        checker: compares each mask with the photo's disc; None skips that.
        transposed_graders: whose NIfTI masks are transposed where the disc's position does not decide it.
    """

    dataset_format: DatasetFormat
    drawn_on: str | None = None
    checker: DiscChecker | None = None
    transposed_graders: frozenset[str] = frozenset()

    def convert_sample(self, sample: Sample) -> ConvertedSample:
        """Read and validate a sample's files, and average its graders' masks."""
        photo = read_photo(sample.photo)
        photo_hash = compute_photo_hash(photo)  # which also raises a deferred decoding error
        _validate_fovea(sample, photo)
        disc_box = self.checker.find_disc(photo) if self.checker else None
        masks, arrays = {}, []
        for grader in sample.grader_masks or [""]:
            try:
                masks[grader], array = self._convert_mask(sample, grader, photo, disc_box)
            except FileError as error:
                raise LabelError(error.path, error.reason) from error
            arrays.append(array)
        first, *others = masks.values()
        label, has_cup = first.label, any(mask.has_cup for mask in masks.values())
        if others:
            mean_mask = compute_mean_mask(arrays)
            if not mean_mask.any():
                raise LabelError(sample.photo, f"the discs of the graders {', '.join(masks)} do not overlap")
            if mean_mask.max() < CUP and any(mask.max() == CUP for mask in arrays):
                has_cup = False  # disjoint cups have no mean outline, and their mean is not a cup of size zero
            label = _encode_label(mean_mask)
        return ConvertedSample(sample, label, has_cup, masks, compute_sha256(sample.photo), photo_hash, photo.eye)

    def _convert_mask(
        self, sample: Sample, grader: str, photo: Photo, disc_box: Box | None
    ) -> tuple[ConvertedMask, np.ndarray]:
        paths = sample.grader_masks.get(grader, sample.masks)
        path = paths.get("mask") or paths["disc"]
        stored_size = read_stored_size(sample.photo) if is_annotation_path(path) else None
        if stored_size:  # an outline that declares no size gives no hint of its orientation
            decoded = self._decode_files(sample, paths, stored_size if self.drawn_on == "stored" else photo.size)
            if (
                self.drawn_on is None
                and decoded.mask.shape != self._decode_files(sample, paths, stored_size).mask.shape
            ):
                raise FileError(sample.photo, "its header rotates it; give --drawn-on stored or --drawn-on displayed")
        else:
            decoded = self._decode_files(sample, paths, photo.size)
        if self.dataset_format.needs_cup and not decoded.has_cup:
            raise FileError(sample.photo, "has no cup mask")
        mask = to_display_grid(decoded.mask, path, sample.photo, self.drawn_on)
        gain = _compute_transposition_gain(mask, photo, disc_box) if self.checker and is_nifti_path(path) else None
        if gain is not None and gain > (-DECISIVE_IOU_GAIN if grader in self.transposed_graders else DECISIVE_IOU_GAIN):
            mask = np.ascontiguousarray(mask.T)  # tools disagree on whether a NIfTI plane's first axis is x or y
        mask = _validate_mask(mask, path, sample, photo.size)
        misalignment = find_misalignment(mask, disc_box) if disc_box else None
        has_cup = bool((mask == CUP).any()) if self.dataset_format.is_cup_optional else decoded.has_cup
        encoding = decoded.encoding if len(paths) == 1 and not is_annotation_path(path) else None
        return ConvertedMask(path, _encode_label(mask), has_cup, encoding, gain, misalignment), mask

    def _decode_files(self, sample: Sample, paths: dict[str, Path], size: tuple[int, int]) -> DecodedMask:
        if (threshold := self.dataset_format.agreement) is None:
            return decode_mask_files(paths, self.dataset_format.encoding, size)
        if "cup" not in paths:
            raise FileError(sample.photo, "has no cup mask")
        disc, cup = (_read_soft_map(paths[role], threshold) for role in ("disc", "cup"))
        return merge_regions(disc, cup, paths["disc"], paths["cup"])


def compute_mask_digest(mask: np.ndarray) -> str:
    """Return a hash of the pixels of a uint8 H×W `mask`, which does not depend on the PNG encoder."""
    left, top, right, bottom = map(int, Box.from_mask(mask) or (0, 0, 0, 0))
    header = repr((mask.shape, left, top, right, bottom)).encode()
    return hashlib.sha256(header + mask[top:bottom, left:right].tobytes()).hexdigest()[:32]


def save_left_half(photo: Path, output_path: Path) -> None:
    """Save the left half of the stereo pair `photo` as a PNG at `output_path`."""
    with Image.open(photo) as image:
        pair = ImageOps.exif_transpose(image).convert("RGB")
    pair.crop((0, 0, pair.width // 2, pair.height)).save(output_path, "PNG", compress_level=1)


def _encode_label(mask: np.ndarray) -> EncodedLabel:
    return EncodedLabel(encode_mask_png(mask), compute_mask_digest(mask))


def _compute_transposition_gain(mask: np.ndarray, photo: Photo, disc_box: Box | None) -> float:
    width, height = photo.size
    if width != height:
        return 1 if mask.shape == (width, height) else -1
    if disc_box is None or (mask_box := Box.from_mask(mask)) is None:
        return 0
    return float(compute_box_iou(mask_box.transpose(), disc_box) - compute_box_iou(mask_box, disc_box))


def _validate_fovea(sample: Sample, photo: Photo) -> None:
    x, y = (sample.metadata.get(key) for key in ("fovea_x", "fovea_y"))
    width, height = photo.size
    if (x is None) != (y is None):
        raise FileError(sample.photo, "the label table gives only one of fovea_x and fovea_y")
    if x is not None and y is not None and not (0 <= x <= width and 0 <= y <= height):
        raise FileError(sample.photo, f"is {width}×{height}, but the label table puts its fovea at x {x:g}, y {y:g}")


def _validate_mask(mask: np.ndarray, path: Path, sample: Sample, photo_size: tuple[int, int]) -> np.ndarray:
    """Check an H×W mask against its photo's (width, height). Returns it, or its left half for a stereo pair."""
    width, height = photo_size
    if sample.is_stereo:
        if width < 1.25 * height:
            raise FileError(sample.photo, f"is named like a stereo pair, but {width}×{height} is too narrow for one")
        mask = mask[:, : width // 2] if mask.shape[1] == width else mask
        width //= 2
    if mask.shape != (height, width):
        raise FileError(path, f"is {mask.shape[1]}×{mask.shape[0]}, but {sample.photo} is {width}×{height}")
    if not mask.any():
        raise FileError(path, "is empty")
    if not (mask == RIM).any():
        raise FileError(path, "has a cup, but no rim")
    return mask


def _read_soft_map(path: Path, threshold: int) -> np.ndarray:
    values = read_mask_values(path)
    if values.ndim == 3 or values[0, 0] or 0 < values.max() < threshold:
        raise FileError(path, f"is not a soft map, which is 0 outside and at least {threshold} inside")
    return values >= threshold
