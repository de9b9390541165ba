"""The one route from a photo to its result: locate, crop, segment, resample, measure, check."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from cupdisc.geometry import Box
from cupdisc.inference.bundles import DEFAULT_SEGMENTER, Bundle, find_localiser
from cupdisc.inference.crop import crop_disc
from cupdisc.inference.devices import select_device
from cupdisc.inference.disc_finder import DiscFinder
from cupdisc.inference.loaded_model import LoadedModel, load_landmark_model
from cupdisc.inference.locate import NO_DISC_REASON, Detection
from cupdisc.inference.quality_control import QualityControlInput, get_colour_reasons, get_review_reasons
from cupdisc.inference.resample import resample_to_image
from cupdisc.inference.result import Result
from cupdisc.inference.segment import Segmentation, segment_crops
from cupdisc.inference.settings import LocaliserSettings, SegmenterSettings
from cupdisc.photos.colours import find_colour_fault
from cupdisc.photos.photo import Photo

GPU_BATCH_SIZE = 16


def resample_segmentation(photo: Photo, segmentation: Segmentation | None) -> QualityControlInput | None:
    """Return the label map of `segmentation` in the pixels of `photo`, with both; None if there is no disc."""
    if segmentation is None:
        return None
    if segmentation.is_sideways:  # the cup's threshold is chosen for the eye's vertical
        label_map = resample_to_image(
            segmentation.logits.swapaxes(1, 2), segmentation.box.transpose(), photo.size[::-1]
        )
        label_map = label_map and label_map.transpose()
    else:
        label_map = resample_to_image(segmentation.logits, segmentation.box, photo.size)
    return QualityControlInput(label_map, photo, segmentation) if label_map else None


def postprocess_segmentation(
    photo: Photo, segmentation: Segmentation | None, mm_per_pixel: float | None = None
) -> Result:
    """Resample, measure and check.

    Args:
        photo: the photo that was segmented.
        segmentation: None if the localiser found no disc.
        mm_per_pixel: the scale, which overrides the photo's.
    """
    prediction = resample_segmentation(photo, segmentation)
    if prediction is None:
        return Result("no_disc", "; ".join([NO_DISC_REASON, *get_colour_reasons(find_colour_fault(photo, photo.box))]))
    if prediction.is_ungradable:
        return Result("ungradable", "; ".join(get_review_reasons(prediction)), quality=0.0)
    return Result.from_quality_control_input(prediction, mm_per_pixel)


class Pipeline:
    """Segments and measures photos with one segmenter and its localiser.

    Args:
        model: a shipped segmenter's name, or a bundle's directory.
        localiser: likewise; by default the one in the segmenter's directory, else the shipped one.
        threads: how many CPU threads a network may use.
        device: "cpu", or a torch device such as "cuda". By default an exported graph runs on the CPU, and a
            segmenter without one on a GPU if there is one.
        convention: the grading convention that draws the outlines; by default the bundle's, normally "consensus".

    Raises:
        InputError: a bundle is missing, is of the wrong kind or has no weights, or `convention` is unknown.
    """

    def __init__(
        self,
        model: str | Path = DEFAULT_SEGMENTER,
        localiser: str | Path | None = None,
        threads: int | None = None,
        device: str | None = None,
        convention: str | None = None,
    ) -> None:
        bundle = Bundle(model)
        self.device = select_device(bundle, device)
        self.segmenter = LoadedModel(bundle, SegmenterSettings, threads, self.device, convention)
        self.localiser: LoadedModel[LocaliserSettings] | None = None
        self.finder: DiscFinder | None = None
        if self.segmenter.settings.view == "disc":
            localiser_bundle = Bundle(find_localiser(bundle.directory, localiser))
            self.localiser = LoadedModel(localiser_bundle, LocaliserSettings, threads, self.device)
            self.finder = DiscFinder(self.localiser, load_landmark_model(bundle.directory))

    @property
    def identity(self) -> dict[str, Any]:
        """All that determines the results, as JSON values."""
        return {"segmenter": self.segmenter.identity, "localiser": self.finder and self.finder.identity}

    @property
    def convention(self) -> str:
        """The grading convention that draws the outlines."""
        return self.segmenter.settings.convention

    def load(self) -> Self:
        """Load the networks now instead of at the first photo, to detect mismatched weights early."""
        for model in (self.localiser, self.finder and self.finder.landmark_model, self.segmenter):
            _ = model and model.network
        return self

    def __call__(self, photo: Photo, mm_per_pixel: float | None = None) -> Result:
        return self.batch([photo], mm_per_pixel)[0]

    def batch(self, photos: Sequence[Photo], mm_per_pixel: float | None = None) -> list[Result]:
        """Return the results of `photos`, in their order. `mm_per_pixel` overrides the scale in their headers."""
        batch_size = 1 if self.device == "cpu" else GPU_BATCH_SIZE  # a CPU is fastest when the work fits its cache
        batches = (photos[start : start + batch_size] for start in range(0, len(photos), batch_size))
        return [
            postprocess_segmentation(photo, segmentation, mm_per_pixel)
            for batch in batches
            for photo, segmentation in zip(batch, self.segment(batch), strict=True)
        ]

    def predict_label_map(self, photo: Photo, disc_box: Box | None = None) -> QualityControlInput | None:
        """Run the route as far as the label map, without measuring it.

        Args:
            photo: the photo to segment.
            disc_box: the disc's known box in pixels of the photo, which replaces the localiser's.

        Returns:
            The `label_map` with its `segmentation`; None if there is no disc, or if the photo is ungradable and
            `disc_box` is not given.
        """
        prediction = resample_segmentation(photo, self.segment([photo], [disc_box] if disc_box else None)[0])
        return None if prediction and prediction.is_ungradable and not disc_box else prediction

    def locate(self, photos: Sequence[Photo]) -> Sequence[Detection | None]:
        """Return the localiser's best box for each photo, whatever its score; None if `view` is "whole"."""
        return self.finder.find_discs(photos) if self.finder else [None] * len(photos)

    def segment(
        self, photos: Sequence[Photo], disc_boxes: Sequence[Box] | None = None, allow_recrop: bool = True
    ) -> list[Segmentation | None]:
        """Run the route as far as the logits, as one batch.

        Args:
            photos: the photos to segment.
            disc_boxes: each disc's known box in pixels of its photo. They replace the localiser, which is then not
                loaded. A segmenter whose `view` is "whole" ignores them.
            allow_recrop: False keeps the first crop, whatever the bundle's `recrop`.

        Returns:
            Each photo's segmentation; None where the localiser finds no disc.
        """
        settings = self.segmenter.settings if allow_recrop else replace(self.segmenter.settings, recrop=False)
        if disc_boxes is None or self.finder is None:
            detections = self.locate(photos)
        else:
            detections = list(map(self.finder.describe_disc, photos, disc_boxes, strict=True))
        crops = [crop_disc(photo, detection, settings) for photo, detection in zip(photos, detections, strict=True)]
        segmentations = iter(segment_crops(self.segmenter.network, [crop for crop in crops if crop], settings))
        return [next(segmentations) if crop else None for crop in crops]
