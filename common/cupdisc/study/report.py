"""Write a study: its tables, workbook, figures, methods paragraph and report.html."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

import cupdisc
from cupdisc.reporting.rendering import get_template_environment
from cupdisc.reporting.tables import format_count
from cupdisc.study import formatting
from cupdisc.study.analysis import Study
from cupdisc.study.cell_formatting import EncodedColumn, encode_columns
from cupdisc.study.changes import MIN_DEGREES_OF_FREEDOM, REPEAT_PHOTOS
from cupdisc.study.csv_writing import write_csv
from cupdisc.study.dictionary import build_dictionary
from cupdisc.study.eye_pages import select_page_eyes, write_eye_pages
from cupdisc.study.figures import draw_figures
from cupdisc.study.labels import get_visit_key
from cupdisc.study.methods import build_methods, format_methods_markdown
from cupdisc.study.output_directory import stage_outputs
from cupdisc.study.summary import Summary, summarize_study
from cupdisc.study.workbook import write_workbook

REPORT_FILENAME = "report.html"
_MAX_LISTED_PROBLEMS = 10
_MAX_LISTED_VISITS = 20


def write_study(study: Study, output_directory: Path, page_patients: Sequence[str] | None = None) -> Summary:
    """Replace the study in `output_directory`, and return its summary.

    Args:
        study: from `build_study`.
        output_directory: created if missing.
        page_patients: the patients whose eyes get a page each; empty for all, and None for none.
    """
    summary = summarize_study(study)
    page_eyes = None if page_patients is None else select_page_eyes(study, page_patients)
    record = {
        "results": study.photos["results"].unique().tolist(),
        "options": asdict(study.options),
        "models": {role: study.results.get_model(role) for role in ("segmenter", "localiser")},
    }
    input_paths = list(study.options.sources.tables)
    with stage_outputs(output_directory, record, input_paths) as directory, ThreadPoolExecutor(1) as executor:
        tables = _encode_tables(study)
        # The workbook takes as long as all the rest, and its compression releases the interpreter lock.
        workbook = executor.submit(write_workbook, directory / "study.xlsx", tables)
        for name, columns in tables.items():
            write_csv(directory / f"{name}.csv", columns)
        figures = draw_figures(study, summary)
        (directory / "figures").mkdir()
        for name, svg in figures.items():
            (directory / "figures" / f"{name}.svg").write_bytes(svg)
        if page_eyes is not None:
            write_eye_pages(study, page_eyes, directory / "eyes")
        methods = build_methods(study, summary)
        page = _render_report(study, summary, figures, methods, has_eye_pages=page_eyes is not None)
        for name, text in ((REPORT_FILENAME, page), ("methods.md", format_methods_markdown(*methods))):
            (directory / name).write_text(text, encoding="utf-8", errors="replace")
        workbook.result()
    return summary


def _encode_tables(study: Study) -> dict[str, list[EncodedColumn]]:
    tables = study.get_tables()
    return {name: encode_columns(table) for name, table in (tables | {"dictionary": build_dictionary(tables)}).items()}


def _render_report(
    study: Study, summary: Summary, figures: dict[str, bytes], methods: tuple[str, list[str]], has_eye_pages: bool
) -> str:
    undated_visits = sorted(study.eyes["visit"][study.eyes["date"].isna()].dropna().unique(), key=get_visit_key)
    problems = [
        (problem, len(rows), rows.head(_MAX_LISTED_PROBLEMS).to_dict("records"))
        for problem, rows in study.problems.groupby("problem", sort=False)
    ]
    template = get_template_environment(__package__).get_template("report.html.jinja")
    return template.render(
        study=study,
        summary=summary,
        figures=figures,
        methods=methods,
        problems=problems,
        undated_visits=undated_visits[:_MAX_LISTED_VISITS] + ["…"] * (len(undated_visits) > _MAX_LISTED_VISITS),
        has_eye_pages=has_eye_pages,
        min_repeat_count=MIN_DEGREES_OF_FREEDOM,
        has_repeat_photos=study.repeatability and study.repeatability.source == REPEAT_PHOTOS,
        number=formatting.format_number,
        interval=formatting.format_interval,
        count=format_count,
        equation=formatting.format_equation,
        version=cupdisc.__version__,
    )
