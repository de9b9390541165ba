"""A bundle's list of the photos that its weights learnt from, as hashes without names or patient ids."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cupdisc.data.dataset import Item
from cupdisc.data.photo_hash import find_matching_hashes, get_item_hash
from cupdisc.errors import FileError
from cupdisc.files import compute_sha256, write_atomically
from cupdisc.inference.bundles import WEIGHTS_PATH, list_shipped_bundles

FORMAT_VERSION = 1
RECORD_PATH = Path("docs", "training_photos.json")


@dataclass
class TrainingRecord:
    """The photos that a network was trained on, or that selected its checkpoint.

    Attributes:
        hashes: the `get_item_hash` of each.
        refuge_names: the names of those from REFUGE's training set, which also circulates as crops around the disc.
        is_complete: false if some photos are unknown, such as those of the starting weights.
    """

    hashes: set[str] = field(default_factory=set)
    refuge_names: set[str] = field(default_factory=set)
    is_complete: bool = True

    def add_items(self, items: Iterable[Item]) -> None:
        """Add dataset `items`, whose `image` paths are absolute."""
        for item in items:
            try:
                self.hashes.add(get_item_hash(item))
            except FileError:  # a config may load images of its own formats
                self.hashes.add(compute_sha256(item["image"]))
            if name := _get_refuge_name(item):
                self.refuge_names.add(name)

    def find_items(self, items: Sequence[Item]) -> set[int]:
        """Return the indices of those of `items` that this record lists."""
        matches = find_matching_hashes([get_item_hash(item) for item in items], list(self.hashes))
        return {index for index, _ in matches} | {
            index for index, item in enumerate(items) if _get_refuge_name(item) in self.refuge_names
        }


def read_training_record(bundle_directory: Path) -> TrainingRecord:
    """Return the record of a bundle, or of the shipped one with its weights; else an empty, incomplete one."""
    path = bundle_directory / RECORD_PATH
    if not path.is_file() and (weights_path := bundle_directory / WEIGHTS_PATH).is_file():
        path = (find_shipped_weights().get(compute_sha256(weights_path)) or bundle_directory) / RECORD_PATH
    if not path.is_file():
        return TrainingRecord(is_complete=False)
    try:
        content = json.loads(path.read_bytes())
        if content["format_version"] != FORMAT_VERSION:
            raise ValueError(f"its format_version is {content['format_version']!r}, not {FORMAT_VERSION}")
        digits = base64.b64decode(content["hashes"], validate=True).hex()
        hashes = set(re.findall(".{64}", digits))
        return TrainingRecord(hashes, set(content["refuge_names"].split()), bool(content["is_complete"]))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise FileError(path, f"cannot be read as a list of training photos ({error})") from error


def find_shipped_weights() -> dict[str, Path]:
    """Return the directory of each shipped bundle, by the SHA-256 of its weights."""
    directories = [path for path in list_shipped_bundles().values() if (path / WEIGHTS_PATH).is_file()]
    return {compute_sha256(directory / WEIGHTS_PATH): directory for directory in directories}


def write_training_record(
    bundle_directory: Path,
    training_items: Iterable[Item],
    validation_items: Iterable[Item] = (),
    starting_bundle: Path | None = None,
) -> None:
    """Write the record of a trained bundle.

    Args:
        bundle_directory: the trained bundle.
        training_items: with absolute `image` paths.
        validation_items: likewise; they selected the checkpoint.
        starting_bundle: the bundle whose weights were fine-tuned, and whose photos are therefore included.
    """
    record = read_training_record(starting_bundle) if starting_bundle else TrainingRecord()
    record.add_items([*training_items, *validation_items])
    content = {
        "format_version": FORMAT_VERSION,
        "is_complete": record.is_complete,
        "refuge_names": " ".join(sorted(record.refuge_names)),
        "hashes": base64.b64encode(bytes.fromhex("".join(sorted(record.hashes)))).decode(),
    }
    with write_atomically(bundle_directory / RECORD_PATH) as temporary_path:
        temporary_path.write_text(json.dumps(content, indent=1) + "\n", encoding="utf-8")


def _get_refuge_name(item: Item) -> str | None:
    name = Path(item["image"]).stem.casefold()
    return name if item.get("grader_group") == "refuge" and re.fullmatch(r"[gn]\d{4}", name) else None
