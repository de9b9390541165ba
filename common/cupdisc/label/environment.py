"""MONAI Label in a virtual environment of its own, which inherits the packages of cupdisc's environment.

So torch, MONAI and cupdisc are not installed twice, and their environment is not modified.
"""

from __future__ import annotations

import json
import logging
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

from filelock import FileLock

from cupdisc.errors import InputError

logger = logging.getLogger(__name__)

MONAI_LABEL_REQUIREMENT = "monailabel==0.8.5"
# What its server imports. Its own list adds gigabytes, needs a compiler, and downgrades NumPy to version 1.
REQUIREMENTS = (
    *("bcrypt", "cachetools", "dicomweb-client", "expiring_dict", "fastapi", "girder-client", "google-auth", "httpx"),
    *("itk-io", "passlib", "psutil", "pydantic-settings", "pyjwt", "pynrrd", "python-multipart", "pyyaml", "requests"),
    *("requests-toolbelt", "schedule", "shapely", "SimpleITK", "timeloop", "uvicorn", "watchdog"),
    "setuptools",  # for distutils
)
# Label imports pydicom-seg, whose last release cannot be imported beside pydicom 3, and calls it for DICOMweb only.
_PYDICOM_SEG_PLACEHOLDER = '''"""A placeholder, written by `cupdisc label`."""


def __getattr__(name):
    raise AttributeError(f"pydicom_seg.{name}: this environment serves image files and has no DICOM SEG support")
'''


def ensure_environment(directory: Path) -> Path:
    """Install MONAI Label in `directory` unless it is there already, and return that environment's Python."""
    paths = sysconfig.get_paths("venv", {"base": str(directory), "platbase": str(directory)})
    python = Path(paths["scripts"], "python.exe" if sys.platform == "win32" else "python")
    inherited_paths = [path for path in sys.path if Path(path).name in ("site-packages", "dist-packages")]
    specification = json.dumps([sys.version, str(directory), inherited_paths, MONAI_LABEL_REQUIREMENT, REQUIREMENTS])
    record_path = directory / "cupdisc-label.json"
    if directory.exists() and any(directory.iterdir()) and not record_path.exists():
        raise InputError(f"{directory}: contains other files; give an empty directory as --environment")
    directory.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(directory.with_name(f"{directory.name}.lock")):
        if record_path.exists() and record_path.read_text(encoding="utf-8") == specification:
            return python
        logger.info("Installing MONAI Label in %s; this happens once.", directory)
        venv.create(directory, clear=True, symlinks=sys.platform != "win32")
        record_path.touch()  # an interrupted install leaves it empty, and restarts
        _run_module(python, "ensurepip")
        pth_lines = "".join(f"import site; site.addsitedir({path!a})\n" for path in inherited_paths)
        Path(paths["purelib"], "cupdisc_environment.pth").write_text(pth_lines, encoding="ascii")
        Path(paths["purelib"], "pydicom_seg.py").write_text(_PYDICOM_SEG_PLACEHOLDER, encoding="ascii")
        _run_module(python, "pip", "install", *REQUIREMENTS)
        _run_module(python, "pip", "install", "--no-deps", "--ignore-installed", MONAI_LABEL_REQUIREMENT)
        record_path.write_text(specification, encoding="utf-8")
    return python


def _run_module(python: Path, *command: str) -> None:
    process = subprocess.run([python, "-m", *command], capture_output=True, text=True, errors="replace")
    if process.returncode:
        raise InputError(
            f"MONAI Label could not be installed; {command[0]} reported:\n{process.stderr.strip()[-2000:]}"
        )
