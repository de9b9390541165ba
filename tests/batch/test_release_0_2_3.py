"""Results directories that release 0.2.3 wrote, opened with the real pipeline. fixtures/ has the script that ran it.

The journals hold another machine's paths and file times, as those of a directory that was copied do.
"""

import json
import shutil
from pathlib import Path

import pytest
from results_directories import read_results

from cupdisc.__main__ import main
from cupdisc.batch.review_store import ReviewStore
from cupdisc.inference import bundles
from cupdisc.inference.pipeline import Pipeline
from cupdisc.results.measurements import MEASUREMENT_COLUMNS
from cupdisc.results.model_identity import get_shipped_name
from cupdisc.results.table import read_table

USER_BUNDLE = "models/cross_camera_unet"


@pytest.fixture(autouse=True)
def extract_fixture(tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).parent / "fixtures" / "results_0_2_3.tar.xz", tmp_path)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def update_shipped_localiser(tmp_path, monkeypatch):
    """Return a function that makes the shipped localiser differ from this release's, as a later release would."""

    def update_localiser():
        shipped = bundles.list_shipped_bundles()
        directory = shutil.copytree(shipped["disc_localiser"], tmp_path.resolve() / "next_release" / "disc_localiser")
        edit_config(directory, threshold=0.123)
        monkeypatch.setattr(bundles, "list_shipped_bundles", lambda: shipped | {"disc_localiser": directory})

    return update_localiser


def edit_config(bundle_directory, **changes):
    path = Path(bundle_directory, "configs", "inference.json")
    path.write_text(json.dumps(json.loads(path.read_bytes()) | changes), encoding="utf-8")


def segment_photos(output_directory, *arguments):
    assert main(["segment", *arguments, "--out", output_directory]) == 0
    return {row["file"]: row for row in read_table(Path(output_directory, "measurements.csv"))}


def read_models(output_directory):
    return json.loads(Path(output_directory, "run.json").read_bytes())["models"]


@pytest.mark.parametrize("output_directory", ["finished", "unfinished"])
def test_default_results_are_measured_again_and_corrections_are_kept(output_directory, capsys):
    old_results = read_results(output_directory)
    assert ("measurements.csv" in old_results) == (output_directory == "finished")
    Path("photos/absent.jpg").unlink()
    Path("photos/absent_corrected.jpg").rename("absent_corrected.jpg")

    rows = segment_photos(output_directory, "photos")

    output = capsys.readouterr().out
    assert "Measuring every photo again: cupdisc 0.2.3" in output and "Edited masks kept: 3" in output
    assert str(Path(output_directory, "previous_results", "1")) in output
    assert read_results(f"{output_directory}/previous_results/1") == old_results
    assert read_models(output_directory) == json.loads(json.dumps(Pipeline().identity))
    fresh_rows = segment_photos("fresh", "photos")
    assert rows.keys() == fresh_rows.keys()
    assert all(rows[name] == fresh_rows[name] for name in ("black.jpg", "visit 2/uncorrected.jpg"))
    corrections = {
        name: old_results[f"masks/{name}"]
        for name in ("corrected.jpg.png", "edited.jpg.png", "absent_corrected.jpg.png")
    }
    assert read_results(f"{output_directory}/masks") == read_results("fresh/masks") | corrections

    Path("absent_corrected.jpg").rename("photos/absent_corrected.jpg")
    rows = segment_photos(output_directory, "photos")
    for name in ("corrected.jpg", "edited.jpg", "absent_corrected.jpg"):
        assert (rows[name]["status"], rows[name]["vcdr"]) == ("corrected", "0.8")
    assert "Already measured" in capsys.readouterr().out
    assert not Path(output_directory, "previous_results", "2").exists()


@pytest.mark.parametrize(("output_directory", "model"), [("user_segmenter", USER_BUNDLE), ("optimodnet", "optimodnet")])
def test_a_new_localiser_is_accepted_under_another_segmenter(update_shipped_localiser, capsys, output_directory, model):
    old_results = read_results(output_directory)
    update_shipped_localiser()
    rows = segment_photos(output_directory, "photos/corrected.jpg", "photos/absent.jpg", "--model", model)
    assert "the shipped localiser disc_localiser has changed" in capsys.readouterr().out
    assert rows["corrected.jpg"]["status"] == "corrected" and rows["absent.jpg"]["vcdr"]
    assert read_results(f"{output_directory}/previous_results/1") == old_results
    assert read_models(output_directory)["localiser"]["settings"]["threshold"] == 0.123


def test_a_migrated_directory_follows_the_next_release_too(update_shipped_localiser):
    segment_photos("finished", "photos")
    expected = read_results("finished", ["previous_results"])
    update_shipped_localiser()
    assert segment_photos("finished", "photos")["edited.jpg"]["status"] == "corrected"
    assert read_results("finished/previous_results/2") == expected


@pytest.mark.parametrize("output_directory", ["user_segmenter", "optimodnet"])
def test_the_default_does_not_replace_another_segmenter_even_of_the_same_name(capsys, output_directory):
    expected = read_results(output_directory)
    assert main(["segment", "photos", "--out", output_directory]) == 1
    assert "other models" in capsys.readouterr().err and read_results(output_directory) == expected


def test_edits_follow_photos_that_were_renamed_before_the_upgrade():
    Path("photos/corrected.jpg").rename("photos/swap.jpg")
    Path("photos/absent.jpg").rename("photos/corrected.jpg")
    Path("photos/edited.jpg").rename("photos/visit 2/a.jpg")
    rows = segment_photos("finished", "photos")
    corrected_names = [name for name, row in rows.items() if row["status"] == "corrected"]
    assert corrected_names == ["absent_corrected.jpg", "swap.jpg", "visit 2/a.jpg"]


def test_an_old_directory_is_reviewed_and_its_decisions_survive_the_upgrade():
    old_results = read_results("finished")
    with ReviewStore("finished", "photos") as store:
        old_rows = {row["file"]: row for row in store.list_rows(["file", "vcdr", "model_vcdr"])}
        assert old_rows["absent.jpg"]["model_vcdr"] == old_rows["absent.jpg"]["vcdr"]
        state = store.get_state("absent.jpg")
        assert read_results("finished") == old_results
        store.accept("absent.jpg", state.version)
        store.exclude("black.jpg", store.get_state("black.jpg").version, "black")
        assert [store.get_state(name).row["vcdr"] for name in ("corrected.jpg", "edited.jpg")] == [0.8, 0.8]
    assert json.loads(Path("finished/run.json").read_bytes())["format_version"] == 2
    rows = segment_photos("finished", "photos")
    statuses = [row["status"] for row in rows.values()]
    assert statuses[:5] == ["accepted", "corrected", "excluded", "corrected", "corrected"]
    assert float(rows["absent.jpg"]["vcdr"]) == old_rows["absent.jpg"]["vcdr"]


def test_shipped_weights_with_a_users_settings_are_not_a_shipped_model():
    segmenter = read_models("finished")["segmenter"]
    assert get_shipped_name(segmenter) == "cross_camera_unet"
    segmenter["settings"]["interval_base"] = 0.2
    assert get_shipped_name(segmenter) is None


def test_no_column_was_removed_or_reordered():
    old_columns = list(next(read_table(Path("finished/measurements.csv"))))
    assert [column for column in MEASUREMENT_COLUMNS if column in old_columns] == old_columns
