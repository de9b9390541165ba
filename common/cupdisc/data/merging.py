"""A three-way merge of a source into a dataset, which keeps what the user edited in the dataset."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cupdisc.data.columns import normalize_name
from cupdisc.data.conversion import ConvertedSample, EncodedLabel, compute_mask_digest
from cupdisc.data.dataset import DATALIST_FILENAME, Item, read_datalist
from cupdisc.data.error_collector import ErrorCollector
from cupdisc.data.formats import DATASET_FORMATS
from cupdisc.data.grader_groups import get_set_grader_group
from cupdisc.data.import_record import read_import_record
from cupdisc.data.label_table import NO_PATIENT_COLUMN
from cupdisc.data.pairing import Sample
from cupdisc.data.patients import DEFAULT_COHORT, get_cohort_patient
from cupdisc.data.request import PreparationRequest
from cupdisc.data.splitting import UNASSIGNED_SPLIT, assign_splits, group_linked_items
from cupdisc.errors import FileError
from cupdisc.photos.masks import CUP, read_mask

VALIDATION_FRACTION = 0.12
TRANSIENT_KEYS = ("split", "origin", "previous_split")
"""The keys that an item has only during a merge."""


class DatasetMerge:
    """The dataset as it will be once a source is added. Nothing is written.

    Args:
        request: names the dataset, the set and the options.
        converted: the source's samples.
        errors: receives conflicts, and is then raised if it has any error.

    Attributes:
        items: all of the dataset's items, each with its `split`.
        photos: the samples whose photos must be copied, by their paths in the dataset.
        masks: the PNGs that must be written, by their paths in the dataset.
        record: the updated record of what was imported.
        messages: for the user.
    """

    def __init__(
        self, request: PreparationRequest, converted: Sequence[ConvertedSample], errors: ErrorCollector
    ) -> None:
        self._request, self._errors = request, errors
        self._directory, self._name = request.output_directory, request.set_name
        self._format = DATASET_FORMATS[request.format]
        self.photos: dict[str, Sample] = {}
        self.masks: dict[str, bytes] = {}
        self.messages: list[str] = []
        self.record = read_import_record(self._directory)
        self._kept_masks: list[str] = []
        self._removed_labels: list[str] = []
        stored_splits = read_datalist(self._directory) if (self._directory / DATALIST_FILENAME).exists() else {}
        if not stored_splits:
            self.record.items.clear()
        if request.patient_column:
            self.record.patient_columns[self._name] = request.patient_column
        self.items = [
            item | {"split": split, "previous_split": split} for split, items in stored_splits.items() for item in items
        ]
        self._merge_samples(converted)
        if self._format.is_published and not request.split:
            self._omit_test_patients()
        fraction = VALIDATION_FRACTION if request.validation is None else request.validation
        moved_items = assign_splits(self.items, fraction, request.seed or 0, errors)
        errors.raise_if_any()
        self._add_message("masks edited in the dataset, and kept", self._kept_masks)
        self._add_message(f"photos removed from {DATALIST_FILENAME}, and not added again", self._removed_labels)
        self._add_message(
            "photos moved from validation to training, where their patient is", [item["image"] for item in moved_items]
        )

    def _add_message(self, description: str, names: Sequence[str]) -> None:
        if names:
            self.messages.append(f"{description}: {len(names)}, such as {names[0]}")

    def _merge_samples(self, converted: Sequence[ConvertedSample]) -> None:
        request = self._request
        by_path = {normalize_name(item[key]): item for key in ("image", "label") for item in self.items}
        stored_items = [item for item in self.items if item.get("source") == self._name]
        stored_items = [item for item in stored_items if not item.get("model_labelled")]
        # A repeated call keeps the group and the cohort that earlier options gave the set.
        grader_group = get_set_grader_group(request.grader_group.strip()) if request.grader_group else None
        set_values = {
            "grader_group": grader_group
            or next((item["grader_group"] for item in stored_items), self._format.grader_group)
            or get_set_grader_group(self._name),
            "cohort": request.cohort
            or next((item["cohort"] for item in stored_items if "cohort" in item), None)
            or (request.format if self._format.is_published else DEFAULT_COHORT),
        }
        has_table_patients = any(map(self._has_table_patient, stored_items))
        # A user's own split is kept; a publisher's validation photos are needed for training.
        has_own_validation_split = not self._format.is_published and any(
            entry.sample.metadata.get("split") == "validation" for entry in converted
        )
        for entry in converted:
            imported = self._build_item(entry, set_values)
            label_path = imported["label"]
            item = by_path.get(normalize_name(label_path)) or by_path.get(normalize_name(imported["image"]))
            if item is None and label_path in self.record.items:
                self._removed_labels.append(label_path)
                continue
            if item is None:
                item = {}
                self.items.append(item)
                if has_table_patients and not self._is_patient_explicit(entry.sample):
                    reason = f"the other patients of {self._name} come from a table; give --labels, with this photo too"
                    self._errors.append(FileError(entry.sample.photo, reason))
            elif item.get("sha256", entry.sha256) != entry.sha256:
                reason = f"the set {self._name} holds another photo of this name; give a new --name"
                self._errors.append(FileError(entry.sample.photo, reason))
                continue
            self._merge_item(item, imported, entry)
            if grader_group:
                item["grader_group"] = grader_group
            if request.cohort and "cohort" in item:
                item["cohort"] = request.cohort
            split = entry.sample.metadata.get("split")
            self._merge_split(item, split if split == "test" or has_own_validation_split else None)

    def _build_item(self, entry: ConvertedSample, set_values: dict[str, Any]) -> Item:
        """Return the values that the source gives. None marks one that it states to be unknown."""
        name, sample, metadata = self._name, entry.sample, entry.sample.metadata
        item = {
            "image": f"images/{name}/{sample.name}{'.png' if sample.is_stereo else sample.photo.suffix}",
            "label": f"labels/{name}/{sample.name}.png",
            "grader_labels": {grader: f"graders/{name}/{grader}/{sample.name}.png" for grader in sample.grader_masks}
            or None,
            "patient": f"{name}/{metadata['patient']}",
            "cohort": set_values["cohort"] if sample.has_patient_id else None,
            "source": name,
            "camera": f"{name}_{metadata['camera']}" if "camera" in metadata else name,
            "has_cup": entry.has_cup,
            "sha256": entry.sha256,
            "photo_hash": entry.photo_hash,
            "grader_group": set_values["grader_group"],
            "split_group": None if self._format.has_patient_ids else name,
        }
        item |= {key: metadata.get(key) for key in ("glaucoma", "eye") if key in {*metadata, *sample.table_columns}}
        if entry.eye and not item.get("eye"):
            item["eye"] = entry.eye
        if "fovea_x" in sample.table_columns:
            fovea = [metadata.get("fovea_x"), metadata.get("fovea_y")]
            item["fovea"] = fovea if any(fovea) else None  # 0, 0 is how REFUGE2 marks a fovea out of view
        return item

    def _merge_item(self, item: Item, imported: Item, entry: ConvertedSample) -> None:
        """Give `item` each `imported` value that differs from the one imported last time."""
        sample, label_path = entry.sample, imported["label"]
        if item.get("model_labelled"):
            item.pop("model_labelled")
            self.record.items.pop(label_path, None)
            self.masks[label_path] = entry.label.png
        elif item and self._has_table_patient(item) and not self._is_patient_explicit(sample):
            imported |= {"patient": item["patient"], "cohort": item.get("cohort", DEFAULT_COHORT)}
            imported["has_table_patient"] = True
        imported.setdefault("has_table_patient", "patient" in sample.table_columns)
        previous = self.record.items.setdefault(label_path, {})
        item |= {key: value for key, value in imported.items() if key not in previous or previous[key] != value}
        previous |= imported
        for key in [key for key, value in item.items() if value is None or key == "has_table_patient"]:
            del item[key]
        item["origin"] = str(sample.photo)
        if not (self._directory / imported["image"]).is_file():
            self.photos[imported["image"]] = sample
        for grader, path in (imported["grader_labels"] or {}).items():
            self._merge_mask(path, entry.masks[grader].label, entry.masks[grader].path)
        source_path = next(iter(entry.masks.values())).path
        if self._merge_mask(label_path, entry.label, source_path) and not item.get("has_cup", True):
            item["has_cup"] = _has_cup(self._directory / label_path)

    def _merge_mask(self, path: str, label: EncodedLabel, source_path: Path) -> bool:
        """Schedule `label` for writing unless the dataset's mask at `path` was edited, and return whether it was."""
        file = self._directory / path
        previous_digest, self.record.digests[path] = self.record.digests.get(path), label.digest
        if path in self.masks or not file.is_file():
            self.masks[path] = label.png
            return False
        if file.read_bytes() == label.png or (digest := _read_digest(file)) == label.digest:
            return False
        if previous_digest == label.digest or (digest != previous_digest and self._request.prefer == "dataset"):
            self._kept_masks.append(path)
            return True
        if digest != previous_digest and self._request.prefer != "source":
            cause = f"it and {source_path} were both edited" if previous_digest else f"it differs from {source_path}"
            self._errors.append(FileError(file, f"{cause}; give --prefer dataset to keep it, or --prefer source"))
        self.masks[path] = label.png
        return False

    def _merge_split(self, item: Item, source_split: str | None) -> None:
        request, previous_split = self._request, item.pop("previous_split", None)
        should_resplit = request.validation is not None or request.seed is not None
        if split := request.split or source_split:
            item["split"] = split
        elif previous_split == "test" or (previous_split and not should_resplit):
            item["previous_split"] = previous_split
        else:
            item["split"] = UNASSIGNED_SPLIT

    def _omit_test_patients(self) -> None:
        """Leave out the training photos of patients whom the set's publisher also put in the test split."""
        omitted_items = []
        for group in group_linked_items([item for item in self.items if "origin" in item]):
            if any(item["split"] == "test" for item in group):
                omitted_items += [item for item in group if item["split"] != "test"]
        for item in omitted_items:
            self.items.remove(item)
            self.record.items.pop(item["label"], None)
            self.photos.pop(item["image"], None)
            for path in (item["label"], *item.get("grader_labels", {}).values()):
                self.masks.pop(path, None)
        description = "training photos left out, because the same patient or photo is in the test split"
        self._add_message(description, [item["origin"] for item in omitted_items])

    def _has_table_patient(self, item: Item) -> bool:
        if (previous := self.record.items.get(item["label"])) is not None:
            return previous["has_table_patient"]
        return not self._format.is_published and get_cohort_patient(item) is not None

    def _is_patient_explicit(self, sample: Sample) -> bool:
        return "patient" in sample.table_columns or self._request.patient_column == NO_PATIENT_COLUMN


def _read_digest(path: Path) -> str:
    try:
        return compute_mask_digest(read_mask(path))
    except FileError:
        return "unreadable"


def _has_cup(path: Path) -> bool:
    try:
        return bool(read_mask(path).max() == CUP)
    except FileError:
        return False
