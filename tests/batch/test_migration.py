"""New shipped models and other conventions, with the fake pipeline. test_release_0_2_3.py uses the real one."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest
from fakes import FakePipeline
from PIL import Image
from results_directories import read_results
from synthetic_masks import draw_mask

import cupdisc
from cupdisc.__main__ import main
from cupdisc.errors import InputError
from cupdisc.photos.masks import write_mask

EDITED_MASK = draw_mask((160, 120), (55, 50), (26, 30), (16, 24))


def read_run_record(output_directory="out"):
    return json.loads(Path(output_directory, "run.json").read_bytes())


def read_current_results(output_directory="out"):
    return read_results(output_directory, ["previous_results"])


@pytest.fixture
def photos(save_photo):
    for cup, name in enumerate(("a.png", "b.png", "x/c.png"), 12):
        save_photo(f"in/{name}", cup=cup)


@pytest.mark.parametrize(
    ("role", "options"),
    [("segmenter", []), ("localiser", []), ("localiser", ["--model=optimodnet"]), ("localiser", ["--model=./mine"])],
)
def test_every_update_of_a_shipped_model_gets_its_own_archive(photos, run_segment, monkeypatch, capsys, role, options):
    rows = run_segment("in", *options)
    archives = {}
    for version in ("1", "2"):
        archives[version], previous_vcdr = read_current_results(), float(rows["a.png"]["vcdr"])
        monkeypatch.setenv(f"FAKE_{role.upper()}_VERSION", version)
        capsys.readouterr()

        rows = run_segment("in", *options)

        output = capsys.readouterr().out
        assert f"again: the shipped {role}" in output and str(Path("out/previous_results", version)) in output
        assert float(rows["a.png"]["vcdr"]) > previous_vcdr
    run_segment("in", *options)
    assert "Already measured: 3" in capsys.readouterr().out
    run_segment("in", *options, output_directory="fresh")
    assert read_current_results() == read_results("fresh")
    assert {path.name: read_results(path) for path in Path("out/previous_results").iterdir()} == archives


def test_a_new_release_archives_the_results_of_unchanged_models(photos, run_segment, monkeypatch, capsys):
    run_segment("in")
    expected = read_results("out")
    monkeypatch.setattr(cupdisc, "__version__", "99.0.0")
    run_segment("in")
    assert "Already measured" not in capsys.readouterr().out and read_results("out/previous_results/1") == expected


@pytest.mark.parametrize(
    ("first_option", "second_option"),
    [
        ("--model=./mine", "--model=./mine"),
        ("--model=./cross_camera_unet", "--model=cross_camera_unet"),
        ("--model=cross_camera_unet", "--model=./cross_camera_unet"),
        ("--model=optimodnet", "--model=cross_camera_unet"),
        ("--localiser=./disc_localiser", "--localiser=disc_localiser"),
    ],
)
def test_a_named_model_replaces_another(photos, run_segment, monkeypatch, capsys, first_option, second_option):
    run_segment("in", first_option)
    expected = read_results("out")
    monkeypatch.setenv("FAKE_SEGMENTER_VERSION", "1")
    monkeypatch.setenv("FAKE_LOCALISER_VERSION", "1")
    run_segment("in", second_option)
    assert "Measuring every photo again" in capsys.readouterr().out
    assert read_results("out/previous_results/1") == expected


@pytest.mark.parametrize("option", ["--model=./cross_camera_unet", "--model=optimodnet", "--localiser=./mine"])
def test_a_forgotten_model_option_is_refused(photos, run_segment, monkeypatch, capsys, option):
    run_segment("in", option)
    expected = read_results("out")
    monkeypatch.setenv("FAKE_SEGMENTER_VERSION", "1")
    assert main(["segment", "in", "--out=out"]) == 1
    assert f"with {option.partition('=')[0]}," in capsys.readouterr().err and read_results("out") == expected


def test_a_model_that_cannot_load_leaves_the_old_results_in_place(photos, run_segment, monkeypatch, capsys):
    def raise_load_error(pipeline):
        raise InputError("cannot load")

    run_segment("in")
    expected = read_results("out")
    monkeypatch.setenv("FAKE_SEGMENTER_VERSION", "1")
    monkeypatch.setattr(FakePipeline, "load", raise_load_error)
    assert main(["segment", "in", "--out=out"]) == 1
    assert "cannot load" in capsys.readouterr().err and read_results("out") == expected


def test_a_convention_is_recorded_and_kept_until_another_is_given(photos, run_segment, capsys):
    consensus_rows = run_segment("in")
    assert read_run_record()["settings"]["convention"] == "consensus"
    table = Path("out/measurements.csv").read_bytes()
    write_mask("out/masks/b.png.png", EDITED_MASK)

    rows = run_segment("in", "--convention=refuge", "--workers=1")

    assert "from consensus to refuge" in capsys.readouterr().out
    assert read_run_record()["settings"]["convention"] == "refuge"
    assert Path("out/previous_results/1/measurements.csv").read_bytes() == table
    assert float(rows["a.png"]["vcdr"]) > float(consensus_rows["a.png"]["vcdr"])
    assert (rows["b.png"]["status"], rows["b.png"]["vcdr"]) == ("corrected", "0.8")

    Path("out/masks/a.png.png").unlink()
    assert run_segment("in") == rows
    output = capsys.readouterr().out
    assert "Keeping the convention refuge" in output and "Already measured: 2" in output

    corrected_row = rows["b.png"] | {"model_vcdr": consensus_rows["b.png"]["vcdr"]}
    assert run_segment("in", "--convention=consensus") == consensus_rows | {"b.png": corrected_row}
    assert read_run_record("out/previous_results/2")["settings"]["convention"] == "refuge"


def test_an_unknown_convention_changes_nothing_and_a_new_model_may_lack_the_old_one(photos, run_segment, capsys):
    run_segment("in", "--convention=refuge")
    expected = read_results("out")
    assert main(["segment", "in", "--out=out", "--convention=refgue"]) == 1
    assert "choose from consensus, refuge" in capsys.readouterr().err and read_results("out") == expected
    run_segment("in", "--model=./mine")
    assert "from refuge to consensus" in capsys.readouterr().out


def test_a_mask_saved_unchanged_does_not_become_a_correction(photos, run_segment):
    run_segment("in")
    saved_mask = Path("out/masks/a.png.png").read_bytes()
    Image.open("out/masks/a.png.png").convert("RGB").save("out/masks/a.png.png")
    assert run_segment("in", "--convention=refuge") == run_segment(
        "in", "--convention=refuge", output_directory="fresh"
    )
    assert Path("out/previous_results/1/masks/a.png.png").read_bytes() == saved_mask


def test_an_outdated_edit_and_an_empty_edit_keep_their_statuses(photos, save_photo, run_segment):
    run_segment("in")
    write_mask("out/masks/a.png.png", EDITED_MASK)
    write_mask("out/masks/b.png.png", 0 * EDITED_MASK)
    Path("out/masks/a.xcf").write_bytes(b"an editor's project")
    save_photo("in/a.png", cup=18)
    expected = run_segment("in")
    rows = run_segment("in", "--convention=refuge")
    assert [row["status"] for row in rows.values()] == ["review", "no_disc", "ok"]
    assert rows["a.png"]["reason"] == expected["a.png"]["reason"] and Path("out/masks/a.xcf").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="needs a case-sensitive file system")
def test_a_correction_keeps_its_photo_when_a_colliding_name_is_absent(save_photo, run_segment):
    save_photo("in/A.png")
    save_photo("in/a.png")
    mask_path = run_segment("in")["a.png"]["mask"]
    write_mask(Path("out", mask_path), EDITED_MASK)
    Path("in/A.png").unlink()
    row = run_segment("in", "--convention=refuge")["a.png"]
    assert "~" in mask_path and (row["status"], row["mask"]) == ("corrected", mask_path)


def test_an_archive_inside_the_input_is_not_read_as_input(photos, run_segment):
    expected = list(run_segment("in", output_directory="in"))
    assert list(run_segment("in", "--convention=refuge", output_directory="in")) == expected


@pytest.mark.skipif(sys.platform == "win32", reason="copies the journal while it is locked")
@pytest.mark.parametrize("change", ["weights", "convention"])
def test_a_kill_at_any_point_loses_nothing_and_mixes_nothing(photos, save_photo, run_segment, monkeypatch, change):
    """A kill leaves the directory as it is at that moment, so each snapshot of a migration stands for one kill."""
    absent_photos = [save_photo("in/absent.png", cup=8), save_photo("in/absent_corrected.png", cup=9)]
    run_segment("in")
    corrections = ("masks/b.png.png", "masks/absent_corrected.png.png")
    for name in corrections:
        write_mask(Path("out", name), EDITED_MASK)
    for path in absent_photos:
        path.unlink()
    old_results, old_record = read_results("out"), read_run_record()
    options = ["--convention=refuge"] if change == "convention" else []
    monkeypatch.setenv("FAKE_SEGMENTER_VERSION", "1" if change == "weights" else "0")
    snapshots = []

    def add_snapshots(function):
        def call_between_snapshots(*arguments, **keywords):
            snapshots.append(shutil.copytree("out", f"snapshot{len(snapshots)}"))
            function(*arguments, **keywords)
            snapshots.append(shutil.copytree("out", f"snapshot{len(snapshots)}"))

        return call_between_snapshots

    with monkeypatch.context() as patch:
        patch.setattr("cupdisc.batch.run.count_available_cores", lambda: 1)
        for name in ("rename", "replace"):
            patch.setattr(os, name, add_snapshots(getattr(os, name)))
        run_segment("in", *options)
    expected = read_results("out")
    new_results = read_current_results()
    assert read_results("out/previous_results/1") == old_results
    assert all(new_results[name] == old_results[name] for name in corrections)
    assert "masks/absent.png.png" not in new_results and len(snapshots) > 40

    for snapshot in snapshots:
        record = read_run_record(snapshot)
        is_old = all(record[key] == old_record[key] for key in ("models", "settings"))
        recorded_results = old_results if is_old else new_results
        visible = {name: data for name, data in read_current_results(snapshot).items() if ".partial-" not in name}
        assert all(data == recorded_results[name] for name, data in visible.items() if name != "run.json"), snapshot
        assert visible == recorded_results or not record["finished"], snapshot
        run_segment("in", *options, output_directory=snapshot)
        assert read_results(snapshot) == expected, snapshot
