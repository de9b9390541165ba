"""The locate and landmark steps together: the localiser proposes discs, and the landmark model checks them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cupdisc.geometry import Box
from cupdisc.inference.fields import find_content, find_fields, has_several_fields, is_one_round_field, split_box
from cupdisc.inference.landmarks import MIN_DISC_PROBABILITY, MIN_FIELD_OF_VIEW, find_landmarks
from cupdisc.inference.loaded_model import LoadedModel
from cupdisc.inference.locate import (
    CENTRAL_REGION_FRACTION,
    CONFIRMATION_CROP_SCALE,
    HIGH_CONFIDENCE_THRESHOLD,
    INNER_REGION_FRACTION,
    Detection,
    letterbox_photo,
    list_detections,
    refine_detection,
)
from cupdisc.inference.settings import LandmarkSettings, LocaliserSettings
from cupdisc.photos.colours import COLOUR_VIEW_SCALE, find_colour_fault
from cupdisc.photos.photo import Photo

MIN_PROPOSAL_SCORE = 0.01
MIN_PROPOSAL_PROBABILITY = 0.5  # its box is inexact until a close-up has refined it
MIN_LIKELY_PROBABILITY = 0.8
MAX_SIZE_RATIO = 1.6  # between two discs of one image
MIN_CLOSE_UP_SCORE = 0.3
# In disc diameters. A wider field may be several photos without a gap.
MAX_ROUND_FIELD_SIZE, MAX_OTHER_FIELD_SIZE = 13, 7
MIN_DISC_SEPARATION = 0.9  # in disc diameters
_CORRECTED_CHANNELS = {"swapped": (2, 1, 0), "green": (1, 1, 1)}


@dataclass(frozen=True)
class DiscFinder:
    """Finds the disc of a photo, whatever its rotation, colours and surroundings, and notices a second one."""

    localiser: LoadedModel[LocaliserSettings]
    landmark_model: LoadedModel[LandmarkSettings]

    @property
    def identity(self) -> dict[str, Any]:
        """The localiser's identity, with the landmark model's fingerprint as one more of its settings."""
        identity, landmarks = self.localiser.identity, self.landmark_model.identity
        return identity | {"settings": identity["settings"] | {"landmarks": landmarks["fingerprint"]}}

    def find_discs(self, photos: Sequence[Photo]) -> list[Detection]:
        """Return the best detection in each of `photos`, whatever its score, with its landmarks."""
        detections = self._search_photos(photos)
        return [self._correct_colours(photo, detection) for photo, detection in zip(photos, detections, strict=True)]

    def describe_disc(self, photo: Photo, box: Box) -> Detection:
        """Return the detection of a disc that is known to be at `box`, with its landmarks."""
        fault = find_colour_fault(photo, box.square(COLOUR_VIEW_SCALE))
        detection = Detection(box, 1, True, colour_fault=fault, channels=_CORRECTED_CHANNELS.get(fault or ""))
        return self._add_landmarks(photo.select_channels(detection.channels), detection)

    def _correct_colours(self, photo: Photo, detection: Detection) -> Detection:
        box = detection.box.square(COLOUR_VIEW_SCALE) if _is_confirmed(detection) else photo.box
        fault = find_colour_fault(photo, box)
        if fault == "grey" and detection.disc_probability < MIN_PROPOSAL_PROBABILITY:
            return detection._replace(is_detected=False)  # probably a scan or a document, and no fundus photo
        if channels := _CORRECTED_CHANNELS.get(fault or ""):
            (corrected,) = self._search_photos([photo.select_channels(channels)])
            if _is_confirmed(corrected) or not detection.is_detected:
                return corrected._replace(colour_fault=fault, channels=channels)
        return detection._replace(colour_fault=fault)

    def _search_photos(self, photos: Sequence[Photo]) -> list[Detection]:
        images = np.stack([letterbox_photo(photo, self.localiser.settings) for photo in photos])
        return list(map(self._search_photo, photos, images, self.localiser.network(images), strict=True))

    def _search_photo(self, photo: Photo, image: np.ndarray, candidates: np.ndarray) -> Detection:
        settings = self.localiser.settings
        first = refine_detection(self.localiser.network, photo, candidates, settings)
        first = self._add_landmarks(photo, first) if first.is_detected else first
        discs, content = [first] if _is_plausible(first) else [], find_content(image)
        self._add_plausible(discs, photo, list_detections(candidates, photo.box.square(), settings, MIN_PROPOSAL_SCORE))
        for region in _iter_search_regions(photo, content, discs):
            self._add_plausible(discs, photo, self._detect_in_region(photo, region))
        best, *others = sorted(discs, key=lambda disc: (not _is_confirmed(disc), -disc.score)) or [first]
        size_ratios = (other.box.square().width / best.box.square().width for other in others)
        has_similar_disc = any(1 / MAX_SIZE_RATIO < ratio < MAX_SIZE_RATIO for ratio in size_ratios)
        is_close_up = best.box.square(MIN_FIELD_OF_VIEW).width > photo.box.square().width
        return best._replace(has_second_disc=has_similar_disc or (not is_close_up and has_several_fields(content)))

    def _add_plausible(self, discs: list[Detection], photo: Photo, proposals: list[Detection]) -> None:
        """Append to `discs` each new one of `proposals` that both networks accept in a view centred on it."""
        for proposal in proposals:
            if any(_is_same_disc(proposal.box, disc.box) for disc in discs):
                continue
            if self._add_landmarks(photo, proposal).disc_probability < MIN_PROPOSAL_PROBABILITY:
                continue
            close_ups = self._detect_in_region(photo, proposal.box.square(CONFIRMATION_CROP_SCALE))
            if not close_ups or close_ups[0].score < MIN_CLOSE_UP_SCORE:
                continue
            score = math.sqrt(proposal.score * close_ups[0].score)
            disc = Detection(close_ups[0].box, score, score >= self.localiser.settings.threshold)
            if _is_plausible(disc := self._add_landmarks(photo, disc)):
                discs.append(disc)

    def _detect_in_region(self, photo: Photo, region: Box) -> list[Detection]:
        settings = self.localiser.settings
        (candidates,) = self.localiser.network(letterbox_photo(photo, settings, region)[None])
        return list_detections(candidates, region, settings, MIN_PROPOSAL_SCORE)

    def _add_landmarks(self, photo: Photo, detection: Detection) -> Detection:
        landmarks = find_landmarks(self.landmark_model.network, photo, detection.box, self.landmark_model.settings)
        return detection._replace(landmarks=landmarks)


def _is_confirmed(detection: Detection) -> bool:
    return detection.is_detected and detection.disc_probability >= MIN_DISC_PROBABILITY


def _is_plausible(detection: Detection) -> bool:
    """Return whether `detection` is confirmed, or nearly so with a high score, as it is beside another photo."""
    is_likely = detection.score >= HIGH_CONFIDENCE_THRESHOLD and detection.disc_probability >= MIN_LIKELY_PROBABILITY
    return is_likely or _is_confirmed(detection)


def _is_same_disc(box: Box, other_box: Box) -> bool:
    diameter = max(box.square().width, other_box.square().width)
    return math.dist(box.centre, other_box.centre) < MIN_DISC_SEPARATION * diameter


def _iter_search_regions(photo: Photo, content: np.ndarray, discs: list[Detection]) -> Iterator[Box]:
    """Yield the squares in which a disc may have been too small to detect. The caller appends to `discs` meanwhile."""
    fields = find_fields(content, photo.box.square()) or [photo.box]
    for field in fields:
        is_small = field.square().width < 0.8 * photo.box.square().width
        if len(discs) < 2 and is_small and (len(fields) > 1 or not discs):
            yield field.square(1.05)
    for fraction in (CENTRAL_REGION_FRACTION, INNER_REGION_FRACTION):
        if not discs:
            yield fields[0].square(fraction)
    field_size = fields[0].square().width
    max_size = MAX_ROUND_FIELD_SIZE if is_one_round_field(content) else MAX_OTHER_FIELD_SIZE
    if not discs or (len(discs) == 1 and field_size > max_size * discs[0].box.square().width):
        yield from (tile.square(1.2) for tile in split_box(fields[0], 2, 2))
