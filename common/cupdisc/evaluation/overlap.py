"""Which of the scored photos a model learnt from, and how a report says so."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path

from cupdisc.data.dataset import Item
from cupdisc.data.photo_hash import get_item_hash
from cupdisc.data.splitting import group_linked_items
from cupdisc.data.training_record import RECORD_PATH, TrainingRecord, read_training_record
from cupdisc.reporting.groups import Row, group_rows

SAME_PHOTO, SAME_PATIENT, UNSEEN, UNKNOWN = "photo", "patient", "no", "unknown"
OVERLAP_COLUMN, LOCALISER_OVERLAP_COLUMN = "trained_on", "localiser_trained_on"


class OverlapFinder:
    """Compares scored photos with bundles' training records.

    Args:
        items: the scored items.
        other_items: all items of their dataset, in the order of its datalist.
        hashes: the `get_item_hash` of each of `items`; None where it is not yet computed.
    """

    def __init__(self, items: Sequence[Item], other_items: Sequence[Item], hashes: Sequence[str | None]) -> None:
        self._item_count = len(items)
        self._dataset_items = other_items
        scored_images = {item["image"] for item in items}
        # A `split_group` joins a whole set, so it says nothing about a photo's patient.
        all_items = [*items, *(item for item in other_items if item["image"] not in scored_images)]
        candidates = [item | {"index": index, "split_group": None} for index, item in enumerate(all_items)]
        self._groups = [group for group in group_linked_items(candidates) if group[0]["index"] < len(items)]
        for item, photo_hash in zip(candidates, hashes, strict=False):
            item["photo_hash"] = photo_hash

    def classify_items(self, bundle_directory: Path) -> list[str]:
        """Return `SAME_PHOTO`, `SAME_PATIENT`, `UNSEEN` or `UNKNOWN` for each scored item."""
        record = read_training_record(bundle_directory)
        if not record.hashes and not (bundle_directory / RECORD_PATH).is_file():
            record = _recover_record(bundle_directory, self._dataset_items) or record
        results = [UNSEEN if record.is_complete else UNKNOWN] * self._item_count
        if not record.hashes:
            return results
        members = [item for group in self._groups for item in group]
        for item in members:
            item["photo_hash"] = get_item_hash(item)
        seen_indices = {members[index]["index"] for index in record.find_items(members)}
        for group in self._groups:
            indices = [item["index"] for item in group]
            for index in indices if seen_indices.intersection(indices) else []:
                if index < self._item_count:
                    results[index] = SAME_PHOTO if index in seen_indices else SAME_PATIENT
        return results


def _recover_record(bundle_directory: Path, dataset_items: Sequence[Item]) -> TrainingRecord | None:
    """Return the record of a run of version 0.3.0 or earlier, if its data fingerprint is that of this dataset."""
    from cupdisc.training.fingerprints import compute_data_fingerprint
    from cupdisc.training.run_directory import RunDirectory

    recipe = RunDirectory(bundle_directory).read_record().get("recipe", {})
    items = [item for item in dataset_items if item["split"] != "test"]
    if "data" not in recipe or recipe["data"] != compute_data_fingerprint(items):
        return None
    record = TrainingRecord(is_complete="starting_weights" not in recipe)
    record.add_items(items)
    return record


def describe_overlap(rows: Iterable[Row]) -> list[str]:
    """Return a sentence for each model that learnt from some of the scored photos or their patients."""
    sentences = []
    for model, model_rows in group_rows(rows, "model").items():
        for column, subject, consequence in (
            (OVERLAP_COLUMN, model, "its scores are optimistic"),
            (LOCALISER_OVERLAP_COLUMN, f"the localiser of {model}", "it may miss fewer discs than on new photos"),
        ):
            values = [row.get(column) for row in model_rows]
            parts = [
                f"{description}{count} of these {len(values)} photos"
                for value, description in ((SAME_PHOTO, ""), (SAME_PATIENT, "other photos of the patients in "))
                if (count := values.count(value))
            ]
            if parts:
                sentences.append(f"Not held out: {subject} learnt from {', and from '.join(parts)}, so {consequence}.")
                break
    return sentences


def describe_unknown_overlap(rows: Iterable[Row]) -> str:
    """Return a sentence that names the models whose training photos are not all known; empty if there is none."""
    models = dict.fromkeys(row["model"] for row in rows if row.get(OVERLAP_COLUMN) == UNKNOWN)
    if not models:
        return ""
    return f"There is no complete list of the training photos of {', '.join(models)}, so these may be among them."
