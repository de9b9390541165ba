"""Grading conventions: a segmenter has one pair of output channels for each grader group that it learnt from."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cupdisc.errors import InputError

CONSENSUS = "consensus"


def get_convention_weights(
    conventions: Sequence[str], consensus: Mapping[str, float], name: str = CONSENSUS
) -> np.ndarray:
    """Return the float32 weights, summing to 1, with which `name` mixes a network's K channel pairs.

    Args:
        conventions: the network's K conventions in channel order; empty for a plain network, which has one pair.
        consensus: each convention's relative weight in the consensus; an absent name weighs 1.
        name: one of `conventions`, or "consensus".

    Raises:
        InputError: `name` is unknown, or the consensus weights are negative or all zero.
    """
    if name == CONSENSUS:
        weights = np.array([consensus.get(convention, 1) for convention in conventions] or [1], np.float32)
        if not (weights.min() >= 0 and 0 < weights.sum() < np.inf):
            raise InputError(f"`consensus` needs weights of 0 or more, and one above 0, not {dict(consensus)}")
        return weights / weights.sum()
    if name not in conventions:
        raise InputError(f"the model has no convention {name!r}; choose from {', '.join((CONSENSUS, *conventions))}")
    return np.eye(len(conventions), dtype=np.float32)[conventions.index(name)]


def mix_conventions(logits: Any, weights: Any) -> Any:
    """Return the B×2×H×W weighted mean (disc, cup) of B×2K×H×W `logits`.

    Args:
        logits: a NumPy array or a torch tensor; channels 2k and 2k + 1 belong to convention k.
        weights: of the same type; K for the whole batch, or B×K.
    """
    batch_size, channel_count, height, width = logits.shape
    pairs = logits.reshape(batch_size, channel_count // 2, 2 * height * width)
    return (weights[..., None, :] @ pairs).reshape(batch_size, 2, height, width)
