"""MONAI's trainer and evaluator, for partly labelled photos and networks with several grading conventions."""

from __future__ import annotations

import random
from collections.abc import Callable, Sequence
from typing import Any

import ignite.distributed as idist
import numpy as np
import torch
from ignite.engine import Events
from monai.engines import IterationEvents, SupervisedEvaluator, SupervisedTrainer
from monai.inferers import Inferer
from torch import nn

from cupdisc.conventions import mix_conventions
from cupdisc.errors import InputError
from cupdisc.losses.masking import BACKGROUND_LOGIT, PartialLabelLoss, fill_unknown_cups, map_logits
from cupdisc.training.batches import TrainingBatches
from cupdisc.training.cpu_tuning import retain_freed_memory
from cupdisc.training.monitoring import LossMonitorHandler
from cupdisc.transforms.compose import Batch


def mix_batch_conventions(outputs: Any, batch: Batch) -> Any:
    """Return each photo's B×2×h×w logits under its own convention, or the consensus if it has none.

    Args:
        outputs: B×2K×h×w logits, or a list of them.
        batch: has `convention_weights` (B×K), unless the network is a plain one.
    """
    if (weights := batch.get("convention_weights")) is None:
        return outputs
    return map_logits(lambda logits: mix_conventions(logits.float(), weights), outputs)


def _is_mask(target: torch.Tensor) -> bool:
    return target.ndim == 4  # the other kinds' targets are B×N


class Trainer(SupervisedTrainer):
    """A `SupervisedTrainer` that resumes exactly, and runs in DistributedDataParallel under `torchrun`.

    Args:
        device: the device of the network and the batches.
        max_epochs: the number of epochs in the whole run.
        network: the network, on `device`.
        loss_function: any loss; a segmenter's is wrapped in `PartialLabelLoss`.
        inferer: runs the network. If its `dtype` is float16, the gradients are scaled.
        train_handlers: are attached after the trainer's own, so they see the epoch's `loss` in `state.metrics`.
        seed: the seed from which each epoch's global random states are derived.
        clip: the largest gradient norm; 0 for none.
        kwargs: the other arguments of `SupervisedTrainer`.
    """

    def __init__(
        self,
        device: Any,
        max_epochs: int,
        network: nn.Module,
        loss_function: Callable[..., torch.Tensor],
        inferer: Inferer,
        train_handlers: Sequence[Any] = (),
        seed: int = 0,
        clip: float = 0,
        **kwargs: Any,
    ) -> None:
        self.bare_network = network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        if idist.get_world_size() > 1:
            # Some ablations leave a head out of the loss.
            network = nn.parallel.DistributedDataParallel(network, find_unused_parameters=True)
        self.seed, self.clip = seed, clip
        self.masked_loss = PartialLabelLoss(loss_function).to(device)
        amp = getattr(inferer, "dtype", None) == torch.float16
        kwargs = {"amp": amp, "decollate": False, "optim_set_to_none": True, **kwargs}
        super().__init__(
            device=device,
            max_epochs=max_epochs,
            network=network,
            loss_function=self._compute_loss,
            inferer=inferer,
            **kwargs,
        )
        self.add_event_handler(Events.EXCEPTION_RAISED, self._reraise_expected_error)
        self.add_event_handler(Events.EPOCH_STARTED, self._start_epoch)
        self.add_event_handler(Events.EPOCH_COMPLETED, self._broadcast_buffers)
        if clip:
            self.add_event_handler(IterationEvents.BACKWARD_COMPLETED, self._clip_gradients)
        for handler in (LossMonitorHandler(), *train_handlers):
            handler.attach(self)

    def run(self) -> None:  # type: ignore[override]
        with retain_freed_memory():
            super().run()

    def _compute_loss(self, outputs: Any, target: torch.Tensor) -> torch.Tensor:
        """Return the loss of the network's raw `outputs`, which hold every convention's pair of channels."""
        if not _is_mask(target):
            return self.masked_loss.loss(outputs, target)
        batch = self.state.batch
        return self.masked_loss(mix_batch_conventions(outputs, batch), target, batch["has_cup"])

    def _reraise_expected_error(self, error: BaseException) -> None:
        """Keep `StatsHandler` from logging a traceback for bad input or Ctrl-C."""
        has_other_handlers = len(self._event_handlers[Events.EXCEPTION_RAISED]) > 1
        if isinstance(error, InputError | KeyboardInterrupt) or not has_other_handlers:
            raise error

    def _start_epoch(self) -> None:
        """Reseed the global generators too, so that a checkpoint needs no generator's state."""
        self.state.metrics.clear()
        if isinstance(self.data_loader, TrainingBatches):
            self.data_loader.epoch = self.state.epoch
        seed = hash((self.seed, self.state.epoch, self.state.rank))
        torch.manual_seed(seed)
        random.seed(seed)
        np.random.seed(seed % 2**32)  # noqa: NPY002 (for third-party transforms)

    def _broadcast_buffers(self) -> None:
        """Give every process the batch-norm statistics of rank 0, which are validated and saved."""
        if idist.get_world_size() > 1:
            for buffer in self.bare_network.buffers():
                torch.distributed.broadcast(buffer, 0)

    def _clip_gradients(self) -> None:
        if self.scaler is not None:
            self.scaler.unscale_(self.optimizer)
        parameters = [parameter for group in self.optimizer.param_groups for parameter in group["params"]]
        nn.utils.clip_grad_norm_(parameters, self.clip)


class Evaluator(SupervisedEvaluator):
    """A `SupervisedEvaluator` whose postprocessing gets 2×H×W logits and binary labels for each photo.

    The cup of a disc-only photo is empty in both, which MONAI's metrics leave out of their means.

    Args:
        kwargs: the arguments of `SupervisedEvaluator`.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.add_event_handler(IterationEvents.FORWARD_COMPLETED, self._prepare_output)

    def _prepare_output(self) -> None:
        batch, output = self.state.batch, self.state.output
        if _is_mask(output["label"]):
            logits = mix_batch_conventions(output["pred"], batch)
            output["pred"] = fill_unknown_cups(logits, batch["has_cup"], BACKGROUND_LOGIT)
            output["label"], output["has_cup"] = (output["label"] >= 0.5).float(), batch["has_cup"]
