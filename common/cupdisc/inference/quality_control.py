"""Quality control: the reasons why a person should review a measurement."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from cupdisc.inference.landmarks import MIN_DISC_PROBABILITY, Landmarks, find_landmarks
from cupdisc.inference.loaded_model import load_shipped_landmark_model
from cupdisc.measurement.label_map import CroppedLabelMap
from cupdisc.measurement.markings import has_drawn_outline
from cupdisc.measurement.measures import MAX_DISC_DIAMETER_MM, MIN_DISC_DIAMETER_MM, compute_disc_diameter
from cupdisc.measurement.quality import ImageQuality, assess_image_quality
from cupdisc.measurement.shape import compute_shape_descriptors
from cupdisc.photos.colours import COLOUR_VIEW_SCALE, ColourFault, find_colour_fault
from cupdisc.photos.masks import CUP

if TYPE_CHECKING:
    from cupdisc.inference.locate import Detection
    from cupdisc.inference.segment import Segmentation
    from cupdisc.photos.photo import Photo

# Each limit lies beyond nearly all ordinary photos or experts' masks; benchmarks/review.py shows the errors past them.
MIN_BRIGHTNESS = 50
MAX_GLARE = 0.5
MIN_CONTRAST = 0.012
MIN_SHARPNESS = 0.42
MAX_OUTSIDE_FIELD_FRACTION = 0.08
MIN_DISC_SIZE_PX = 24
MIN_DETECTION_SCORE, HIGH_DETECTION_SCORE = 0.5, 0.8
CERTAIN_DISC_PROBABILITY = 0.998  # outweighs a low score, which a small disc in a wide field gets
MAX_BORDER_CONTACT = 0.3  # of the disc's diameter; a shorter chord takes about 2% off it, as a tight crop may
MAX_ELONGATION = 2.0
MAX_DISC_IRREGULARITY, MAX_CUP_IRREGULARITY = 0.06, 0.12
MAX_CUP_RATIO = 0.95  # of the disc's area

_COLOUR_REASONS = {
    "grey": "the photo is grey, and the models know only colour photos",
    "green": "the photo is red-free (grey shown in green), and the models know only colour photos",
    "tinted": "the photo is grey with a tint such as sepia, and the models know only colour photos",
    "swapped": "red and blue seem to be swapped",
}


@dataclass(frozen=True)
class QualityControlInput:
    """The inputs of the checks. A mask from a file has no segmentation, and may have no photo or no drawn cup."""

    label_map: CroppedLabelMap
    photo: Photo | None = None
    segmentation: Segmentation | None = None
    has_cup: bool = True

    @property
    def detection(self) -> Detection | None:
        return self.segmentation.detection if self.segmentation else None

    @cached_property
    def landmarks(self) -> Landmarks:
        """The detection's landmarks, or else those that the shipped model finds around the label map."""
        if self.detection and self.detection.landmarks:
            return self.detection.landmarks
        if self.photo is None:
            return Landmarks()
        model = load_shipped_landmark_model()
        return find_landmarks(model.network, self.photo, self.label_map.box, model.settings)

    @cached_property
    def image_quality(self) -> ImageQuality:
        assert self.photo
        return assess_image_quality(self.photo, self.label_map)

    @property
    def has_two_discs(self) -> bool:
        return bool(self.detection and self.detection.has_second_disc)

    @property
    def disc_probability(self) -> float:
        return self.detection.disc_probability if self.detection else 1.0

    @property
    def has_low_score(self) -> bool:
        return bool(self.detection and self.detection.score < MIN_DETECTION_SCORE)

    @property
    def may_not_be_disc(self) -> bool:
        return self.disc_probability < (CERTAIN_DISC_PROBABILITY if self.has_low_score else MIN_DISC_PROBABILITY)

    @property
    def relative_uncertainty(self) -> float:
        """The outlines' uncertainty over the segmenter's limit for it."""
        return self.segmentation.uncertainty / max(self.segmentation.max_uncertainty, 1e-6) if self.segmentation else 0

    @property
    def is_uncertain(self) -> bool:
        return self.relative_uncertainty > 1

    @property
    def is_ungradable(self) -> bool:
        """Whether the landmark model doubts that the label map is a disc, and other evidence agrees."""
        if not self.detection or (self.detection.score >= HIGH_DETECTION_SCORE and self.disc_probability >= 0.5):
            return False
        if self.disc_probability >= MIN_DISC_PROBABILITY:
            return self.disc_probability < CERTAIN_DISC_PROBABILITY and self.relative_uncertainty > 2
        quality = self.image_quality
        is_featureless = quality.brightness < MIN_BRIGHTNESS or quality.contrast < MIN_CONTRAST
        return self.is_uncertain or self.has_low_score or (is_featureless and self.disc_probability < 0.5)

    @property
    def is_confident_detection(self) -> bool:
        """Whether the label map is certainly the only disc, with certain outlines."""
        return not (self.has_two_discs or self.may_not_be_disc or self.is_uncertain)


