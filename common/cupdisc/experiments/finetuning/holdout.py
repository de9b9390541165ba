"""Choosing the patients that a fine-tuning does not train on, so that they can test it."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from cupdisc.data.dataset import Item
from cupdisc.data.error_collector import ErrorCollector
from cupdisc.data.splitting import UNASSIGNED_SPLIT, assign_splits, group_linked_items

DEFAULT_FRACTION = 0.25
MAX_DEFAULT_PHOTO_COUNT = 60  # beyond this, a photo is of more use in training


def split_items(
    items: Sequence[Item], fraction: float | None, seed: int, trained_indices: Collection[int] = ()
) -> tuple[list[Item], list[Item]]:
    """Return the training items and the held-out items. No patient and no photo is in both.

    Args:
        items: each with a `patient` and a `sha256`. Those whose `split` is "validation" are held out and count towards
            `fraction`. A held-out copy has the index of its linked group as `patient`.
        fraction: of the patients to hold out, from 0 to below 1; None for the default.
        seed: of the shuffle.
        trained_indices: of the items that the starting model was trained on. Their patients are not held out, and
            neither are those with a model-labelled photo.
    """
    if fraction is None:
        drawn_count = sum(not item.get("is_accepted") for item in items)
        fraction = min(DEFAULT_FRACTION, MAX_DEFAULT_PHOTO_COUNT / max(drawn_count, 1))
    trained_hashes = {items[index]["sha256"] for index in trained_indices}
    training: list[Item] = []
    candidates: list[Item] = []
    for index, group in enumerate(group_linked_items(items)):
        if any(item["sha256"] in trained_hashes or item.get("model_labelled") for item in group):
            training += group
            continue
        # `assign_splits` holds out a fraction of each camera. A patient with any corrected photo counts as corrected.
        camera = min(group, key=lambda item: bool(item.get("is_accepted"))).get("camera", "")
        split = "validation" if any(item.get("split") == "validation" for item in group) else UNASSIGNED_SPLIT
        candidates += [item | {"camera": camera, "split": split, "item": item, "index": index} for item in group]
    assign_splits(candidates, fraction, seed, ErrorCollector())
    training += [candidate["item"] for candidate in candidates if candidate["split"] == "training"]
    held_out = [
        candidate["item"] | {"patient": str(candidate["index"])}
        for candidate in candidates
        if candidate["split"] == "validation"
    ]
    return training, held_out
