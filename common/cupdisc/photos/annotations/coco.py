"""COCO's JSON for instance segmentation, with polygons or run-length encoded masks."""

from __future__ import annotations

from typing import Any

from cupdisc.photos.annotations.shapes import (
    Annotation,
    Shape,
    Size,
    create_bitmap_shape,
    create_polygon_shape,
    decode_run_lengths,
)


def parse_coco(document: dict[str, Any]) -> list[Annotation]:
    """Return an annotation for each image of a parsed COCO file."""
    labels = {str(category["id"]): str(category["name"]) for category in document["categories"]}
    images = document["images"]
    annotations = {
        str(image["id"]): Annotation([], str(image["file_name"]), _get_image_size(image)) for image in images
    }
    if len(annotations) < len(images):
        raise ValueError("two images have the same id")
    for instance in document["annotations"]:
        image_id, category_id = str(instance["image_id"]), str(instance["category_id"])
        if image_id not in annotations or category_id not in labels:
            raise ValueError(f"an annotation has image_id {image_id} and category_id {category_id}, not both listed")
        annotation = annotations[image_id]
        annotation.shapes.append(_parse_shape(labels[category_id], instance.get("segmentation"), annotation.image_size))
    return list(annotations.values())


def _get_image_size(image: dict[str, Any]) -> Size | None:
    return (int(image["width"]), int(image["height"])) if image.get("width") and image.get("height") else None


def _parse_shape(label: str, segmentation: Any, image_size: Size | None) -> Shape:
    if not isinstance(segmentation, dict):
        polygons = segmentation or []
        return create_polygon_shape(label, [polygons] if polygons and not isinstance(polygons[0], list) else polygons)
    height, width = segmentation["size"]
    if image_size != (width, height):
        raise ValueError(f"a mask of {label} is {width}×{height}, which is not the size of its image")
    counts = segmentation["counts"]
    run_lengths = _decompress_counts(counts) if isinstance(counts, str) else counts
    return create_bitmap_shape(label, lambda: decode_run_lengths(run_lengths, (width, height)).T)  # column-major


def _decompress_counts(text: str) -> list[int]:
    """Decode signed integers of 5 bits per character. From the fourth on, each adds to the count two before it."""
    counts: list[int] = []
    value = bit_count = 0
    for code in (ord(character) - ord("0") for character in text):
        value |= (code & 0x1F) << bit_count
        bit_count += 5
        if not code & 0x20:  # the continuation bit
            if code & 0x10:
                value -= 1 << bit_count
            counts.append(value + (counts[-2] if len(counts) > 2 else 0))
            value = bit_count = 0
    return counts
