"""Segment and measure fundus photos.

Writes DIR/measurements.csv, with one row for each photo, a mask and an overlay for each, and DIR/review.html to
review them in. Run the same command again to resume after an interruption, to measure new or changed photos, or to
measure masks that you have edited.
"""

from __future__ import annotations

import argparse
import math
import re
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("photos", nargs="+", metavar="PHOTOS", help="photos, and directories to search at any depth")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the results directory")
    add_model_options(parser)
    add_run_options(parser)


def run_command(arguments: argparse.Namespace) -> None:
    from cupdisc.batch.segmentation_task import segment_photos

    segment_photos(
        arguments.photos,
        arguments.out,
        model=arguments.model,
        localiser=arguments.localiser,
        device=arguments.device,
        mm_per_pixel=arguments.mm_per_pixel,
        convention=arguments.convention,
        worker_count=arguments.workers,
    )


def add_model_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that `segment` shares with `demo`."""
    parser.add_argument(
        "--model", metavar="BUNDLE", help="a segmenter's name or directory (default: cross_camera_unet)"
    )
    parser.add_argument("--localiser", metavar="BUNDLE", help="a localiser's name or directory (default: the model's)")
    parser.add_argument(
        "--convention",
        metavar="NAME",
        help="draw the outlines as one of the model's grader groups does, such as refuge "
        "(default: the convention that DIR records, else the model's, which is usually consensus)",
    )
    parser.add_argument(
        "--device",
        type=_parse_device,
        help="cpu, cuda, cuda:N or mps (default: cpu for a model with an exported graph)",
    )


def add_run_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that `segment` shares with `demo` and `measure`."""
    parser.add_argument(
        "--mm-per-pixel",
        type=_parse_scale,
        metavar="MM",
        help="the scale, which adds sizes in mm (default: from DICOM)",
    )
    parser.add_argument(
        "--workers", type=_parse_count, metavar="N", help="files to process at once (default: cores, up to 12)"
    )


def _parse_scale(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a positive number, such as 0.0065")


def _parse_count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive integer")
    return int(text)


def _parse_device(text: str) -> str:
    if not re.fullmatch(r"cpu|mps|cuda(:\d+)?", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not cpu, cuda, cuda:N or mps")
    return text
