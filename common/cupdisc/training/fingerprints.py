"""Hashes of what decides a run's weights."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any


def compute_data_fingerprint(items: Iterable[Mapping[str, Any]]) -> str:
    """Return a hash of dataset `items` that changes with a photo or a mask, but not when the dataset moves."""
    digest = hashlib.sha256()
    for item in items:
        photo = Path(item["image"])
        digest.update(repr((photo.name, photo.stat().st_size, item.get("has_cup"), item.get("camera"))).encode())
        digest.update(Path(item["label"]).read_bytes())
        if item.get("fovea"):
            digest.update(repr(item["fovea"]).encode())
    return digest.hexdigest()


def compute_grader_fingerprint(items: Iterable[Mapping[str, Any]]) -> str | None:
    """Return a hash of the grader groups of dataset `items`, or None if none has one.

    It is separate from the data's fingerprint, so that the fingerprints stored by version 0.2.3 remain valid.
    """
    groups = [item.get("grader_group") for item in items]
    return compute_json_fingerprint(groups) if any(groups) else None


def compute_json_fingerprint(content: Any) -> str:
    """Return a hash of JSON `content` that does not depend on the order of its keys."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
