"""Find the photo that a table cell names: by its path, its name, or its name without a suffix."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from cupdisc.data.columns import normalize_name, strip_zero_padding
from cupdisc.study.pattern import strip_suffix

NO_MATCH, SEVERAL_MATCHES = -1, -2


def match_files(names: Sequence[str | None], paths: Sequence[str]) -> np.ndarray:
    """Return the index in `paths` for each of `names`, or `NO_MATCH` or `SEVERAL_MATCHES`.

    The photo with the most trailing components in common wins. Among those, an equal suffix wins, and then equal
    leading zeros. A photo that one name matches by directory is not given to a name with another directory.

    Args:
        names: paths with either kind of slash, in any letter case; None matches nothing.
        paths: the photos' POSIX paths.
    """
    pending = {index: _split_path(name) for index, name in enumerate(names) if name}
    photo_components = [_split_path(path) for path in paths]
    matches = np.full(len(names), NO_MATCH)
    matched_depths = [0] * len(paths)
    normalizers: tuple[Callable[[str], str], ...] = (
        str,
        strip_suffix,
        lambda name: strip_zero_padding(strip_suffix(name)),
    )
    for depth in range(max(map(len, pending.values()), default=0), 0, -1):
        for normalize in normalizers:
            name_keys = {
                index: (*parts[-depth:-1], normalize(parts[-1]))
                for index, parts in pending.items()
                if len(parts) >= depth
            }
            if not name_keys:
                break
            photo_indices: dict[tuple[str, ...], int] = {}
            for photo_index, parts in enumerate(photo_components):
                key = (*parts[-depth:-1], normalize(parts[-1]))
                photo_indices[key] = SEVERAL_MATCHES if key in photo_indices else photo_index
            for index, key in name_keys.items():
                photo_index = photo_indices.get(key, NO_MATCH)
                if photo_index == NO_MATCH:
                    continue
                has_other_directory = len(pending.pop(index)) > depth
                if photo_index >= 0:
                    if has_other_directory and matched_depths[photo_index] > depth:
                        continue
                    matched_depths[photo_index] = max(depth, matched_depths[photo_index])
                matches[index] = photo_index
    return matches


def _split_path(path: str) -> tuple[str, ...]:
    return tuple(normalize_name(path).replace("\\", "/").removeprefix("./").split("/"))
