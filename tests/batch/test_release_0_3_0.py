"""A results directory that release 0.3.0 wrote with the fake pipeline. fixtures/ has the script that ran it."""

import shutil
from pathlib import Path

import pytest

from cupdisc.batch.review_store import ReviewStore


@pytest.mark.parametrize("is_reviewed_first", [False, True])
def test_edits_and_added_columns_stay_with_their_photos(tmp_path, monkeypatch, run_segment, is_reviewed_first):
    shutil.unpack_archive(Path(__file__).parent / "fixtures" / "results_0_3_0.tar.xz", tmp_path)
    monkeypatch.chdir(tmp_path)
    if is_reviewed_first:
        with ReviewStore("out", "in") as store:
            store.import_edited_masks()
            store.accept("untouched.jpg", store.get_state("untouched.jpg").version)

    rows = run_segment("in")

    corrected, mirrored, replaced, untouched = rows.values()
    assert [(row["status"], row["vcdr"], row["disc_x"]) for row in (corrected, mirrored)] == [
        ("corrected", "0.8", "55.0"),
        ("corrected", "0.8", "105.0"),
    ]
    assert "earlier version" in replaced["reason"] and float(replaced["vcdr"]) == pytest.approx(0.7, abs=0.04)
    assert untouched["status"] == ("accepted" if is_reviewed_first else "ok")
    assert [row["quality_user"] for row in rows.values()] == [f"grade {name}" for name in rows]
    assert run_segment("in") == rows
