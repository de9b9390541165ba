"""The edits that a MONAI user makes to train.json."""

import json
import math
import shutil

import monai.bundle
import pytest
import torch
from ignite.engine import Events
from monai.engines import IterationEvents
from training_runs import (
    FAST_TRAINING_OVERRIDES,
    RecorderHandler,
    build_label_request,
    copy_configs,
    has_same_weights,
    load_weights,
    read_run_record,
    train_bundle,
    train_until_first_save,
)

from cupdisc.data.dataset import load_split

KEYS = ["image", "label"]
FLIP = {"_target_": "RandFlipd", "keys": KEYS, "prob": 1, "spatial_axis": 0}
DICE_LOSS = {"_target_": "DiceLoss", "sigmoid": True}


def record_training(bundle, dataset, event, read, **settings):
    recorder = RecorderHandler(event, read)
    output_directory = bundle / f"run{len(list(bundle.iterdir()))}"
    train_bundle(bundle, dataset, output_directory, **{"train#handlers": [recorder], "balance": 0} | settings)
    return recorder.values


def get_learning_rate(trainer):
    return trainer.optimizer.param_groups[0]["lr"]


@pytest.mark.parametrize(
    "settings",
    [{"augmentations": [FLIP]}, {"train#preprocessing": {"_target_": "Compose", "transforms": [FLIP]}}],
    ids=["augmentations", "preprocessing"],
)
def test_a_stock_flip_reaches_the_network_as_a_vertical_flip(bundle, dataset, settings):
    arguments = bundle, dataset, Events.ITERATION_STARTED, lambda trainer: trainer.state.batch
    plain, flipped = (record_training(*arguments, epochs=1, **each)[0] for each in ({"augmentations": []}, settings))
    for key in KEYS:
        assert flipped[key].shape[-2:] == (32, 32)
        assert torch.equal(flipped[key], plain[key].flip(2))
    assert not torch.equal(flipped["image"], plain["image"])


def test_stock_components_resume_exactly(bundle, dataset, tmp_path):
    jitter = {"_target_": "RandTorchVisiond", "keys": "image", "name": "ColorJitter", "brightness": 0.5}
    settings = {
        "augmentations": [FLIP | {"prob": 0.5}, jitter, {"_target_": "cupdisc.transforms.camera.RandNoised"}],
        "optimizer": {"_target_": "torch.optim.SGD", "params": "$@network.parameters()", "lr": 0.1, "momentum": 0.9},
        "lr_scheduler": {"_target_": "torch.optim.lr_scheduler.StepLR", "optimizer": "@optimizer", "step_size": 2},
    }
    train_until_first_save(bundle, dataset, tmp_path / "resumed", **settings)
    resumed, uninterrupted = (
        train_bundle(bundle, dataset, tmp_path / name, **settings) for name in ("resumed", "once")
    )
    assert has_same_weights(resumed, uninterrupted)


def test_dice_loss_trains_only_the_disc_of_a_disc_only_photo(bundle, dataset):
    def read_gradients(trainer):
        output = trainer.state.output
        (gradient,) = torch.autograd.grad(output["loss"], output["pred"], retain_graph=True)
        return output["loss"].item(), gradient.flatten(2).any(2).tolist(), trainer.state.batch["has_cup"].tolist()

    steps = record_training(bundle, dataset, IterationEvents.LOSS_COMPLETED, read_gradients, loss=DICE_LOSS, epochs=1)
    assert sum(has_cups.count(False) for *_, has_cups in steps) == 1
    for loss, has_gradient, has_cups in steps:
        assert 0 < loss < 1
        assert has_gradient == [[True, has_cup] for has_cup in has_cups]


def test_dice_loss_trains_a_network_with_side_outputs(dataset, tmp_path):
    settings = FAST_TRAINING_OVERRIDES | {"image_size": 64, "loss": DICE_LOSS}
    output_directory = train_bundle(copy_configs("optimodnet", tmp_path), dataset, tmp_path / "out", None, **settings)
    assert 0 < read_run_record(output_directory)["scores"]["loss"] < 1


@pytest.mark.filterwarnings("ignore:the (ground truth|prediction) of class")
@pytest.mark.parametrize("shift_px", [0, 2])
def test_stock_metrics_score_masks_and_skip_unknown_cups(bundle, dataset, shift_px):
    common = {"include_background": True, "output_transform": "$monai.handlers.from_engine(['pred', 'label'])"}
    parser = monai.bundle.ConfigParser()
    parser.read_config([bundle / "configs" / name for name in ("train.json", "tiny.json")])
    parser.update({"dataset_dir": str(dataset), "device": "cpu", "conventions": [], "batch_size": 8})
    parser["validate#key_metric"] = {"mean_dice": {"_target_": "MeanDice", **common}}
    parser["validate#additional_metrics"] = {"hausdorff": {"_target_": "HausdorffDistance", **common}}
    evaluator = parser.get_parsed_content("validate#evaluator")
    (batch,) = evaluator.data_loader
    labels, has_cup = batch["label"] >= 0.5, batch["has_cup"]
    masks = labels.roll(shift_px, 3)
    masks[~has_cup, 1] = masks[~has_cup, 0]  # a cup where none is labelled is no error
    evaluator.inferer = lambda *_: masks * 6.0 - 3
    evaluator.run()

    dice = 2 * (masks & labels).sum((2, 3)) / (masks.sum((2, 3)) + labels.sum((2, 3)))
    assert not has_cup.all()
    assert evaluator.state.metrics["mean_dice"] == pytest.approx(dice.mean(1).where(has_cup, dice[:, 0]).mean().item())
    assert evaluator.state.metrics["hausdorff"] == pytest.approx(shift_px)


