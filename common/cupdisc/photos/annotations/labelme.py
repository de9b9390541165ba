"""LabelMe's JSON, which describes one image."""

from __future__ import annotations

import base64
import io
import math
from typing import Any

import numpy as np
from PIL import Image

from cupdisc.photos.annotations.shapes import (
    Annotation,
    Shape,
    create_bitmap_shape,
    create_ellipse_shape,
    create_polygon_shape,
)


def parse_labelme(document: dict[str, Any]) -> Annotation:
    """Return the annotation of a parsed LabelMe file. Early versions store no image size."""
    width, height = document.get("imageWidth"), document.get("imageHeight")
    size = (int(width), int(height)) if width and height else None
    return Annotation([_parse_shape(shape) for shape in document["shapes"]], image_size=size)


def _parse_shape(shape: dict[str, Any]) -> Shape:
    label, points = str(shape["label"]), shape["points"]
    match shape.get("shape_type") or "polygon":
        case "polygon" | "linestrip":
            return create_polygon_shape(label, [points])
        case "circle":
            centre, boundary_point = points
            return create_ellipse_shape(label, centre, [math.dist(centre, boundary_point)] * 2)
        case "mask":
            encoded_png = shape["mask"]
            return create_bitmap_shape(label, lambda: _decode_png(encoded_png), int(points[0][0]), int(points[0][1]))
    return Shape(label)


def _decode_png(encoded_png: str) -> np.ndarray:
    with Image.open(io.BytesIO(base64.b64decode(encoded_png))) as image:
        return np.asarray(image.convert("L")) > 0
