"""Ways to split a dataset into photos to train on and photos to score."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from cupdisc.data.dataset import Item
from cupdisc.data.splitting import group_linked_items
from cupdisc.errors import InputError
from cupdisc.evaluation.cases import check_item_values, check_reference_masks, select_items

DEVELOPMENT_SPLITS = ("training", "validation")


@dataclass
class Fold:
    """The photos of one training. `test` is scored; a `number` marks one of k folds whose means are averaged."""

    name: str
    training: list[Item]
    test: list[Item]
    validation: list[Item] = field(default_factory=list)
    number: int | None = None

    @property
    def splits(self) -> dict[str, list[Item]]:
        """The items by split, as `write_datalist` takes them."""
        return {"training": self.training, "validation": self.validation, "test": self.test}

    def __post_init__(self) -> None:
        if not self.training or not self.test:
            raise InputError(f"{self.name} leaves no photo to {'score' if self.training else 'train on'}")


def build_patient_folds(dataset: Path, fold_count: int, seed: int, cameras: Sequence[str] = ()) -> list[Fold]:
    """Return k folds of the training and validation patients, stratified by camera and diagnosis.

    The folds have no validation photos, so the last epoch is scored and the held-out photos select nothing.

    Args:
        dataset: the dataset directory.
        fold_count: k, from 2 to the number of patients.
        seed: of the shuffle.
        cameras: use only these; empty for all.
    """
    items = select_items(dataset, DEVELOPMENT_SPLITS, cameras)
    check_reference_masks(dataset, items)
    groups = group_linked_items(sorted(items, key=lambda item: item["file"]))
    if not 2 <= fold_count <= len(groups):
        raise InputError(
            f"the number of folds must be from 2 to the {len(groups)} patients of {dataset}, not {fold_count}"
        )
    groups.sort(key=lambda group: group[0]["file"])
    shuffled_groups = [groups[index] for index in np.random.default_rng(seed).permutation(len(groups))]
    shuffled_groups.sort(key=lambda group: (group[0]["camera"], max(item.get("glaucoma", -1) for item in group)))
    fold_items = [
        [item for group in shuffled_groups[start::fold_count] for item in group] for start in range(fold_count)
    ]
    return [
        Fold(
            f"fold {number}",
            [item for other_items in fold_items if other_items is not held_out_items for item in other_items],
            held_out_items,
            number=number,
        )
        for number, held_out_items in enumerate(fold_items, 1)
    ]


def build_leave_one_out_folds(
    dataset: Path, key: str, held_out: Sequence[str], drops: Sequence[tuple[str, ...]], cameras: Sequence[str] = ()
) -> list[Fold]:
    """Return a fold "without NAME" for each camera or grader group, which is scored on that one's photos.

    Photos that are linked to those (by patient, content or `split_group`) are not trained on either.

    Args:
        dataset: the dataset directory. Its test split is not used.
        key: "camera" or "grader_group".
        held_out: the values of `key` to leave out in turn; empty for all.
        drops: pairs (name, other). While `name` is left out, the camera or grader group `other` is not trained on.
        cameras: use only these; empty for all.
    """
    items = select_items(dataset, DEVELOPMENT_SPLITS, cameras)
    check_reference_masks(dataset, items)
    drop_keys = list(dict.fromkeys((key, "camera")))
    check_item_values([*held_out, *(name for name, _ in drops)], items, [key])
    check_item_values([other for _, other in drops], items, drop_keys)
    groups, folds = group_linked_items(items), []
    for name in dict.fromkeys(held_out or sorted(item[key] for item in items)):
        excluded = {item["file"] for group in groups if any(item[key] == name for item in group) for item in group}
        excluded |= {item["file"] for item in items for drop_key in drop_keys if (name, item[drop_key]) in drops}
        training, validation = (
            [item for item in items if item["split"] == split and item["file"] not in excluded]
            for split in DEVELOPMENT_SPLITS
        )
        folds.append(Fold(f"without {name}", training, [item for item in items if item[key] == name], validation))
    return folds


def build_fixed_split(dataset: Path, split: str, cameras: Sequence[str] = ()) -> list[Fold]:
    """Return one fold with the dataset's own splits. Validation photos that are scored select no checkpoint.

    Args:
        dataset: the dataset directory.
        split: "validation" or "test", the split to score.
        cameras: use only these; empty for all.
    """
    items = select_items(dataset, (*DEVELOPMENT_SPLITS, "test"), cameras)
    training, validation, test = (
        [item for item in items if item["split"] == name] for name in (*DEVELOPMENT_SPLITS, "test")
    )
    name = f"the {split} split"
    return [Fold(name, training, test, validation) if split == "test" else Fold(name, training, validation)]
