import json

import pytest
import torch
from ignite.engine import Events
from monai.engines import IterationEvents
from training_runs import TINY_NETWORK_OVERRIDES, RecorderHandler, load_weights, train_bundle

from cupdisc.data.dataset import load_split, write_datalist
from cupdisc.errors import InputError
from cupdisc.inference.bundles import Bundle

NETWORK = TINY_NETWORK_OVERRIDES["network_def"] | {"out_channels": "$2 * max(len(@conventions), 1)"}
CONFIG = {"network_def": NETWORK, "conventions": ["a", "b", "c", "d"], "consensus": {"a": 3, "c": 5}}
GROUPS = ["c", "a", "a", "a", "b", "b", "clinic", "clinic"]  # the first photo is disc-only


def write_grouped_dataset(dataset, directory, groups=GROUPS):
    items = [
        item | {"grader_group": group} for item, group in zip(load_split(dataset, "training"), groups, strict=True)
    ]
    validation = [item | {"grader_group": "b"} for item in load_split(dataset, "validation")]
    write_datalist(directory, {"training": items, "validation": validation})
    return directory


@pytest.fixture
def bundle(bundle):
    """A tiny bundle with four conventions."""
    for name in ("train", "inference"):
        path = bundle / "configs" / f"{name}.json"
        config = json.loads(path.read_text())
        settings = TINY_NETWORK_OVERRIDES if name == "train" else {"image_size": 32, "tiny_width": 8}
        path.write_text(json.dumps(config | settings | CONFIG))
    return bundle


def read_outputs(bundle):
    return json.loads((bundle / "configs" / "metadata.json").read_text())["network_data_format"]


def test_each_photo_trains_its_own_pair_and_others_the_consensus(bundle, dataset, tmp_path):
    def read_gradient_fractions(trainer):
        (gradient,) = torch.autograd.grad(trainer.state.output["loss"], trainer.state.output["pred"], retain_graph=True)
        disc_gradient = gradient[:, ::2].abs().sum((2, 3))
        return (disc_gradient[:, 0] / disc_gradient.sum(1)).tolist()

    recorder = RecorderHandler(IterationEvents.LOSS_COMPLETED, read_gradient_fractions)
    settings = {"train#handlers": [recorder], "epochs": 1, "batch_size": 8, "balance": 0, "mixed_precision": False}
    train_bundle(bundle, write_grouped_dataset(dataset, tmp_path / "data"), tmp_path / "out", None, **settings)
    assert sorted(recorder.values[0]) == pytest.approx([0, 0, 0.75, 0.75, 0.75, 1, 1, 1])


def test_validation_scores_a_photo_under_its_own_convention(bundle, dataset, tmp_path):
    def read_logits(evaluator):
        sample = evaluator.state.output[0]
        return sample["pred"], evaluator.network.eval()(sample["image"][None]).detach()[0, 2:]

    recorder = RecorderHandler(Events.ITERATION_COMPLETED, read_logits)
    settings = {"validate#handlers": [recorder], "validate#postprocessing#transforms": [], "mixed_precision": False}
    train_bundle(bundle, write_grouped_dataset(dataset, tmp_path / "data"), tmp_path / "out", None, **settings)
    torch.testing.assert_close(*recorder.values[0])


def test_a_run_from_scratch_keeps_the_groups_with_cups_and_fine_tuning_keeps_the_bundles(bundle, dataset, tmp_path):
    train_bundle(bundle, write_grouped_dataset(dataset, tmp_path / "data"), overlay=None, epochs=1)
    fine_tuned = train_bundle(bundle, dataset, tmp_path / "fine_tuned", None, epochs=1, fine_tune=True)
    for directory in (bundle, fine_tuned):
        config, data_format = Bundle(directory).config, read_outputs(directory)
        assert (config["conventions"], config["consensus"]) == (["a", "b"], {"a": 3})
        assert list(load_weights(directory).values())[-1].shape == (4,)
        assert data_format["outputs"]["pred"]["num_channels"] == 4
        assert list(data_format["outputs"]["pred"]["channel_def"].values()) == ["a disc", "a cup", "b disc", "b cup"]
        first_output = next(iter(data_format["outputs"].values()))  # where MONAI Label reads its label names
        for label_map in (first_output, data_format["post_processed_outputs"]["pred"]):
            assert label_map["channel_def"] == {"0": "background", "1": "rim", "2": "cup"}


@pytest.mark.parametrize(("overlay", "groups"), [(None, ["clinic"] * 8), ("tiny", GROUPS)])
def test_no_known_group_or_a_plain_network_gives_one_pair(bundle, dataset, tmp_path, overlay, groups):
    grouped = write_grouped_dataset(dataset, tmp_path / "data", groups)
    output_directory = train_bundle(bundle, grouped, tmp_path / "out", overlay, epochs=1)
    assert Bundle(output_directory).config["conventions"] == []
    assert read_outputs(output_directory)["outputs"]["pred"]["channel_def"] == {"0": "disc", "1": "cup"}


def test_a_changed_grader_group_is_another_run(bundle, dataset, tmp_path):
    train_bundle(bundle, write_grouped_dataset(dataset, tmp_path / "data"), tmp_path / "out", None, epochs=1)
    changed = write_grouped_dataset(dataset, tmp_path / "data", [*GROUPS[:-1], "a"])
    with pytest.raises(InputError, match="differs in grader_groups;"):
        train_bundle(bundle, changed, tmp_path / "out", None, epochs=1)


@pytest.mark.parametrize("settings", [{"conventions": "a"}, {"conventions": ["a", "a"]}, {"consensus": {"a": -1}}])
def test_invalid_conventions_are_rejected(bundle, dataset, settings):
    with pytest.raises(InputError, match=f"`{next(iter(settings))}`"):
        train_bundle(bundle, dataset, overlay=None, **settings)
