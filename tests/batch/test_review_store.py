import errno
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from results_directories import expand_results
from synthetic_masks import draw_mask

from cupdisc.batch import outputs, review_store
from cupdisc.batch.review_store import ConflictError, PhotoNotFoundError, ReviewStore
from cupdisc.errors import FileError, InputError
from cupdisc.photos.masks import read_mask, write_mask
from cupdisc.results.directory import DirectoryBusyError, lock_output_directory
from cupdisc.results.run_record import write_run_record
from cupdisc.results.table import read_table

MASK = draw_mask((160, 120), (55, 50), (26, 30), (16, 24))


@pytest.fixture
def model_rows(save_photo, run_segment):
    for cup, name in ((12, "a"), (15, "b"), (9, "c")):
        save_photo(f"in/{name}.png", cup=cup)
    return run_segment("in")


@pytest.fixture
def store(model_rows):
    with ReviewStore("out") as store:
        yield store


def read_rows(directory="out"):
    return {row["file"]: row for row in read_table(Path(directory, "measurements.csv"))}


def record_decision(store, action, name, *arguments, **keywords):
    return getattr(store, action)(name, store.get_state(name).version, *arguments, **keywords)


def record_one_of_each(store):
    record_decision(store, "accept", "a.png", note="=clear", eye="left")
    record_decision(store, "correct", "b.png", MASK)
    record_decision(store, "exclude", "c.png", "cataract")


def test_decisions_reach_the_table_mask_overlay_and_page_and_are_undone(store, model_rows):
    overlay = Path("out/overlays/b.png.jpg").read_bytes()
    model_mask = read_mask("out/masks/b.png.png")
    record_one_of_each(store)

    accepted, corrected, excluded = read_rows().values()
    assert [accepted[column] for column in ("status", "vcdr", "eye", "eye_source", "review_note")] == [
        *("accepted", "0.4", "left", "user", "'=clear")
    ]
    assert [corrected[column] for column in ("status", "vcdr", "model_vcdr")] == ["corrected", "0.8", "0.5"]
    assert [excluded[column] for column in ("status", "reason", "vcdr", "mask")] == ["excluded", "cataract", "", ""]
    assert accepted["rim_nasal_px"] and corrected["reviewed_at"].endswith("Z") and excluded["model_vcdr"] == "0.3"
    assert np.array_equal(read_mask("out/masks/b.png.png"), MASK)
    assert np.array_equal(store.get_state("b.png").model_label_map.to_mask(), model_mask)
    assert Path("out/overlays/b.png.jpg").read_bytes() != overlay
    assert "cataract" in Path("out/review.html").read_text(encoding="utf-8")
    assert store.list_rows(["status"]) == [{"status": status} for status in ("accepted", "corrected", "excluded")]

    assert not any(record_decision(store, "undo", name).can_undo for name in model_rows)
    assert read_rows() == model_rows and Path("out/overlays/b.png.jpg").read_bytes() == overlay


def test_undo_steps_back_and_accept_restores_an_excluded_correction(store):
    record_decision(store, "correct", "a.png", MASK)
    record_decision(store, "exclude", "a.png", "blurred")
    assert record_decision(store, "accept", "a.png").row["vcdr"] == 0.8
    statuses = [record_decision(store, "undo", "a.png").row["status"] for _ in range(3)]
    assert statuses == ["excluded", "corrected", "ok"]


def test_decisions_survive_a_rerun_a_rename_a_copy_and_another_model(store, run_segment, monkeypatch, capsys):
    record_one_of_each(store)
    expected = read_rows()
    assert run_segment("in") == expected and "Already measured: 3" in capsys.readouterr().out

    shutil.copytree("out", "copy", ignore=shutil.ignore_patterns(".cupdisc", "masks"), copy_function=shutil.copy)
    Path("in").rename("moved")
    for name, new_name in (("a", "x"), ("b", "a"), ("c", "b")):
        Path(f"moved/{name}.png").rename(f"moved/{new_name}.png")
    monkeypatch.setenv("FAKE_SEGMENTER_VERSION", "2")
    rows = run_segment("moved", "--model=./mine", output_directory="copy")

    for name, new_name in (("a.png", "x.png"), ("b.png", "a.png"), ("c.png", "b.png")):
        for column in ("status", "vcdr", "cup_area_px2", "review_note", "reviewed_at", "eye_source"):
            assert rows[new_name][column] == expected[name][column]
        assert float(rows[new_name]["model_vcdr"]) > float(expected[name]["model_vcdr"])


def test_a_stale_version_is_a_conflict(store, run_segment):
    versions = {name: store.get_state(name).version for name in ("a.png", "b.png", "c.png")}
    with ReviewStore("out") as other_store:
        other_store.exclude("a.png", versions["a.png"], "blurred")
    write_mask("out/masks/b.png.png", MASK)
    for name, status in (("a.png", "excluded"), ("b.png", "corrected")):
        with pytest.raises(ConflictError) as conflict:
            store.accept(name, versions[name])
        assert conflict.value.state.row["status"] == status

    generation = store.get_generation()
    run_segment("in", "--convention=refuge")
    assert store.get_generation() != generation
    with pytest.raises(ConflictError):
        store.accept("c.png", versions["c.png"])


