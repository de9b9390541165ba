"""The locate step: the box of the disc in the photo."""

from __future__ import annotations

import math
from collections.abc import Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cupdisc.geometry import Box, compute_box_iou
from cupdisc.inference.runtime import Network, to_network_input
from cupdisc.inference.settings import LocaliserSettings
from cupdisc.photos.photo import Photo

if TYPE_CHECKING:
    from cupdisc.inference.landmarks import Landmarks
    from cupdisc.photos.colours import ColourFault

NO_DISC_REASON = "no optic disc was found"
SAME_DISC_IOU = 0.5
MAX_DETECTION_COUNT = 4
NEGLIGIBLE_SCORE = 1e-5
HIGH_CONFIDENCE_THRESHOLD = 0.5
TARGET_BRIGHTNESS, MAX_GAIN = 0.35, 5
# Fractions of the photo's side. A wide-field photo has its disc near the centre, too small for the first pass.
CENTRAL_REGION_FRACTION, INNER_REGION_FRACTION = 0.55, 0.4
CONFIRMATION_CROP_SCALE = 2.0  # in disc diameters
MIN_CANDIDATE_SCORE, MIN_CONFIRMATION_SCORE = 0.03, 0.8  # any bright spot gets a moderate score in a close-up


class Detection(NamedTuple):
    """The localiser's best box in pixels of the photo, its score, and whether that reaches the threshold.

    A `DiscFinder` sets the other attributes.

    Attributes:
        has_second_disc: the image shows another disc too.
        landmarks: what the retina around `box` shows.
        colour_fault: what is wrong with the photo's colours, if anything.
        channels: the photo's channels to take as red, green and blue, if its colours need correction.
    """

    box: Box
    score: float
    is_detected: bool
    has_second_disc: bool = False
    landmarks: Landmarks | None = None
    colour_fault: ColourFault | None = None
    channels: tuple[int, int, int] | None = None

    @property
    def disc_probability(self) -> float:
        return self.landmarks.disc_probability if self.landmarks else 1.0

    @property
    def is_sideways(self) -> bool:
        return bool(self.landmarks and self.landmarks.is_sideways)


def letterbox_photo(photo: Photo, settings: LocaliserSettings, region: Box | None = None) -> np.ndarray:
    """Return the localiser's float32 3×S×S input in [0, 1].

    A very dark image is brightened, so that the photo is measured and flagged as dark instead of having no disc.

    Args:
        photo: the source.
        settings: the localiser's settings.
        region: a square in pixels of the photo; by default the whole photo, padded with black to a square.
    """
    source = photo.enhance_contrast() if settings.enhance else photo
    pixels = source.view(region, settings.image_size) if region else source.get_overview(settings.image_size)
    return brighten_image(to_network_input(pixels))


def brighten_image(image: np.ndarray) -> np.ndarray:
    """Return a 3×S×S `image` in [0, 1], scaled up if it is very dark."""
    if np.mean(image[:, ::4, ::4] >= TARGET_BRIGHTNESS) > 0.02:  # much cheaper than the quantile
        return image
    gain = TARGET_BRIGHTNESS / max(float(np.quantile(image[:, ::4, ::4], 0.99)), TARGET_BRIGHTNESS / MAX_GAIN)
    return np.minimum(image * gain, 1) if gain > 1 else image


