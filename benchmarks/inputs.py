"""The same few photos at several sizes and in several formats, with masks to match."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pydicom
from PIL import Image, ImageOps

import cupdisc
from cupdisc.photos.masks import write_mask

SMALL, LARGE = "512²", "12 MP"
_SIZES = {SMALL: (512, 512), LARGE: (4256, 2832)}
_SUFFIXES = {"JPEG": ".jpg", "PNG": ".png", "DICOM": ".dcm"}


class BenchmarkInputs(NamedTuple):
    """Photos of one size and format, and the mask of each."""

    name: str
    photos: list[Path]
    masks: list[Path]

    @classmethod
    def from_photos(cls, photos: Sequence[Path], directory: Path) -> BenchmarkInputs:
        with Image.open(photos[0]) as first:
            return cls(f"{first.width}×{first.height} {first.format}", list(photos), _write_masks(photos, directory))

    @classmethod
    def convert_format(cls, originals: Sequence[Path], size: str, file_format: str, directory: Path) -> BenchmarkInputs:
        directory /= f"{size} {file_format}"
        directory.mkdir()
        photos = [directory / f"{index}{_SUFFIXES[file_format]}" for index in range(len(originals))]
        for original, path in zip(originals, photos, strict=True):
            image = ImageOps.pad(Image.open(original).convert("RGB"), _SIZES[size])
            if file_format == "DICOM":
                _save_dicom(image, path)
            else:
                image.save(path, quality=95, compress_level=3)
        return cls(directory.name, photos, _write_masks(photos, directory))

    def write_source(self, count: int, directory: Path) -> None:
        """Write `count` photos and masks for `cupdisc prepare`, padded differently because it refuses duplicates."""
        for name, files in (("images", self.photos), ("masks", self.masks)):
            (directory / name).mkdir(parents=True)
            for index, file in enumerate(islice(cycle(files), count)):
                (directory / name / f"{index}{file.suffix}").write_bytes(file.read_bytes() + bytes(2 * index))


def _save_dicom(image: Image.Image, path: Path) -> None:
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = pydicom.uid.OphthalmicPhotography8BitImageStorage
    dataset.set_pixel_data(np.asarray(image), "RGB", 8)
    dataset.save_as(path, enforce_file_format=True)


def _write_masks(photos: Sequence[Path], directory: Path) -> list[Path]:
    masks = [directory / f"{photo.stem}_mask.png" for photo in photos]
    for photo, path in zip(photos, masks, strict=True):
        if (mask := cupdisc.segment(photo).mask) is None:
            sys.exit(f"{photo}: no disc found, so the timing would be too low")
        write_mask(path, mask)
    return masks
