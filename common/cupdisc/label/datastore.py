"""Which photos of a directory MONAI Label's datastore lists, and why it skips the others."""

from __future__ import annotations

import os
from collections import defaultdict
from fnmatch import fnmatch
from pathlib import Path

from cupdisc.errors import InputError
from cupdisc.photos.discovery import find_photos

APP_NAME = "monaibundle"
# The formats that Label's viewers open. By default it would list only .jpg, .png and .tif, in lower case.
_PHOTO_SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp")
FILE_PATTERNS = [
    *(f"*{convert_case(suffix)}" for suffix in _PHOTO_SUFFIXES for convert_case in (str.lower, str.upper)),
    "*.nii",
    "*.nii.gz",
]
"""The file name patterns of both photos and labels."""


def find_skipped_photos(directory: Path, workspace: Path) -> dict[Path, str]:
    """Return each photo that will not be served, with the reason.

    Args:
        directory: the directory of photos to serve.
        workspace: the workspace, whose images are ignored if it is inside `directory`.

    Raises:
        InputError: there is no photo to serve, or two photos would share one label.
    """
    if not directory.is_dir():
        raise InputError(f"{directory}: no such directory")
    skipped, names_by_id = {}, defaultdict(list)
    for photo in find_photos([directory]):
        if photo.is_relative_to(directory / "labels") or photo.is_relative_to(workspace / APP_NAME):
            continue
        if photo.parent != directory:
            skipped[photo] = "it is in a subdirectory"
        elif not any(fnmatch(photo.name, pattern) for pattern in FILE_PATTERNS):
            skipped[photo] = f"its name does not end in {', '.join(_PHOTO_SUFFIXES)}"
        elif photo.suffix in photo.stem:
            skipped[photo] = f"its name contains {photo.suffix} twice"  # Label removes both, and then finds no file
        else:
            names_by_id[os.path.normcase(photo.stem)].append(photo.name)
    if collisions := [" and ".join(names) for names in names_by_id.values() if len(names) > 1]:
        raise InputError(
            f"{directory}: MONAI Label would skip one of {'; '.join(collisions)}, and could give it the other's label; "
            "rename one"
        )
    if not names_by_id:
        example = next((f"; it would skip {photo}, as {reason}" for photo, reason in skipped.items()), "")
        raise InputError(f"{directory}: contains no photo that MONAI Label can serve{example}")
    return skipped
