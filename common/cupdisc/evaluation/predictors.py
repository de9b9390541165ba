"""What can be scored: a segmenter bundle, a localiser bundle, or a directory of another tool's masks."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from cupdisc import layout
from cupdisc.conventions import CONSENSUS
from cupdisc.data.dataset import Item
from cupdisc.data.encodings import parse_encoding
from cupdisc.data.error_collector import ErrorCollector
from cupdisc.data.mask_files import decode_disc_and_cup_files, decode_mask_files, is_mask_file, list_mask_paths
from cupdisc.data.pairing import pair_photos_with_masks
from cupdisc.data.training_record import find_shipped_weights
from cupdisc.errors import FileError, UnpairedFileError
from cupdisc.evaluation.cases import CROP_SCALE, CROP_SIZE, EvaluationCase, LabelRegion
from cupdisc.evaluation.complexity import compute_bundle_complexity
from cupdisc.evaluation.graders import score_against_graders
from cupdisc.evaluation.overlap import LOCALISER_OVERLAP_COLUMN, OVERLAP_COLUMN
from cupdisc.geometry import Box, compute_box_iou
from cupdisc.inference.bundles import Bundle
from cupdisc.inference.devices import select_device
from cupdisc.inference.loaded_model import LoadedModel
from cupdisc.inference.locate import locate_discs
from cupdisc.inference.pipeline import Pipeline
from cupdisc.inference.resample import resample_to_grid
from cupdisc.inference.settings import LocaliserSettings
from cupdisc.measurement.label_map import box_to_slices
from cupdisc.metrics.detection import MATCH_IOU_THRESHOLD
from cupdisc.photos.discovery import find_common_directory, find_files
from cupdisc.photos.masks import CUP
from cupdisc.reporting.groups import Row

OWN_CONVENTION = "own"
"""Selects each photo's grader group as the convention, or the consensus if the model has none of that name."""


class Predictor(ABC):
    """A source of predictions for labelled photos."""

    @abstractmethod
    def get_bundle_directories(self) -> dict[str, Path]:
        """Return the bundles that make the predictions, by the column that says what they were trained on."""

    @abstractmethod
    def score_case(self, case: EvaluationCase) -> Row:
        """Return the scores of one photo."""

    @abstractmethod
    def describe_model(self) -> Row:
        """Return the `identity` of what is scored and, for a network, its device and complexity."""


def load_predictor(
    model: str | Path,
    crops: bool,
    localiser: str | None,
    device: str | None = None,
    convention: str | None = None,
    threads: int | None = None,
) -> Predictor:
    """Return the predictor of a bundle.

    Args:
        model: a shipped bundle's name, or a bundle directory.
        crops: score a segmenter on crops around the ground-truth disc instead of end to end.
        localiser: the bundle that locates the disc for a segmenter; None for the segmenter's default.
        device: "cpu", or a torch device such as "cuda"; None for the bundle's default.
        convention: a segmenter's grading convention or `OWN_CONVENTION`; None for the one in its config.
        threads: how many CPU threads a network may use; None for the runtime's default.
    """
    bundle = Bundle(model)
    device = select_device(bundle, device)
    if bundle.kind == "segmenter":
        return (CropPredictor if crops else EndToEndPredictor)(bundle, localiser, device, convention, threads)
    if crops:
        raise FileError(model, "a localiser takes whole photos, so it cannot be scored on crops")
    return LocaliserPredictor(bundle, device, threads)


