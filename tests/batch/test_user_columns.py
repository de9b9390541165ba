import csv
import shutil
from pathlib import Path

import pytest

from cupdisc.__main__ import main
from cupdisc.batch.review_store import ReviewStore
from cupdisc.results.table import read_table

TABLE_PATH = Path("out/measurements.csv")
CELLS = {"a.png": "-2,5", "b.png": 'Zoë; "x"\ny'}


@pytest.fixture(autouse=True)
def segment_two_photos(save_photo, run_segment):
    save_photo("in/a.png")
    save_photo("in/b.png", cup=18)
    run_segment("in")


def add_column(header="grade", delimiter=",", encoding="utf-8-sig", title_lines=()):
    """Save the table as a spreadsheet might: sorted anew, with a new first column and a blank last one."""
    rows = list(read_table(TABLE_PATH))
    with TABLE_PATH.open("w", encoding=encoding, newline="") as file:
        writer = csv.writer(file, delimiter=delimiter)
        writer.writerows([*title_lines, [header, *rows[0], ""]])
        writer.writerows([CELLS[row["file"]], *row.values(), ""] for row in reversed(rows))


def get_column(rows, header="grade"):
    return {name: row[header] for name, row in rows.items()}


@pytest.mark.parametrize("options", [{}, {"delimiter": ";", "title_lines": [["My study"], []]}])
def test_an_added_column_survives_reruns_and_an_upgrade(run_segment, options):
    add_column(**options)
    saved_table = TABLE_PATH.read_bytes()
    rows = run_segment("in")
    assert get_column(rows) == CELLS and list(rows["a.png"])[-1] == "grade"
    shutil.rmtree("out/.cupdisc")
    assert get_column(run_segment("in", "--convention=refuge")) == CELLS
    assert saved_table in [path.read_bytes() for path in Path("out/previous_results/edited_tables").iterdir()]


def test_cells_follow_their_photo_and_never_reach_another(run_segment, save_photo):
    add_column()
    Path("in/b.png").rename("b.png")
    Path("in/a.png").rename("in/c.png")
    save_photo("in/a.png", cup=24)
    assert get_column(run_segment("in")) == {"a.png": "", "c.png": CELLS["a.png"]}
    save_photo("in/b.png", cup=18, compress_level=1)
    assert run_segment("in")["b.png"]["grade"] == CELLS["b.png"]


def test_a_column_survives_a_decision_until_it_is_deleted(run_segment):
    original_table = TABLE_PATH.read_bytes()
    with ReviewStore("out") as store:
        add_column("status_2")
        store.accept("a.png", store.get_state("a.png").version)
    assert [row["status_2"] for row in read_table(TABLE_PATH)] == list(CELLS.values())
    TABLE_PATH.write_bytes(original_table)
    assert "status_2" not in run_segment("in")["a.png"]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_table_that_cannot_be_kept_stops_the_run(capsys, encoding):
    add_column(encoding=encoding)
    saved_table = TABLE_PATH.read_bytes()
    assert main(["segment", "in", "--out=out"]) == 1
    assert "CSV UTF-8" in capsys.readouterr().err and TABLE_PATH.read_bytes() == saved_table
