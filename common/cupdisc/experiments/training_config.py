"""What to train: a bundle with overlays and settings, and the papers' ablations as lists of those."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from fire.parser import DefaultParseValue
from monai.bundle import ConfigParser

from cupdisc.errors import InputError
from cupdisc.inference.bundles import Bundle, find_bundle
from cupdisc.training.settings import PATH_IDS
from cupdisc.workflow import check_overrides

ABLATIONS = {
    "optimodnet": {
        "UNETR 2D": "optimodnet+grouped_query=False+channel_attention=False",
        "UNETR 2D + CA": "optimodnet+grouped_query=False+channel_attention=True",
        "UNETR 2D + GQA": "optimodnet+grouped_query=True+channel_attention=False",
        "OptiModNet": "optimodnet+grouped_query=True+channel_attention=True",
    },
    "pyramid_weights": {
        f"λ = {weights}": f"optimodnet+pyramid_weights=[{weights}]"
        for weights in ("1, 1, 1, 1", "0.5, 0.5, 0.5, 0.5", "0.25, 0.25, 0.25, 0.25", "0.2, 0.3, 0.5, 1")
    },
    "eega_mamba": {
        "VM-UNet": "eega_mamba+variant=vmunet",
        "with EGA": "eega_mamba+variant=ega",
        "with EEGA, no GAM": "eega_mamba+variant=eega_no_gam",
        "with EEGA, no DAM": "eega_mamba+variant=eega_no_dam",
        "with EEGA": "eega_mamba+variant=eega",
        "with EEGA and MSLoss": "eega_mamba+variant=eega_msloss",
    },
}


@dataclass
class TrainingConfig:
    """A bundle's train.json, then overlay files, then settings, as `monai.bundle run` merges them."""

    bundle: Path
    config_files: list[Path]
    settings: dict[str, Any]

    @classmethod
    def parse(cls, text: str, shared_parts: Sequence[str] = ()) -> TrainingConfig:
        """Parse a model argument.

        Args:
            text: `BUNDLE+OVERLAY+SETTING=VALUE`, with any number of overlays and settings.
            shared_parts: overlays and settings for every model; those in `text` override them.
        """
        name, *parts = [text] if Path(text).exists() else text.split("+")
        training_config = cls(bundle := find_bundle(name), [bundle / "configs" / "train.json"], {})
        for part in (*shared_parts, *parts):
            setting, separator, value = part.partition("=")
            if not separator or Path(part).is_file():
                training_config.config_files.append(_find_overlay(bundle, part))
            elif setting in ("bundle_root", "dataset_dir", "output_dir"):
                raise InputError(f"{setting} cannot be set: each training has its own")
            else:
                training_config.settings[setting] = DefaultParseValue(value)
        check_overrides(training_config.build_config(), ConfigParser.load_config_file(training_config.config_files[0]))
        return training_config

    @cached_property
    def is_localiser(self) -> bool:
        """Whether the bundle is a localiser, not a segmenter."""
        return Bundle(self.bundle).kind == "localiser"

    def build_config(self) -> dict[str, Any]:
        """Return the merged config, without the paths and the device, which differ between runs."""
        try:
            parser = ConfigParser(ConfigParser.load_config_files(self.config_files))
            parser.update(self.settings)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"cannot merge {', '.join(map(str, self.config_files))}: {error}") from error
        return {name: value for name, value in parser.get().items() if name not in PATH_IDS}

    def describe_sources(self) -> dict[str, Any]:
        """Return the names of the bundle and the overlays, and the settings, for the report."""
        overlays = [file.name for file in self.config_files[1:]]
        return {"bundle": self.bundle.name, "overlays": overlays, "settings": self.settings}


def _find_overlay(bundle: Path, name: str) -> Path:
    for path in (Path(name), bundle / "configs" / name, bundle / "configs" / f"{name}.json"):
        if path.is_file():
            return path.resolve()
    raise InputError(f"{name}: neither a file nor an overlay in {bundle / 'configs'}")
