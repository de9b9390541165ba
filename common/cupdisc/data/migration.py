"""Reading a dataset of format version 1, whose masks of DICOM photos lie on the stored pixels."""

from __future__ import annotations

from pathlib import Path
from typing import Any

_IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff")


def migrate_dicom_labels(item: dict[str, Any], directory: Path) -> dict[str, Any]:
    """Return `item`, with converted copies of its masks if its DICOM header rotates, mirrors or stretches the photo.

    Args:
        item: with paths as stored.
        directory: the dataset. Each copy is written beside its mask, as NAME.displayed.png.
    """
    photo_path = directory / item["image"]
    if photo_path.suffix.lower() in _IMAGE_SUFFIXES or not photo_path.is_file():
        return item
    from cupdisc.data.orientation import read_nontrivial_geometry
    from cupdisc.photos.masks import read_mask, write_mask

    if (geometry := read_nontrivial_geometry(photo_path)) is None:
        return item

    def convert_mask(stored_path: str) -> str:
        converted_path = Path(stored_path).with_suffix(".displayed.png").as_posix()
        source, target = directory / stored_path, directory / converted_path
        if not target.is_file() or target.stat().st_mtime_ns < source.stat().st_mtime_ns:
            write_mask(target, geometry.to_display_grid(read_mask(source)))
        return converted_path

    item = item | {"label": convert_mask(item["label"])}
    if "grader_labels" in item:
        item["grader_labels"] = {grader: convert_mask(path) for grader, path in item["grader_labels"].items()}
    return item
