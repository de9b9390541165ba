"""The segment step: the logits of disc and cup in a crop."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import cv2
import numpy as np

from cupdisc.conventions import mix_conventions
from cupdisc.errors import InputError
from cupdisc.geometry import Box
from cupdisc.inference.crop import Crop, crop_box
from cupdisc.inference.locate import Detection, to_image_coordinates
from cupdisc.inference.resample import compute_subpixel_vcdr
from cupdisc.inference.runtime import Network
from cupdisc.inference.settings import DEFAULT_MAX_UNCERTAINTY, SegmenterSettings
from cupdisc.measurement.interval import Calibration, compute_height_uncertainty
from cupdisc.measurement.label_map import compute_bounding_box, extract_largest_region

# The largest deviations of the segmented disc from the expected one, in disc diameters, that need no recrop.
SIZE_TOLERANCE = 0.15
CENTRE_TOLERANCE = 0.10


@dataclass(frozen=True, eq=False)
class Segmentation:
    """The segmenter's output for a box of a photo.

    Attributes:
        box: the region of the photo that was segmented, in pixels of the photo.
        tta_logits: V×2×S×S logits (disc, cup) under the selected convention, of the crop and, mirrored back, of its
            mirror image.
        detection: the localiser's output, if there is a localiser.
        calibration: the parameters of the segmenter's intervals.
        tta_convention_logits: V arrays of K×2×S×S, the same before the K conventions are mixed. K is 1 for a plain
            network.
        max_uncertainty: the segmenter's limit for `uncertainty`.
    """

    box: Box
    tta_logits: np.ndarray
    detection: Detection | None = None
    calibration: Calibration | None = None
    tta_convention_logits: Sequence[np.ndarray] = ()
    max_uncertainty: float = DEFAULT_MAX_UNCERTAINTY

    @property
    def is_sideways(self) -> bool:
        """Whether the eye's vertical runs along the x axis of the photo, and so along that of the logits."""
        return bool(self.detection and self.detection.is_sideways)

    @cached_property
    def logits(self) -> np.ndarray:
        """2×S×S: the mean of `tta_logits`."""
        return _average_passes(self.tta_logits)

    @cached_property
    def convention_logits(self) -> np.ndarray:
        """K×2×S×S: the mean of `tta_convention_logits`, in the order of the segmenter's `conventions`."""
        return _average_passes(self.tta_convention_logits)

    @cached_property
    def uncertainty(self) -> float:
        return compute_height_uncertainty(_swap_axes(self.tta_logits, self.is_sideways))

    @cached_property
    def convention_range(self) -> tuple[float, float]:
        """The lowest and the highest vCDR of any convention, minus that of the selected one."""
        if not self.tta_convention_logits or len(self.tta_convention_logits[0]) == 1:
            return 0, 0
        selected_vcdr, *vcdrs = (
            compute_subpixel_vcdr(_swap_axes(logits, self.is_sideways))
            for logits in (self.logits, *self.convention_logits)
        )
        offsets = [vcdr - selected_vcdr for vcdr in vcdrs]
        return min(offsets), max(offsets)

    @property
    def disc_box(self) -> Box | None:
        """The box of the largest disc, in pixels of the photo."""
        box = compute_bounding_box(extract_largest_region(self.logits[0] > 0))
        return box and to_image_coordinates(box, self.box, self.tta_logits.shape[-1])


def _average_passes(tta_logits: np.ndarray | Sequence[np.ndarray]) -> np.ndarray:
    return reduce(np.add, tta_logits) / len(tta_logits)


def _mirror_logits(logits: np.ndarray) -> np.ndarray:
    """Return a contiguous `logits[..., ::-1]`. NumPy is several times slower on a reversed view."""
    return cv2.flip(logits.reshape(-1, logits.shape[-1]), 1).reshape(logits.shape)


def _swap_axes(logits: np.ndarray, is_sideways: bool) -> np.ndarray:
    """Convert ...×S×S `logits` between the photo's axes and the eye's."""
    return logits.swapaxes(-2, -1) if is_sideways else logits


def mix_logits(logits: np.ndarray, settings: SegmenterSettings) -> np.ndarray:
    """Return the B×2×S×S logits (disc, cup) of `settings.convention`, given a network's B×2K×S×S `logits`.

    Raises:
        InputError: the channel count does not match `settings.conventions`.
    """
    weights = settings.convention_weights
    if logits.ndim != 4 or logits.shape[1] != 2 * len(weights):
        cause = (
            f"a disc and a cup for each of `conventions` ({', '.join(settings.conventions)})"
            if settings.conventions
            else "a disc and a cup, since `network_def` takes no `@conventions`"
        )
        actual = "×".join(map(str, ("B", *logits.shape[1:])))
        raise InputError(f"the network returns {actual} logits, but must return {2 * len(weights)} channels: {cause}")
    return logits if len(weights) == 1 else mix_conventions(logits, weights)


def run_segmenter(network: Network, crops: Sequence[Crop], settings: SegmenterSettings) -> list[Segmentation]:
    """Run `network` once on all `crops` and, with `settings.mirror`, their mirror images; make no recrop."""
    if not crops:
        return []
    steps = (1, -1) if settings.mirror else (1,)
    logits = network(np.stack([crop.image[:, :, ::step] for crop in crops for step in steps]))
    mixed = mix_logits(logits, settings).reshape(len(crops), len(steps), 2, *logits.shape[2:])
    unmixed = logits.reshape(len(crops), len(steps), -1, 2, *logits.shape[2:])

    def to_photo_axes(tta_logits: np.ndarray, crop: Crop) -> list[np.ndarray]:
        is_sideways = bool(crop.detection and crop.detection.is_sideways)
        return [_swap_axes(array, is_sideways) for array in (tta_logits[0], *map(_mirror_logits, tta_logits[1:]))]

    return [
        Segmentation(
            crop.box,
            np.stack(to_photo_axes(mixed[index], crop)),
            crop.detection,
            settings.calibration,
            to_photo_axes(unmixed[index], crop),
            settings.max_uncertainty,
        )
        for index, crop in enumerate(crops)
    ]


def compute_refined_crop(segmentation: Segmentation, crop_scale: float) -> Box | None:
    """Return the box of `crop_scale` disc diameters around the segmented disc; None if the present box is near it."""
    disc_box = segmentation.disc_box
    if disc_box is None:
        return None
    box, target_box = segmentation.box, disc_box.square(crop_scale)
    is_resized = abs(target_box.width / box.width - 1) > SIZE_TOLERANCE
    is_shifted = math.dist(target_box.centre, box.centre) > CENTRE_TOLERANCE * box.width / crop_scale
    return target_box if is_resized or is_shifted else None


def segment_crops(network: Network, crops: Sequence[Crop], settings: SegmenterSettings) -> list[Segmentation]:
    """Segment `crops` and, with `settings.recrop`, a second crop wherever the disc is off centre or off scale."""
    segmentations = run_segmenter(network, crops, settings)
    if settings.recrop and settings.view == "disc":
        boxes = (compute_refined_crop(segmentation, settings.crop_scale) for segmentation in segmentations)
        recrops = {
            index: crop_box(crop.photo, box, settings, crop.detection)
            for index, (crop, box) in enumerate(zip(crops, boxes, strict=True))
            if box
        }
        for index, refined in zip(recrops, run_segmenter(network, list(recrops.values()), settings), strict=True):
            segmentations[index] = refined
    return segmentations
