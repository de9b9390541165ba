"""Segment and measure a sample photo, with no download.

The photo is by Mikael Häggström and in the public domain (CC0); scikit-image distributes the same file.
"""

from __future__ import annotations

import argparse
import logging
from pathlib import Path

from cupdisc import layout
from cupdisc.commands import segment

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", type=Path, default="cupdisc-demo", metavar="DIR", help="the results directory (default: %(default)s)"
    )
    segment.add_model_options(parser)
    segment.add_run_options(parser)


def run_command(arguments: argparse.Namespace) -> None:
    from cupdisc.results.table import read_table

    photo_path = Path(__file__).with_name("retina.jpg")
    segment.run_command(argparse.Namespace(photos=[str(photo_path)], **vars(arguments)))
    for row in read_table(arguments.out / layout.TABLE_FILENAME):
        if row["vcdr"]:
            bounds = [f"{float(row[column]):.2f}" for column in ("vcdr_low", "vcdr_high") if row[column]]
            interval = f" (90% interval {' to '.join(bounds)})" if bounds else ""
            logger.info("Vertical cup-to-disc ratio: %.2f%s", float(row["vcdr"]), interval)
