"""Writing an evaluation: scores.csv, the tables, the figures and report.html."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path

import cupdisc
from cupdisc.evaluation.figures import ReportFigure, draw_figures
from cupdisc.evaluation.graders import GRADER_SCORE_KEYS, list_grader_rows
from cupdisc.evaluation.overlap import (
    LOCALISER_OVERLAP_COLUMN,
    OVERLAP_COLUMN,
    describe_overlap,
    describe_unknown_overlap,
)
from cupdisc.evaluation.scoring import Evaluation
from cupdisc.evaluation.summaries import build_summary_tables, describe_conventions
from cupdisc.files import write_atomically
from cupdisc.reporting.groups import Row
from cupdisc.reporting.linear_calibration import add_calibrated_errors
from cupdisc.reporting.rendering import get_template_environment
from cupdisc.reporting.tables import Table
from cupdisc.results.table import write_table

FORMAT_VERSION = 1
SCORES_FILENAME, REPORT_FILENAME, RECORD_FILENAME = "scores.csv", "report.html", "evaluation.json"
COLUMNS = (
    *("file", "model", "disc_dice", "cup_dice", "disc_iou", "cup_iou", "disc_hd95", "cup_hd95", "pixels"),
    *("vcdr", "true_vcdr", "vcdr_error", "disc_missed", "cup_missed", "status"),
    *("background_dice", "disc_hd95_pooled", "cup_hd95_pooled"),
    *("box_iou", "box_score", "box_found", "box_missed", "crop_holds_disc"),
    *("source", "camera", "patient", "glaucoma", "fold"),
    *("grader_group", "convention", "calibrated_vcdr", "calibrated_vcdr_error"),
    *(OVERLAP_COLUMN, LOCALISER_OVERLAP_COLUMN),
    "three_class_dice",
)
GRADER_SCORES_PATH = "tables/grader_scores.csv"
GRADER_COLUMNS = ("file", "outlined_by", "reference", *GRADER_SCORE_KEYS, "camera", "patient")


def write_report(evaluation: Evaluation, output_directory: Path) -> list[Table]:
    """Write the report, replacing an earlier one, and return the tables that have records.

    Args:
        evaluation: its rows gain the calibrated vCDR columns.
        output_directory: receives the files.
    """
    add_calibrated_errors(evaluation.rows)
    _write_csv(output_directory / SCORES_FILENAME, COLUMNS, evaluation.rows)
    all_tables, figures = build_summary_tables(evaluation), draw_figures(evaluation)
    tables = [table for table in all_tables if table.records]
    files = {f"tables/{table.name}.tex": table.to_latex().encode(errors="replace") for table in tables}
    files |= {f"figures/{figure.name}.svg": figure.svg for figure in figures}
    grader_rows = list_grader_rows(evaluation.rows)
    conventions = sorted({row["convention"] for row in evaluation.rows if "convention" in row})
    record = {
        "format_version": FORMAT_VERSION,
        "cupdisc": cupdisc.__version__,
        "photos": evaluation.description,
        "crops": evaluation.crops,
        "convention": evaluation.convention or ", ".join(conventions) or None,
        "models": evaluation.models,
        "training_overlap": describe_overlap(evaluation.rows),
        "files": [*files, *(f"tables/{table.name}.csv" for table in tables), *[GRADER_SCORES_PATH] * bool(grader_rows)],
    }
    _remove_previous_outputs(output_directory)
    files[RECORD_FILENAME] = json.dumps(record, indent=2).encode()
    files[REPORT_FILENAME] = _render_page(evaluation, all_tables, figures).encode(errors="replace")
    for name, content in files.items():
        with write_atomically(output_directory / name) as temporary_path:
            temporary_path.write_bytes(content)
    for table in tables:
        columns = list(dict.fromkeys(key for record in table.records for key in record))
        _write_csv(output_directory / "tables" / f"{table.name}.csv", columns, table.records)
    if grader_rows:
        _write_csv(output_directory / GRADER_SCORES_PATH, GRADER_COLUMNS, grader_rows)
    return tables


def format_overview(evaluation: Evaluation, tables: Sequence[Table], output_directory: Path) -> str:
    """Return the main `tables` of `evaluation` as text, with the path of the report in `output_directory`."""
    names = ("segmentation", "agreement", "graders", "localisation")
    sections = [table.to_text() for table in tables if table.name in names]
    return "\n\n".join(
        [
            *sections,
            *filter(None, [describe_conventions(evaluation), describe_unknown_overlap(evaluation.rows)]),
            *describe_overlap(evaluation.rows),
            f"Intervals, tests and definitions: {output_directory / REPORT_FILENAME}",
        ]
    )


def _write_csv(path: Path, columns: Sequence[str], rows: Sequence[Row]) -> None:
    def round_value(value: object) -> object:
        return float(f"{value:.6g}") if isinstance(value, float) else value

    write_table(path, columns, ({key: round_value(row[key]) for key in columns if key in row} for row in rows))


def _remove_previous_outputs(output_directory: Path) -> None:
    """Delete the tables and figures that the previous evaluation.json lists, so that none is stale."""
    if (output_directory / RECORD_FILENAME).is_file():
        previous_record = (output_directory / RECORD_FILENAME).read_text(encoding="utf-8", errors="replace")
        for path in [*output_directory.glob("tables/*"), *output_directory.glob("figures/*")]:
            if f'"{path.relative_to(output_directory).as_posix()}"' in previous_record:
                path.unlink()


def _render_page(evaluation: Evaluation, tables: list[Table], figures: list[ReportFigure]) -> str:
    template = get_template_environment(__package__).get_template("report.html.jinja")
    return template.render(
        evaluation=evaluation,
        tables=tables,
        figures=figures,
        conventions=describe_conventions(evaluation),
        overlap=describe_overlap(evaluation.rows),
        unknown_overlap=describe_unknown_overlap(evaluation.rows),
        photo_count=len({row["file"] for row in evaluation.rows}),
        version=cupdisc.__version__,
    )
