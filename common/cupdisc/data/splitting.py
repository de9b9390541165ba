"""Dividing photos into splits, so that no patient and no photo is in two."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Sequence

from scipy.cluster.hierarchy import DisjointSet

from cupdisc.data.dataset import Item
from cupdisc.data.error_collector import ErrorCollector
from cupdisc.data.patients import get_cohort_patient, get_patient_id
from cupdisc.data.photo_hash import find_matching_hashes
from cupdisc.errors import InputError

UNASSIGNED_SPLIT = "training or validation"
_MAX_CERTAIN_COPY_COUNT = 3


def assign_splits(items: Sequence[Item], fraction: float, seed: int, errors: ErrorCollector) -> list[Item]:
    """Replace each `split` that is `UNASSIGNED_SPLIT` by "training" or "validation".

    Linked items stay together. The result depends on names and `seed` alone, not on order.

    Args:
        items: modified in place. One with a `previous_split` has its split from an earlier call, not by request.
        fraction: of each camera's linked groups that go to validation, stratified by diagnosis; from 0 to below 1.
        seed: of the shuffle.
        errors: receives each linked group that would be in two splits.

    Returns:
        The items that were moved from their previous validation split, because they are linked to training items.
    """
    groups, moved_items = [], []
    for group in group_linked_items(items):
        validation_items = [item for item in group if item["split"] == "validation"]
        is_leaked = validation_items and any(item["split"] == "training" for item in group)
        if is_leaked and all("previous_split" in item for item in validation_items):
            _set_split(validation_items, "training")
            moved_items += validation_items
        by_split = {item["split"]: item for item in group}
        fixed_splits = by_split.keys() - {UNASSIGNED_SPLIT}
        if len(fixed_splits) > 1 or ("test" in fixed_splits and len(by_split) > 1):
            # A conflict among stored items that this call does not touch must not block it.
            if any("origin" in item or "previous_split" not in item for item in group):
                errors.append(_make_conflict_error(*(by_split[split] for split in sorted(by_split))))
        elif fixed_splits != {"test"}:
            is_whole_set = any("split_group" in item for item in group)
            _set_split(group, min(fixed_splits, default="training" if is_whole_set else UNASSIGNED_SPLIT))
            groups.append(group)
    by_camera = defaultdict(list)
    for group in _merge_groups_by_name(groups):
        by_camera[min(item.get("camera", "") for item in group)].append(group)
    for groups in by_camera.values():
        validation_count = min(max(round(fraction * len(groups)), 1), len(groups) - 1) if fraction else 0
        validation_count -= sum(group[0]["split"] == "validation" for group in groups)
        for rank, group in enumerate(
            _shuffle_stratified([group for group in groups if group[0]["split"] == UNASSIGNED_SPLIT], seed)
        ):
            _set_split(group, "validation" if rank < validation_count else "training")
    return moved_items


def group_linked_items(items: Sequence[Item]) -> list[list[Item]]:
    """Return the connected components of `items` that share a patient, a photo or a `split_group`.

    A patient id links the sets of one cohort, and a `photo_hash` links resized and compressed copies.
    """
    links = DisjointSet(range(len(items)))
    first_index: dict[tuple[str, object], int] = {}
    for index, item in enumerate(items):
        values = {key: item.get(key) for key in ("patient", "sha256", "split_group")}
        for key, value in (values | {"cohort": get_cohort_patient(item)}).items():
            if value is not None:
                links.merge(index, first_index.setdefault((key, value), index))
    indices = [index for index, item in enumerate(items) if "photo_hash" in item]
    hashes = [items[index]["photo_hash"] for index in indices]
    copies = DisjointSet(indices)
    for first, second in find_matching_hashes(hashes, hashes):
        copies.merge(indices[first], indices[second])
    for subset in copies.subsets():
        # A hash that most of a dataset shares describes a common layout, as of synthetic images, not one eye.
        if len(subset) <= max(_MAX_CERTAIN_COPY_COUNT, len(indices) / 2):
            for index in subset:
                links.merge(index, min(subset))
    return [[items[index] for index in sorted(subset)] for subset in links.subsets()]


def _merge_groups_by_name(groups: list[list[Item]]) -> list[list[Item]]:
    """Join each unassigned group to another set's group of the same name, since files may be named by patient id."""
    merged_groups: list[list[Item]] = []
    by_name: dict[str, list[Item]] = {}
    for group in sorted(groups, key=lambda group: group[0]["split"] == UNASSIGNED_SPLIT):
        name = min((get_patient_id(item) for item in group if "patient" in item), default="")
        namesake = by_name.setdefault(name, group)
        if name and group[0]["split"] == UNASSIGNED_SPLIT and namesake[0].get("source") != group[0].get("source"):
            _set_split(group, namesake[0]["split"])
            if group[0]["split"] == UNASSIGNED_SPLIT:
                namesake += group
                continue
        merged_groups.append(group)
    return merged_groups


def _shuffle_stratified(groups: list[list[Item]], seed: int) -> list[list[Item]]:
    """Return `groups` in a seeded order in which every prefix is stratified by diagnosis."""
    by_diagnosis = defaultdict(list)
    for group in groups:
        sort_key = hashlib.sha256(f"{seed}/{min(item['patient'] for item in group)!a}".encode()).digest()
        by_diagnosis[max(item.get("glaucoma", -1) for item in group)].append((sort_key, group))
    ranked = [
        ((rank + 0.5) / len(stratum), sort_key, group)
        for stratum in by_diagnosis.values()
        for rank, (sort_key, group) in enumerate(sorted(stratum))
    ]
    return [group for *_, group in sorted(ranked)]


def _set_split(group: list[Item], split: str) -> None:
    for item in group:
        item["split"] = split


def _make_conflict_error(*items: Item) -> InputError:
    first, second, *_ = items
    locations = " and ".join(f"{item.get('origin', item['image'])} ({item['split']})" for item in items)
    link, advice = "patient", ""
    hashes = [[item["photo_hash"]] if "photo_hash" in item else [] for item in (first, second)]
    if first.get("sha256", 0) == second.get("sha256") or any(find_matching_hashes(*hashes)):
        link = "photo"
    elif all("split_group" in item for item in items):
        link = "set, which has no patient ids,"
    elif first.get("source") != second.get("source"):
        advice = "; if equal ids are different people, as in two clinics, give this set its own --cohort"
    elif "origin" in first:
        advice = "; if these are different people, give their ids in a table, or --patient-column none"
    return InputError(f"{locations}: the same {link} would be in two splits{advice}")
