"""Combine a model's result with the user's decision into a row of the table."""

from __future__ import annotations

from typing import Any

from cupdisc.batch.records import Prediction
from cupdisc.geometry import compute_box_iou
from cupdisc.inference.quality_control import QualityControlInput
from cupdisc.inference.result import Result
from cupdisc.measurement.label_map import CroppedLabelMap
from cupdisc.photos.masks import CUP
from cupdisc.photos.photo import Photo
from cupdisc.results.decisions import Decision
from cupdisc.results.label_map_codec import decode_label_map, is_same_label_map

type Row = dict[str, Any]

_MODEL_COLUMNS = ("status", "reason", "vcdr_low", "vcdr_high", "quality")  # measuring an outline cannot give these
_NO_CUP_REASON = "the edited mask has a disc but no cup, so there are no ratios; paint the cup in yellow"
_REPLACED_PHOTO_REASON = "your decision was made for an earlier version of the photo, and does not apply to this one"


def apply_decision(
    prediction: Prediction, decision: Decision, photo: Photo | None, mm_per_pixel: float | None
) -> tuple[Row, CroppedLabelMap | None]:
    """Return a photo's row, without the columns that name or identify files, and the outline that it measures.

    Args:
        prediction: The model's result.
        decision: The user's decision, which takes precedence.
        photo: The photo, if there is one.
        mm_per_pixel: The scale; by default the photo's.
    """
    row: Row
    label_map = prediction.label_map
    if decision.exclusion_reason:
        row = {"status": "excluded", "reason": decision.exclusion_reason, "eye": prediction.row.get("eye")}
        label_map = None
    elif decision.outline and prediction.row["status"] != "unreadable":
        row, label_map = _measure_fixed_outline(prediction, decision, photo, mm_per_pixel)
    else:
        row = _measure_model_outline(prediction, decision.eye, photo, mm_per_pixel)
    return row | {
        "eye": decision.eye or row.get("eye"),
        "model_vcdr": prediction.row.get("model_vcdr" if prediction.is_lost else "vcdr"),
        "eye_source": "user" if decision.eye else None,
        "review_note": decision.note or None,
        "reviewed_at": None if decision.is_blank else decision.decided_at,
    }, label_map


def flag_replaced_photo(row: Row) -> Row:
    """Return the model's `row` for a photo that has replaced one with a decision, marked for review."""
    status = "review" if row["status"] == "ok" else row["status"]
    return row | {"status": status, "reason": "; ".join(filter(None, [row.get("reason"), _REPLACED_PHOTO_REASON]))}


def describe_size_mismatch(mask_size: tuple[int, int], photo: Photo | None) -> str:
    """Return why a mask of width and height `mask_size` cannot belong to `photo`; empty if it can."""
    if photo is None or tuple(mask_size) == photo.size:
        return ""
    return "it has {}×{} pixels, and the photo {}×{}".format(*mask_size, *photo.size)


def _measure_model_outline(prediction: Prediction, eye: str, photo: Photo | None, mm_per_pixel: float | None) -> Row:
    if prediction.label_map is None or eye in ("", prediction.row.get("eye")):
        return prediction.row
    has_cup = prediction.row.get("vcdr") is not None
    row = _measure_outline(
        QualityControlInput(prediction.label_map, photo, has_cup=has_cup), prediction, eye, mm_per_pixel
    )
    return row | {column: prediction.row.get(column) for column in _MODEL_COLUMNS}


def _measure_fixed_outline(
    prediction: Prediction, decision: Decision, photo: Photo | None, mm_per_pixel: float | None
) -> tuple[Row, CroppedLabelMap | None]:
    label_map = decode_label_map(decision.label_map)
    if label_map and (mismatch := describe_size_mismatch(label_map.size, photo)):
        decision = decision._replace(edit_error=f"{mismatch}; undo the resizing or cropping, or delete the file")
    if decision.edit_error:
        return {"status": "unreadable", "reason": f"the edited mask cannot be used: {decision.edit_error}"}, None
    if label_map is None:
        return {"status": "no_disc", "reason": "the mask is empty"}, None
    is_accepted = decision.outline == "accepted"
    is_same_rotation = decision.rotation_deg in (None, prediction.row.get("rotation_deg") or 0)
    if is_accepted and is_same_rotation and is_same_label_map(label_map, prediction.label_map):
        row = _measure_model_outline(prediction, decision.eye, photo, mm_per_pixel)
    else:
        has_cup = is_accepted or bool((label_map.labels == CUP).any())
        outline = QualityControlInput(label_map, photo, has_cup=has_cup)
        row = _measure_outline(outline, prediction, decision.eye, mm_per_pixel, decision.rotation_deg)
        if not has_cup:
            row |= {"status": "review", "reason": _NO_CUP_REASON}
    return (row | {"status": "accepted", "reason": ""} if is_accepted else row), label_map


def _measure_outline(
    outline: QualityControlInput,
    prediction: Prediction,
    eye: str,
    mm_per_pixel: float | None,
    rotation_deg: int | None = None,
) -> Row:
    # The model's eye and rotation are relative to what it outlined, which may not have been the disc.
    is_same_disc = not prediction.label_map or compute_box_iou(outline.label_map.box, prediction.label_map.box) > 0
    model_row = prediction.row if is_same_disc else {}
    return Result.from_quality_control_input(
        outline,
        mm_per_pixel,
        eye or model_row.get("eye"),
        corrected=True,
        rotation_deg=model_row.get("rotation_deg") if rotation_deg is None else rotation_deg,
    ).row()
