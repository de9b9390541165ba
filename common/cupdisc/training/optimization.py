"""The parameter groups and the learning-rate schedule that the bundles' `optimizer` and `lr_scheduler` use."""

from __future__ import annotations

import math
from typing import Any

from monai.optimizers import WarmupCosineSchedule
from torch import nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import CyclicLR, LambdaLR, LRScheduler, OneCycleLR

from cupdisc.errors import InputError

FINAL_LR_FACTOR = 0.01
LR_SCHEDULES = {
    "constant": lambda progress: 1.0,
    "linear": lambda progress: 1 - progress,
    "cosine": lambda progress: (1 + math.cos(math.pi * progress)) / 2,
}


def build_parameter_groups(
    network: nn.Module, learning_rate: float, weight_decay: float, encoder_rate: float = 1
) -> list[dict[str, Any]]:
    """Return the optimiser's parameter groups.

    Args:
        network: the network to train.
        learning_rate: the peak learning rate.
        weight_decay: applies to all but biases, norms and the parameters that `network.no_weight_decay()` names.
        encoder_rate: the factor on `learning_rate` for the parameters of `network.encoder`.
    """
    exempt_names: set[str] = getattr(network, "no_weight_decay", set)()
    groups: dict[tuple[float, bool], dict[str, Any]] = {
        (factor, decays): {"params": [], "lr": learning_rate * factor, "weight_decay": weight_decay * decays}
        for factor in (1, encoder_rate)
        for decays in (True, False)
    }
    for name, parameter in network.named_parameters():
        factor = encoder_rate if name.startswith("encoder.") else 1
        groups[factor, parameter.ndim > 1 and name not in exempt_names]["params"].append(parameter)
    return list(groups.values())


class WarmupDecayLR(LambdaLR):
    """A linear warm-up, times a decay to 1% of each group's peak rate. It advances once per step.

    Args:
        optimizer: holds the peak rates.
        step_count: the number of steps in the whole run.
        schedule: the shape of the decay: a key of `LR_SCHEDULES`.
        warmup: the fraction of the steps over which the rate rises.
    """

    def __init__(self, optimizer: Optimizer, step_count: int, schedule: str, warmup: float) -> None:
        if schedule not in LR_SCHEDULES:
            raise InputError(f"schedule must be one of {', '.join(LR_SCHEDULES)}, not {schedule!r}")

        def compute_factor(step: int) -> float:
            decay = LR_SCHEDULES[schedule](step / max(1, step_count))
            return min(1, (step + 1) / max(1, warmup * step_count)) * (FINAL_LR_FACTOR + (1 - FINAL_LR_FACTOR) * decay)

        super().__init__(optimizer, compute_factor)


def is_epoch_level(lr_scheduler: LRScheduler) -> bool:
    """Return whether `lr_scheduler` advances per epoch, MONAI's default, as opposed to being defined in steps."""
    return not isinstance(lr_scheduler, WarmupDecayLR | WarmupCosineSchedule | OneCycleLR | CyclicLR)
