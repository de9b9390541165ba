"""Pairing photos with their masks by name, at any depth under a directory."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from cupdisc.data.columns import normalize_name
from cupdisc.data.error_collector import ErrorCollector
from cupdisc.data.mask_files import is_source_mask_path
from cupdisc.data.mask_names import get_normalized_stem, is_descriptive_name, list_descriptive_words, parse_mask_name
from cupdisc.errors import FileError, UnpairedFileError
from cupdisc.photos.discovery import to_absolute_path


@dataclass
class Sample:
    """A photo, its mask files by role ("mask", or "disc" and "cup"), and its `metadata`.

    `name` is unique in its source: the file's stem, prefixed by its descriptive directories.
    In a set with several graders, `grader_masks` holds each grader's files by role, and `masks` is empty.
    `table_columns` are those of the table rows that name the photo, and `has_patient_id` is false where the
    `patient` of `metadata` is merely the photo's name.
    """

    name: str
    photo: Path
    directories: tuple[str, ...]
    masks: dict[str, Path] = field(default_factory=dict)
    metadata: dict[str, Any] = field(default_factory=dict)
    is_stereo: bool = False
    grader_masks: dict[str, dict[str, Path]] = field(default_factory=dict)
    table_columns: set[str] = field(default_factory=set)
    has_patient_id: bool = False


class _MaskFile(NamedTuple):
    path: Path
    role: str
    grader: str


def infer_dataset_name(directory: Path) -> str:
    """Return the last descriptive component of the absolute path of `directory`."""
    return next(filter(is_descriptive_name, reversed(to_absolute_path(directory).parts)))


def pair_photos_with_masks(
    source: Path,
    photos: Iterable[Path],
    mask_root: Path,
    masks: Iterable[Path],
    errors: ErrorCollector,
    allow_graders: bool = False,
) -> list[Sample]:
    """Return a sample for each photo that has a mask.

    Args:
        source: the directory that contains `photos`.
        photos: the photo files.
        mask_root: the directory that contains `masks`.
        masks: the mask files, and the entry paths of COCO and CVAT files.
        errors: receives an `UnpairedFileError` for each unpaired file, and a `FileError` for each ambiguous one.
        allow_graders: one photo's masks in different directories, or with suffixes such as `_exp1`, are by
            different graders.
    """
    samples = _create_samples(source, photos)
    by_stem = defaultdict(list)
    for sample in samples:
        for key in {get_normalized_stem(sample.photo), normalize_name(sample.photo.name)}:
            by_stem[key].append(sample)
    mask_files: dict[str, list[_MaskFile]] = defaultdict(list)
    for mask in masks:
        directories = mask.relative_to(mask_root).parent.parts
        name = parse_mask_name(mask, directories, by_stem)
        candidates = by_stem.get(name.stem, [])
        if not candidates and name.stem != get_normalized_stem(mask):
            candidates = by_stem.get(re.sub(r"-\d$", "", name.stem), [])
        candidates = _select_maxima(
            candidates,
            lambda sample, directories=directories: _compute_path_similarity(sample.directories, directories),
        )
        if len(candidates) == 1:
            grader = name.grader or _get_grader_name(directories, candidates[0].directories)
            mask_files[candidates[0].name].append(_MaskFile(mask, name.role, grader if allow_graders else ""))
        elif candidates:
            errors.append(FileError(mask, f"could belong to {candidates[0].photo} or to {candidates[1].photo}"))
        else:
            errors.append(UnpairedFileError(mask, "has no photo"))
    mask_files = {name: _drop_superseded_files(files) for name, files in mask_files.items()}
    graders = _find_graders(mask_files.values())
    for sample in samples:
        files = mask_files.get(sample.name, [])
        if files and all(file.grader in graders for file in files):
            sample.grader_masks = {
                grader: _select_masks(sample.photo, [file for file in files if file.grader == grader], errors)
                for grader in sorted({file.grader for file in files})
            }
        else:
            sample.masks = _select_masks(sample.photo, files, errors)
    return [sample for sample in samples if all((sample.grader_masks or {"": sample.masks}).values())]


def _get_grader_name(mask_directories: tuple[str, ...], photo_directories: tuple[str, ...]) -> str:
    """Return the words of the directories that only the mask has, without role words such as "masks" or "disc"."""
    shared_names = set(map(normalize_name, photo_directories))
    names = [name for name in mask_directories if normalize_name(name) not in shared_names]
    return "_".join(list_descriptive_words(names))


def _drop_superseded_files(files: list[_MaskFile]) -> list[_MaskFile]:
    """Return one photo's `files` without the outlines and MATLAB files from which its mask images were exported."""
    originals = [file for file in files if is_source_mask_path(file.path)]
    image_graders = {file.grader for file in files if file not in originals}
    if len(originals) == len(files):
        return files
    return [file for file in files if file not in originals or file.grader not in {"", *image_graders}]


def _find_graders(files_by_photo: Iterable[list[_MaskFile]]) -> set[str]:
    """Return the candidate grader names that share a photo's disc with another; the rest are ordinary directories."""
    graders: set[str] = set()
    for files in files_by_photo:
        names = {file.grader for file in files if file.grader and file.role != "cup"}
        if len(names) > 1:
            graders |= names
    return graders


def _select_masks(photo: Path, files: list[_MaskFile], errors: ErrorCollector) -> dict[str, Path]:
    """Return one grader's mask path for each role, or {} if there is no disc mask."""
    masks = {}
    for role in ("mask", "disc", "cup"):
        paths = [file.path for file in files if file.role == role]
        paths = _select_maxima(paths, lambda path: get_normalized_stem(path).endswith("avg"))
        if len(paths) > 1:
            errors.append(FileError(photo, f"has several masks, {paths[0]} and {paths[1]}"))
        if paths:
            masks[role] = paths[0]
    if masks.keys() == {"mask", "cup"}:
        masks["disc"] = masks.pop("mask")
    if not masks.keys() - {"cup"}:
        errors.append(UnpairedFileError(photo, f"has no {'disc ' * len(masks)}mask"))
        return {}
    if {"mask", "disc"} <= masks.keys():
        errors.append(FileError(photo, f"has several masks, {masks['mask']} and {masks['disc']}"))
    return masks


def _create_samples(source: Path, photos: Iterable[Path]) -> list[Sample]:
    samples = []
    for photo in photos:
        directories = photo.relative_to(source).parent.parts
        samples.append(Sample("/".join([*filter(is_descriptive_name, directories), photo.stem]), photo, directories))
    counts = Counter(normalize_name(sample.name) for sample in samples)
    for sample in samples:
        if counts[normalize_name(sample.name)] > 1:
            sample.name = sample.photo.relative_to(source).as_posix()
    return samples


def _compute_path_similarity(directories: tuple[str, ...], other_directories: tuple[str, ...]) -> int:
    """Return minus the number of words in which two paths differ, ignoring role words."""
    return -len(set(list_descriptive_words(directories)) ^ set(list_descriptive_words(other_directories)))


def _select_maxima(choices: list[Any], score: Callable[..., float]) -> list[Any]:
    max_score = max(map(score, choices), default=0)
    return [choice for choice in choices if score(choice) == max_score]
