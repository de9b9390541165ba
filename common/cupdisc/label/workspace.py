"""The copies of the bundles that MONAI Label serves, and overwrites when it trains."""

from __future__ import annotations

import itertools
import json
import logging
import shutil
from collections.abc import Sequence
from pathlib import Path

from cupdisc.conventions import CONSENSUS
from cupdisc.errors import FileError, InputError
from cupdisc.export.contents import check_bundle_name, find_required_code, list_bundle_files
from cupdisc.inference.bundles import (
    DEFAULT_SEGMENTER,
    LOCALISER_SUBDIRECTORY,
    Bundle,
    list_shipped_bundles,
)
from cupdisc.inference.pipeline import Pipeline
from cupdisc.inference.user_code import find_user_code
from cupdisc.results.model_identity import ModelIdentity, is_same_model, is_shipped_update

logger = logging.getLogger(__name__)

FORMAT_VERSION = 2
"""Of origin.json. Version 1 stored each model as [fingerprint, settings], and version 2 stores its whole identity."""
ORIGIN_FILENAME = "origin.json"
REPLACED_DIRECTORY = "replaced"


def copy_bundles(models: Sequence[str] | None, model_directory: Path) -> list[str]:
    """Create or update the served copy of each segmenter, and return their names.

    A copy that has been trained or edited is left as it is. Any other copy follows its source, and the outdated one
    moves to replaced/ beside `model_directory`.

    Args:
        models: segmenters' names or directories; by default all shipped segmenters.
        model_directory: the directory from which MONAI Label loads bundles.

    Raises:
        InputError: a model cannot be served, or its name belongs to a trained copy of a different model.
    """
    sources = [Bundle(model) for model in models or _list_shipped_segmenters()]
    names = [source.directory.name for source in sources]
    if duplicates := {name for name in names if names.count(name) > 1}:
        raise InputError(f"two models are named {min(duplicates)}; rename the directory of one")
    for source, name in zip(sources, names, strict=True):
        if source.directory != model_directory / name:
            _update_copy(source, model_directory / name)
    _check_served_code([model_directory / name for name in names])
    return names


def _list_shipped_segmenters() -> list[str]:
    names = [name for name in list_shipped_bundles() if Bundle(name).kind == "segmenter"]
    return sorted(names, key=lambda name: name != DEFAULT_SEGMENTER)  # Slicer selects the first


def _update_copy(source: Bundle, target: Path) -> None:
    source_models = _get_identities(source.directory)
    if target.exists():
        origin = _read_origin(target)
        if origin is None or (target / "runs").exists() or not _has_same_outputs(origin, _get_identities(target)):
            _keep_modified_copy(source, source_models, target, origin)
            return
        if _has_same_outputs(origin, source_models) and _has_same_code(source.directory, target):
            return
    check_bundle_name(target.name)
    record = json.dumps({"format_version": FORMAT_VERSION, "models": source_models}).encode()
    partial = target.with_name(f".partial-{target.name}")
    shutil.rmtree(partial, ignore_errors=True)
    for path, content in (list_bundle_files(source) | {ORIGIN_FILENAME: record}).items():
        (partial / path).parent.mkdir(parents=True, exist_ok=True)
        (partial / path).write_bytes(content)
    if target.exists():
        backup = _move_to_backup(target)
        logger.info("%s: the model has changed, so its untrained copy is replaced; that is now %s", target.name, backup)
    partial.rename(target)


def _keep_modified_copy(
    source: Bundle, source_models: list[ModelIdentity], target: Path, origin: list[ModelIdentity] | None
) -> None:
    """Report that `target` is served as it is, provided that it descends from `source` or an earlier release of it."""
    if origin is not None and _has_same_outputs(origin, source_models):
        logger.info("%s: serving the copy that has been trained or changed in %s", target.name, target)
    elif (
        origin is not None
        and len(origin) == len(source_models)
        and all(is_same_model(*pair) or is_shipped_update(*pair) for pair in zip(origin, source_models, strict=True))
    ):
        logger.info(
            "%s: serving the copy that has been trained or changed in %s. It is based on the models of an earlier "
            "release, and can be trained further. To start from the new weights, move that directory elsewhere and "
            "start again; your submitted labels stay, and Train learns from them.",
            target.name,
            target,
        )
    else:
        raise FileError(
            target,
            f"is not a copy of the current {source.directory}, and may hold training; "
            "give that copy as --model to continue with it, or give another --workspace",
        )


def _get_identities(bundle_directory: Path) -> list[ModelIdentity]:
    """Return the identity of a segmenter, followed by that of its localiser if it uses one."""
    return [model for model in Pipeline(bundle_directory, device="cpu").identity.values() if model]


def _read_origin(copy_directory: Path) -> list[ModelIdentity] | None:
    """Return the identities that the source had when it was copied, or None if there is no record."""
    path = copy_directory / ORIGIN_FILENAME
    if not path.exists():
        return None
    try:
        record = json.loads(path.read_bytes())
        version, models = record["format_version"], record["models"]
        if version == 1:
            return [{"fingerprint": fingerprint, "settings": settings} for fingerprint, settings in models]
    except (ValueError, KeyError, TypeError) as error:
        raise FileError(path, "is damaged; give its directory as --model, or give another --workspace") from error
    if version != FORMAT_VERSION:
        raise FileError(path, f"has format version {version}, which needs a newer cupdisc")
    return models


def _has_same_outputs(recorded: list[ModelIdentity], current: list[ModelIdentity]) -> bool:
    return len(recorded) == len(current) and all(
        is_same_model(old, new)
        and old["settings"].get("convention", CONSENSUS) == new["settings"].get("convention", CONSENSUS)
        for old, new in zip(recorded, current, strict=True)
    )


def _has_same_code(source_directory: Path, copy_directory: Path) -> bool:
    return all(
        (copy_directory / path).is_file() and (copy_directory / path).read_bytes() == file.read_bytes()
        for path, file in find_user_code(source_directory).files.items()
    )


def _move_to_backup(copy_directory: Path) -> Path:
    """Move an outdated copy out of the served directory. It may hold edits that no identity shows."""
    parent = copy_directory.parent.with_name(REPLACED_DIRECTORY)
    parent.mkdir(exist_ok=True)
    candidates = (parent / f"{copy_directory.name}-{number}" for number in itertools.count(1))
    return copy_directory.rename(next(path for path in candidates if not path.exists()))


def _check_served_code(copy_directories: Sequence[Path]) -> None:
    """Check that every module can be imported, and that none would shadow another in Label's single process."""
    files_by_path: dict[str, Path] = {}
    for directory in (*copy_directories, *(directory / LOCALISER_SUBDIRECTORY for directory in copy_directories)):
        for path, file in find_required_code(directory).files.items():
            first_file = files_by_path.setdefault(path, file)
            # Label imports `scripts` again for each bundle.
            if not path.startswith("scripts/") and first_file.read_bytes() != file.read_bytes():
                raise FileError(
                    file, f"differs from {first_file}, and one server can import only one; serve them separately"
                )
