"""A pipeline whose segmenter is the mean of several."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cupdisc.conventions import CONSENSUS
from cupdisc.errors import InputError
from cupdisc.inference.pipeline import Pipeline
from cupdisc.inference.segment import mix_logits

_INPUT_SETTINGS = ("image_size", "view", "crop_scale", "enhance")


class EnsemblePipeline(Pipeline):
    """Averages the logits of segmenters that take the same crop, each with its own convention and transforms.

    Args:
        models: shipped segmenters' names, or bundles' directories. The first provides the localiser and the settings.

    Attributes:
        members: each segmenter's own pipeline.

    Raises:
        InputError: a bundle cannot be used, or its input differs from the first one's.
    """

    def __init__(self, models: Sequence[str | Path]) -> None:
        super().__init__(models[0])
        self.members = [Pipeline(model) for model in models]
        for model, member in zip(models, self.members, strict=True):
            for name in _INPUT_SETTINGS:
                if getattr(member.segmenter.settings, name) != getattr(self.segmenter.settings, name):
                    raise InputError(f"{model}: its {name} is not that of {models[0]}, so they cannot be averaged")
        self.segmenter.settings = replace(self.segmenter.settings, conventions=(), convention=CONSENSUS)
        self.segmenter.network = self._compute_mean_logits

    @property
    def identity(self) -> dict[str, Any]:
        """The identity of each member, as JSON values."""
        return {"members": [member.identity for member in self.members]}

    def _compute_mean_logits(self, images: np.ndarray) -> np.ndarray:
        segmenters = (member.segmenter for member in self.members)
        return np.mean([mix_logits(segmenter.network(images), segmenter.settings) for segmenter in segmenters], 0)