def _fuse_boxes(candidates: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the score-weighted mean of the boxes that overlap the best one, and the sum of their scores.

    The one-to-one head divides a disc's score among the anchors that match it equally well.
    """
    candidates = _drop_negligible_candidates(candidates)
    boxes, scores = candidates[:, :4], candidates[:, 4]
    best_box = boxes[scores.argmax()]
    weights = scores * (compute_box_iou(boxes, best_box) > SAME_DISC_IOU)
    total_weight = float(weights.sum())
    return weights @ boxes / total_weight if total_weight else best_box, min(total_weight, 1.0)


def _drop_negligible_candidates(candidates: np.ndarray) -> np.ndarray:
    """Return the rows of N×5 `candidates` that can affect a fused box, which are usually few, and always the best."""
    scores = candidates[:, 4]
    return candidates[~(scores < min(NEGLIGIBLE_SCORE, scores.max()))]


def select_best_detection(candidates: np.ndarray, region: Box, settings: LocaliserSettings) -> Detection:
    """Return the best candidate, fused with those that overlap it, in pixels of the photo.

    Args:
        candidates: the localiser's N×5 output (left, top, right, bottom in pixels of its input; score).
        region: the part of the photo that the input showed.
        settings: the localiser's settings.
    """
    box, score = _fuse_boxes(candidates)
    return Detection(
        to_image_coordinates(Box(*box.tolist()), region, settings.image_size), score, score >= settings.threshold
    )


def list_detections(
    candidates: np.ndarray, region: Box, settings: LocaliserSettings, min_score: float
) -> list[Detection]:
    """Return up to `MAX_DETECTION_COUNT` disjoint detections of at least `min_score`; see `select_best_detection`."""
    detections: list[Detection] = []
    candidates = _drop_negligible_candidates(candidates)
    while candidates[:, 4].sum() >= min_score and len(candidates) and len(detections) < MAX_DETECTION_COUNT:
        detection = select_best_detection(candidates, region, settings)
        if detection.score < min_score:
            break
        detections.append(detection)
        box = candidates[candidates[:, 4].argmax()]
        candidates = candidates[((candidates[:, :2] >= box[2:4]) | (candidates[:, 2:4] <= box[:2])).any(1)]
    return detections


def refine_detection(network: Network, photo: Photo, candidates: np.ndarray, settings: LocaliserSettings) -> Detection:
    """Return the best of `candidates` or, if its score is low, a detection that a close-up confirms.

    Args:
        network: the localiser, which runs again on regions of the photo if the score is low.
        photo: the source.
        candidates: the localiser's N×5 output for the whole photo.
        settings: the localiser's settings.
    """

    def detect_in_region(region: Box) -> Detection:
        return select_best_detection(network(letterbox_photo(photo, settings, region)[None])[0], region, settings)

    def confirm_detection(candidate: Detection) -> list[Detection]:
        if candidate.score < MIN_CANDIDATE_SCORE:
            return []
        close_up = detect_in_region(candidate.box.square(CONFIRMATION_CROP_SCALE))
        if close_up.score < MIN_CONFIRMATION_SCORE:
            return []
        score = math.sqrt(candidate.score * close_up.score)
        return [Detection(close_up.box, score, score >= settings.threshold)]

    initial = select_best_detection(candidates, photo.box.square(), settings)
    if initial.score >= HIGH_CONFIDENCE_THRESHOLD:
        return initial
    central = detect_in_region(photo.box.square(CENTRAL_REGION_FRACTION))
    confirmed = confirm_detection(initial) + confirm_detection(central)
    if not confirmed:
        confirmed = confirm_detection(detect_in_region(photo.box.square(INNER_REGION_FRACTION)))
    return max(confirmed, key=attrgetter("score"), default=initial)


def to_image_coordinates(box: Box, region: Box, size_px: int) -> Box:
    """Convert `box` from the pixels of a size_px×size_px image of `region` to the pixels of the photo."""
    x_scale, y_scale = region.width / size_px, region.height / size_px
    return Box(
        region.left + box.left * x_scale,
        region.top + box.top * y_scale,
        region.left + box.right * x_scale,
        region.top + box.bottom * y_scale,
    )


def locate_discs(network: Network, photos: Sequence[Photo], settings: LocaliserSettings) -> list[Detection]:
    """Return the best detection of the localiser `network` in each of `photos`, whatever its score."""
    outputs = network(np.stack([letterbox_photo(photo, settings) for photo in photos]))
    return [
        refine_detection(network, photo, candidates, settings)
        for candidates, photo in zip(outputs, photos, strict=True)
    ]
