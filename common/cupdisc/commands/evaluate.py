"""Score bundles, or other tools' masks, against a dataset's reference masks.

Writes scores.csv (a row for each photo and model), report.html, tables as CSV and LaTeX, and figures as SVG. Every
model is compared with the first. Write NAME=BUNDLE or NAME=DIR to choose a model's name in the tables.
"""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    list_options: dict[str, Any] = {"action": "extend", "nargs": "+", "default": []}
    add("dataset", type=Path, metavar="DATASET", help="a directory made by `cupdisc prepare`")
    add("--out", dest="output_directory", type=Path, required=True, metavar="DIR", help="the directory to write")
    add(
        "--model",
        dest="models",
        **list_options,
        metavar="BUNDLE",
        help="segmenters or localisers (default: the shipped segmenter)",
    )
    add("--masks", **list_options, metavar="DIR", help="another tool's masks, named after the photos and of their size")
    add("--encoding", default="auto", help="those masks' background, rim and cup (255,128,0), or background and disc")
    add("--split", default="test", choices=("training", "validation", "test"), help="default: %(default)s")
    add("--camera", dest="cameras", **list_options, metavar="CAMERA", help="score only these cameras' photos")
    add_convention_argument(parser)
    add("--crops", action="store_true", help="score on 256² crops around the true disc, not end to end")
    add("--localiser", metavar="BUNDLE", help="finds the disc for the segmenters (default: as `cupdisc segment`)")
    add("--device", help="cpu or cuda (default: as in `cupdisc segment`)")


def add_convention_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--convention",
        metavar="NAME",
        help="the segmenters' grading convention, or `own` for each photo's grader group where the model has it "
        "(default: consensus, unless the bundle's config names another)",
    )


def run_command(arguments: argparse.Namespace) -> None:
    from cupdisc.evaluation.evaluate import evaluate_models
    from cupdisc.extras import require_monai_extra
    from cupdisc.inference.bundles import DEFAULT_SEGMENTER

    require_monai_extra("cupdisc evaluate")
    if not arguments.models and not arguments.masks:
        arguments.models = [DEFAULT_SEGMENTER]
    evaluate_models(**{key: value for key, value in vars(arguments).items() if key != "run"})
