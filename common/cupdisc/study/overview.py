"""What `cupdisc study` prints."""

from __future__ import annotations

import logging

from cupdisc.reporting.tables import format_count
from cupdisc.study.analysis import Study
from cupdisc.study.summary import Summary

logger = logging.getLogger(__name__)


def log_overview(study: Study, summary: Summary) -> None:
    """Log the counts and main findings, with a warning for each thing that the user should check."""
    if not study.has_patients:
        logger.warning("Each photo is its own patient; to say whose it is, give --pattern, --table or --dicom")
    else:
        photo = study.photos[["name", "patient", "stated_eye", "visit"]].loc[
            study.photos["patient"].first_valid_index()
        ]
        keys = ", ".join(f"{key.removeprefix('stated_')} {value}" for key, value in photo.iloc[1:].dropna().items())
        logger.info("For example, %s is %s", photo["name"], keys)
    for problem, count in study.problems["problem"].value_counts(sort=False).items():
        logger.warning("To check in problems.csv: %s (%s)", problem, f"{count:,}")
    if left_out := summary.describe_left_out():
        logger.info("Left out: %s", left_out)
    if study.repeatability:
        logger.info("Repeatability limit: %.3f, from %s", study.repeatability.limit, study.repeatability.source)
    if (agreement := study.agreement) and agreement.statistics:
        values = [estimate.value for estimate in agreement.statistics["none"].values()]
        logger.info(
            "Against %s: bias %+.3f, limits %+.3f to %+.3f, ICC %.2f, mean error %.3f", agreement.column, *values
        )
    if agreement and agreement.calibration:
        method = agreement.calibration.method
        logger.info(
            "Calibration: %s, with a cross-validated mean error of %.3f",
            method,
            agreement.statistics[method]["error"].value,
        )
    elif agreement:
        logger.warning("%s", agreement.describe_shortfall())
    if study.convention_check:
        logger.info("%s", study.convention_check.describe_outcome(study.results.convention))
    logger.info(
        "%s: %s used, %s left out; %s of %s",
        format_count(summary.photo_count, "photo"),
        f"{summary.used_count:,}",
        f"{summary.photo_count - summary.used_count:,}",
        format_count(summary.eye_count, "eye"),
        format_count(summary.patient_count, "patient"),
    )
