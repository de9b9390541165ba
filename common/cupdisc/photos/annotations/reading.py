"""Detecting and reading an annotation file of any supported format."""

from __future__ import annotations

import json
import re
from functools import lru_cache
from pathlib import Path
from xml.etree import ElementTree

from cupdisc.errors import UnreadableFileError
from cupdisc.photos.annotations.coco import parse_coco
from cupdisc.photos.annotations.contours import is_contour_text, parse_contour_text
from cupdisc.photos.annotations.cvat import parse_cvat
from cupdisc.photos.annotations.labelme import parse_labelme
from cupdisc.photos.annotations.shapes import Annotation

ANNOTATION_SUFFIXES = (".json", ".xml", ".txt")
MAX_ANNOTATION_BYTES = 256 << 20
_HEADER_BYTES = 4096


def is_annotation_file(path: Path) -> bool:
    """Return whether `path` looks like LabelMe or COCO JSON, CVAT XML or a contour, even if it is damaged."""
    suffix = path.suffix.lower()
    try:
        if suffix not in ANNOTATION_SUFFIXES or not path.is_file():
            return False
        with path.open("rb") as file:
            content = file.read(_HEADER_BYTES)
            if suffix == ".txt":
                return is_contour_text(content.decode("utf-8-sig", errors="replace"))
            if suffix == ".xml":
                return b"<annotations>" in content
            if path.stat().st_size <= MAX_ANNOTATION_BYTES:  # keys come in any order
                content += file.read()
    except OSError:
        return False
    return bool(re.search(rb'"(shapes|annotations)"\s*:\s*\[|"(imagePath|file_name)"\s*:', content)) and any(
        key in content for key in (b'"shapes"', b'"imagePath"', b'"images"')
    )


def read_annotations(path: Path) -> dict[str, Annotation]:
    """Return a file's annotations by image name, as a relative POSIX path; "" in a format for a single image.

    The result is cached, since a COCO or CVAT file is read for each of its images. Do not modify it.

    Raises:
        UnreadableFileError: The file is missing, malformed or too large.
    """
    try:
        status = path.stat()
        if status.st_size > MAX_ANNOTATION_BYTES:
            raise ValueError(f"it is larger than the limit of {MAX_ANNOTATION_BYTES >> 20} MB")
        return _parse_file(path, (status.st_mtime_ns, status.st_ctime_ns, status.st_size))
    except KeyError as error:
        raise UnreadableFileError(path, f"cannot be read as annotations: the key {error} is missing") from error
    except (OSError, ValueError, TypeError, LookupError, AttributeError, ElementTree.ParseError) as error:
        raise UnreadableFileError(path, f"cannot be read as annotations: {error}") from error


@lru_cache(maxsize=32)
def _parse_file(path: Path, cache_key: tuple[int, ...]) -> dict[str, Annotation]:
    match path.suffix.lower():
        case ".txt":
            return {"": parse_contour_text(path.read_text("utf-8-sig", errors="replace"))}
        case ".xml":
            annotations = parse_cvat(ElementTree.parse(path).getroot())
        case _:
            document = json.loads(path.read_bytes())
            if "shapes" in document or "imagePath" in document:
                return {"": parse_labelme(document)}
            annotations = parse_coco(document)
    by_name: dict[str, Annotation] = {}
    for annotation in annotations:
        parts = re.split(r"[/\\]", annotation.image_name)
        name = "/".join(part for part in parts if part not in ("", ".", "..") and not part.endswith(":"))
        if annotation.shapes and (not name or by_name.setdefault(name, annotation) is not annotation):
            raise ValueError(f"the image name {annotation.image_name!r} is empty or occurs twice")
    return by_name
