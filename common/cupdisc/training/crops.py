"""Photos decoded once into small square crops, so that an epoch costs the same whatever the photos' size."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO, Any, BinaryIO, cast

import numpy as np
import torch
from monai.data import Dataset
from torch.nn import functional as F
from torchvision.transforms.functional import center_crop
from tqdm import tqdm

from cupdisc.conventions import CONSENSUS, get_convention_weights
from cupdisc.errors import InputError
from cupdisc.geometry import Box
from cupdisc.inference.crop import extract_view
from cupdisc.inference.settings import LandmarkSettings, LocaliserSettings, Settings
from cupdisc.photos.formats import is_volume_path
from cupdisc.photos.masks import read_mask, resample_mask
from cupdisc.photos.reading import read_photo
from cupdisc.training.fovea_regions import draw_fovea_region
from cupdisc.transforms.compose import Batch

_CHUNK_SIZE = 32


def extract_crop(item: Mapping[str, Any], settings: Settings, size_px: int) -> np.ndarray:
    """Return the network's view of a labelled photo, as 5×`size_px`×`size_px` bytes (RGB, disc, cup).

    For a landmark model the last channel is the fovea's region instead.

    Args:
        item: `image` and `label` paths.
        settings: the bundle's settings, as in inference.
        size_px: above `settings.image_size`, a segmenter's view gets wider and a localiser's gets sharper.
    """
    photo, mask = read_photo(item["image"]), read_mask(item["label"])
    if is_volume_path(item["label"]):
        mask = photo.to_display_orientation(mask)
    if mask.shape[::-1] != photo.size:
        raise InputError(f"{item['label']}: the mask is {mask.shape[::-1]} pixels, but its photo {photo.size}")
    box = photo.box.square()
    if isinstance(settings, LandmarkSettings):
        centre_box = Box.from_mask(mask) or box
        box = centre_box.square(settings.field_scale * size_px / settings.image_size)
        disc, region = resample_mask(mask, box, size_px)[..., 0], draw_fovea_region(item, centre_box, box, size_px)
        return np.dstack([photo.view(box, size_px, refine=False), disc, region]).transpose(2, 0, 1)
    if not isinstance(settings, LocaliserSettings):
        if settings.view == "whole":
            margin_x, margin_y = (length * (size_px / settings.image_size - 1) / 2 for length in photo.size)
            box = Box(-margin_x, -margin_y, photo.box.right + margin_x, photo.box.bottom + margin_y)
        elif disc_box := Box.from_mask(mask):
            box = disc_box.square(settings.crop_scale * size_px / settings.image_size)
    image = extract_view(photo, box, size_px, settings.enhance)
    return np.dstack([image, resample_mask(mask, box, size_px)]).transpose(2, 0, 1)


class CropDataset(Dataset):
    """Labelled photos, served as batches of crops from a temporary file, or from the GPU when they fit there.

    Args:
        data: items with `image` and `label` paths, and optionally `has_cup`, `camera` and `grader_group`.
        settings: the bundle's settings, which define the network's view of a photo.
        device: the device of the batches.
        oversize: the crops' side over the network's input size, which leaves a margin for rotation and zoom.
        conventions: the network's grading conventions in channel order; empty for a plain network.
        consensus: the conventions' relative weights, for the photos of any other grader group.
    """

    def __init__(
        self,
        data: Sequence[Mapping[str, Any]],
        settings: Settings,
        device: Any,
        oversize: float = 1,
        conventions: Sequence[str] = (),
        consensus: Mapping[str, float] | None = None,
    ) -> None:
        super().__init__(data)
        self.settings, self.device = settings, torch.device(device)
        self.size_px = settings.image_size + 2 * round(settings.image_size * (oversize - 1) / 2)
        self._item_values = {"has_cup": np.array([bool(item.get("has_cup", True)) for item in data])}
        if isinstance(settings, LandmarkSettings):
            self._item_values["has_fovea"] = np.array([bool(item.get("fovea")) for item in data])
        if conventions:
            names = (item["grader_group"] if item.get("grader_group") in conventions else CONSENSUS for item in data)
            weights = [get_convention_weights(conventions, consensus or {}, name) for name in names]
            self._item_values["convention_weights"] = np.array(weights)
        self._file: IO[bytes] | None = None
        self._device_crops: torch.Tensor | None = None

    def decode(self, directory: Path | None = None) -> None:
        """Extract every crop into a temporary file. The first batch does so if necessary.

        Args:
            directory: where to create the file; the system's temporary directory may be in memory.
        """
        file = tempfile.TemporaryFile(dir=directory)  # noqa: SIM115 (open for the dataset's lifetime)
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            crops = pool.map(lambda item: extract_crop(item, self.settings, self.size_px).tobytes(), self.data)
            for crop in tqdm(crops, "Reading photos", len(self), leave=False, disable=None):
                file.write(crop)
        self._file, self._device_crops = file, None
        if self.device.type == "cuda" and file.tell() < torch.cuda.mem_get_info(self.device)[0] / 4:
            shape = (len(self), 5, self.size_px, self.size_px)
            device_crops = torch.empty(shape, dtype=torch.uint8, device=self.device)
            for indices in self._iter_chunks():
                device_crops[indices] = self._read_crops(indices)
            self._device_crops = device_crops
            file.close()

    def close(self) -> None:
        """Delete the decoded crops."""
        if self._file:
            self._file.close()
        self._file = self._device_crops = None

    def _iter_chunks(self) -> Iterator[np.ndarray]:
        return (np.arange(start, min(start + _CHUNK_SIZE, len(self))) for start in range(0, len(self), _CHUNK_SIZE))

    def _read_crops(self, indices: np.ndarray) -> torch.Tensor:
        if self._file is None:
            self.decode()
        if self._device_crops is not None:
            return self._device_crops[self._to_device(indices)]
        file = cast("BinaryIO", self._file)
        # Not a memory map, whose pages would count towards the process's memory.
        crops = torch.empty((len(indices), 5, self.size_px, self.size_px), dtype=torch.uint8)
        for index, crop in zip(indices, crops.numpy(), strict=True):
            file.seek(int(index) * crop.nbytes)
            file.readinto(crop)  # type: ignore[attr-defined]
        return crops.to(self.device)

    def _to_device(self, values: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(values).to(self.device, non_blocking=True)

    def load_batch(self, indices: np.ndarray) -> Batch:
        """Return the crops of B items, on the device.

        Args:
            indices: the B items.

        Returns:
            `image` (B×3×S×S) and `label` (B×2×S×S: disc, cup) in [0, 1], `has_cup` (B) and, if the network has K
            conventions, `convention_weights` (B×K).
        """
        crops = self._read_crops(indices).float().div_(255)
        batch: Batch = {"image": crops[:, :3], "label": crops[:, 3:]}
        return batch | {key: self._to_device(values[indices]) for key, values in self._item_values.items()}

    def fit_to_network(self, batch: Batch) -> Batch:
        """Return a transformed `batch` at the network's input size: without `oversize`, unless a warp removed it."""
        return batch | {key: self._fit_images(batch[key], key) for key in ("image", "label")}

    def _fit_images(self, images: torch.Tensor, key: str) -> torch.Tensor:
        image_size, (height, width) = self.settings.image_size, images.shape[-2:]
        if height == width == image_size:
            return images
        if not height == width == self.size_px >= image_size:
            raise InputError(
                f"the transforms return a `{key}` of {height}×{width} pixels, but image_size is {image_size}; "
                f"they must return that size, or keep the {self.size_px} pixels that they are given"
            )
        if isinstance(self.settings, LocaliserSettings):
            return F.interpolate(images, image_size, mode="area")
        return center_crop(images, [image_size, image_size])

    def photos(self) -> Iterator[torch.Tensor]:
        """Yield the centre of every crop, in B×3×S×S batches at the network's input size."""
        for indices in self._iter_chunks():
            yield center_crop(self.load_batch(indices)["image"], self.settings.image_size)

    def __getitem__(self, index: Any) -> dict[str, Any]:
        return {key: values[0] for key, values in self.load_batch(np.array([range(len(self))[index]])).items()}
