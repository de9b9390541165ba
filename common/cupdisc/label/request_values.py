"""Which keys and values a request to MONAI Label may have.

Label 0.8.5 copies request values into a bundle's config, where MONAI evaluates `$expression`, `@reference`, `%macro`
and `{"_target_": ...}` (GHSA-gfjg-c3x6-24gw). So only known keys with literal values are accepted.
"""

from __future__ import annotations

import json
import math
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from cupdisc.errors import InputError


class _Rule(NamedTuple):
    expected: str
    is_valid: Callable[[Any], bool]


def _is_literal(value: Any) -> bool:
    if isinstance(value, list):
        return all(map(_is_literal, value))
    if isinstance(value, str):
        return not value.lstrip().startswith(("$", "@", "%"))
    return value is None or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))


def _require_choice(*choices: str) -> _Rule:
    def is_valid(value: Any) -> bool:
        # /info offers a list, and a client may return it whole.
        return all(item in choices for item in value) and bool(value) if isinstance(value, list) else value in choices

    return _Rule(f"one of {json.dumps(choices)}", is_valid)


def _require_pattern(pattern: str, expected: str) -> _Rule:
    return _Rule(expected, lambda value: isinstance(value, str) and bool(re.fullmatch(pattern, value)))


def _require_integer(minimum: int) -> _Rule:
    return _Rule(f"an integer of at least {minimum}", lambda value: type(value) is int and value >= minimum)


_LITERAL = _Rule("a number, a boolean, or text that does not start with $, @ or %", _is_literal)
_BOOLEAN = _Rule("true or false", lambda value: isinstance(value, bool))
_GPUS = _require_pattern(r"all|\d+(,\d+)*", '"all" or indices such as "0,1"')
_TAG = _require_pattern(r"\w[\w -]*", "a name of letters, digits, spaces, - and _")
_COMMON_RULES = {"client_id": _Rule("text", lambda value: isinstance(value, str | None))}  # it never reaches a config
_INFER_RULES = {
    "result_extension": _require_choice(".png", ".tif", ".tiff", ".bmp", ".nii", ".nii.gz", ".nrrd"),
    "result_dtype": _require_pattern(r"u?int(8|16|32|64)|float(32|64)", 'a NumPy type such as "uint8"'),
    "result_compress": _BOOLEAN,
    "save_label": _BOOLEAN,
    "label_tag": _TAG,
    "logging": _require_choice("DEBUG", "INFO", "WARNING", "ERROR"),
}
_RULES_BY_TASK = {
    "infer": _INFER_RULES,
    "batch": _INFER_RULES
    | {"multi_gpu": _BOOLEAN, "gpus": _GPUS, "max_workers": _require_integer(0), "max_batch_size": _require_integer(0)},
    "train": {
        "max_epochs": _require_integer(1),
        "val_split": _Rule("a number below 1", lambda value: type(value) in (int, float) and -1 <= value < 1),
        "pretrained": _Rule("true, because training starts from the served weights", lambda value: value is True),
        "multi_gpu": _BOOLEAN,
        "gpus": _GPUS,
        "run_id": _require_choice("", "run", "training"),
        "tracking": _require_choice("", "None", "mlflow"),  # MONAI would load any other value as a config file
    },
}


def check_request_values(task: str, values: Mapping[str, Any], options: Mapping[str, Any]) -> None:
    """Raise InputError, naming the key, unless every key of a request is known and has a valid literal value.

    Args:
        task: "infer", "batch" or "train".
        values: the request's parsed JSON.
        options: the model's `config` in /info, which includes its bundle's `displayable_configs`.
    """
    rules = dict.fromkeys(options, _LITERAL) | _COMMON_RULES | _RULES_BY_TASK[task]
    rules["device"] = _require_choice(*dict.fromkeys((*options.get("device", ()), "cpu", "cuda", "cuda:0")))
    rules["model_filename"] = _require_choice(*options.get("model_filename", ()))
    for key, value in values.items():
        if key not in rules:
            raise InputError(f"unknown parameter {json.dumps(key)}; {task} accepts {', '.join(sorted(rules))}")
        _check_value(key, value, rules[key])


def check_tag(tag: str) -> None:
    """Raise InputError unless `tag` can name a directory in labels/."""
    _check_value("tag", tag, _TAG)


def _check_value(key: str, value: Any, rule: _Rule) -> None:
    if not rule.is_valid(value):
        raise InputError(f"{key} must be {rule.expected}, not {json.dumps(value)}")
