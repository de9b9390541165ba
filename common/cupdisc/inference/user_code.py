"""The user's own Python modules that a bundle's configs name, such as `tiny.py` for `"_target_": "tiny.Tiny"`.

A packed bundle holds them at its root, which `monai.bundle run` and MONAI Label add to `sys.path`.
"""

from __future__ import annotations

import ast
import importlib.util
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

from cupdisc.errors import FileError
from cupdisc.extras import MONAI_EXTRA_MODULES

_TARGET_PATTERN = re.compile(r"""_target_["']?\s*:\s*["']?(\w+)\.""")
IMPORT_EXPRESSION_PATTERN = re.compile(r"\$(?:import|from)\s+(\w+)")


@dataclass
class UserCode:
    """What a bundle's configs import, directly or not, besides cupdisc, its extra and the standard library.

    Attributes:
        files: each file of the user's modules, by its POSIX path relative to the import root.
        installed_modules: the top-level modules that are in site-packages.
        missing_modules: each top-level module that a config names and that cannot be found, with those configs.
    """

    files: dict[str, Path] = field(default_factory=dict)
    installed_modules: set[str] = field(default_factory=set)
    missing_modules: dict[str, list[Path]] = field(default_factory=dict)


def find_user_code(bundle_directory: Path) -> UserCode:
    """Follow the imports from a bundle's configs, without running any code.

    Args:
        bundle_directory: the bundle. Modules are searched for there first, then on `sys.path`.

    Raises:
        FileError: a module has a syntax error.
    """
    configs_by_module: dict[str, list[Path]] = {}
    for path in sorted((bundle_directory / "configs").glob("[!.]*")):
        if path.suffix in (".json", ".yaml", ".yml"):
            text = path.read_text(encoding="utf-8", errors="replace")
            for name in {*_TARGET_PATTERN.findall(text), *IMPORT_EXPRESSION_PATTERN.findall(text)}:
                configs_by_module.setdefault(name, []).append(path)

    code, pending = UserCode(), sorted(configs_by_module)
    visited = {"cupdisc", "numpy", "__main__", *MONAI_EXTRA_MODULES, *sys.stdlib_module_names}
    while pending:
        if (name := pending.pop()) in visited:
            continue
        visited.add(name)
        roots = _get_module_roots(_find_module_spec(name, bundle_directory))
        if any(_is_installed(root) and root.parent != bundle_directory for root in roots):
            code.installed_modules.add(name)
            continue
        # A later portion of a namespace package loses to an earlier one, as it does on import.
        files = {
            file.relative_to(root.parent).as_posix(): file
            for root in reversed(roots)
            for file in (root.rglob("[!.]*.py") if root.is_dir() else [root])
        }
        # An import in a module may be optional, so only those of a config count as missing.
        if not files and name in configs_by_module:
            code.missing_modules[name] = configs_by_module[name]
        code.files |= files
        pending += [imported for file in files.values() if file.suffix == ".py" for imported in _list_imports(file)]
    return code


def list_bundled_modules(bundle_directory: Path) -> dict[str, Path]:
    """Return those of `find_user_code(bundle_directory).files` that are inside the bundle itself."""
    files = find_user_code(bundle_directory).files
    return {path: file for path, file in files.items() if file == bundle_directory / path}


def add_bundle_to_import_path(bundle_directory: Path) -> None:
    """Make the modules that a bundle holds importable. Nothing changes if its configs use none.

    Args:
        bundle_directory: the bundle, as an absolute path.

    Raises:
        FileError: this process has imported a different module of the same name, which Python would use instead.
    """
    own_files = list_bundled_modules(bundle_directory)
    for path, file in own_files.items():
        name = path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        imported_file = getattr(sys.modules.get(name), "__file__", None)
        if imported_file and Path(imported_file).is_file() and Path(imported_file).read_bytes() != file.read_bytes():
            raise FileError(
                file,
                f"a different module {name!r} is already imported from {imported_file}; "
                "use the two in separate processes, or rename one module and its `_target_`",
            )
    if own_files:
        sys.path[:] = [str(bundle_directory), *(entry for entry in sys.path if entry != str(bundle_directory))]


def parse_module(path: Path) -> ast.Module:
    """Return the syntax tree of the Python file `path`, or raise `FileError`."""
    try:
        return ast.parse(path.read_bytes(), path)
    except SyntaxError as error:
        raise FileError(path, f"not valid Python ({error})") from error


def _find_module_spec(name: str, bundle_directory: Path) -> ModuleSpec | None:
    spec = PathFinder.find_spec(name, [str(bundle_directory), *sys.path])
    try:
        return spec or importlib.util.find_spec(name)  # an editable install has a finder of its own
    except ValueError:  # defined at run time, without a file
        return None


def _get_module_roots(spec: ModuleSpec | None) -> list[Path]:
    """Return a package's directories, or a module's file."""
    if spec is None:
        return []
    locations = spec.submodule_search_locations or ([spec.origin] if spec.has_location and spec.origin else [])
    return [Path(location).absolute() for location in locations]


def _is_installed(path: Path) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(path.parts)


def _list_imports(path: Path) -> Iterator[str]:
    """Yield the top-level module of each absolute import in the Python file `path`."""
    for node in ast.walk(parse_module(path)):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]
