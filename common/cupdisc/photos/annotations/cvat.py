"""CVAT's XML export, "CVAT for images 1.1"."""

from __future__ import annotations

from xml.etree.ElementTree import Element

from cupdisc.photos.annotations.shapes import (
    Annotation,
    Shape,
    create_bitmap_shape,
    create_ellipse_shape,
    create_polygon_shape,
    decode_run_lengths,
)


def parse_cvat(root: Element) -> list[Annotation]:
    """Return an annotation for each `image` element under `root`."""
    if root.find("track") is not None:
        raise ValueError('it has video tracks; export the task as "CVAT for images"')
    return [
        Annotation(
            [_parse_shape(element) for element in image if element.tag != "tag"],
            image.attrib["name"],
            (int(image.attrib["width"]), int(image.attrib["height"])),
        )
        for image in root.iter("image")
    ]


def _parse_shape(element: Element) -> Shape:
    attributes = element.attrib
    label = attributes["label"]
    match element.tag:
        case "polygon" | "polyline":
            points = [[float(value) for value in point.split(",")] for point in attributes["points"].split(";")]
            return create_polygon_shape(label, [points])
        case "ellipse":
            x, y, x_radius, y_radius = (float(attributes[name]) for name in ("cx", "cy", "rx", "ry"))
            return create_ellipse_shape(label, (x, y), (x_radius, y_radius), float(attributes.get("rotation", 0)))
        case "mask":
            left, top, width, height = (int(float(attributes[name])) for name in ("left", "top", "width", "height"))
            counts = [int(count) for count in attributes["rle"].split(",")]
            return create_bitmap_shape(label, lambda: decode_run_lengths(counts, (height, width)), left, top)
    return Shape(label)
