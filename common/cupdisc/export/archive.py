"""A bundle as the zip that `python -m monai.bundle download` installs."""

from __future__ import annotations

import hashlib
import io
import json
import logging
import re
import zipfile
from importlib import metadata as package_metadata
from pathlib import Path
from typing import Any

import cupdisc
from cupdisc.errors import FileError, InputError
from cupdisc.export.contents import ENTRY_CONFIG_PATHS, METADATA_PATH, check_bundle_name, list_bundle_files
from cupdisc.files import write_atomically
from cupdisc.inference.bundles import Bundle
from cupdisc.inference.user_code import find_user_code

logger = logging.getLogger(__name__)


def pack_bundle(
    source: str | Path,
    output_directory: Path,
    name: str | None = None,
    version: str | None = None,
    localiser: str | Path | None = None,
) -> list[Path]:
    """Write NAME_vVERSION.zip, as the model zoo names it, and the same bytes as NAME.zip, each with its checksum.

    Args:
        source: a shipped bundle's name, or a bundle's directory.
        output_directory: the directory to write to.
        name: the bundle's name once it is installed; by default its directory's.
        version: three numbers, such as "1.0.0"; by default the version in its metadata.
        localiser: the localiser to include with a segmenter; by default the one that it uses now.

    Returns:
        The paths of the two zips.

    Raises:
        InputError: the bundle would not work elsewhere, or `output_directory` holds this version with other contents.
    """
    bundle = Bundle(source)
    name = name or bundle.directory.name
    check_bundle_name(name)
    contents = list_bundle_files(bundle, localiser)
    metadata = _update_metadata(bundle, version)
    configs = {path: _add_version_check(_read_json(bundle, path)) for path in ENTRY_CONFIG_PATHS if path in contents}
    for path, config in (configs | {METADATA_PATH: metadata}).items():
        contents[path] = (json.dumps(config, indent=2) + "\n").encode()
    archive = _build_zip(name, contents)

    zip_paths = [output_directory / f"{name}_v{metadata['version']}.zip", output_directory / f"{name}.zip"]
    if zip_paths[0].exists() and zip_paths[0].read_bytes() != archive:
        raise FileError(zip_paths[0], "exists with different contents; give a new --version, or delete it")
    for zip_path in zip_paths:
        checksum = f"{hashlib.sha256(archive).hexdigest()}  {zip_path.name}\n".encode()
        for target, content in ((zip_path, archive), (zip_path.with_suffix(".zip.sha256"), checksum)):
            with write_atomically(target) as partial:
                partial.write_bytes(content)
    if module_paths := sorted(path for path in contents if path.endswith(".py")):
        logger.info("Included your code: %s", ", ".join(module_paths))
    return zip_paths


def _read_json(bundle: Bundle, path: str) -> dict[str, Any]:
    try:
        return json.loads((bundle.directory / path).read_bytes())
    except ValueError as error:
        raise FileError(bundle.directory / path, f"not valid JSON ({error})") from error


def _update_metadata(bundle: Bundle, version: str | None) -> dict[str, Any]:
    """Return the bundle's metadata with `version`, its changelog entry and the packages that the bundle needs."""
    metadata = _read_json(bundle, METADATA_PATH)
    version = version or str(metadata.get("version"))
    if not re.fullmatch(r"\d+\.\d+\.\d+", version):
        raise InputError(f"a bundle's version is three numbers, such as 1.0.0, not {version!r}; give --version")
    packages = metadata.get("required_packages_version", {}) | _get_imported_package_versions(bundle)
    return metadata | {
        "version": version,
        "changelog": {version: f"Packed with cupdisc {cupdisc.__version__}"} | metadata.get("changelog", {}),
        "required_packages_version": packages | {"cupdisc": cupdisc.__version__},
    }


def _get_imported_package_versions(bundle: Bundle) -> dict[str, str]:
    """Return the version of each installed package that the bundle imports, except those of the [monai] extra."""
    module_names = find_user_code(bundle.directory).installed_modules
    distributions = package_metadata.packages_distributions() if module_names else {}
    package_names = {package for module_name in module_names for package in distributions.get(module_name, [])}
    return {package: package_metadata.version(package) for package in sorted(package_names)}


def _add_version_check(config: dict[str, Any]) -> dict[str, Any]:
    """Return `config` with a check of cupdisc's version. It must work without cupdisc, so it is an expression."""
    message = (
        f"This bundle needs the Python package cupdisc, version {cupdisc.__version__} or newer, which is missing or "
        'too old here. In a clone of cupdisc, run: pip install --upgrade ".[monai]"'
    )
    is_recent = "lambda module, minimum: monai.utils.version_geq(getattr(module, '__version__', '0'), minimum)"
    is_installed = f"monai.utils.optional_import('cupdisc', '{cupdisc.__version__}', {is_recent})[1]"
    # SystemExit is the only exception that MONAI does not wrap in its own.
    checked = config | {"cupdisc_check": f"${is_installed} or __import__('sys').exit({message!r})"}
    checked["initialize"] = _prepend_version_check(config.get("initialize", []))
    if isinstance(network := config.get("network_def"), dict):  # MONAI Label and the exports skip `initialize`
        checked["network_def"] = network | {"_requires_": _prepend_version_check(network.get("_requires_", []))}
    return checked


def _prepend_version_check(steps: Any) -> list[Any]:
    step_list = steps if isinstance(steps, list) else [steps]
    return ["@cupdisc_check", *(step for step in step_list if step != "@cupdisc_check")]


def _build_zip(root_name: str, contents: dict[str, bytes]) -> bytes:
    """Return a zip without timestamps or owners, so that the same bundle gives the same checksum."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, content in sorted(contents.items()):
            entry = zipfile.ZipInfo(f"{root_name}/{path}")
            entry.create_system, entry.external_attr = 3, 0o100644 << 16  # Unix: a regular, world-readable file
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()