def test_a_correction_in_the_browser_archives_an_edited_file_and_undo_restores_it(store):
    Image.fromarray(MASK).save("out/masks/a.png.png")
    edited_bytes = Path("out/masks/a.png.png").read_bytes()
    record_decision(store, "correct", "a.png", draw_mask((160, 120), (55, 50), (26, 30), (16, 21)))
    assert [path.read_bytes() for path in Path("out/previous_results/edited_masks").iterdir()] == [edited_bytes]
    assert record_decision(store, "undo", "a.png").row["vcdr"] == 0.8
    assert Path("out/masks/a.png.png").read_bytes() == edited_bytes


def test_a_run_in_progress_or_an_interrupted_one_is_reported(store):
    version = store.get_state("a.png").version
    with lock_output_directory(Path("out")) as record:
        write_run_record(Path("out"), record | {"finished": False})
        with pytest.raises(DirectoryBusyError):
            store.accept("a.png", version)
    with pytest.raises(FileError, match="did not finish"):
        store.accept("a.png", version)
    assert not Path("out/decisions.sqlite").exists()


def test_a_decision_survives_a_full_disk_and_a_kill_before_its_outputs(store, monkeypatch):
    def raise_disk_full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(outputs, "write_mask_with_checksum", raise_disk_full)
        assert record_decision(store, "correct", "a.png", MASK).row["vcdr"] == 0.8
        assert "No space" in store.report_error and read_rows()["a.png"]["status"] == "ok"
        shutil.copytree("out", "killed")
    ReviewStore("killed").close()
    store.flush()
    assert read_rows("killed") == read_rows() and read_rows()["a.png"]["vcdr"] == "0.8" and not store.report_error


@pytest.mark.parametrize("max_file_size", [0, 5_000, 50_000])
def test_a_decision_is_either_saved_or_reported_as_unsaved_when_writes_fail(store, run_segment, max_file_size):
    resource = pytest.importorskip("resource")
    version, limits = store.get_state("a.png").version, resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_size, limits[1]))
    try:
        expected_status = store.correct("a.png", version, MASK).row["status"]
    except OSError:
        expected_status = "ok"
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    store.flush()
    assert read_rows()["a.png"]["status"] == expected_status == ("corrected" if max_file_size > 40_000 else "ok")
    assert read_rows() == run_segment("in")


def test_moved_and_replaced_photos_are_detected(model_rows, save_photo):
    Path("in").rename("moved")
    with ReviewStore("out") as store, pytest.raises(PhotoNotFoundError, match="--photos"):
        record_decision(store, "accept", "a.png")
    save_photo("moved/b.png", cup=21)
    with ReviewStore("out", "moved") as store:
        assert record_decision(store, "accept", "a.png").row["status"] == "accepted"
        with pytest.raises(PhotoNotFoundError, match="not the photo that was measured"):
            store.read_photo("b.png")


def test_photos_that_moved_together_with_the_results_are_found(model_rows):
    Path("project").mkdir()
    for name in ("in", "out"):
        Path(name).rename(f"project/{name}")
    with ReviewStore("project/out") as store:
        assert store.get_photo_path("a.png").samefile("project/in/a.png")


def test_copies_share_a_decision_and_an_unreadable_photo_can_be_excluded(save_photo, run_segment):
    shutil.copy(save_photo("in/a.png"), "in/copy.png")
    Path("in/broken.jpg").write_bytes(b"?")
    run_segment("in")
    with ReviewStore("out") as store:
        assert [row["file"] for row in record_decision(store, "correct", "a.png", MASK).duplicate_rows] == ["copy.png"]
        record_decision(store, "exclude", "broken.jpg", "damaged")
    rows = read_rows()
    assert [row["status"] for row in rows.values()] == ["corrected", "excluded", "corrected"]
    assert run_segment("in") == rows


def test_files_with_the_same_image_and_other_bytes_are_decided_separately(save_photo, run_segment):
    for level, name in enumerate("ab", 1):
        save_photo(f"in/{name}.png", compress_level=level)
    run_segment("in")
    with ReviewStore("out") as store:
        record_decision(store, "correct", "a.png", MASK)
        record_decision(store, "exclude", "b.png", "a repeat")
    save_photo("in/c.png", compress_level=9)
    rows = run_segment("in", "--convention=refuge")
    assert [row["status"] for row in rows.values()] == ["corrected", "excluded", "ok"]


@pytest.mark.parametrize(
    ("action", "arguments", "message"),
    [
        ("correct", [MASK[:100]], "160×100"),
        ("correct", [0 * MASK], "empty"),
        ("correct", [MASK.clip(0, 1)], "no cup"),
        ("exclude", [" "], "needs a reason"),
        ("accept", ["x" * 2001], "limit"),
        ("set_eye", ["both"], "left"),
        ("undo", [], "no decision"),
    ],
)
def test_a_bad_decision_is_refused(store, action, arguments, message):
    with pytest.raises(InputError, match=message):
        record_decision(store, action, "a.png", *arguments)
    assert not Path("out/decisions.sqlite").exists()


def test_a_large_table_is_written_in_the_background_while_threads_decide(model_rows, monkeypatch):
    expand_results("out", 600)
    monkeypatch.setattr(review_store, "_FLUSH_DELAY_PER_ROW_S", 0)
    with ReviewStore("out") as store:
        threads = [threading.Thread(target=record_decision, args=(store, "accept", name)) for name in model_rows]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    statuses = [row["status"] for row in read_rows().values()]
    assert statuses == ["accepted"] * 3 + ["ok"] * 597