class SegmenterPredictor(Predictor):
    """A segmenter, with one pipeline for each convention in use. The arguments are those of `load_predictor`."""

    def __init__(
        self, bundle: Bundle, localiser: str | None, device: str, convention: str | None, threads: int | None
    ) -> None:
        def create_pipeline(name: str | None) -> Pipeline:
            return Pipeline(bundle.directory, localiser, threads, device, name)

        is_own = convention == OWN_CONVENTION
        self.pipeline = create_pipeline(CONSENSUS if is_own else convention)
        groups = self.pipeline.segmenter.settings.conventions if is_own else ()
        self._pipelines_by_group = {group: create_pipeline(group) for group in groups}

    def select_pipeline(self, case: EvaluationCase) -> Pipeline:
        """Return the pipeline whose convention applies to `case`."""
        return self._pipelines_by_group.get(case.item["grader_group"], self.pipeline)

    def get_bundle_directories(self) -> dict[str, Path]:
        return {OVERLAP_COLUMN: self.pipeline.segmenter.bundle.directory}


class EndToEndPredictor(SegmenterPredictor):
    """Scores the masks that `cupdisc segment` writes."""

    def get_bundle_directories(self) -> dict[str, Path]:
        directories = super().get_bundle_directories()
        if localiser := self.pipeline.localiser:
            directories[LOCALISER_OVERLAP_COLUMN] = localiser.bundle.directory
        return directories

    def score_case(self, case: EvaluationCase) -> Row:
        pipeline = self.select_pipeline(case).load()
        start = time.perf_counter()
        result = pipeline(case.read_photo())
        row = {"seconds": time.perf_counter() - start, "status": result.status, "convention": pipeline.convention}
        return _score_prediction(case.to_region(result.label_map), case) | row

    def describe_model(self) -> Row:
        return _describe_network(self.pipeline.segmenter) | {"identity": self.pipeline.identity}


class CropPredictor(SegmenterPredictor):
    """Scores the network alone: it gets the ground-truth disc box, and its logits are only thresholded."""

    def score_case(self, case: EvaluationCase) -> Row:
        assert case.disc and case.crop
        pipeline = self.select_pipeline(case)
        _ = pipeline.segmenter.network  # loaded before the timing starts
        start = time.perf_counter()
        (segmentation,) = pipeline.segment([case.read_photo()], [case.disc], allow_recrop=False)
        row = {"seconds": time.perf_counter() - start, "convention": pipeline.convention}
        assert segmentation  # a known box always gives a crop
        disc, cup = resample_to_grid(segmentation.logits, segmentation.box, case.crop, CROP_SIZE)
        return _score_prediction(LabelRegion(disc, cup, case.reference.box), case) | row

    def describe_model(self) -> Row:
        return _describe_network(self.pipeline.segmenter)


class LocaliserPredictor(Predictor):
    """Scores a localiser's best box against the bounding box of the ground-truth disc."""

    def __init__(self, bundle: Bundle, device: str, threads: int | None) -> None:
        self.model = LoadedModel(bundle, LocaliserSettings, threads, device)

    def get_bundle_directories(self) -> dict[str, Path]:
        return {OVERLAP_COLUMN: self.model.bundle.directory}

    def score_case(self, case: EvaluationCase) -> Row:
        network = self.model.network
        start = time.perf_counter()
        (detection,) = locate_discs(network, [case.read_photo()], self.model.settings)
        is_detected = detection.is_detected
        row = {"seconds": time.perf_counter() - start, "box_score": detection.score, "box_found": int(is_detected)}
        if disc := case.disc:
            crop, iou = detection.box.square(CROP_SCALE), float(compute_box_iou(detection.box, disc))
            margin = min(disc.left - crop.left, disc.top - crop.top, crop.right - disc.right, crop.bottom - disc.bottom)
            row |= {"box_iou": iou, "box_missed": int(not is_detected or iou < MATCH_IOU_THRESHOLD)}
            row["crop_holds_disc"] = int(is_detected and margin >= 0)
        return row

    def describe_model(self) -> Row:
        return _describe_network(self.model)


