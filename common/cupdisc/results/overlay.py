"""Render an overlay: the enlarged disc with its contours, beside the whole photo."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np
import simplejpeg

from cupdisc.geometry import Box
from cupdisc.measurement.label_map import CroppedLabelMap
from cupdisc.photos.masks import CUP, PALETTE, RIM
from cupdisc.photos.photo import Photo

_PANEL_SIZE_PX = 320
_INSET_SIZE_PX = 160
_CROP_SCALE = 1.6  # disc diameters
_CASING_COLOUR = (16, 16, 16)  # on both sides of a line, since yellow alone vanishes on a pale cup
_KERNEL = np.ones((3, 3), np.uint8)
_WHITE = (235, 235, 235)
_CAPTIONS = {"vcdr": "vCDR", "hcdr": "hCDR"}


def render_overlay_jpeg(photo: Photo, label_map: CroppedLabelMap | None, row: Mapping[str, Any]) -> bytes:
    """Return the 480×320 overlay of a photo as JPEG bytes.

    Args:
        photo: The photo.
        label_map: Its disc and cup; with None, the large panel shows the whole photo.
        row: Its table row, of which the status, the ratios and the eye are printed.
    """
    canvas = np.zeros((_PANEL_SIZE_PX, _PANEL_SIZE_PX + _INSET_SIZE_PX, 3), np.uint8)
    photo_box = photo.box.square()
    if label_map:
        crop_box = label_map.box.square(_CROP_SCALE)
        canvas[:, :_PANEL_SIZE_PX] = _draw_contours(
            photo.view(crop_box, _PANEL_SIZE_PX, refine=False), label_map, crop_box
        )
        inset = photo.get_overview(_INSET_SIZE_PX).copy()
        top_left, bottom_right = (
            ((np.reshape(crop_box, (2, 2)) - photo_box[:2]) * _INSET_SIZE_PX / photo_box.width).astype(int).tolist()
        )
        cv2.rectangle(inset, top_left, bottom_right, _WHITE)
        canvas[:_INSET_SIZE_PX, _PANEL_SIZE_PX:] = inset
    else:
        canvas[:, :_PANEL_SIZE_PX] = photo.view(photo_box, _PANEL_SIZE_PX, refine=False)

    lines = [row["status"].replace("_", " ")]
    lines += [f"{label} {row[column]:.2f}" for column, label in _CAPTIONS.items() if row.get(column) is not None]
    lines += [f"{row['eye']} eye"] if row.get("eye") else []
    for line_number, line in enumerate(lines, 1):
        origin = (_PANEL_SIZE_PX + 14, _INSET_SIZE_PX + 30 * line_number)
        cv2.putText(canvas, line, origin, cv2.FONT_HERSHEY_SIMPLEX, 0.6, _WHITE, 1, cv2.LINE_AA)
    # Without chroma subsampling, thin lines keep their colour.
    return simplejpeg.encode_jpeg(canvas, quality=85, colorsubsampling="444", fastdct=True)


def _draw_contours(image: np.ndarray, label_map: CroppedLabelMap, crop_box: Box) -> np.ndarray:
    """Return `image` with the contours in the masks' colours, traced at its scale so that they follow pixel edges."""
    padded_labels = np.pad(label_map.labels, 1)
    step = crop_box.width / _PANEL_SIZE_PX
    shift = np.subtract(crop_box[:2], label_map.box[:2]) + step / 2 + 0.5
    matrix = np.column_stack([step * np.eye(2), shift])
    lines = {}
    for label in (RIM, CUP):
        region = cv2.compare(padded_labels, label, cv2.CMP_GE)  # type: ignore[call-overload]
        enlarged = cv2.warpAffine(
            region, matrix, (_PANEL_SIZE_PX, _PANEL_SIZE_PX), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        )
        lines[label] = cv2.morphologyEx((enlarged > 127).view(np.uint8), cv2.MORPH_GRADIENT, _KERNEL)  # 2 px wide
    pixels = image.reshape(-1, 3)
    pixels[np.flatnonzero(cv2.dilate(cv2.max(lines[RIM], lines[CUP]), _KERNEL).view(bool))] = _CASING_COLOUR
    for label, line in lines.items():
        pixels[np.flatnonzero(line.view(bool))] = PALETTE[label]
    return pixels.reshape(image.shape)
