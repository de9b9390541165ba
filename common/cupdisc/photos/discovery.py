"""Find the photos among the files and directories that a user passes."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from cupdisc import layout
from cupdisc.errors import InputError
from cupdisc.photos.formats import PHOTO_SUFFIXES, describe_unsupported_format, has_photo_signature, read_header

SkipCallback = Callable[[Path, str], None]
_NOT_AN_IMAGE = "not an image"
_SYSTEM_DIRECTORIES = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information")


def _ignore_skip(path: Path, reason: str) -> None:
    pass


def find_photos(inputs: Iterable[str | Path], on_skip: SkipCallback = _ignore_skip) -> Iterator[Path]:
    """Yield the photo files among `inputs` and at any depth under them, each directory in order of name.

    Args:
        inputs: Files and directories. A photo that two of them cover is yielded twice.
        on_skip: Called with each other path and the reason, except for cupdisc's own files in a results directory.

    Raises:
        InputError: If an input does not exist.
    """
    return find_files(inputs, is_photo, on_skip)


def find_files(
    inputs: Iterable[str | Path], file_filter: Callable[[Path], bool], on_skip: SkipCallback = _ignore_skip
) -> Iterator[Path]:
    """Yield the files for which `file_filter` returns True; otherwise as `find_photos`."""

    def visit_path(path: Path, ancestors: tuple[Path, ...]) -> Iterator[Path]:
        if not os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises where permission is denied)
            if not path.name.startswith("._") and file_filter(path):
                yield path
            else:
                on_skip(path, _describe_skipped_file(path))
            return
        resolved_path = path.resolve()
        if ancestors and (path.name.startswith(".") or path.name in _SYSTEM_DIRECTORIES):
            on_skip(path, "a hidden or system directory")
        elif any(ancestor.is_relative_to(resolved_path) for ancestor in ancestors):
            on_skip(path, "a link to one of its parent directories")
        else:
            try:
                names = sorted(os.listdir(path))  # noqa: PTH208 (names take a fraction of the memory of paths)
            except OSError as error:
                on_skip(path, f"the directory cannot be opened ({error.strerror})")
                return
            excluded_names: tuple[str, ...] = layout.RESERVED_NAMES if layout.STATE_DIRECTORY in names else ()
            if "datastore_v2.json" in names:  # MONAI Label has served this directory, and keeps masks in it
                excluded_names = (*excluded_names, "datastore_v2.json", ".lock", "labels")
            for name in names:
                if name not in excluded_names:
                    yield from visit_path(path / name, (*ancestors, resolved_path))

    for path in _iter_existing_paths(inputs):
        yield from visit_path(path, ())


def is_photo(path: Path) -> bool:
    """Return whether a file has a photo's suffix or a photo's signature bytes."""
    if path.suffix.lower() in PHOTO_SUFFIXES:
        return True
    try:
        if path.name.upper() == "DICOMDIR" or not path.is_file():
            return False
        return has_photo_signature(read_header(path))
    except OSError:
        return True  # it may be a photo, so it gets a row with the read error


def describe_skipped_files(inputs: Iterable[str | Path], file_filter: Callable[[Path], bool]) -> str:
    """Return "; NAME is a zip archive…" for up to three skipped files of known formats, to append to an error."""
    descriptions = []

    def add_description(path: Path, reason: str) -> None:
        if reason != _NOT_AN_IMAGE and not os.path.isdir(path):  # noqa: PTH112
            descriptions.append(f"; {path.name} is {reason}")

    for _ in find_files(inputs, file_filter, add_description):
        pass
    return "".join(descriptions[:3])


def _describe_skipped_file(path: Path) -> str:
    try:
        return describe_unsupported_format(read_header(path)) or _NOT_AN_IMAGE
    except OSError:
        return _NOT_AN_IMAGE


def find_common_directory(inputs: Iterable[str | Path]) -> Path:
    """Return the deepest absolute directory that is or contains every input. File names are relative to it."""
    paths = [to_absolute_path(path) for path in _iter_existing_paths(inputs)]
    try:
        return Path(os.path.commonpath([path if path.is_dir() else path.parent for path in paths]))
    except ValueError:
        raise InputError("the inputs are on different drives; run them one drive at a time") from None


def to_absolute_path(path: str | Path) -> Path:
    """Return the normalised absolute path. Links are not resolved, so a linked photo keeps its name."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def _iter_existing_paths(inputs: Iterable[str | Path]) -> Iterator[Path]:
    for input_path in inputs:
        if not input_path or not Path(input_path).exists():
            raise InputError(f"{input_path}: no such file or directory")
        yield Path(input_path)
