"""Turn measured photos into a study: tables by eye, patient and visit, and a report.

Writes photos.csv, eyes.csv, patients.csv, changes.csv and problems.csv, the same as study.xlsx with a data
dictionary, report.html with its figures, and methods.md.

    cupdisc study results --pattern "{patient}_{eye}_{visit}" --table clinical.xlsx --group diagnosis --out study
"""

from __future__ import annotations

import argparse
import logging
from pathlib import Path

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("results", nargs="+", type=Path, metavar="RESULTS", help="directories that `segment` wrote")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the study directory")
    add_patient_options(parser)
    parser.add_argument("--dicom", action="store_true", help="copy the patient id, eye and date from DICOM headers")
    parser.add_argument(
        "--date-order", choices=("dmy", "mdy", "ymd"), help="how to read an ambiguous date such as 01/02/2024"
    )
    parser.add_argument("--reference", metavar="COLUMN", help="a grader's vCDR, to report agreement and to calibrate")
    parser.add_argument("--group", metavar="COLUMN", help="compare the vCDR between the values of this column")
    parser.add_argument(
        "--exclude-doubtful", action="store_true", help="leave out the photos that still have the status `review`"
    )
    parser.add_argument(
        "--eye-pages",
        nargs="*",
        metavar="PATIENT",
        help="write a printable page for each eye (default: of all patients)",
    )
    parser.add_argument("--photos", type=Path, metavar="DIR", help="where the photos are, if they have moved")


def add_patient_options(parser: argparse.ArgumentParser) -> None:
    """Add `pattern` and `tables`, which `study` shares with `finetune`."""
    parser.add_argument(
        "--pattern",
        metavar="PATTERN",
        help='the fields in a photo\'s path, such as "{patient}_{eye}_{visit}" or "{patient}/{date}/*_{eye}"',
    )
    parser.add_argument(
        "--table",
        dest="tables",
        action="append",
        default=[],
        type=Path,
        metavar="FILE",
        help="a CSV file or workbook with a `file` or a `patient` column; may be repeated",
    )


def run_command(arguments: argparse.Namespace) -> None:
    from cupdisc.study.analysis import StudyOptions, build_study
    from cupdisc.study.identification import KeySources
    from cupdisc.study.overview import log_overview
    from cupdisc.study.report import REPORT_FILENAME, write_study

    options = StudyOptions(
        KeySources(arguments.pattern, arguments.dicom, arguments.tables, arguments.date_order),
        arguments.reference,
        arguments.group,
        arguments.exclude_doubtful,
        arguments.photos,
    )
    study = build_study(arguments.results, options)
    summary = write_study(study, arguments.out, arguments.eye_pages)
    logger.info("Report: %s", arguments.out / REPORT_FILENAME)
    log_overview(study, summary)
