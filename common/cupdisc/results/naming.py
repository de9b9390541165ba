"""Name masks and overlays so that they keep the photo's full name and collide on no file system."""

from __future__ import annotations

import hashlib
import os
import re
import unicodedata

from cupdisc import layout

_UNPORTABLE_CHARACTER = re.compile(r'[<>:"\\|?*\x00-\x1f\ud800-\udfff]')
_MAX_COMPONENT_BYTES = 200  # file systems allow 255, and a hash and a suffix may follow


def get_output_stem(name: str, *, append_hash: bool = False) -> str:
    """Return the relative POSIX path, without a suffix, of a photo's mask and overlay.

    Args:
        name: The photo's relative POSIX path, as in the table's `file` column.
        append_hash: Append a hash of `name`, to resolve a collision with another photo's stem.
    """
    *directories, filename = (_sanitize_component(component) for component in name.split("/"))
    # A directory a.jpg.png would collide with the mask of a.jpg.
    directories = [
        f"{directory}_" if directory.lower().endswith((".png", ".jpg", ".", " ")) else directory
        for directory in directories
    ]
    return "/".join([*directories, filename + _compute_hash_suffix(name) if append_hash else filename])


def get_mask_path(stem: str) -> str:
    """Return the path of the mask for an output `stem`, relative to the results directory."""
    return f"{layout.MASKS_DIRECTORY}/{stem}.png"


def get_overlay_path(stem: str) -> str:
    """Return the path of the overlay for an output `stem`, relative to the results directory."""
    return f"{layout.OVERLAYS_DIRECTORY}/{stem}.jpg"


def get_collision_key(stem: str) -> str:
    """Return a key that is equal for stems that macOS or Windows resolves to the same file."""
    return unicodedata.normalize("NFD", stem).upper().casefold()


def _sanitize_component(component: str) -> str:
    encoded = _UNPORTABLE_CHARACTER.sub("_", component).encode()
    if len(encoded) <= _MAX_COMPONENT_BYTES:
        return encoded.decode()
    return encoded[:_MAX_COMPONENT_BYTES].decode(errors="ignore") + _compute_hash_suffix(component)


def _compute_hash_suffix(name: str) -> str:
    return "~" + hashlib.sha256(os.fsencode(name)).hexdigest()[:12]
