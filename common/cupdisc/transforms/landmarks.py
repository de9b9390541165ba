"""The components of a landmark model's inference.json."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from monai.transforms import Transform

from cupdisc.inference.bundle_run import TableWriter
from cupdisc.inference.bundles import DEFAULT_LOCALISER, Bundle
from cupdisc.inference.disc_finder import DiscFinder
from cupdisc.inference.landmarks import crop_field, decode_landmarks
from cupdisc.inference.loaded_model import LoadedModel, load_shipped_landmark_model
from cupdisc.inference.locate import NO_DISC_REASON
from cupdisc.inference.settings import LandmarkSettings, LocaliserSettings
from cupdisc.results.table import write_table

COLUMNS = ("file", "status", "reason", "disc_probability", "eye", "rotation_deg", "fovea_x", "fovea_y")


class CropFieldd(Transform):
    """Locates the disc, and makes "disc_box" its box and "image" the 3×S×S retina around it.

    Args:
        settings: the landmark model's settings.
        localiser: a localiser's name or directory; by default the shipped one.
    """

    def __init__(self, settings: LandmarkSettings, localiser: str | None = None) -> None:
        self.settings, self.localiser = settings, localiser or DEFAULT_LOCALISER

    @cached_property
    def finder(self) -> DiscFinder:
        return DiscFinder(LoadedModel(Bundle(self.localiser), LocaliserSettings), load_shipped_landmark_model())

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        if (photo := data["photo"]) and (detection := self.finder.find_discs([photo])[0]).is_detected:
            image = crop_field(photo.select_channels(detection.channels), detection.box, self.settings)
            return {**data, "image": torch.from_numpy(image), "disc_box": detection.box}
        return {**data, "image": torch.zeros(3, self.settings.image_size, self.settings.image_size), "disc_box": None}


class DecodeLandmarksd(Transform):
    """Makes "result" the row of the table that the "pred" of a landmark model with these `settings` gives."""

    def __init__(self, settings: LandmarkSettings) -> None:
        self.settings = settings

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        if not data["photo"]:
            return {**data, "result": {"status": "unreadable", "reason": data["unreadable"]}}
        if not data["disc_box"]:
            return {**data, "result": {"status": "no_disc", "reason": NO_DISC_REASON}}
        logits = data["pred"].flatten().cpu().numpy()
        landmarks = decode_landmarks(logits, data["photo"], data["disc_box"], self.settings)
        row = {"status": "ok", "disc_probability": round(landmarks.disc_probability, 4), "eye": landmarks.eye}
        row["rotation_deg"] = 90 * landmarks.is_sideways
        if landmarks.fovea:
            row["fovea_x"], row["fovea_y"] = (round(coordinate, 1) for coordinate in landmarks.fovea)
        return {**data, "result": row}


class LandmarkWriter(TableWriter):
    """Writes a landmark model's landmarks.csv into `output_dir`."""

    def __init__(self, output_dir: str | Path) -> None:
        super().__init__(output_dir, "landmarks.csv")

    def write_rows(self) -> None:
        write_table(self.table_path, COLUMNS, self.rows)
