"""Measure another tool's masks.

Writes the same table as `segment`, with one row for each mask, and leaves empty the columns that need a photo
or a model.
"""

from __future__ import annotations

import argparse
from pathlib import Path

from cupdisc.commands.segment import add_run_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("masks", nargs="+", metavar="MASKS", help="masks and annotation files, and directories of them")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the results directory")
    parser.add_argument("--photos", metavar="PHOTOS", help="the masks' photos, matched by name, to draw overlays")
    parser.add_argument(
        "--encoding",
        default="auto",
        help="the values of background, rim and cup, such as 255,128,0 (default: inferred from the shapes)",
    )
    parser.add_argument(
        "--drawn-on",
        choices=("displayed", "stored"),
        help="whether the masks were drawn after or before a photo's header rotates or mirrors it; "
        "needed only where their size does not show it",
    )
    add_run_options(parser)


def run_command(arguments: argparse.Namespace) -> None:
    from cupdisc.batch.measurement_task import measure_masks

    measure_masks(
        arguments.masks,
        arguments.out,
        photo_directory=arguments.photos,
        encoding=arguments.encoding,
        drawn_on=arguments.drawn_on,
        mm_per_pixel=arguments.mm_per_pixel,
        worker_count=arguments.workers,
    )
