"""Time `cupdisc finetune` on a few training photos of one set, and score the result on that set's test split.

    cupdisc prepare papila DATA/papila --out dataset
    python benchmarks/finetune.py dataset --source papila --model MODEL_THAT_NEVER_SAW_PAPILA

The photos are those of patients drawn at random, and `finetune` holds out its usual part of them. Scores are from
whole photos. To choose settings, give `--development`: it scores other training patients instead of the test split.
"""

from __future__ import annotations

import argparse
import random
import tempfile
from pathlib import Path

import numpy as np
from processes import CUPDISC, execute_command

from cupdisc.data.dataset import Item, load_split, write_datalist
from cupdisc.data.splitting import group_linked_items
from cupdisc.evaluation.cases import EvaluationCase
from cupdisc.experiments.finetuning.model_directory import read_record
from cupdisc.inference.pipeline import Pipeline
from cupdisc.metrics.scores import score_masks

SCORE_NAMES = ("disc_dice", "cup_dice", "vcdr_error")


def format_scores(model: str | Path, items: list[Item]) -> str:
    """Return the table cells of `model`: its mean scores, and how often its interval holds the reference vCDR."""
    pipeline, rows = Pipeline(model), []
    for item in items:
        case = EvaluationCase(item, crops=False)
        result = pipeline(case.read_photo())
        scores = score_masks(case.crop_to_reference(result.mask), case.ground_truth)
        low, high = result.vcdr_low, result.vcdr_high
        is_covered = low is not None and high is not None and low <= scores["true_vcdr"] <= high
        rows.append([*(scores[name] for name in SCORE_NAMES), is_covered])
    *means, coverage = np.mean(rows, 0)
    return " | ".join([*(f"{mean:.3f}" for mean in means), f"{coverage:.0%}"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--source", default="papila", help="the set's name in the dataset")
    parser.add_argument("--model", required=True, help="the bundle to start from")
    parser.add_argument("--photo-count", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0, help="for the choice of patients")
    parser.add_argument("--core-count", type=int, default=2)
    parser.add_argument("--development", action="store_true")
    parser.add_argument("--skip-before", action="store_true", help="do not score the starting model")
    parser.add_argument("--set", dest="settings", nargs="+", default=[], metavar="SETTING=VALUE")
    arguments = parser.parse_args()

    training, test = (
        [item for item in load_split(arguments.dataset, split) if item.get("source") == arguments.source]
        for split in ("training", "test")
    )
    patients = sorted(group_linked_items(training), key=lambda group: group[0]["image"])
    random.Random(arguments.seed).shuffle(patients)
    items = [item for group in patients for item in group][: arguments.photo_count]
    if arguments.development:
        used_patients = {item["patient"] for item in items}
        test = [item for item in training if item["patient"] not in used_patients]

    with tempfile.TemporaryDirectory() as temporary_directory:
        dataset, model = Path(temporary_directory, "dataset"), Path(temporary_directory, "model")
        write_datalist(dataset, {"training": items})
        command = [*CUPDISC, "finetune", dataset, "--model", arguments.model, "--out", model]
        usage = execute_command(
            command + ["--set"] * bool(arguments.settings) + arguments.settings, arguments.core_count
        )
        print(read_record(model)["summary"], end="\n\n")
        print(f"{len(items)} photos: {usage.wall_seconds:.0f} s, {usage.cpu_seconds:.0f} CPU-s")
        print(f"\n| On {len(test)} photos | Disc Dice | Cup Dice | vCDR error | In the interval |\n{'|---' * 5}|")
        if not arguments.skip_before:
            print(f"| Before | {format_scores(arguments.model, test)} |")
        print(f"| After | {format_scores(model, test)} |")


if __name__ == "__main__":
    main()
