"""Fit a segmenter's interval of the vCDR to its errors on cameras or grader groups that it had not seen.

RUN is the output of `cupdisc cross-validate DATASET` with --by-camera or --by-grader-group, for BUNDLE's training
config. RUN may also be one segmenter, which is scored on the grader groups of DATASET that it never trained on.
Prints the coverage and width on each set, and writes the two parameters into BUNDLE's configs/inference.json.
"""

from __future__ import annotations

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("dataset", type=Path, metavar="DATASET", help="a directory made by `cupdisc prepare`")
    add("source", metavar="RUN", help="the output directory of a cross-validation, or a segmenter")
    add("--model", metavar="NAME", help="which of the run's models (default: the first)")
    add("--bundle", metavar="BUNDLE", help="the segmenter to write the parameters to (default: only print them)")


def run_command(arguments: argparse.Namespace) -> None:
    from cupdisc.experiments import calibration
    from cupdisc.inference.bundles import DEFAULT_SEGMENTER, Bundle
    from cupdisc.inference.settings import SegmenterSettings

    bundle = Bundle(arguments.bundle or DEFAULT_SEGMENTER)
    current = bundle.settings(SegmenterSettings).calibration
    errors = calibration.compute_held_out_errors(arguments.dataset, arguments.source, arguments.model)
    fitted = calibration.fit_calibration(list(errors.values()))
    print(calibration.format_coverage_table(errors, current))
    print(f"\ninterval_base {fitted.base}, interval_slope {fitted.slope}")
    if arguments.bundle:
        calibration.save_calibration(fitted, bundle)
        print(f"Written to {bundle.config_path}")
