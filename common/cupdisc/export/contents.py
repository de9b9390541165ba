"""The files of a self-contained copy of a bundle: everything that it needs to run, and none of its runs or results."""

from __future__ import annotations

import ast
import re
from pathlib import Path

from cupdisc.errors import FileError, InputError
from cupdisc.extras import require_monai_extra
from cupdisc.inference.bundles import (
    LANDMARKS_SUBDIRECTORY,
    LOCALISER_SUBDIRECTORY,
    WEIGHTS_PATH,
    Bundle,
    find_localiser,
)
from cupdisc.inference.runtime import find_current_graph
from cupdisc.inference.settings import LocaliserSettings, SegmenterSettings
from cupdisc.inference.user_code import IMPORT_EXPRESSION_PATTERN, UserCode, find_user_code, parse_module

METADATA_PATH = "configs/metadata.json"
ENTRY_CONFIG_PATHS = ("configs/inference.json", "configs/train.json", "configs/evaluate.json")
_FILE_PATTERNS = ("LICENSE", "configs/*", "docs/**/*", "scripts/**/*.py", WEIGHTS_PATH.as_posix())
# A module that uses one of these may need files that its import statements do not show.
_DYNAMIC_LOADING_NAMES = frozenset({"__file__", "__import__", "import_module", "spec_from_file_location"})


def check_bundle_name(name: str) -> None:
    """Raise `InputError` unless `name` works in a download URL and in MONAI Label."""
    if not re.fullmatch(r"\w[\w.-]*", name, re.ASCII):
        raise InputError(f"{name!r}: a bundle's name is part of URLs, so use only letters, digits, _, - and . in it")
    if task := re.search("classification|deepedit|deepgrow|detection", name, re.IGNORECASE):
        raise InputError(f"{name!r}: MONAI Label would treat this as a {task[0]} model, so give it another name")


def list_bundle_files(bundle: Bundle, localiser: str | Path | None = None) -> dict[str, bytes]:
    """Return the contents of each file of a self-contained copy, by its POSIX path in that copy.

    A segmenter's copy includes its localiser, so that its results stay the same.

    Args:
        bundle: the bundle to copy.
        localiser: a localiser's name or directory; by default the one that `bundle` uses.

    Raises:
        InputError: the bundle is incomplete, its weights do not match its network, or its code cannot be copied.
    """
    if not (bundle.directory / METADATA_PATH).is_file():
        raise FileError(bundle.directory / METADATA_PATH, "no such file, and MONAI needs it")
    files = {
        file.relative_to(bundle.directory).as_posix(): file
        for pattern in _FILE_PATTERNS
        for file in bundle.directory.glob(pattern)
        if file.is_file() and not file.name.startswith(".")
    } | _list_module_files(bundle.directory)
    if find_current_graph(bundle):  # which proves that the weights match, without importing MONAI
        files[bundle.graph_path.relative_to(bundle.directory).as_posix()] = bundle.graph_path
    else:
        require_monai_extra(f"{bundle.directory.name}, which has no ONNX export,")
        from cupdisc.inference.torch_runtime import load_trained_module

        load_trained_module(bundle)  # monai.bundle.load and MONAI Label silently skip mismatched weights
    contents = {path: file.read_bytes() for path, file in files.items()}
    if bundle.kind == "segmenter" and bundle.settings(SegmenterSettings).view == "disc":
        localiser_bundle = Bundle(find_localiser(bundle.directory, localiser))
        localiser_bundle.settings(LocaliserSettings)
        for path, content in list_bundle_files(localiser_bundle).items():
            contents[f"{LOCALISER_SUBDIRECTORY}/{path}"] = content
        if (landmarks_directory := bundle.directory / LANDMARKS_SUBDIRECTORY).is_dir():
            for path, content in list_bundle_files(Bundle(landmarks_directory)).items():
                contents[f"{LANDMARKS_SUBDIRECTORY}/{path}"] = content
    elif localiser:
        raise FileError(bundle.directory, "this bundle uses no localiser")
    return contents


def find_required_code(bundle_directory: Path) -> UserCode:
    """Return the code that a bundle imports, or raise `FileError` if a module of an entry config is missing."""
    code = find_user_code(bundle_directory)
    for name, config_paths in code.missing_modules.items():
        for path in config_paths:
            if path.relative_to(bundle_directory).as_posix() in ENTRY_CONFIG_PATHS:
                raise FileError(
                    path,
                    f"needs the module {name!r}, which cannot be found; add its directory to PYTHONPATH, "
                    f"or copy {name}.py into {bundle_directory}",
                )
    return code


def _list_module_files(bundle_directory: Path) -> dict[str, Path]:
    """Return the user's modules by their paths in the copy, having checked that they will work from there."""
    files = find_required_code(bundle_directory).files
    advice = "so a copy in the bundle may not work; remove that, or install the module as a package"
    for path, file in files.items():
        if file.suffix != ".py":
            raise FileError(file, "a compiled module works on one platform only; install it as a package")
        if path.startswith("scripts/"):  # MONAI's convention: whoever writes code there means it to be copied
            continue
        names = {getattr(node, "id", "") or getattr(node, "attr", "") for node in ast.walk(parse_module(file))}
        if dynamic_names := _DYNAMIC_LOADING_NAMES & names:
            raise FileError(file, f"uses `{min(dynamic_names)}` to load other files, {advice}")

    module_names = {re.split(r"[/.]", path)[0] for path in files} - {"scripts"}
    for config_path in filter(Path.is_file, (bundle_directory / path for path in ENTRY_CONFIG_PATHS)):
        if names := module_names.intersection(IMPORT_EXPRESSION_PATTERN.findall(config_path.read_text("utf-8"))):
            raise FileError(
                config_path,
                f"MONAI evaluates `$import {min(names)}` before the bundle's modules can be imported; "
                "name the class or function with `_target_` instead",
            )
    return files
