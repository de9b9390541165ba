"""What a run reports: its mean loss, a line of scores per epoch, and an image of the augmented samples."""

from __future__ import annotations

import logging
import math
from numbers import Real
from typing import Any

import ignite.distributed as idist
import torch
from ignite.engine import Engine, Events
from monai.engines import SupervisedTrainer
from PIL import Image
from skimage.segmentation import mark_boundaries
from torchvision.utils import make_grid

from cupdisc.errors import InputError

logger = logging.getLogger(__name__)

_CHECK_INTERVAL_STEPS = 50


class LossMonitorHandler:
    """Writes each epoch's mean loss to `state.metrics`, and stops the run if it is not finite.

    It reads the loss seldom, because each read synchronises a GPU.
    """

    def __init__(self) -> None:
        self.losses: list[torch.Tensor] = []

    def attach(self, trainer: SupervisedTrainer) -> None:
        trainer.add_event_handler(Events.ITERATION_COMPLETED, self._record_loss)
        trainer.add_event_handler(Events.EPOCH_COMPLETED, self._report_mean_loss)

    def _record_loss(self, trainer: SupervisedTrainer) -> None:
        output = trainer.state.output
        self.losses.append(torch.as_tensor((output[0] if isinstance(output, list) else output)["loss"]).detach())
        if len(self.losses) % _CHECK_INTERVAL_STEPS == 0:
            _check_finite(torch.stack(self.losses[-_CHECK_INTERVAL_STEPS:]).sum().item(), trainer)

    def _report_mean_loss(self, trainer: SupervisedTrainer) -> None:
        mean_loss, self.losses = torch.stack(self.losses).mean().item(), []
        _check_finite(mean_loss + torch.nn.utils.get_total_norm(trainer.network.parameters()).item(), trainer)
        trainer.state.metrics["loss"] = float(idist.all_reduce(mean_loss)) / idist.get_world_size()


def _check_finite(value: float, trainer: Engine) -> None:
    if not math.isfinite(value):
        raise InputError(
            f"the loss became NaN or infinite in epoch {trainer.state.epoch}, so the run stopped and no "
            "weights were replaced; try a lower --learning_rate, or --mixed_precision False"
        )


class ValidationMetricsHandler:
    """Copies the metrics of an epoch's validation to the trainer's `state.metrics`, for the handlers that follow.

    Args:
        validator: the evaluator that a `ValidationHandler` earlier in the list runs.
    """

    def __init__(self, validator: Engine) -> None:
        self.validator = validator

    def attach(self, trainer: Engine) -> None:
        trainer.add_event_handler(Events.EPOCH_COMPLETED, self._copy_metrics)

    def _copy_metrics(self, trainer: Engine) -> None:
        if self.validator.state.epoch == trainer.state.epoch:
            trainer.state.metrics |= self.validator.state.metrics


def get_scalar_metrics(engine: Engine) -> dict[str, float]:
    """Return the entries of `engine.state.metrics` that are single numbers."""
    return {name: float(value) for name, value in engine.state.metrics.items() if isinstance(value, Real)}


def log_epoch_scores(trainer: Engine) -> None:
    """Log the metrics of the epoch that `trainer` has completed, in one line; for a `StatsHandler`."""
    scores = "  ".join(f"{name} {value:.4f}" for name, value in get_scalar_metrics(trainer).items())
    logger.info("Epoch %d/%d  %s", trainer.state.epoch, trainer.state.max_epochs, scores)


def draw_samples(batch: dict[str, Any]) -> Image.Image:
    """Return a grid of up to 24 samples, with the disc outlined in green and the cup in blue.

    Args:
        batch: `image` (B×3×S×S) and `label` (B×2×S×S), in [0, 1].
    """
    grid = make_grid(torch.cat([batch["image"], batch["label"]], 1)[:24].cpu(), nrow=6).permute(1, 2, 0).numpy()
    image = grid[..., :3].clip(0, 1)
    for channel, colour in ((3, (0, 1, 0)), (4, (0, 0.4, 1))):
        image = mark_boundaries(image, grid[..., channel] > 0.5, colour, mode="inner")
    return Image.fromarray((image * 255).astype("uint8"))
