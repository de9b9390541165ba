"""Selecting and drawing the disc and the cup among an annotation's shapes."""

from __future__ import annotations

import math
import re

import numpy as np

from cupdisc.photos.annotations.shapes import Annotation, Shape, Size
from cupdisc.photos.pixels import check_image_size

_LABEL_PATTERNS = {
    "disc": "dis[ck]|od|onh|nerve(head)?|(neuroretinal)?rim|papill[ae]|papila|disco(optico)?|disque",
    "cup": "cup|oc|ex[ck]avation|excavacion|copa",
}
_CANVAS_MARGIN_PX = 16


def compute_canvas_size(annotations: list[Annotation]) -> Size:
    """Return a (width, height) that contains every polygon, for annotations whose image is unknown."""
    right, bottom = np.max([(0, 0), *(shape.extent for entry in annotations for shape in entry.shapes)], axis=0)
    return math.ceil(right) + _CANVAS_MARGIN_PX, math.ceil(bottom) + _CANVAS_MARGIN_PX


def draw_structure(annotation: Annotation, structure: str, size: Size) -> np.ndarray | None:
    """Return the bool H×W region of `structure`, or None if no shape has its label.

    Args:
        annotation: The shapes. An unlabelled one, from a contour file, counts as `structure`.
        structure: "disc" or "cup".
        size: The image's width and height.

    Raises:
        ValueError: Several outlines have the label, or only a box or point has, or the outline covers no pixel.
    """
    check_image_size(*size)
    shapes = [shape for shape in annotation.shapes if shape.label is None or _get_structure(shape) == structure]
    if not shapes:
        return None
    draw_functions = [shape.draw for shape in shapes if shape.draw]
    if not draw_functions:
        raise ValueError(f"the {structure} is a box, a line or a point; outline it with a polygon")
    if len(draw_functions) > 1:
        raise ValueError(f"{len(draw_functions)} outlines are labelled as the {structure}; keep one")
    region = draw_functions[0](size)
    if not region.any():
        raise ValueError(f"the outline of the {structure} covers no pixel of the {size[0]}×{size[1]} image")
    return region


def draw_disc_and_cup(annotation: Annotation, size: Size) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the bool H×W disc, and the cup if one is labelled. Otherwise as `draw_structure`."""
    disc = draw_structure(annotation, "disc", size)
    if disc is None:
        labels = ", ".join(sorted({repr(shape.label) for shape in annotation.shapes})) or "none"
        raise ValueError(f"no shape is labelled `disc` (its labels: {labels})")
    labelled_shapes = [shape for shape in annotation.shapes if shape.label is not None]
    cup = draw_structure(Annotation(labelled_shapes), "cup", size)
    for shape in labelled_shapes if cup is None else []:
        # Ignoring a misspelt cup would silently give a disc-only label.
        region = shape.draw(size) if shape.draw and not _get_structure(shape) else None
        if region is not None and np.count_nonzero(region & disc) > 0.9 * np.count_nonzero(region):
            raise ValueError(f"no shape is labelled `cup`, but {shape.label!r} lies in the disc; rename or delete it")
    return disc, cup


def _get_structure(shape: Shape) -> str | None:
    word = re.sub(r"[\W\d_]", "", (shape.label or "").casefold())
    for structure, pattern in _LABEL_PATTERNS.items():
        if re.fullmatch(f"(optic(al)?)?({pattern})(mask|outline|boundary|contour|margin|area|region)?", word):
            return structure
    return None
