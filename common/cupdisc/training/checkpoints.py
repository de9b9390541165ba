"""What a run keeps between epochs: the state to resume from, the weights to end with and the scores so far."""

from __future__ import annotations

import logging
import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import ignite.distributed as idist
import torch
from ignite.engine import Events
from monai.engines import Evaluator, SupervisedTrainer

from cupdisc.errors import InputError
from cupdisc.files import write_atomically
from cupdisc.inference.bundles import CHECKPOINT_PATH
from cupdisc.training.monitoring import get_scalar_metrics

logger = logging.getLogger(__name__)


def save_tensors(content: Any, path: Path) -> None:
    """Write `content` to `path` with `torch.save`, atomically and durably."""
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        torch.save(content, file)
        file.flush()
        os.fsync(file.fileno())


def get_half_precision_weights(network: torch.nn.Module) -> dict[str, torch.Tensor]:
    """Return a bare state dict in half precision, except for vectors, where batch norm needs the range."""
    return {
        name: value.to("cpu", torch.half if value.is_floating_point() and value.ndim > 1 else value.dtype, copy=True)
        .contiguous()
        for name, value in network.state_dict().items()
    }  # fmt: skip


def _restore_scaler(trainer: SupervisedTrainer, state: dict[str, Any]) -> None:
    if trainer.scaler is not None:  # MONAI creates it in `run`, and only for float16
        trainer.scaler.load_state_dict(state)


class CheckpointHandler:
    """Saves a trainer's state at the ends of epochs, and restores it.

    MONAI's `CheckpointSaver` does not write atomically, so a kill during a save would lose the run.

    Args:
        save_dir: the run's directory.
        save_dict: the objects to save: `network`, `optimizer`, `lr_scheduler` and any other with a state dict.
        validator: the evaluator whose key metric and `metric_cmp_fn` define the best epoch.
        save_interval: the number of epochs between saves; the last epoch is always saved.
        keep: which weights the run ends with: "last" or "best".

    Attributes:
        history: the scores of each saved epoch.
        kept: the `weights` that the run ends with so far, and their `scores`.
    """

    def __init__(
        self, save_dir: str | Path, save_dict: Mapping[str, Any], validator: Evaluator, save_interval: int, keep: str
    ) -> None:
        if keep not in ("last", "best"):
            raise InputError(f"keep must be last or best, not {keep!r}")
        self.path = Path(save_dir, CHECKPOINT_PATH)
        self.save_dict, self.validator, self.save_interval, self.keep = save_dict, validator, save_interval, keep
        self.history: list[dict[str, float]] = []
        self.kept: dict[str, Any] = {}

    def attach(self, trainer: SupervisedTrainer) -> None:
        def is_due(_: Any, epoch: int) -> bool:
            return epoch % self.save_interval == 0 or epoch == trainer.state.max_epochs

        if idist.get_rank() == 0:
            trainer.add_event_handler(Events.EPOCH_COMPLETED(event_filter=is_due), self.save_checkpoint)

    def restore_checkpoint(self, trainer: SupervisedTrainer) -> None:
        """Load the checkpoint, if there is one, so that `trainer.run()` continues after its epoch."""
        if not self.path.exists():
            return
        checkpoint = torch.load(self.path, map_location="cpu", weights_only=True)
        self.history, self.kept = checkpoint["history"], checkpoint["kept"]
        state = trainer.state
        state.epoch = self.history[-1]["epoch"]
        state.iteration = state.epoch * state.epoch_length
        for name, component in self.save_dict.items():
            if name in checkpoint:
                component.load_state_dict(checkpoint[name])
        if "lr_scheduler" not in checkpoint and (scheduler := self.save_dict.get("lr_scheduler")):
            # Version 0.2.3 stored none, since its schedule was a function of the step alone.
            scheduler.last_epoch = state.iteration - 1
            with warnings.catch_warnings(action="ignore"):  # torch expects an optimiser step first
                scheduler.step()
        if "scaler" in checkpoint:
            trainer.add_event_handler(Events.STARTED, _restore_scaler, checkpoint["scaler"])
        if idist.get_rank() == 0:
            logger.info("Resuming after epoch %d", state.epoch)

    def save_checkpoint(self, trainer: SupervisedTrainer) -> None:
        """Record the scores of the epoch that `trainer` has completed, and replace the checkpoint."""
        scores = {"epoch": trainer.state.epoch} | get_scalar_metrics(trainer)
        self.history.append(scores)
        if self._replaces_kept_weights(scores):
            self.kept = {"scores": scores, "weights": get_half_precision_weights(self.save_dict["network"])}
        components = {**self.save_dict, "scaler": trainer.scaler}
        states = {name: component.state_dict() for name, component in components.items() if component is not None}
        save_tensors(states | {"history": self.history, "kept": self.kept}, self.path)

    def _replaces_kept_weights(self, scores: dict[str, float]) -> bool:
        key_metric_name, kept_scores = self.validator.state.key_metric_name, self.kept.get("scores", {})
        if self.keep == "last" or key_metric_name not in kept_scores:
            return True
        return key_metric_name in scores and self.validator.metric_cmp_fn(
            scores[key_metric_name], kept_scores[key_metric_name]
        )
