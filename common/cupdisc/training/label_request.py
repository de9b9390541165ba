"""What a request to MONAI Label's /train means for a bundle's train.json."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ignite.engine import Events
from monai.engines import SupervisedTrainer
from torch import nn

from cupdisc.errors import InputError
from cupdisc.inference.bundles import WEIGHTS_PATH
from cupdisc.training.settings import get_target_name

# Label asks for 50 epochs by default, which with a few photos must still be a short run on a laptop.
FINE_TUNING_SETTINGS = {"fine_tune": True, "batch_size": 8, "min_steps": 1}


class FreezeBatchNormHandler:
    """A trainer's handler that freezes batch norm, whose statistics of one or two photos would not generalise."""

    def attach(self, trainer: SupervisedTrainer) -> None:
        trainer.add_event_handler(Events.STARTED, self._register_hooks)

    def _register_hooks(self, trainer: SupervisedTrainer) -> None:
        for layer in trainer.network.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.register_forward_pre_hook(self._freeze_layer)  # the trainer calls train() at every step

    @staticmethod
    def _freeze_layer(layer: nn.Module, _inputs: object) -> None:
        layer.eval()


def apply_label_request(config: dict[str, Any]) -> None:
    """Make the merged `config` a fine-tuning, in place, if it has the checkpoint loader that MONAI Label adds."""
    handlers, items = config["train"]["handlers"], config["train"]["dataset"]["data"]
    loaders = [handler for handler in handlers if get_target_name(handler) == "CheckpointLoader"]
    if not loaders or not isinstance(items, list):
        return
    if not items:
        raise InputError("there is no label to train on; submit one first, or lower val_split")
    if (weights_path := Path(loaders[0]["load_path"])).name != WEIGHTS_PATH.name:
        raise InputError(
            f"{weights_path}: training starts from {WEIGHTS_PATH.name}, so choose that as the model_filename"
        )
    # The loader would skip weights that do not fit, and undo a resumed run.
    handlers[:] = [handler for handler in handlers if handler not in loaders]
    handlers.append({"_target_": f"{__name__}.{FreezeBatchNormHandler.__name__}"})
    config |= FINE_TUNING_SETTINGS
