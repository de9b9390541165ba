"""What training, inference and evaluation share under `python -m monai.bundle run`."""

from __future__ import annotations

import difflib
import json
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

from monai.bundle import ConfigWorkflow

from cupdisc.console import log_to_console
from cupdisc.errors import ERROR_PREFIX, InputError


def find_calling_workflow() -> ConfigWorkflow | None:
    """Return the innermost workflow that is instantiating the caller, or None outside of one.

    This is the only access to MONAI's internals for that purpose. MONAI passes a component neither the path of the
    config nor its unparsed content: `@` references and `%` macros are instantiated before they arrive, `_meta_` holds
    no path, and a stored inference.json calls its entry points without arguments.
    """
    frame: FrameType | None = sys._getframe()
    while frame:
        if frame.f_globals.get("__name__") == ConfigWorkflow.__module__:
            owner = frame.f_locals.get("self")
            if isinstance(owner, ConfigWorkflow):
                return owner
        frame = frame.f_back
    return None


def get_running_workflow() -> ConfigWorkflow:
    """Return the workflow whose config is running, or raise `InputError` if there is none."""
    if workflow := find_calling_workflow():
        return workflow
    raise InputError("run this config with `python -m monai.bundle run --config_file FILE`")


def bundle_root() -> str:
    """Return the directory of the bundle whose config is running, where MONAI would assume the working directory."""
    workflow = find_calling_workflow()
    return str(workflow.config_root_path.resolve().parent) if workflow else "."


def check_overrides(merged: dict[str, Any], original: dict[str, Any]) -> None:
    """Reject an id that nothing references, and a value of the wrong type (`false` on a command line is a string).

    Args:
        merged: the config with its overlays and overrides.
        original: the bundle's config without them.
    """
    referenced_ids = set(re.findall(r"@(\w+)", json.dumps(merged, default=str)))
    for name, value in merged.items():
        if name not in original and name not in referenced_ids and not name.startswith("_"):
            matches = difflib.get_close_matches(name, original, 1)
            raise InputError(f"there is no setting {name!r}" + (f"; did you mean {matches[0]!r}?" if matches else ""))
        if isinstance(value, str) and value.startswith(("$", "@")):
            continue
        expected = type(original.get(name))
        if expected is bool and value not in (True, False):
            raise InputError(f"{name} must be True or False, not {value!r}")
        if expected in (int, float) and not (isinstance(value, int | expected) and value >= 0):
            raise InputError(f"{name} must be a {'whole ' * (expected is int)}number, 0 or more, not {value!r}")


@contextmanager
def unwrap_input_errors() -> Iterator[None]:
    """Log to the console, and raise the `InputError` that MONAI has wrapped; a command line gets no traceback."""
    try:
        with log_to_console():
            yield
    except Exception as error:
        cause: BaseException | None = error
        while cause and not isinstance(cause, InputError):
            cause = cause.__cause__
        if cause is None:
            raise
        if getattr(sys.modules["__main__"], "__package__", None) == "monai.bundle":
            raise SystemExit(f"{ERROR_PREFIX}{cause}") from None
        raise cause from None
