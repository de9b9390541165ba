"""The final result for one photo."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from cupdisc.errors import InputError
from cupdisc.geometry import Box
from cupdisc.inference.quality_control import QualityControlInput, get_review_reasons, select_scale
from cupdisc.inference.quality_score import compute_quality_score
from cupdisc.measurement.label_map import CroppedLabelMap
from cupdisc.measurement.measures import Measures, compute_measures
from cupdisc.photos.defects import BOTH_EYES_DEFECT
from cupdisc.photos.reading import read_photo
from cupdisc.results.measurements import RESULT_COLUMNS
from cupdisc.results.overlay import render_overlay_jpeg

if TYPE_CHECKING:
    from cupdisc.photos.photo import Photo

Status = Literal["ok", "review", "accepted", "corrected", "ungradable", "excluded", "no_disc", "unreadable"]


@dataclass(frozen=True, eq=False, repr=False)
class Result(Measures):
    """A photo's status, the reason for any status but "ok", its mask, and the fields of `Measures`."""

    status: Status
    reason: str = ""
    label_map: CroppedLabelMap | None = field(default=None, kw_only=True)
    overlay_source: Path | bytes | None = field(default=None, kw_only=True)

    __eq__ = object.__eq__  # the inherited one would ignore the status and the mask
    __hash__ = object.__hash__

    @classmethod
    def from_quality_control_input(
        cls,
        prediction: QualityControlInput,
        mm_per_pixel: float | None = None,
        eye: str | None = None,
        corrected: bool = False,
        rotation_deg: int | None = None,
    ) -> Result:
        """Measure and check a label map.

        Args:
            prediction: the label map, with its photo and segmentation if there are any.
            mm_per_pixel: the scale, which overrides the photo's.
            eye: "left" or "right", which overrides the photo's.
            corrected: a person has edited the mask, so it needs no review.
            rotation_deg: 0 or 90, which overrides the photo's detected orientation.
        """
        if mm_per_pixel is not None and not 0 < mm_per_pixel < math.inf:
            raise InputError(f"the scale must be a positive number of millimetres per pixel, not {mm_per_pixel}")
        if eye not in (None, "", "left", "right"):
            raise InputError(f'the eye must be "left" or "right", not {eye!r}')
        landmarks = prediction.landmarks
        if prediction.has_two_discs or (prediction.photo and BOTH_EYES_DEFECT in prediction.photo.defects):
            landmarks = landmarks._replace(eye=None, fovea=None)  # they may be those of either eye
        eye = eye or (prediction.photo and prediction.photo.eye) or landmarks.eye
        is_sideways = landmarks.is_sideways if rotation_deg is None else bool(rotation_deg)
        mm_per_pixel, scale_reasons = select_scale(prediction, mm_per_pixel)
        measures = compute_measures(
            prediction.label_map, eye, mm_per_pixel, prediction.has_cup, landmarks.fovea, is_sideways
        )
        if (segmentation := prediction.segmentation) and segmentation.calibration:
            interval = segmentation.calibration.compute_interval(
                measures["vcdr"], segmentation.uncertainty, segmentation.convention_range
            )
            measures["vcdr_low"], measures["vcdr_high"] = interval
        if prediction.photo and prediction.segmentation:
            measures["quality"] = compute_quality_score(prediction)
        reasons = (["the mask was edited"] if corrected else get_review_reasons(prediction)) + scale_reasons
        status: Status = "corrected" if corrected else "review" if reasons else "ok"
        return cls(status, "; ".join(reasons), label_map=prediction.label_map, **measures)

    @classmethod
    def from_mask(
        cls,
        mask: np.ndarray,
        photo: Photo | None = None,
        *,
        mm_per_pixel: float | None = None,
        eye: str | None = None,
        has_cup: bool = True,
        corrected: bool = False,
        rotation_deg: int | None = None,
    ) -> Result:
        """Measure the largest disc of an H×W mask of 0/1/2.

        Args:
            mask: 0 background, 1 rim, 2 cup.
            photo: the mask's photo, for the eye that it shows and the scale in its header.
            mm_per_pixel: the scale, which overrides the photo's.
            eye: "left" or "right", which overrides the photo's.
            has_cup: False if only the disc was drawn; all that needs a cup is then left empty.
            corrected: a person has edited the mask, so it needs no review.
            rotation_deg: 0 or 90, which overrides the photo's detected orientation.
        """
        label_map = CroppedLabelMap.from_mask(mask)
        if label_map is None:
            return cls("no_disc", "the mask is empty")
        return cls.from_quality_control_input(
            QualityControlInput(label_map, photo, has_cup=has_cup), mm_per_pixel, eye, corrected, rotation_deg
        )

    @cached_property
    def mask(self) -> np.ndarray | None:
        """uint8 H×W at the photo's displayed size: 0 background, 1 rim, 2 cup."""
        return self.label_map.to_mask() if self.label_map else None

    @property
    def disc_box(self) -> Box | None:
        """The tight box of the measured disc."""
        return self.label_map.box if self.label_map else None

    def row(self) -> dict[str, Any]:
        """Return the values of `RESULT_COLUMNS`, rounded for a table; None stands for an empty cell."""
        return {name: _round_value(name, getattr(self, name)) for name in RESULT_COLUMNS}

    def attach_overlay(self, source: object, photo: Photo) -> Result:
        """Return this result with what a notebook needs to show its overlay, without keeping the photo in memory.

        Args:
            source: what `photo` was read from. A path is read again on demand; anything else is rendered now.
            photo: the measured photo.
        """
        if isinstance(source, str | Path):
            return replace(self, overlay_source=Path(source).absolute())
        return replace(self, overlay_source=render_overlay_jpeg(photo, self.label_map, self.row()))

    def _repr_jpeg_(self) -> bytes | None:
        if isinstance(self.overlay_source, Path):
            return render_overlay_jpeg(read_photo(self.overlay_source), self.label_map, self.row())
        return self.overlay_source

    def __repr__(self) -> str:
        row = self.row()
        attributes = (f"{name}={row[name]!r}" for name in ("status", "reason", "vcdr") if row[name] not in (None, ""))
        return f"Result({', '.join(attributes)})"


def _round_value(name: str, value: Any) -> Any:
    if not isinstance(value, float) or name == "mm_per_pixel":
        return value
    return round(value, 1 if name.endswith(("_px", "_x", "_y", "_deg")) else 4)
