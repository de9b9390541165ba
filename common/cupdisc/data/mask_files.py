"""Finding and decoding masks of every kind: images, NIfTI and MATLAB files, and annotation tools' outlines.

A COCO or CVAT file annotates many images. Each has an entry path, `FILE/IMAGE_NAME`, like a member of a zip.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from cupdisc.data.encodings import AUTO_ENCODING, DecodedMask, decode_binary_mask, decode_mask, merge_disc_and_cup
from cupdisc.data.mask_names import list_descriptive_words, parse_mask_name
from cupdisc.errors import FileError, UnreadableFileError
from cupdisc.photos.annotations.reading import ANNOTATION_SUFFIXES, is_annotation_file, read_annotations
from cupdisc.photos.annotations.shapes import Annotation, Size
from cupdisc.photos.annotations.structures import compute_canvas_size, draw_disc_and_cup, draw_structure
from cupdisc.photos.discovery import is_photo
from cupdisc.photos.formats import is_nifti_path
from cupdisc.photos.masks import CUP, RIM
from cupdisc.photos.matlab import is_matlab_path


def is_mask_file(path: Path) -> bool:
    """Return whether `path` is an image, a NIfTI or MATLAB file, or an annotation file."""
    return is_nifti_path(path) or is_matlab_path(path) or is_annotation_file(path) or is_photo(path)


def list_mask_paths(file: Path) -> list[Path]:
    """Return `[file]`, or for a COCO or CVAT file the entry path of each annotated image."""
    return [file / name for name in read_annotations(file)] if is_annotation_path(file) else [file]


def get_mask_file(path: Path) -> Path:
    """Return the file that contains the entry `path`, or else `path` itself."""
    return next(
        (parent for parent in path.parents if parent.suffix.lower() in ANNOTATION_SUFFIXES and parent.is_file()), path
    )


def is_annotation_path(path: Path) -> bool:
    """Return whether a mask's `path` is an annotation file or an entry of one, and so has shapes instead of pixels."""
    return get_mask_file(path).suffix.lower() in ANNOTATION_SUFFIXES


def is_source_mask_path(path: Path) -> bool:
    """Return whether a mask's `path` is an annotation or a MATLAB file, from which mask images may be exported."""
    return is_annotation_path(path) or is_matlab_path(path)


def group_mask_paths(paths: Iterable[Path]) -> dict[Path, dict[str, Path]]:
    """Join separate disc and cup files by their names alone.

    Returns:
        The paths of each mask by role, as `decode_mask_files` takes them, under its disc's or its only path.
    """
    candidates: dict[tuple[str, ...], dict[str, list[Path]]] = defaultdict(lambda: defaultdict(list))
    for path in paths:
        name = parse_mask_name(path, path.parent.parts[-2:])
        candidates[name.stem, name.grader, *list_descriptive_words(path.parent.parts)][name.role].append(path)
    groups = {}
    for by_role in candidates.values():
        disc_role = "disc" if "disc" in by_role else "mask"
        if len(by_role[disc_role]) == len(by_role["cup"]) == 1:
            (disc_path,), (cup_path,) = by_role.pop(disc_role), by_role.pop("cup")
            groups[disc_path] = {"disc": disc_path, "cup": cup_path}
        groups |= {path: {role: path} for role, role_paths in by_role.items() for path in role_paths}
    return dict(sorted(groups.items()))


def decode_mask_files(
    paths: Mapping[str, Path], encoding: str = AUTO_ENCODING, size: Size | None = None
) -> DecodedMask:
    """Return the mask that one grader's files describe.

    Args:
        paths: files or entry paths by role: "mask", or "disc" with or without "cup".
        encoding: of pixel masks, as `decode_mask` takes it.
        size: the photo's width and height, for annotations that declare none. By default the mask just contains them.

    Raises:
        FileError: a file is unreadable or ambiguous, the disc is missing, or the cup does not lie in it.
    """
    if paths.keys() == {"cup"}:
        raise FileError(paths["cup"], "is a cup without a disc")
    disc_path = paths.get("disc") or paths["mask"]
    if "cup" in paths:
        disc, cup = decode_disc_and_cup_files(disc_path, paths["cup"], encoding, size)
        return merge_regions(disc, cup, disc_path, paths["cup"])
    if not is_annotation_path(disc_path):
        return decode_mask(disc_path, encoding)
    annotation = _read_annotation(disc_path)
    with _report_file(disc_path):
        disc, drawn_cup = draw_disc_and_cup(annotation, _select_size([annotation], size))
    if drawn_cup is None:
        return DecodedMask(disc.astype(np.uint8), f"0,{RIM}")
    return merge_regions(disc, drawn_cup, disc_path, disc_path)


def decode_disc_and_cup_files(
    disc_path: Path, cup_path: Path, encoding: str, size: Size | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the bool H×W disc and cup of separate files, unvalidated. The arguments are as `decode_mask_files`."""
    annotations = {path: _read_annotation(path) for path in (disc_path, cup_path) if is_annotation_path(path)}

    def decode_region(path: Path, structure: str) -> np.ndarray:
        if path not in annotations:
            return decode_binary_mask(path, encoding)
        with _report_file(path):
            region = draw_structure(annotations[path], structure, _select_size(list(annotations.values()), size))
            if region is None:
                raise ValueError(f"no shape is labelled `{structure}`")
            return region

    return decode_region(disc_path, "disc"), decode_region(cup_path, "cup")


def merge_regions(disc: np.ndarray, cup: np.ndarray, disc_path: Path, cup_path: Path) -> DecodedMask:
    """Return the mask of the bool H×W `disc` and `cup`, or raise a `FileError` that names their files."""
    if not disc.any():
        raise FileError(disc_path, "is empty")
    with _report_file(disc_path, "" if cup_path == disc_path else f" (the cup is {cup_path})"):
        return DecodedMask(merge_disc_and_cup(disc, cup), f"0,{RIM},{CUP}")


def _read_annotation(path: Path) -> Annotation:
    file = get_mask_file(path)
    annotation = read_annotations(file).get("" if file == path else path.relative_to(file).as_posix())
    if annotation is None:
        raise FileError(path, "names no annotated image")
    return annotation


def _select_size(annotations: list[Annotation], photo_size: Size | None) -> Size:
    declared_size = next((entry.image_size for entry in annotations if entry.image_size), None)
    return declared_size or photo_size or compute_canvas_size(annotations)


@contextmanager
def _report_file(path: Path, suffix: str = "") -> Iterator[None]:
    """Raise the block's `ValueError` or `OSError` as an error of the file `path`, with `suffix` after its reason."""
    try:
        yield
    except (ValueError, OSError) as error:
        raise UnreadableFileError(path, f"{error}{suffix}") from error
