"""`cupdisc study` and the Python API, from photos to the files that they write."""

import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import openpyxl
import pandas as pd
import pytest
from fakes import FakePipeline
from study_results import write_results
from synthetic_masks import draw_mask, draw_photo

import cupdisc
from cupdisc.__main__ import main
from cupdisc.batch.review_store import ReviewStore
from cupdisc.errors import InputError
from cupdisc.inference import pipeline
from cupdisc.measurement.label_map import CroppedLabelMap
from cupdisc.results.measurements import MEASUREMENT_COLUMNS
from cupdisc.study import workbook
from cupdisc.study.cell_formatting import encode_columns
from cupdisc.study.eye_figures import CROP_SCALE, build_disc_picture

MARKUP = "=1+1<i>$x$"
needs_chromium = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")


def read_csv(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def run_chromium(page, *flags):
    options = ["--headless", "--no-sandbox", "--disable-background-networking", f"--user-data-dir={Path.cwd()}/user"]
    return subprocess.run(["chromium", *options, *flags, page.as_uri()], capture_output=True, text=True, check=True)


@pytest.fixture
def no_study_figures(monkeypatch):
    """Figures take most of a small study's time."""
    names = ("flow", "distribution")
    monkeypatch.setattr("cupdisc.study.report.draw_figures", lambda *_: dict.fromkeys(names, b"<svg/>"))


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """Holds photos/, results/ and study/. Patient 001 has eight visits of the right eye, and one was corrected."""
    directory = tmp_path_factory.mktemp("study")
    (directory / "photos").mkdir()
    names = [f"{patient:03}_{eye}_1" for patient in range(1, 12) for eye in ("OD", "OS")]
    names += [f"001_OD_{visit}" for visit in range(2, 9)]
    lines = ["file,grader,arm"]
    for index, name in enumerate(names):
        cup_radius = 9 + index % 11
        photo = draw_photo(draw_mask((160, 120), (55, 50), (26, 30), (16, cup_radius)), seed=index)
        photo.save(directory / "photos" / f"{name}.png")
        lines.append(f"{name},{cup_radius / 30 - 0.15:.1f},{MARKUP if index % 4 < 2 else 'control'}")
    (directory / "photos" / "002_OD_2.png").write_bytes(b"damaged")
    (directory / "table.csv").write_text("\n".join(lines), encoding="utf-8")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pipeline, "Pipeline", FakePipeline)
        cupdisc.segment_directory(directory / "photos", directory / "results", mm_per_pixel=0.03)
    with ReviewStore(directory / "results") as store:
        mask = draw_mask((160, 120), (55, 50), (26, 30), (16, 27))
        store.correct("001_OD_8.png", store.get_state("001_OD_8.png").version, mask)
    options = ["--pattern", "{patient}_{eye}_{visit}", "--table", directory / "table.csv", "--reference", "grader"]
    options += ["--group", "arm", "--out", directory / "study", "--eye-pages", "1"]
    assert main(["study", *map(str, [directory / "results", *options])]) == 0
    return directory


def test_the_tables_keep_every_photo_and_the_correction(directory):
    photos, eyes = (read_csv(directory / "study" / f"{name}.csv") for name in ("photos", "eyes"))
    assert photos["left_out_reason"].value_counts().to_dict() == {"": 29, "unreadable file": 1}
    assert eyes.loc[7, ["patient", "eye", "visit", "status", "vcdr"]].tolist() == [
        "001",
        "right",
        "8",
        "corrected",
        "0.9",
    ]
    assert set(eyes["arm"]) == {f"'{MARKUP}", "control"}


def test_the_workbook_equals_the_csv_files_and_has_no_formula(directory):
    sheets = openpyxl.load_workbook(directory / "study" / "study.xlsx")
    assert sheets.sheetnames == ["photos", "eyes", "patients", "changes", "problems", "dictionary"]
    documented = {(table, column) for table, column, *_ in sheets["dictionary"].values}
    for sheet in sheets.worksheets[:-1]:
        expected = read_csv(directory / "study" / f"{sheet.title}.csv").replace(f"'{MARKUP}", MARKUP)
        header, *rows = (["" if value is None else str(value) for value in row] for row in sheet.values)
        assert (header, rows) == (list(expected), expected.to_numpy().tolist())
        assert {(sheet.title, column) for column in header} <= documented
        assert not any(cell.data_type == "f" for row in sheet.rows for cell in row)
    assert [type(sheets["changes"][cell].value) for cell in ("A2", "F2", "J2")] == [str, float, bool]