class MaskDirectoryPredictor(Predictor):
    """Scores masks that are named after their photos. A photo without a mask is a miss.

    Args:
        directory: searched recursively for masks and annotations; for a results directory, only its masks.
        encoding: the masks' values, as `parse_encoding` takes them.
        items: the photos to score.
        other_items: the rest of the dataset, whose masks may be in `directory` too.
    """

    def __init__(self, directory: Path, encoding: str, items: Sequence[Item], other_items: Sequence[Item]) -> None:
        levels = parse_encoding(encoding)
        self.directory, self.encoding, self.predicts_cup = directory, encoding, levels is None or len(levels) == 3
        photos = list(dict.fromkeys(Path(item["image"]) for item in (*items, *other_items)))
        if (directory / layout.STATE_DIRECTORY).is_dir():
            directory /= layout.MASKS_DIRECTORY
        files = [path for file in find_files([directory], is_mask_file) for path in list_mask_paths(file)]
        errors = ErrorCollector()
        samples = pair_photos_with_masks(find_common_directory(photos), photos, directory, files, errors)
        self.masks = {sample.photo: sample.masks for sample in samples}
        for error in errors:
            if not isinstance(error, UnpairedFileError):
                raise error
        if not any(Path(item["image"]) in self.masks for item in items):
            raise FileError(directory, f"holds no mask that is named after a photo, such as {photos[0].name}")

    def get_bundle_directories(self) -> dict[str, Path]:
        """Return the shipped segmenter whose weights a results directory names, if any."""
        if not (record_path := self.directory / layout.RUN_FILENAME).is_file():
            return {}
        record = record_path.read_text(encoding="utf-8", errors="replace")
        bundles = [Bundle(directory) for digest, directory in find_shipped_weights().items() if digest in record]
        return next(({OVERLAP_COLUMN: bundle.directory} for bundle in bundles if bundle.kind == "segmenter"), {})

    def score_case(self, case: EvaluationCase) -> Row:
        paths = self.masks.get(Path(case.item["image"]))
        if paths is None:
            return _score_prediction(case.to_region(None), case, self.predicts_cup) | {"status": "no_mask"}
        if "cup" in paths:
            disc, cup = decode_disc_and_cup_files(paths["disc"], paths["cup"], self.encoding, case.size)
            for role, region in (("disc", disc), ("cup", cup)):
                case.check_size(region.shape[::-1], paths[role])
            return _score_prediction(case.to_region(np.where(cup, CUP, disc).astype(np.uint8)), case)
        (path,) = paths.values()
        mask = decode_mask_files(paths, self.encoding, case.size).mask
        case.check_size(mask.shape[::-1], path)
        return _score_prediction(case.to_region(mask), case, self.predicts_cup)

    def describe_model(self) -> Row:
        return {"identity": {"masks": self.directory.resolve().name, "encoding": self.encoding}}


def find_contours(mask: np.ndarray, region_box: Box) -> list[np.ndarray]:
    """Return the 5 longest contours of a bool H×W `mask`, each subsampled to at most 200 (x, y) pixel indices.

    The indices are those of the image in which `mask` covers `region_box`.
    """
    box = Box.from_mask(mask) or Box(0, 0, 1, 1)
    roi = mask[box_to_slices(box)].astype(np.uint8)
    offset = int(region_box.left + box.left), int(region_box.top + box.top)
    contours, _ = cv2.findContours(roi, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE, offset=offset)
    return [contour[:: len(contour) // 200 + 1, 0].copy() for contour in sorted(contours, key=len)[-5:]]


def _describe_network(model: LoadedModel) -> Row:
    return {"identity": model.identity, "device": model.device, **compute_bundle_complexity(model.bundle)}


def _score_prediction(prediction: LabelRegion, case: EvaluationCase, predicts_cup: bool = True) -> Row:
    has_cup = predicts_cup and case.item.get("has_cup", True)
    row = case.score_regions(prediction, case.reference, has_cup)
    row["outlines"] = [find_contours(mask, prediction.box) for mask in (prediction.disc, prediction.cup)[: 1 + has_cup]]
    if grader_scores := score_against_graders(case, prediction, predicts_cup):
        row["grader_scores"] = grader_scores
    return row
