from pathlib import Path

import pytest
from study_results import write_results

from cupdisc.study.analysis import StudyOptions, build_study
from cupdisc.study.identification import KeySources


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def make_study():
    def build_synthetic_study(rows, pattern="{patient}_{eye}_{visit}*", tables=(), date_order=None, **options):
        """Return the `Study` of `rows` (see `write_results`), joined with `tables`, each the text of a CSV file."""
        paths = [Path(f"table{index}.csv") for index in range(len(tables))]
        for path, text in zip(paths, tables, strict=True):
            path.write_text(text, encoding="utf-8")
        sources = KeySources(pattern, tables=paths, date_order=date_order)
        return build_study([write_results("results", rows)], StudyOptions(sources, **options))

    return build_synthetic_study
