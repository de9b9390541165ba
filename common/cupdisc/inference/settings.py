"""The literal settings at the top of a bundle's inference.json, which are read without MONAI."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from cupdisc.conventions import CONSENSUS, get_convention_weights
from cupdisc.errors import InputError
from cupdisc.measurement.interval import Calibration

DEFAULT_MAX_UNCERTAINTY = 0.085


@dataclass(frozen=True)
class LocaliserSettings:
    """A localiser's input format and detection threshold.

    Attributes:
        image_size: the side in pixels of the square into which the photo is letterboxed.
        threshold: the detection score, from 0 to 1, below which the photo has no disc.
        enhance: apply CLAHE and gamma correction first.
    """

    image_size: int
    threshold: float
    enhance: bool = False

    def __post_init__(self) -> None:
        _check_setting(self, "image_size", _is_valid_size(self.image_size), "a positive multiple of 32")
        _check_setting(self, "threshold", _is_in_range(self.threshold, 0, 1), "a number from 0 to 1")
        _check_booleans(self, "enhance")

    def to_json(self) -> dict[str, Any]:
        """Return the settings as JSON values, for a model's identity."""
        return asdict(self)


@dataclass(frozen=True)
class SegmenterSettings:
    """A segmenter's input format, and how its output is decoded.

    Attributes:
        image_size: the side in pixels of the network's input.
        view: "disc" for a crop around the located disc, "whole" for the photo stretched to a square.
        crop_scale: the side of the crop, in disc diameters.
        enhance: apply CLAHE and gamma correction first.
        mirror: average the logits of the crop and of its mirror image.
        recrop: segment a second crop if the segmented disc differs from the localiser's box.
        interval_base: the half-width of the vCDR's interval at zero uncertainty.
        interval_slope: the increase in that half-width per unit of uncertainty.
        conventions: the network's grading conventions in channel order; empty for a plain two-channel network.
        consensus: each convention's relative weight in the consensus; an absent name weighs 1.
        convention: the convention that draws the outlines: one of `conventions`, or "consensus".
        max_uncertainty: the uncertainty above which the outlines need review. Its scale depends on the weights.
    """

    image_size: int
    view: str
    crop_scale: float = 1.6
    enhance: bool = False
    mirror: bool = True
    recrop: bool = True
    interval_base: float = 0.1
    interval_slope: float = 1.0
    conventions: Sequence[str] = ()
    consensus: Mapping[str, float] = field(default_factory=dict, hash=False)
    convention: str = CONSENSUS
    max_uncertainty: float = DEFAULT_MAX_UNCERTAINTY

    def __post_init__(self) -> None:
        _check_setting(self, "image_size", _is_valid_size(self.image_size), "a positive multiple of 32")
        _check_setting(self, "view", self.view in ("disc", "whole"), '"disc" or "whole"')
        _check_setting(self, "crop_scale", _is_in_range(self.crop_scale, 1, 10), "a number from 1 to 10")
        _check_booleans(self, "enhance", "mirror", "recrop")
        _check_setting(self, "interval_base", _is_in_range(self.interval_base, 0, 1), "a number from 0 to 1")
        _check_setting(self, "interval_slope", _is_in_range(self.interval_slope, 0, 1000), "a number from 0 to 1000")
        _check_setting(self, "max_uncertainty", _is_in_range(self.max_uncertainty, 0, 1), "a number from 0 to 1")
        expected = f'a list of distinct names other than "{CONSENSUS}"'
        _check_setting(self, "conventions", _is_convention_list(self.conventions), expected)
        _check_setting(self, "consensus", _is_weight_mapping(self.consensus), "an object of names and weights")
        object.__setattr__(self, "conventions", tuple(self.conventions))
        # A command line parses a name such as 2024 as a number.
        object.__setattr__(self, "convention", str(self.convention))
        _ = self.convention_weights  # validates `convention` and the weights

    @property
    def calibration(self) -> Calibration:
        return Calibration(self.interval_base, self.interval_slope)

    @cached_property
    def convention_weights(self) -> np.ndarray:
        """The float32 weight of each of the network's channel pairs under `convention`."""
        return get_convention_weights(self.conventions, self.consensus, self.convention)

    def to_json(self) -> dict[str, Any]:
        """Return the settings as JSON values, for a model's identity.

        Settings that older bundles lack are omitted unless used, so that their stored identities remain equal.
        """
        values = asdict(self) | {"conventions": list(self.conventions)}
        if not self.conventions:
            del values["conventions"], values["consensus"], values["convention"]
        if self.max_uncertainty == DEFAULT_MAX_UNCERTAINTY:
            del values["max_uncertainty"]
        return values


@dataclass(frozen=True)
class LandmarkSettings:
    """A landmark network's input format.

    Attributes:
        image_size: the side in pixels of the network's input.
        field_scale: the side of that input, which is centred on the disc, in disc diameters.
    """

    image_size: int
    field_scale: float

    def __post_init__(self) -> None:
        _check_setting(self, "image_size", _is_valid_size(self.image_size), "a positive multiple of 32")
        _check_setting(self, "field_scale", _is_in_range(self.field_scale, 7.5, 20), "a number from 7.5 to 20")

    def to_json(self) -> dict[str, Any]:
        """Return the settings as JSON values, for a model's identity."""
        return asdict(self)


type Settings = LocaliserSettings | SegmenterSettings | LandmarkSettings


def _is_valid_size(value: object) -> bool:
    return isinstance(value, int) and value > 0 and value % 32 == 0


def _is_in_range(value: object, minimum: float, maximum: float) -> bool:
    return isinstance(value, int | float) and minimum <= value <= maximum


def _is_convention_list(value: object) -> bool:
    if not isinstance(value, list | tuple) or not all(isinstance(name, str) for name in value):
        return False
    return len(set(value) - {CONSENSUS}) == len(value)


def _is_weight_mapping(value: object) -> bool:
    return isinstance(value, Mapping) and all(isinstance(weight, int | float) for weight in value.values())


def _check_booleans(settings: Settings, *names: str) -> None:
    for name in names:
        _check_setting(settings, name, isinstance(getattr(settings, name), bool), "true or false")


def _check_setting(settings: Settings, name: str, is_valid: bool, expected: str) -> None:
    if not is_valid:
        raise InputError(f"`{name}` must be {expected}, not {getattr(settings, name)!r}")