def get_review_reasons(prediction: QualityControlInput) -> list[str]:
    """Return the reasons to review `prediction`. The photo's quality is checked only if a model segmented it."""
    reasons: list[str] = []
    if prediction.photo and prediction.segmentation:
        reasons += _iter_photo_defects(prediction.photo, prediction)
        reasons += ["there are two discs or more, as in a stereo pair or a montage"] * prediction.has_two_discs
        reasons += ["what was measured may not be the disc"] * prediction.may_not_be_disc
        reasons += ["the outlines are uncertain"] * prediction.is_uncertain
        if prediction.segmentation.logits[1].max() <= 0 and CUP in prediction.label_map.labels:
            reasons.append("the cup is faint")
    if prediction.landmarks.is_sideways:
        reasons.append("the photo is rotated by 90° or transposed, and was measured along the eye's vertical")
    elif prediction.landmarks.may_be_rotated:
        reasons.append("the photo may be rotated, since the fovea does not seem to lie beside the disc")
    return [*reasons, *_iter_shape_defects(prediction.label_map, prediction.has_cup)]


def get_colour_reasons(fault: ColourFault | None) -> list[str]:
    """Return the reason for `fault`, if there is one."""
    return [_COLOUR_REASONS[fault]] if fault else []


def select_scale(prediction: QualityControlInput, mm_per_pixel: float | None) -> tuple[float | None, list[str]]:
    """Return `mm_per_pixel` or else the photo's scale; None and a reason if that makes the disc impossible."""
    scale = mm_per_pixel or (prediction.photo.mm_per_pixel if prediction.photo else None)
    if not scale or MIN_DISC_DIAMETER_MM <= scale * compute_disc_diameter(prediction.label_map) <= MAX_DISC_DIAMETER_MM:
        return scale, []
    source = "the given millimetres per pixel" if mm_per_pixel else "the file's Pixel Spacing"
    limits = f"{MIN_DISC_DIAMETER_MM:g} to {MAX_DISC_DIAMETER_MM:g} mm"
    return None, [f"{source} ({scale:g}) would put the disc outside {limits}, so there are no sizes in mm"]


def _iter_photo_defects(photo: Photo, prediction: QualityControlInput) -> Iterator[str]:
    label_map, quality = prediction.label_map, prediction.image_quality
    yield from photo.defects
    if prediction.detection:
        yield from get_colour_reasons(prediction.detection.colour_fault)
    else:
        yield from get_colour_reasons(find_colour_fault(photo, label_map.box.square(COLOUR_VIEW_SCALE)))
    if has_drawn_outline(photo, label_map.box):
        yield "outlines seem to be drawn on the photo, and the model may have followed them"
    # Each defect distorts the metrics after it, so only the first is reported.
    if label_map.box.height < MIN_DISC_SIZE_PX:
        yield "the disc has too few pixels"
    elif quality.brightness < MIN_BRIGHTNESS:
        yield "the photo is dark"
    elif quality.glare > MAX_GLARE:
        yield "the disc is washed out by too much light"
    elif quality.sharpness < MIN_SHARPNESS:
        yield "the photo is blurred"
    elif quality.contrast < MIN_CONTRAST:
        yield "the photo is washed out or blurred"
    if quality.outside_field_fraction > MAX_OUTSIDE_FIELD_FRACTION:
        yield "the disc is cut by the edge of the field of view"


def _iter_shape_defects(label_map: CroppedLabelMap, has_cup: bool) -> Iterator[str]:
    if _is_cut_by_edge(label_map):
        yield "the disc is cut by the edge of the photo"
    elif _has_implausible_shape(label_map.labels, MAX_DISC_IRREGULARITY):
        yield "the disc has an implausible shape"
    cup = label_map.labels == CUP
    if not cup.any():
        if has_cup:
            yield "no cup was found"
    elif _has_implausible_shape(cup, MAX_CUP_IRREGULARITY):
        yield "the cup has an implausible shape"
    elif np.count_nonzero(cup) > MAX_CUP_RATIO * np.count_nonzero(label_map.labels):
        yield "the cup leaves no rim"


def _is_cut_by_edge(label_map: CroppedLabelMap) -> bool:
    labels, (width, height) = label_map.labels, label_map.size
    edges = zip(label_map.box, (0, 0, width, height), (labels[:, 0], labels[0], labels[:, -1], labels[-1]), strict=True)
    return any(
        disc_edge == photo_edge and np.count_nonzero(pixels) > MAX_BORDER_CONTACT * len(pixels)
        for disc_edge, photo_edge, pixels in edges
    )


def _has_implausible_shape(region: np.ndarray, max_irregularity: float) -> bool:
    shape = compute_shape_descriptors(region)
    return shape.elongation > MAX_ELONGATION or shape.irregularity > max_irregularity
