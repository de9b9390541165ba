"""One training run from start to finish: what the `training` id of every train.json calls."""

from __future__ import annotations

import logging
from contextlib import ExitStack, closing
from pathlib import Path

import ignite.distributed as idist
import torch
from monai.bundle import ConfigParser
from monai.handlers import TensorBoardHandler

from cupdisc.data.training_record import write_training_record
from cupdisc.errors import InputError
from cupdisc.inference.bundles import Bundle
from cupdisc.training.bundle_writer import publish_weights, write_trained_bundle
from cupdisc.training.checkpoints import CheckpointHandler
from cupdisc.training.devices import init_process_group, is_rank_zero
from cupdisc.training.label_request import apply_label_request
from cupdisc.training.migration import complete_handlers, migrate_config
from cupdisc.training.monitoring import draw_samples
from cupdisc.training.plan import RunPlan, plan_run
from cupdisc.training.run_directory import SAMPLES_FILENAME
from cupdisc.training.settings import copy_config, get_target_name, get_user_settings
from cupdisc.workflow import check_overrides, get_running_workflow, unwrap_input_errors

logger = logging.getLogger(__name__)

_SECTIONS = ("train", "validate")


def run_training() -> None:
    """Train or resume by the config that is running, and leave a complete bundle."""
    with unwrap_input_errors():
        workflow = get_running_workflow()
        defaults = migrate_config(ConfigParser.load_config_file(workflow.config_root_path / "train.json"))
        config = migrate_config(workflow.parser.get())
        check_overrides(config, defaults)
        config["train"]["handlers"] = complete_handlers(config["train"]["handlers"], defaults["train"]["handlers"])
        apply_label_request(config)
        parser = ConfigParser(copy_config(config))
        # MONAI leaves bundle_root at the working directory, wherever the config is.
        root = str(parser.get_parsed_content("bundle_root"))
        bundle = Bundle(workflow.config_root_path.resolve().parent if root == "." else Path(root))
        with init_process_group(torch.device(parser.get_parsed_content("device"))):
            _execute_plan(plan_run(bundle, config, defaults))


train = run_training  # the target in a train.json of version 0.2.3


def _execute_plan(plan: RunPlan) -> None:
    parser, directory = ConfigParser(copy_config(plan.config)), plan.directory
    if parser["val_interval"] == 0:
        parser["val_interval"] = 1
    with ExitStack() as cleanup:
        if is_rank_zero():
            _log_settings(parser, plan)
            cleanup.enter_context(directory.lock_directory(plan.recipe))
        idist.barrier()
        if not directory.is_finished:
            _train_network(parser, plan, cleanup)
        elif is_rank_zero():
            logger.info("These settings and photos have already been trained to the end.")
        if is_rank_zero():
            directory.checkpoint_path.unlink(missing_ok=True)
            if plan.replaces_weights:
                publish_weights(directory.path, plan.bundle)
            logger.info("Finished. The trained bundle is %s", directory.path)


def _log_settings(parser: ConfigParser, plan: RunPlan) -> None:
    dtype = getattr(parser.get_parsed_content("train#inferer"), "dtype", torch.float32)
    counts = (f"{len(parser.get_parsed_content(f'{section}#dataset#data'))} to {section}" for section in _SECTIONS)
    settings = get_user_settings(plan.config) | {
        "epochs": plan.recipe["epochs"],
        "device": f"{parser.get_parsed_content('device')} × {idist.get_world_size()}, {dtype}",
        "network": parser["network_def"].get("_target_"),
        "augmentations": ", ".join(map(get_target_name, parser["augmentations"])) or None,
        "photos": ", ".join(counts),
    }
    logger.info("Settings in effect:%s", "".join(f"\n  {name:18}{value}" for name, value in settings.items()))
    if plan.is_legacy and not plan.directory.is_finished:
        logger.info("cupdisc 0.2.3 started this run, so it continues with its recorded recipe and checkpoint.")
    if plan.replaces_weights:
        logger.info("The result will replace %s; give --output_dir to leave that alone.", plan.bundle.weights_path)


def _load_starting_weights(parser: ConfigParser, plan: RunPlan) -> None:
    torch.manual_seed(parser.get_parsed_content("seed"))
    network, weights_path = parser.get_parsed_content("network"), plan.bundle.weights_path
    if plan.directory.checkpoint_path.exists():
        return
    if parser.get_parsed_content("fine_tune"):
        try:
            network.load_state_dict(torch.load(weights_path, map_location="cpu", weights_only=True))
        except RuntimeError as error:
            raise InputError(f"cannot fine-tune: {weights_path} does not fit the network of these settings") from error
    elif parser.get("pretrained"):
        try:
            network.load_pretrained()
        except OSError as error:
            raise InputError(
                f"cannot download the encoder's ImageNet weights ({error}); to train without them, give "
                "--fine_tune True or --pretrained False"
            ) from error


def _train_network(parser: ConfigParser, plan: RunPlan, cleanup: ExitStack) -> None:
    _load_starting_weights(parser, plan)
    validation_count = len(parser.get_parsed_content("validate#dataset#data"))
    if 0 < validation_count < idist.get_world_size():
        raise InputError(f"{validation_count} validation photos are too few for {idist.get_world_size()} processes")
    for section in _SECTIONS:
        if dataset := parser.get_parsed_content(f"{section}#dataset"):
            cleanup.enter_context(closing(dataset)).decode(plan.directory.path)
    trainer, handlers = (parser.get_parsed_content(f"train#{name}") for name in ("trainer", "handlers"))
    for handler in handlers:
        if isinstance(handler, TensorBoardHandler):
            cleanup.callback(handler.close)
    checkpoint = next(handler for handler in handlers if isinstance(handler, CheckpointHandler))
    checkpoint.restore_checkpoint(trainer)
    if trainer.state.epoch < trainer.state.max_epochs:
        if is_rank_zero():
            draw_samples(next(iter(trainer.data_loader))).save(plan.directory.path / SAMPLES_FILENAME, quality=90)
        trainer.run()
    if is_rank_zero():
        if not checkpoint.history or checkpoint.history[-1]["epoch"] < trainer.state.epoch:
            checkpoint.save_checkpoint(trainer)  # a handler has stopped the run early
        weights, scores = checkpoint.kept["weights"], checkpoint.kept["scores"]
        training_items, validation_items = (parser.get_parsed_content(f"{name}#dataset#data") for name in _SECTIONS)
        starting_bundle = plan.bundle.directory if parser.get_parsed_content("fine_tune") else None
        write_training_record(plan.directory.path, training_items, validation_items, starting_bundle)
        write_trained_bundle(plan.bundle, plan.directory.path, plan.portable_config, weights, scores)
        plan.directory.record_scores(scores, checkpoint.history)
