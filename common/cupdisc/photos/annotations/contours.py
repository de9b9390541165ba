"""Text files with the x and y of one boundary point on each line, as PAPILA and DRIONS-DB publish them."""

from __future__ import annotations

import re

from cupdisc.photos.annotations.shapes import Annotation, create_polygon_shape

_NUMBER = r"[-+]?(?:\d+(?:[.,]\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
_POINT = re.compile(rf"\s*({_NUMBER})(?:\s*[,;]\s*|\s+)({_NUMBER})\s*")


def is_contour_text(text: str) -> bool:
    """Return whether most of the lines of `text`, and at least three, are points."""
    lines = [line for line in text.splitlines() if line.strip()]
    return sum(bool(_POINT.fullmatch(line)) for line in lines) >= max(3, len(lines) / 2)


def parse_contour_text(text: str) -> Annotation:
    """Return one unlabelled polygon. Lines above the first point are a header, which may give the order y, x."""
    points, is_y_first = [], False
    for line_number, line in enumerate(text.splitlines(), 1):
        if match := _POINT.fullmatch(line):
            points.append([float(value.replace(",", ".")) for value in match.groups()])
        elif not points:
            is_y_first |= bool(re.fullmatch(r"\W*(y\W+x|row\W+col(umn)?)\W*", line.casefold()))
        elif line.strip():
            raise ValueError(f"line {line_number} is {line.strip()!r}, not the x and y of a point")
    shape = create_polygon_shape(None, [[point[::-1] if is_y_first else point for point in points]])
    if shape.draw and max(shape.extent) <= 1:
        raise ValueError("its coordinates are fractions of 1, not pixels")
    return Annotation([shape])
