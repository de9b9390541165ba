"""Segment the disc at a point that the user has clicked."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np

from cupdisc.errors import InputError
from cupdisc.geometry import Box
from cupdisc.inference.bundles import DEFAULT_SEGMENTER
from cupdisc.inference.locate import letterbox_photo, select_best_detection
from cupdisc.inference.pipeline import Pipeline
from cupdisc.inference.quality_control import QualityControlInput
from cupdisc.photos.photo import Photo
from cupdisc.results.run_record import RunRecord, get_convention

# Fractions of the shorter side. The size of the disc is unknown: 0.04 in a wide-field photo, 0.25 at 30°.
SEARCH_REGION_FRACTIONS = (0.12, 0.2, 0.35, 0.6)
FALLBACK_DISC_FRACTIONS = (0.14, 0.22, 0.06)
MIN_DETECTION_SCORE = 0.1


class PointSegmenter:
    """The models of a results directory, loaded at the first click.

    Args:
        run_record: The directory's run.json. If its segmenter cannot be loaded here, the default one is used.
    """

    def __init__(self, run_record: RunRecord) -> None:
        self._run_record = run_record
        self._lock = threading.Lock()

    def segment_at_point(self, photo: Photo, x: float, y: float) -> QualityControlInput | None:
        """Return the disc that contains the point (`x`, `y`) in pixels of `photo`; None if the model finds none."""
        with self._lock:
            for disc_box in self._iter_disc_boxes(photo, x, y):
                prediction = self._pipeline.predict_label_map(photo, disc_box)
                if prediction and _contains_point(prediction.label_map.box, x, y):
                    return prediction
        return None

    @cached_property
    def _pipeline(self) -> Pipeline:
        segmenter, localiser = (self._get_bundle(role) for role in ("segmenter", "localiser"))
        try:
            pipeline = Pipeline(
                segmenter or DEFAULT_SEGMENTER, localiser, device="cpu", convention=get_convention(self._run_record)
            ).load()
        except InputError:  # the bundle has moved, or needs the [monai] extra
            return Pipeline(device="cpu")
        return pipeline if pipeline.localiser else Pipeline(device="cpu")  # a whole-photo model ignores the point

    def _get_bundle(self, role: str) -> str | Path | None:
        identity = self._run_record["models"].get(role) or {}
        return identity["name"] if identity.get("shipped") else self._run_record.get("bundle_paths", {}).get(role)

    def _iter_disc_boxes(self, photo: Photo, x: float, y: float) -> Iterator[Box]:
        """Yield the localiser's best box that contains the point, then boxes of typical sizes around the point."""
        localiser = self._pipeline.localiser
        assert localiser
        point_box = Box(x - 0.5, y - 0.5, x + 0.5, y + 0.5)
        detections = []
        for fraction in SEARCH_REGION_FRACTIONS:
            region = point_box.square(fraction * min(photo.size))
            candidates = localiser.network(letterbox_photo(photo, localiser.settings, region)[None])[0]
            centre = localiser.settings.image_size / 2
            at_centre = candidates[np.all((candidates[:, :2] < centre) & (candidates[:, 2:4] > centre), axis=1)]
            if len(at_centre):
                detections.append(select_best_detection(at_centre, region, localiser.settings))
        best = max(detections, key=lambda detection: detection.score, default=None)
        if best and best.score >= MIN_DETECTION_SCORE:
            yield best.box
        for fraction in FALLBACK_DISC_FRACTIONS:
            yield point_box.square(fraction * min(photo.size))


def _contains_point(box: Box, x: float, y: float) -> bool:
    return box.left <= x <= box.right and box.top <= y <= box.bottom
