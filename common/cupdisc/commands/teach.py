"""Let trained segmenters label what a dataset lacks, for a smaller one to learn from.

They draw the cup in each training photo that has only a disc, and both in each --unlabelled photo that they are sure
of. The new dataset holds these masks and points to the other files. The same command resumes a stopped run.
"""

from __future__ import annotations

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("dataset", type=Path, metavar="DATASET", help="a directory made by `cupdisc prepare`; it is not changed")
    add("--teacher", action="extend", nargs="+", required=True, metavar="BUNDLE", help="several are averaged")
    add("--out", dest="output_directory", type=Path, required=True, metavar="NEW", help="the dataset to write")
    add_unlabelled_argument(parser)


def add_unlabelled_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--unlabelled",
        type=Path,
        action="extend",
        nargs="+",
        default=[],
        metavar="PHOTOS",
        help="directories of photos without masks, one for each camera, for the teacher to label",
    )


def run_command(arguments: argparse.Namespace) -> None:
    from cupdisc.experiments.teaching import write_taught_dataset

    write_taught_dataset(arguments.dataset, arguments.teacher, arguments.unlabelled, arguments.output_directory)
