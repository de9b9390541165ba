"""Turn labelled photos into a dataset for training and evaluation.

Every file is checked before anything is written. Calls with the same --out add up, and repeating one is safe.
The format `folders` takes your own photos: SOURCE/images with SOURCE/masks, or SOURCE with --masks.
Masks may be images, NIfTI or MATLAB files, or outlines from LabelMe, CVAT, COCO or contour text files.
"""

from __future__ import annotations

import argparse
import logging
from collections import Counter
from pathlib import Path

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    formats = ("refuge", "drishti", "origa", "papila", "g1020", "rimone", "folders")
    add("format", choices=formats, metavar="FORMAT", help="%(choices)s")
    add("source", type=Path, metavar="SOURCE", help="the directory to search recursively")
    add(
        "--out",
        dest="output_directory",
        type=Path,
        required=True,
        metavar="DATASET",
        help="the dataset to make or add to",
    )
    add("--masks", type=Path, metavar="PATH", help="the masks' directory, or a COCO or CVAT file (default: in SOURCE)")
    add(
        "--labels",
        type=Path,
        action="append",
        default=[],
        metavar="TABLE",
        help="CSV or workbook of diagnoses, patients, eyes and splits; may be repeated (default: the tables in SOURCE)",
    )
    add(
        "--patient-column",
        metavar="HEADER",
        help="the column of patient ids; `dicom` for the photos' Patient ID; or `none` to count each photo as a "
        "patient (default: found by its header)",
    )
    add(
        "--cohort",
        metavar="NAME",
        help="equal patient ids are one person in all sets of a cohort (default: one cohort)",
    )
    add("--name", help="the set's name in the dataset (default: FORMAT, or for `folders` the name of SOURCE)")
    add(
        "--grader-group",
        metavar="GROUP",
        help="whose grading convention the masks follow (default: the public set's, or else the set's name)",
    )
    add(
        "--encoding",
        help="the masks' values for background, rim and cup (255,128,0 or black,red,blue), or for background and disc "
        "(0,255) (default: the published one, or for `folders` inferred from the shapes)",
    )
    add(
        "--drawn-on",
        choices=("displayed", "stored"),
        help="whether masks were drawn after or before a photo was rotated by its header; asked for when needed",
    )
    add("--skip-disc-check", action="store_true", help="accept masks that do not lie on the disc that is detected")
    add(
        "--prefer",
        choices=("dataset", "source"),
        help="which mask to keep if it was edited in both; asked for when needed",
    )
    add("--split", choices=("training", "validation", "test"), help="send every photo to this split")
    add("--validation", type=float, metavar="FRACTION", help="fraction of patients held out per camera (default: 0.12)")
    add("--seed", type=int, help="for the selection of validation patients (default: 0)")


def run_command(arguments: argparse.Namespace) -> None:
    from cupdisc.data.dataset import read_datalist
    from cupdisc.data.preparation import prepare_dataset
    from cupdisc.data.request import PreparationRequest

    request = PreparationRequest(**{key: value for key, value in vars(arguments).items() if key != "run"})
    for message in prepare_dataset(request):
        logger.info("%s", message)
    splits = read_datalist(request.output_directory)
    counts = Counter((item.get("camera", ""), split) for split, items in splits.items() for item in items)
    for camera in sorted({camera for camera, _ in counts}):
        logger.info("  %s: %s", camera, ", ".join(f"{counts[camera, split]} {split}" for split in splits))
    totals = ", ".join(f"{len(items)} {split}" for split, items in splits.items())
    logger.info("%s: %s", request.output_directory, totals)
