"""Clinical measures of a disc and its cup: ratios, sizes and rim widths."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from cupdisc.geometry import Box
from cupdisc.measurement.label_map import (
    CroppedLabelMap,
    compute_bounding_box,
    compute_centroid,
    extract_largest_region,
)
from cupdisc.measurement.rim import measure_rim, to_tsnit_angle
from cupdisc.measurement.shape import compute_shape_descriptors
from cupdisc.photos.masks import CUP

# Human discs are about 0.9 to 3.5 mm across; the limits leave room for an uncorrected magnification.
MIN_DISC_DIAMETER_MM, MAX_DISC_DIAMETER_MM = 0.5, 5.0


@dataclass(frozen=True, kw_only=True)
class Measures:
    """The measured columns of the table, in their order; None where there is no measurement."""

    vcdr: float | None = None
    hcdr: float | None = None
    area_cdr: float | None = None
    vcdr_low: float | None = None
    vcdr_high: float | None = None
    disc_x: float | None = None
    disc_y: float | None = None
    eye: str | None = None
    disc_height_px: int | None = None
    disc_width_px: int | None = None
    disc_area_px2: int | None = None
    cup_height_px: int | None = None
    cup_width_px: int | None = None
    cup_area_px2: int | None = None
    rim_area_px2: int | None = None
    rim_inferior_px: float | None = None
    rim_superior_px: float | None = None
    rim_nasal_px: float | None = None
    rim_temporal_px: float | None = None
    follows_isnt: bool | None = None
    thinnest_rim_ratio: float | None = None
    mm_per_pixel: float | None = None
    disc_height_mm: float | None = None
    disc_width_mm: float | None = None
    disc_area_mm2: float | None = None
    cup_height_mm: float | None = None
    cup_width_mm: float | None = None
    cup_area_mm2: float | None = None
    rim_area_mm2: float | None = None
    rim_inferior_mm: float | None = None
    rim_superior_mm: float | None = None
    rim_nasal_mm: float | None = None
    rim_temporal_mm: float | None = None
    fovea_x: float | None = None
    fovea_y: float | None = None
    disc_fovea_distance_px: float | None = None
    disc_fovea_distance_mm: float | None = None
    disc_fovea_angle_deg: float | None = None
    disc_fovea_ratio: float | None = None
    disc_ovality: float | None = None
    disc_torsion_deg: float | None = None
    thinnest_rim_angle_deg: float | None = None
    rotation_deg: int | None = None
    quality: float | None = None


def compute_vcdr(disc: np.ndarray, cup: np.ndarray) -> float | None:
    """Return the vCDR of the largest components of two H×W masks: 0 without a cup, None without a disc."""
    disc_box, cup_box = (
        compute_bounding_box(extract_largest_region(np.ascontiguousarray(mask, bool))) for mask in (disc, cup)
    )
    if disc_box is None:
        return None
    return cup_box.height / disc_box.height if cup_box else 0.0


def compute_measures(
    label_map: CroppedLabelMap,
    eye: str | None = None,
    mm_per_pixel: float | None = None,
    has_cup: bool = True,
    fovea: tuple[float, float] | None = None,
    is_sideways: bool = False,
) -> dict[str, Any]:
    """Return the fields of `Measures` that a label map determines, by name.

    Args:
        label_map: the disc and cup.
        eye: "left" or "right", which distinguishes nasal from temporal.
        mm_per_pixel: the photo's scale, which adds every size in millimetres.
        has_cup: False if only the disc was drawn, which leaves out the measures that need a cup.
        fovea: its x and y in pixels of the photo, if it is in view.
        is_sideways: the eye's vertical runs along the photo's x axis. Such a photo may be rotated or transposed, so
            the measures that distinguish superior from inferior are left out.
    """
    x, y = np.add(compute_centroid(label_map.labels), label_map.box[:2]).tolist()
    values: dict[str, Any] = {"disc_x": x, "disc_y": y, "eye": eye, "rotation_deg": 90 * is_sideways}
    if is_sideways:
        label_map, eye = label_map.transpose(), None
    disc, disc_area = label_map.box, int(np.count_nonzero(label_map.labels))
    shape = compute_shape_descriptors(label_map.labels)
    values |= _get_size_measures("disc", disc, disc_area) | {"disc_ovality": shape.elongation}
    if eye:
        values["disc_torsion_deg"] = shape.tilt_deg * (1 if eye == "left" else -1)
    if fovea:
        distance = math.dist((x, y), fovea)
        values |= {"fovea_x": fovea[0], "fovea_y": fovea[1], "disc_fovea_distance_px": distance}
        values["disc_fovea_ratio"] = compute_disc_diameter(label_map) / distance
        if not is_sideways:
            values["disc_fovea_angle_deg"] = math.degrees(math.atan2(fovea[1] - y, abs(fovea[0] - x)))
    if has_cup:
        cup_mask = label_map.labels == CUP
        cup, cup_area = compute_bounding_box(cup_mask) or Box(0, 0, 0, 0), int(np.count_nonzero(cup_mask))
        values |= {"vcdr": cup.height / disc.height, "hcdr": cup.width / disc.width, "area_cdr": cup_area / disc_area}
        values |= _get_size_measures("cup", cup, cup_area) | {"rim_area_px2": disc_area - cup_area}
        values |= _compute_rim_measures(label_map.labels, eye, is_sideways)
    if mm_per_pixel:
        values |= _convert_to_millimetres(values, mm_per_pixel)
    return values


def compute_disc_diameter(label_map: CroppedLabelMap) -> float:
    """Return the diameter in pixels of the circle with the disc's area."""
    return 2 * math.sqrt(np.count_nonzero(label_map.labels) / math.pi)


def _get_size_measures(name: str, box: Box, area: int) -> dict[str, Any]:
    return {f"{name}_height_px": box.height, f"{name}_width_px": box.width, f"{name}_area_px2": area}


def _compute_rim_measures(labels: np.ndarray, eye: str | None, is_sideways: bool) -> dict[str, Any]:
    rim = measure_rim(labels)
    values: dict[str, Any] = {"thinnest_rim_ratio": rim.thinnest_ratio}
    if not is_sideways:
        values |= {"rim_inferior_px": rim.bottom, "rim_superior_px": rim.top}
    if eye:
        # The photographer faces the patient, so a right eye has its nose on the right of the photo.
        nasal, temporal = (rim.right, rim.left) if eye == "right" else (rim.left, rim.right)
        follows_isnt = rim.bottom >= rim.top >= nasal >= temporal
        values |= {"rim_nasal_px": nasal, "rim_temporal_px": temporal, "follows_isnt": follows_isnt}
        values["thinnest_rim_angle_deg"] = to_tsnit_angle(rim.thinnest_angle_deg, eye)
    return values


def _convert_to_millimetres(values: dict[str, Any], mm_per_pixel: float) -> dict[str, Any]:
    return {"mm_per_pixel": mm_per_pixel} | {
        name.replace("_px", "_mm"): value * mm_per_pixel ** (2 if name.endswith("2") else 1)
        for name, value in values.items()
        if "_px" in name
    }