def test_a_table_beyond_the_row_limit_continues_in_another_sheet(monkeypatch):
    monkeypatch.setattr(workbook, "MAX_SHEET_ROWS", 2)
    workbook.write_workbook(Path("a.xlsx"), {"a": encode_columns(pd.DataFrame({"=x": ["&", "\x00", "c"]}))})
    sheets = openpyxl.load_workbook("a.xlsx", read_only=True)
    assert {sheet.title: [row[0] for row in sheet.values] for sheet in sheets} == {
        "a": ["=x", "&", "\N{REPLACEMENT CHARACTER}"],
        "a 2": ["=x", "c"],
    }


def test_the_figures_and_the_methods_are_filled_in(directory):
    figures = {path.stem: ElementTree.parse(path) for path in (directory / "study" / "figures").iterdir()}
    assert set(figures) == {"flow", "distribution", "fellow_eyes", "groups", "changes", "agreement"}
    methods = (directory / "study" / "methods.md").read_text(encoding="utf-8")
    assert f"cupdisc {cupdisc.__version__} [1]" in methods
    assert "Of 30 photographs, 1 was left out (unreadable file, 1), leaving 29 from 22 eyes of 11 patients" in methods
    cited_numbers = set(re.findall(r"\d+", "".join(re.findall(r"\[[\d, ]+\]", methods))))
    assert cited_numbers == set(re.findall(r"^(\d+)\. ", methods, re.MULTILINE))


@needs_chromium
def test_the_report_is_self_contained_and_shows_markup_as_text(directory):
    page = Path(shutil.copy(directory / "study" / "report.html", Path.cwd()))
    document = run_chromium(page, "--dump-dom").stdout
    assert "=1+1&lt;i&gt;$x$" in document
    assert "<i>" not in document
    assert re.findall(r'src="(.{5})', document) == ["data:"] * 6


@needs_chromium
def test_an_eye_page_with_eight_visits_prints_on_one_sheet(directory):
    pages = directory / "study" / "eyes"
    assert sorted(path.name for path in pages.iterdir()) == ["001_left.html", "001_right.html", "index.html"]
    assert (pages / "001_right.html").read_text(encoding="utf-8").count("data:image/jpeg") == 8
    run_chromium(pages / "001_right.html", "--print-to-pdf=page.pdf")
    assert len(re.findall(rb"/Type /Page\b", Path("page.pdf").read_bytes())) == 1


@pytest.mark.parametrize("radius", [30, 90])
def test_an_eye_picture_has_one_scale_at_any_resolution(radius):
    mask = draw_mask((400, 300), (150, 140), (radius, radius), (radius / 2, radius / 2))
    picture = build_disc_picture(None, CroppedLabelMap.from_mask(mask), "left")
    points = np.array(picture.outlines["disc"].strip("MZ").split(), float).reshape(-1, 2)
    np.testing.assert_allclose(np.hypot(*(points - 50).T), 50 / CROP_SCALE, atol=0.7)
    np.testing.assert_allclose(picture.rim_profile[1], 0.25, atol=0.025)


def test_moved_photos_are_found_through_the_option(directory, no_study_figures, capsys):
    shutil.copytree(directory / "results", "results")
    Path("empty").mkdir()
    shutil.copytree(directory / "photos", "moved")
    for photos, expected_count in (("empty", 0), ("moved", 1)):
        assert main(["study", "results", "--out", "out", "--photos", photos, "--eye-pages", "002_OS_1.png"]) == 0
        (page,) = Path("out", "eyes").glob("002*")
        assert page.read_text(encoding="utf-8").count("data:image/jpeg") == expected_count
        assert ("Photos missing from the eye pages: 1" in capsys.readouterr().err) == (expected_count == 0)


def test_a_rerun_removes_stale_files_and_keeps_edited_ones(directory, no_study_figures):
    shutil.copytree(directory / "study", "out")
    Path("out", "methods.md").write_text("my text", encoding="utf-8")
    Path("out", "notes.txt").touch()
    assert main(["study", str(write_results("results", [("a.jpg", 0.4)])), "--out", "out"]) == 0
    assert Path("out", "methods.edited-1.md").read_text(encoding="utf-8") == "my text"
    assert "each photo is its own patient" in Path("out", "report.html").read_text(encoding="utf-8")
    assert Path("out", "notes.txt").exists()
    assert not [*Path("out").glob("eyes/*"), *Path("out").glob("figures/groups.svg"), *Path("out").glob(".partial*")]


