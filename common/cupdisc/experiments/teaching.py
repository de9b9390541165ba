"""Writing a dataset that adds teachers' pseudo-labels to another: what `cupdisc teach` calls."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from pathlib import Path

from cupdisc.data.dataset import DATALIST_FILENAME, SPLITS, load_split, write_datalist
from cupdisc.data.unlabelled import load_unlabelled_items
from cupdisc.errors import FileError
from cupdisc.experiments.pseudo_labels import PseudoLabeler

logger = logging.getLogger(__name__)


def write_taught_dataset(
    dataset: Path, teachers: Sequence[str], photo_directories: Sequence[Path], output_directory: Path
) -> None:
    """Write a dataset whose training split has the teachers' cups and their labels of new photos.

    Args:
        dataset: the source dataset, which is not modified.
        teachers: segmenter bundles, whose logits are averaged.
        photo_directories: unlabelled photos, one directory per camera.
        output_directory: receives the masks and the datalist, which refers to the other files by absolute path.
    """
    splits = {split: load_split(dataset, split) for split in SPLITS}
    if output_directory.resolve() == dataset.resolve():
        raise FileError(output_directory, "is the dataset itself; give another --out")
    if (output_directory / DATALIST_FILENAME).exists():
        source_labels = {item["label"] for items in splits.values() for item in items}
        for item in (item for split in SPLITS for item in load_split(output_directory, split)):
            if not item.get("model_labelled") and item["label"] not in source_labels:
                reason = f"is a dataset with other labels, such as {item['label']}; give another --out"
                raise FileError(output_directory, reason)
    labeler = PseudoLabeler(teachers)
    unlabelled_items = load_unlabelled_items(photo_directories, dataset, output_directory)
    disc_only_count = sum(not item.get("has_cup", True) for item in splits["training"])
    if not disc_only_count and not unlabelled_items:
        raise FileError(dataset, "every training photo has a cup, and --unlabelled gives no other photo to label")
    completed_items = labeler.complete_dataset(splits["training"], output_directory / "labels")
    added_items = labeler.complete_dataset(unlabelled_items, output_directory / "labels")
    write_datalist(output_directory, splits | {"training": completed_items + added_items})
    cup_count = disc_only_count - sum(not item.get("has_cup", True) for item in completed_items)
    counts = cup_count, disc_only_count, len(added_items), len(unlabelled_items)
    logger.info("%s: labelled %d of %d missing cups, and %d of %d new photos", output_directory, *counts)
