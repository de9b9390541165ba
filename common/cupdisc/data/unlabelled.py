"""Photos without masks, as items that a teacher can label."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from cupdisc.data.dataset import SPLITS, Item, load_split
from cupdisc.data.error_collector import ErrorCollector
from cupdisc.data.pairing import infer_dataset_name
from cupdisc.data.photo_hash import find_matching_hashes, get_item_hash
from cupdisc.errors import FileError
from cupdisc.files import compute_sha256
from cupdisc.photos.discovery import find_photos, to_absolute_path
from cupdisc.photos.reading import read_checked_photo


def load_unlabelled_items(directories: Sequence[Path], dataset: Path, output_directory: Path) -> list[Item]:
    """Return an item without a `label` for each new, readable photo.

    Args:
        directories: searched recursively; each counts as one camera.
        dataset: copies of its photos, even resized, are skipped, so that no held-out photo is trained on.
        output_directory: excluded from the search.
    """
    if not directories:
        return []
    labelled_items = [item for split in SPLITS for item in load_split(dataset, split)]
    known_digests = {item.get("sha256") or compute_sha256(item["image"]) for item in labelled_items}
    items, hashes, errors = [], [], ErrorCollector()
    for directory in directories:
        paths = [
            path
            for path in map(to_absolute_path, find_photos([directory]))
            if not path.is_relative_to(to_absolute_path(output_directory))
        ]
        if not paths:
            raise FileError(directory, f"holds no photos outside {output_directory}")
        name = infer_dataset_name(directory)
        for path in paths:
            with errors.collect_errors():
                photo = read_checked_photo(path)
                if (digest := compute_sha256(path)) not in known_digests:
                    known_digests.add(digest)
                    items.append({"image": str(path), "source": name, "camera": name, "sha256": digest})
                    hashes.append(get_item_hash(items[-1], photo))
    errors.raise_if_any()
    copy_indices = {index for index, _ in find_matching_hashes(hashes, list(map(get_item_hash, labelled_items)))}
    return [item for index, item in enumerate(items) if index not in copy_indices]
