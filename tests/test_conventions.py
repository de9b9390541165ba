import numpy as np
import pytest
import torch

from cupdisc.conventions import get_convention_weights, mix_conventions
from cupdisc.errors import InputError

NAMES = ["refuge", "origa", "papila"]


def test_consensus_weights_are_normalised_over_the_networks_conventions():
    weights = get_convention_weights(NAMES, {"refuge": 2, "drishti": 5})
    assert weights.tolist() == [0.5, 0.25, 0.25]


def test_a_named_convention_selects_its_own_pair():
    assert get_convention_weights(NAMES, {"origa": 0}, "origa").tolist() == [0, 1, 0]


def test_a_plain_network_has_only_the_consensus():
    assert get_convention_weights([], {"refuge": 2}).tolist() == [1]
    with pytest.raises(InputError, match=r"no convention 'refuge'; choose from consensus$"):
        get_convention_weights([], {}, "refuge")


@pytest.mark.parametrize("consensus", [{"refuge": -1}, dict.fromkeys(NAMES, 0), {"origa": float("nan")}])
def test_unusable_consensus_weights_are_refused(consensus):
    with pytest.raises(InputError, match="`consensus` needs weights"):
        get_convention_weights(NAMES, consensus)


@pytest.mark.parametrize("convert", [np.asarray, torch.from_numpy])
def test_mixing_keeps_disc_and_cup_apart(convert):
    logits = convert(np.tile(np.float32([1, 10, 3, 30]).reshape(1, 4, 1, 1), (2, 1, 3, 5)))
    shared = mix_conventions(logits, convert(np.float32([0.5, 0.5])))
    per_sample = mix_conventions(logits, convert(np.float32([[1, 0], [0, 1]])))
    assert tuple(shared.shape) == (2, 2, 3, 5)
    assert shared[:, :, 2, 4].tolist() == [[2, 20], [2, 20]]
    assert per_sample[:, :, 2, 4].tolist() == [[1, 10], [3, 30]]
