"""Training every model on every fold, and reporting the held-out scores."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from cupdisc.data.dataset import Item
from cupdisc.errors import InputError
from cupdisc.evaluation.report import format_overview, write_report
from cupdisc.evaluation.scoring import Evaluation
from cupdisc.experiments.folds import Fold
from cupdisc.experiments.migration import build_v1_teacher_identity
from cupdisc.experiments.pseudo_labels import PseudoLabeler
from cupdisc.experiments.training_config import TrainingConfig
from cupdisc.experiments.trials import Trial, train_trials

logger = logging.getLogger(__name__)

TEACHER_NAME = "teacher"


def run_experiment(
    training_configs: Mapping[str, TrainingConfig],
    folds: Sequence[Fold],
    description: str,
    output_directory: Path,
    *,
    end_to_end: bool,
    job_count: int,
    convention: str | None = None,
    teacher: TrainingConfig | None = None,
    unlabelled_items: Sequence[Item] = (),
) -> Evaluation:
    """Train and score whatever `output_directory` lacks, write the report there, and log its main tables.

    Args:
        training_configs: by model name; the others are compared with the first.
        folds: shared by all models.
        description: of the scored photos, for the report's title.
        output_directory: receives the trainings and the report.
        end_to_end: locate the discs with the shipped localiser, instead of cropping around the ground truth.
        job_count: how many trainings run at once.
        convention: the grading convention that is scored, or "own"; None for the one in each bundle's config.
        teacher: trained first on each fold, to predict its missing cups for the others. It is reported last.
        unlabelled_items: photos that the teacher labels too.
    """
    if job_count < 1:
        raise InputError(f"--jobs must be 1 or more, not {job_count}")
    if teacher and TEACHER_NAME in training_configs:
        raise InputError(f"the name {TEACHER_NAME!r} is reserved by --teacher; give that model another NAME=")
    if teacher and teacher.is_localiser:
        raise InputError(f"{teacher.bundle.name} is a localiser, so it cannot predict cups as --teacher")
    crops = not end_to_end and not any(config.is_localiser for config in training_configs.values())

    def create_trials(configs: Mapping[str, TrainingConfig], folds: Sequence[Fold]) -> list[Trial]:
        return [
            Trial(name, config, fold, output_directory, crops, convention)
            for name, config in configs.items()
            for fold in folds
        ]

    teacher_trials = create_trials({TEACHER_NAME: teacher} if teacher else {}, folds)
    trials = create_trials(training_configs, folds)
    for trial in trials + teacher_trials:
        trial.validate_convention()
    if teacher:
        _train_and_score(teacher_trials, job_count)
        trials = create_trials(training_configs, [_add_pseudo_labels(t, unlabelled_items) for t in teacher_trials])
    _train_and_score(trials, job_count)

    evaluation = Evaluation(description, crops, convention)
    for trial in trials + teacher_trials:
        model_description, rows = trial.read_results()
        identity = model_description.pop("identity")
        model = evaluation.models.setdefault(
            trial.model, trial.training_config.describe_sources() | model_description | {"trained": {}}
        )
        model["trained"][trial.fold.name] = identity
        evaluation.rows += rows
    logger.info("%s", format_overview(evaluation, write_report(evaluation, output_directory), output_directory))
    return evaluation


def _train_and_score(trials: Sequence[Trial], job_count: int) -> None:
    pending_trials = [trial for trial in trials if not trial.is_scored]
    if pending_trials and (v1_count := sum(trial.has_v1_scores for trial in trials)):
        logger.warning(
            "Folds kept from cupdisc 0.2.3: %d. A fold that 0.2.3 did not begin trains with this release's defaults; "
            "give another --out to train all alike.",
            v1_count,
        )
    with closing(train_trials(pending_trials, job_count)) as trained_trials:
        for scored_count, trial in enumerate(trained_trials, len(trials) - len(pending_trials) + 1):
            trial.write_scores()
            logger.info("Scored %s (%d of %d)", trial, scored_count, len(trials))


def _add_pseudo_labels(teacher: Trial, unlabelled_items: Sequence[Item]) -> Fold:
    """Return the teacher's fold, with the teacher's labels added to its training items."""
    identities, cached_only = [], False
    if teacher.has_v1_scores:
        # The shipped localiser has changed since, and could alter the labels that a student was trained on.
        identities = [build_v1_teacher_identity(teacher.read_results()[0]["identity"])]
        cached_only = len(list(teacher.directory.parents[1].glob(f"*/{teacher.directory.name}"))) > 1
        if cached_only:
            logger.info("Reusing the labels of %s; no photo is added to them", teacher)
    labeler = PseudoLabeler([teacher.bundle_directory], identities)
    items = [*teacher.fold.training, *unlabelled_items]
    return replace(teacher.fold, training=labeler.complete_dataset(items, teacher.directory / "labels", cached_only))
