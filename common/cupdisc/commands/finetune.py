"""Teach a model to draw as you do, from your corrections or masks.

SOURCE is a results directory (its corrected and accepted photos), a directory of photos and masks, or a dataset.
Some patients are held out of the training. Their scores before and after show whether it helped.
The same command resumes a run that was stopped.
"""

from __future__ import annotations

import argparse
from pathlib import Path

from cupdisc.commands.study import add_patient_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", type=Path, metavar="SOURCE", help="a results directory, photos with masks, or a dataset")
    add("--out", dest="output_directory", type=Path, required=True, metavar="MODEL", help="a new directory for it")
    add_patient_options(parser)
    add("--dicom", action="store_true", help="take the patients from the DICOM headers")
    add("--holdout", type=float, metavar="FRACTION", help="of the patients (default: 0.25, up to about 60 photos)")
    add(
        "--model",
        metavar="BUNDLE",
        help="the segmenter to start from (default: the one that measured SOURCE, else cross_camera_unet)",
    )
    add("--convention", metavar="NAME", help="its grading convention (default: as SOURCE was measured, else its own)")
    add(
        "--set",
        dest="settings",
        action="extend",
        nargs="+",
        default=[],
        metavar="SETTING=VALUE",
        help="settings of the bundle's train.json, such as epochs=30",
    )
    add("--seed", type=int, default=0, help="for the held-out patients and the training (default: 0)")
    add("--device", help="cpu, cuda or cuda:N, for the training (default: a GPU if there is one)")

    add = parser.add_argument_group("for a results directory").add_argument
    add("--photos", type=Path, metavar="DIR", help="where the photos are, if they have moved")

    add = parser.add_argument_group("for photos with masks, as in `cupdisc prepare folders`").add_argument
    add("--masks", type=Path, metavar="PATH", help="where the masks are (default: found in SOURCE)")
    add("--encoding", help="the masks' background, rim and cup, such as 255,128,0 (default: inferred)")
    add("--drawn-on", choices=("displayed", "stored"), help="for masks of rotated photos; asked for when needed")
    add("--skip-disc-check", action="store_true", help="accept masks that do not lie on the disc that is detected")


def run_command(arguments: argparse.Namespace) -> None:
    from cupdisc.extras import require_monai_extra

    require_monai_extra("cupdisc finetune")
    from cupdisc.experiments.finetuning.request import FinetuningRequest
    from cupdisc.experiments.finetuning.run import finetune_model

    finetune_model(FinetuningRequest(**{key: value for key, value in vars(arguments).items() if key != "run"}))
