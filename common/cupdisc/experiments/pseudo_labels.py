"""Pseudo-labelling: large, slow segmenters predict the labels that a dataset lacks, to train a small one."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tqdm import tqdm

from cupdisc.conventions import CONSENSUS
from cupdisc.data.dataset import Item
from cupdisc.data.grader_groups import MODEL_LABELLED_GROUP
from cupdisc.evaluation.cases import EvaluationCase
from cupdisc.geometry import Box
from cupdisc.inference.ensemble import EnsemblePipeline
from cupdisc.measurement.label_map import CroppedLabelMap
from cupdisc.photos.masks import CUP, write_mask
from cupdisc.photos.reading import read_photo

_PSEUDO_LABEL_METADATA = {"has_cup": True, "model_labelled": True, "grader_group": MODEL_LABELLED_GROUP}


class PseudoLabeler:
    """Predicts labels with the mean consensus logits of segmenters that take the same crop.

    Args:
        bundles: the teachers, each a shipped segmenter's name or a bundle directory.
        identities: one for each teacher, hashed into the masks' file names; by default their pipelines' identities.
    """

    def __init__(self, bundles: Sequence[str | Path], identities: Sequence[dict[str, Any]] = ()) -> None:
        self.pipeline = EnsemblePipeline(bundles)
        for member in self.pipeline.members:
            member.segmenter.settings = replace(member.segmenter.settings, convention=CONSENSUS)
        self._identities = identities or [_remove_shipped_flags(member.identity) for member in self.pipeline.members]

    def complete_dataset(self, items: Sequence[Item], directory: Path, cached_only: bool = False) -> list[Item]:
        """Return `items` with a predicted cup in each disc-only label, and a predicted label where there is none.

        A disc-only item is unchanged if no cup is predicted. An unlabelled item is then omitted, as it is if the
        prediction is not confident.

        Args:
            items: dataset items, with or without a `label`.
            directory: where the masks are written. Masks that it already contains are reused.
            cached_only: predict nothing, and treat an item without a mask in `directory` as having no prediction.
        """
        completed_items = []
        for item in tqdm(items, "Labelling", unit="photo", leave=False, disable=None):
            if "label" not in item or not item.get("has_cup", True):
                path = directory.resolve() / self._get_mask_filename(item)
                if path.is_file() or (not cached_only and self._write_prediction(item, path)):
                    item = item | {"label": str(path)} | _PSEUDO_LABEL_METADATA
            if "label" in item:
                completed_items.append(item)
        return completed_items

    def _get_mask_filename(self, item: Item) -> str:
        digest = hashlib.sha256(json.dumps(self._identities).encode())
        for key in sorted(item.keys() & {"image", "label"}):
            digest.update(Path(item[key]).read_bytes())
        return f"{Path(item['image']).stem[:60]}-{digest.hexdigest()[:12]}.png"

    def _write_prediction(self, item: Item, path: Path) -> bool:
        """Write the predicted mask to `path` if it has a cup, and return whether it has."""
        label_map = self._predict_cup(item) if "label" in item else self._predict_disc_and_cup(item)
        if label_map is None or not (label_map.labels == CUP).any():
            return False
        write_mask(path, label_map.to_mask())
        return True

    def _predict_disc_and_cup(self, item: Item) -> CroppedLabelMap | None:
        prediction = self.pipeline.predict_label_map(read_photo(item["image"]))
        return prediction.label_map if prediction and prediction.is_confident_detection else None

    def _predict_cup(self, item: Item) -> CroppedLabelMap | None:
        """Uncertainty is ignored: a teacher trained on these photos without cups predicts good but uncertain ones."""
        case = EvaluationCase(item, crops=False)
        prediction = case.predict_label_map(self.pipeline)
        if prediction is None:
            return None
        cup = prediction.label_map.to_mask() == CUP
        return CroppedLabelMap.from_regions(case.ground_truth[0], cup, Box(0, 0, *case.size), case.size)


def _remove_shipped_flags(identity: dict[str, Any]) -> dict[str, Any]:
    """Return a pipeline's `identity` without "shipped", which has no effect on the masks."""
    return {
        role: model and {key: value for key, value in model.items() if key != "shipped"}
        for role, model in identity.items()
    }
