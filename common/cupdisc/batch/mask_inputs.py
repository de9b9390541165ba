"""List the masks that `cupdisc measure` is given, join their disc and cup files, and pair them with photos."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from cupdisc.data.error_collector import ErrorCollector
from cupdisc.data.mask_files import group_mask_paths, is_mask_file, list_mask_paths
from cupdisc.data.pairing import pair_photos_with_masks
from cupdisc.errors import FileError
from cupdisc.photos.discovery import find_common_directory, find_files, find_photos, to_absolute_path


class MaskInput(NamedTuple):
    """One row's mask `paths` by role, as `decode_mask_files` takes them, and its `photo_path` if it has one."""

    paths: dict[str, Path]
    photo_path: Path | None = None


def list_mask_inputs(mask_paths: Sequence[str], photo_directory: str | None) -> dict[Path, MaskInput]:
    """Return each row's files, under the absolute path of its disc, or of its only file or entry.

    Args:
        mask_paths: Masks, and directories to search at any depth.
        photo_directory: The photos, which are paired with the masks by name, if there are any.
    """
    mask_files = set(find_files(map(to_absolute_path, mask_paths), is_mask_file))
    photo_paths: set[Path] = set()
    if photo_directory:
        images = set(find_photos([to_absolute_path(photo_directory)]))
        photo_paths = images - mask_files or images  # annotation tools save their files beside the photos
        if not photo_paths or (mask_files and mask_files <= photo_paths):
            raise FileError(photo_directory, "no photos found, other than the masks themselves")
    paths = [path for file in sorted(mask_files - photo_paths) for path in _list_entries(file)]

    paired_inputs = []
    if photo_directory:
        photo_root, mask_root = find_common_directory([photo_directory]), find_common_directory(mask_paths)
        samples = pair_photos_with_masks(
            photo_root, sorted(photo_paths), mask_root, paths, ErrorCollector(), allow_graders=True
        )
        paired_inputs = [
            MaskInput(paths_by_role, sample.photo)
            for sample in samples
            for paths_by_role in filter(None, [sample.masks, *sample.grader_masks.values()])
        ]
    paired_paths = {path for mask_input in paired_inputs for path in mask_input.paths.values()}
    unpaired_groups = group_mask_paths(path for path in paths if path not in paired_paths)
    return {
        mask_input.paths.get("disc") or mask_input.paths.get("mask") or mask_input.paths["cup"]: mask_input
        for mask_input in [*paired_inputs, *map(MaskInput, unpaired_groups.values())]
    }


def _list_entries(file: Path) -> list[Path]:
    try:
        return list_mask_paths(file)
    except FileError:
        return [file]  # its row reports the error
