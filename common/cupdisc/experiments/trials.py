"""One model on one fold: training it in a subprocess, and storing its scores."""

from __future__ import annotations

import hashlib
import json
import logging
import os
import re
import subprocess
import sys
import time
from collections import deque
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from cupdisc.conventions import CONSENSUS, get_convention_weights
from cupdisc.data.dataset import write_datalist
from cupdisc.errors import ERROR_PREFIX, InputError
from cupdisc.evaluation.predictors import OWN_CONVENTION, load_predictor
from cupdisc.evaluation.scoring import ITEM_COLUMNS, get_item_metadata, score_items
from cupdisc.experiments.folds import Fold
from cupdisc.experiments.migration import build_v1_config
from cupdisc.experiments.training_config import TrainingConfig
from cupdisc.files import write_atomically
from cupdisc.reporting.groups import Row
from cupdisc.training.fingerprints import compute_data_fingerprint
from cupdisc.training.settings import select_conventions

logger = logging.getLogger(__name__)

FORMAT_VERSION = 2


def make_directory_name(name: str) -> str:
    """Return a readable, portable directory name that differs for different values of `name`."""
    return f"{re.sub(r'[^a-z0-9]+', '_', name.lower()).strip('_')[:40]}-{_hash_json(name)[:4]}"


def _hash_json(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


@dataclass(eq=False)
class Trial:
    """One model on one fold. It writes the trained `bundle` and scores.json to `runs/MODEL/FOLD`.

    Attributes:
        model: the model's name in the report.
        training_config: what to train.
        fold: the photos to train on and to score.
        output_directory: the experiment's directory, which contains `runs`.
        crops: score on crops around the ground-truth disc instead of end to end.
        convention: the grading convention that is scored, or "own"; None for the one in the bundle's config.
    """

    model: str
    training_config: TrainingConfig
    fold: Fold
    output_directory: Path
    crops: bool
    convention: str | None = None

    def __post_init__(self) -> None:
        names = map(make_directory_name, (self.model, self.fold.name))
        self.directory = self.output_directory.resolve().joinpath("runs", *names)
        self.bundle_directory, self.log_path = self.directory / "bundle", self.directory / "training.log"
        self._arguments_path, self._scores_path = self.directory / "arguments.json", self.directory / "scores.json"

    def __str__(self) -> str:
        return f"{self.model}, {self.fold.name}"

    @cached_property
    def _data_fingerprints(self) -> list[str]:
        return [compute_data_fingerprint(items) for items in self.fold.splits.values()]

    @cached_property
    def _fingerprint(self) -> str:
        """A hash of all that the scores depend on. It covers no path, so the run can resume on another machine."""
        groups = [item["grader_group"] for items in self.fold.splits.values() for item in items]
        config = self.training_config.build_config()
        return _hash_json([FORMAT_VERSION, config, self._data_fingerprints, self.crops, groups, self.convention])

    def _read_record(self) -> dict[str, Any]:
        return json.loads(self._scores_path.read_bytes()) if self._scores_path.is_file() else {}

    @cached_property
    def has_v1_scores(self) -> bool:
        """Whether 0.2.3 scored the same model on the same photos. Its networks have the consensus only."""
        record = self._read_record()
        if record.get("format_version") != 1 or self.convention not in (None, CONSENSUS, OWN_CONVENTION):
            return False
        config = build_v1_config(self.training_config)
        return record["fingerprint"] == _hash_json([1, config, self._data_fingerprints, self.crops])

    @property
    def is_scored(self) -> bool:
        """Whether scores.json is up to date."""
        fingerprint = self._read_record().get("fingerprint")
        return fingerprint is not None and (self.has_v1_scores or fingerprint == self._fingerprint)

    def validate_convention(self) -> None:
        """Raise an `InputError` if the trained segmenter would not have the convention that is to be scored."""
        if self.convention not in (None, OWN_CONVENTION) and not self.training_config.is_localiser:
            config = self.training_config.build_config()
            selection = select_conventions(config, self.fold.training, bool(config.get("fine_tune")))
            try:
                get_convention_weights(selection.get("conventions", []), {}, self.convention)
            except InputError as error:
                raise InputError(f"{self}: {error}") from error

    def start_training(self, thread_count: int | None) -> subprocess.Popen:
        """Start or resume the training process. It exits at once if it has finished, and fails if settings changed.

        Args:
            thread_count: the limit on its CPU threads, or None.
        """
        write_datalist(self.directory, self.fold.splits)
        arguments = {
            "config_file": self.training_config.config_files,
            "bundle_root": self.training_config.bundle,
            "dataset_dir": self.directory,
            "output_dir": self.bundle_directory,
            **self.training_config.settings,
        }
        with write_atomically(self._arguments_path) as temporary_path:
            temporary_path.write_text(json.dumps(arguments, indent=2, default=str), encoding="utf-8")
        limits = {"OMP_NUM_THREADS": str(thread_count)} if thread_count else {}
        with self.log_path.open("ab") as log_file:
            return subprocess.Popen(
                [sys.executable, "-m", "monai.bundle", "run", "training", "--args_file", str(self._arguments_path)],
                stdin=subprocess.DEVNULL,
                stdout=log_file,
                stderr=subprocess.STDOUT,
                env={**limits, **os.environ, "PYTHONUTF8": "1", "PYTHONUNBUFFERED": "1"},
            )

    def write_scores(self) -> None:
        """Score the trained bundle on the held-out photos, and write scores.json."""
        predictor = load_predictor(self.bundle_directory, self.crops, None, convention=self.convention)
        rows = score_items(self.fold.test, {self.model: predictor}, self.crops)
        record = {
            "format_version": FORMAT_VERSION,
            "fingerprint": self._fingerprint,
            "model": predictor.describe_model(),
            "rows": [{key: value for key, value in row.items() if key not in ITEM_COLUMNS} for row in rows],
        }
        with write_atomically(self._scores_path) as temporary_path:
            temporary_path.write_text(json.dumps(record, default=np.ndarray.tolist), encoding="utf-8")

    def read_results(self) -> tuple[Row, list[Row]]:
        """Return the trained model's description, and a row for each held-out photo."""
        record = self._read_record()
        defaults: Row = {"fold": self.fold.number} if self.fold.number else {}
        if not self.training_config.is_localiser:
            defaults["convention"] = CONSENSUS  # format 1 has no such column
        rows = zip(self.fold.test, record["rows"], strict=True)
        return record["model"], [get_item_metadata(item) | defaults | row for item, row in rows]


def train_trials(trials: Sequence[Trial], job_count: int) -> Generator[Trial]:
    """Yield each trial when its training has finished. Closing the generator terminates the running ones.

    Args:
        trials: started in this order.
        job_count: how many trainings run at once.
    """
    pending = deque(trials)
    running: dict[Trial, subprocess.Popen] = {}
    thread_count = max(cv2.getNumberOfCPUs() // job_count, 1) if job_count > 1 else None
    try:
        while pending or running:
            exited = {
                trial: running.pop(trial) for trial, process in list(running.items()) if process.poll() is not None
            }
            failed = [trial for trial, process in exited.items() if process.returncode]
            while pending and len(running) < job_count and not failed:
                trial = pending.popleft()
                running[trial] = trial.start_training(thread_count)
                logger.info("Training %s; its log is %s", trial, trial.log_path)
            yield from (trial for trial in exited if trial not in failed)
            for trial in failed:
                last_line = trial.log_path.read_text(encoding="utf-8", errors="replace").strip().rpartition("\n")[2]
                raise InputError(
                    f"training {trial} ended with status {exited[trial].returncode}; "
                    f"the last line of {trial.log_path} is:\n"
                    + last_line.removeprefix(ERROR_PREFIX).replace("--output_dir", "--out")
                )
            time.sleep(0.1)
    finally:
        for process in running.values():
            process.terminate()
            process.wait()