def test_validation_runs_its_postprocessing_and_handlers(bundle, dataset, tmp_path):
    recorder = RecorderHandler(Events.EPOCH_COMPLETED, lambda evaluator: dict(evaluator.state.metrics))
    copy_labels = [
        {"_target_": "DeleteItemsd", "keys": "pred"},
        {"_target_": "CopyItemsd", "keys": "label", "names": "pred"},
    ]
    settings = {"validate#handlers": [recorder], "validate#postprocessing#transforms": copy_labels}
    scores = read_run_record(train_bundle(bundle, dataset, tmp_path / "out", **settings))["scores"]
    assert [metrics["dice"] for metrics in recorder.values] == [1, 1, 1]
    assert (scores["dice"], scores["vcdr_error"]) == (1, 0)


def test_an_overlays_optimizer_and_scheduler_train(bundle, dataset):
    def read_step(trainer):
        parameter = next(trainer.network.parameters())
        return get_learning_rate(trainer), parameter.detach().clone(), parameter.grad.clone()

    optimizer = {"_target_": "torch.optim.SGD", "params": "$@network.parameters()", "lr": 0.4}
    scheduler = {"_target_": "torch.optim.lr_scheduler.ExponentialLR", "optimizer": "@optimizer", "gamma": 0.5}
    arguments = bundle, dataset, IterationEvents.BACKWARD_COMPLETED, read_step
    rates, weights, gradients = zip(
        *record_training(*arguments, optimizer=optimizer, lr_scheduler=scheduler), strict=True
    )
    assert rates == (0.4, 0.4, 0.2, 0.2, 0.1, 0.1)
    torch.testing.assert_close(weights[3], weights[2] - 0.2 * gradients[2])
    per_step = record_training(*arguments, optimizer=optimizer, lr_scheduler=scheduler, lr_epoch_level=False, epochs=1)
    assert [rate for rate, *_ in per_step] == [0.4, 0.2]


@pytest.mark.parametrize(
    ("schedule", "warmup", "factors"),
    [
        ("constant", 0.75, [1 / 3, 2 / 3, 1, 1]),
        ("linear", 0, [1, 0.7525, 0.505, 0.2575]),
        ("cosine", 0.5, [0.5, 0.505 + 0.495 / math.sqrt(2), 0.505, 0.505 - 0.495 / math.sqrt(2)]),
    ],
)
def test_the_schedule_gives_the_expected_rates(bundle, dataset, schedule, warmup, factors):
    settings = {"epochs": 2, "learning_rate": 0.01, "schedule": schedule, "warmup": warmup}
    rates = record_training(bundle, dataset, Events.ITERATION_STARTED, get_learning_rate, **settings)
    assert rates == pytest.approx([0.01 * factor for factor in factors])


def test_fine_tuning_and_the_encoder_get_their_fractions_of_the_rate(trained, dataset, tmp_path):
    def read_groups(trainer):
        return [(round(group["lr"], 9), group["weight_decay"]) for group in trainer.optimizer.param_groups]

    settings = {"learning_rate": 0.02, "weight_decay": 0.3, "encoder_rate": 0.25, "fine_tune": True, "warmup": 0}
    bundle = shutil.copytree(trained, tmp_path / "bundle")
    steps = record_training(bundle, dataset, Events.STARTED, read_groups, **settings | FAST_TRAINING_OVERRIDES)
    assert steps == [[(0.002, 0.3), (0.002, 0), (0.0005, 0.3), (0.0005, 0)]]


def test_clipping_scales_the_gradient_to_the_given_norm(bundle, dataset):
    def read_gradient(trainer):
        return torch.cat([parameter.grad.flatten() for parameter in trainer.network.parameters()])

    arguments = bundle, dataset, Events.ITERATION_COMPLETED, read_gradient
    unclipped, clipped, under_limit = (record_training(*arguments, epochs=1, clip=clip)[0] for clip in (0, 0.01, 1e6))
    assert unclipped.norm() > 0.1
    torch.testing.assert_close(clipped, unclipped * 0.01 / unclipped.norm(), rtol=1e-4, atol=1e-8)
    assert torch.equal(under_limit, unclipped)


def test_the_listed_handlers_are_the_ones_that_validate_and_log(bundle, dataset, tmp_path, capsys):
    handlers = json.loads((bundle / "configs" / "train.json").read_text())["train"]["handlers"]
    remaining = [each for each in handlers if each["_target_"] not in ("ValidationHandler", "StatsHandler")]
    output_directory = train_bundle(bundle, dataset, tmp_path / "out", **{"train#handlers": remaining})
    assert read_run_record(output_directory)["scores"].keys() == {"epoch", "loss"}
    assert "Epoch 1/3" not in capsys.readouterr().out


@pytest.mark.parametrize("run_id", ["run", ""])
def test_a_label_request_fine_tunes_in_place_with_frozen_batch_norm(trained, dataset, tmp_path, run_id):
    bundle = shutil.copytree(trained, tmp_path / "served")
    monai.bundle.run(**build_label_request(bundle, load_split(dataset, "training")[1:3], run_id))
    before, after = load_weights(trained), load_weights(bundle)
    changed = [name for name in before if not torch.equal(before[name], after[name])]
    assert changed
    assert not [name for name in changed if "running" in name]
    assert (bundle / "configs" / "train.json").read_text() == (trained / "configs" / "train.json").read_text()


def test_the_multi_gpu_overlay_gives_each_process_its_own_gpu(bundle, monkeypatch):
    (request := bundle / "configs" / "request.json").write_text('{"device": "cuda"}')
    parser = monai.bundle.ConfigParser()
    parser.read_config([bundle / "configs" / "train.json", request, bundle / "configs" / "multi_gpu_train.json"])
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setenv("LOCAL_RANK", "1")
    assert parser.get_parsed_content("device") == torch.device("cuda:1")