def test_a_file_of_the_user_is_never_replaced(no_study_figures, capsys):
    Path("patients.csv").write_text("mine", encoding="utf-8")
    assert main(["study", str(write_results("results", [("a.jpg", 0.4)])), "--out", "."]) == 1
    assert "patients.csv: was not written by `cupdisc study`" in capsys.readouterr().err
    assert sorted(path.name for path in Path().iterdir()) == ["patients.csv", "results"]
    assert Path("patients.csv").read_text(encoding="utf-8") == "mine"


def test_a_study_without_a_usable_photo_still_has_its_report():
    assert main(["study", str(write_results("results", [("a.jpg", None)])), "--out", "out"]) == 0
    assert "0 of 1 photo used" in Path("out", "report.html").read_text(encoding="utf-8")
    assert read_csv("out/eyes.csv").empty


def test_segment_directory_without_an_output_directory(directory, monkeypatch):
    monkeypatch.setattr(pipeline, "Pipeline", FakePipeline)
    table = cupdisc.segment_directory([directory / "photos" / "001_OD_1.png"])
    assert list(table) == list(MEASUREMENT_COLUMNS)
    assert (
        table.loc[0, "vcdr"]
        == cupdisc.read_results(directory / "results").loc[0, "vcdr"]
        == pytest.approx(0.3, abs=0.05)
    )
    assert table["mask"].isna().all()
    assert not list(Path().iterdir())


def test_read_results_keeps_names_as_text_and_reads_an_older_table():
    Path("measurements.csv").write_text(
        "file,status,vcdr,follows_isnt\n007,ok,0.5,True\nNA,no_disc,,\n./=a,ok,1,FALSE\n", encoding="utf-8"
    )
    table = cupdisc.read_results(".")
    assert table["file"].tolist() == ["007", "NA", "=a"]
    assert table["follows_isnt"].tolist() == [True, pd.NA, False]
    assert table["quality"].dtype == float


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,status,vcdr\na,ok,high\n", "line 2: vcdr is 'high', but must be a number"),
        ("file,status,vcdr\na,ok,45\n", "must be a ratio"),
        ("file,status,vcdr\na,fine,0.4\n", "status is 'fine'"),
        ("name,age\na,4\n", "has no column 'file'"),
        ("", "cannot be read"),
    ],
)
def test_an_invalid_results_table_is_refused(text, message):
    Path("measurements.csv").write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=message):
        cupdisc.read_results(".")


@pytest.mark.parametrize("name", ["grape", "unlabelled"])
def test_real_exports(real_data, name):
    paths = sorted((real_data / name / "images").iterdir())[:12]
    cupdisc.segment_directory(paths, "results")
    pattern = "{patient}_{eye}_{visit}" if name == "grape" else "{patient}_{eye}_*"
    assert main(["study", "results", "--pattern", pattern, "--out", "study"]) == 0
    photos = Path("study", "photos.csv").read_text(encoding="utf-8").splitlines()
    assert len(photos) == 13
    assert not any("patient unknown" in line for line in photos)


def test_a_decision_that_the_table_still_lacks_is_read(directory, monkeypatch):
    monkeypatch.setattr("cupdisc.batch.review_store._MAX_SYNCHRONOUS_ROWS", 0)
    monkeypatch.setattr("cupdisc.batch.review_store._FLUSH_DELAY_PER_ROW_S", 100)
    with ReviewStore(shutil.copytree(directory / "results", "results")) as store:
        store.exclude("001_OD_1.png", store.get_state("001_OD_1.png").version, "blurred")
        assert read_csv("results/measurements.csv").loc[0, "status"] != "excluded"
        assert cupdisc.read_results("results").loc[0, "status"] == "excluded"


def test_the_table_of_an_unfinished_run_is_refused():
    path = write_results("results", [("a.jpg", 0.4)]) / "run.json"
    path.write_text(path.read_text(encoding="utf-8").replace('"finished": true', '"finished": false'), encoding="utf-8")
    with pytest.raises(InputError, match="has not finished"):
        cupdisc.read_results("results")
