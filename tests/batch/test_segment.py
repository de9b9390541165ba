import csv
import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from photo_files import SAVERS, save_dicom
from PIL import Image
from synthetic_masks import draw_mask, draw_photo

from cupdisc.__main__ import main
from cupdisc.photos.masks import read_mask
from cupdisc.results.table import read_table


def get_approximate_vcdr(row):
    return pytest.approx(float(row["vcdr"]), abs=0.04)


def test_every_photo_gets_a_row_and_the_last_line_counts_them(save_photo, run_segment, capsys):
    jpeg_bytes = save_photo("2024/a.jpg").read_bytes()
    Path("2024/half.jpg").write_bytes(jpeg_bytes[:-500])
    Path("2024/empty.png").touch()
    Path("2024/notes.xlsx").write_bytes(b"PK")
    Image.new("RGB", (90, 60)).save("2024/black.png")

    rows = run_segment("2024", output_directory="1e3")

    assert [(name, row["status"]) for name, row in rows.items()] == [
        ("a.jpg", "ok"),
        ("black.png", "no_disc"),
        ("empty.png", "unreadable"),
        ("half.jpg", "unreadable"),
    ]
    assert get_approximate_vcdr(rows["a.jpg"]) == 0.4 and rows["a.jpg"]["mask"] == "masks/a.jpg.png"
    assert read_mask("1e3/masks/a.jpg.png").shape == (120, 160)
    for row in list(rows.values())[1:]:
        assert row["reason"] and row["vcdr"] == row["mask"] == ""
    assert rows["empty.png"]["reason"] == "the file is empty"
    assert sorted(path.name for path in Path("1e3/overlays").iterdir()) == ["a.jpg.jpg", "black.png.jpg"]
    assert [row["file"] for row in read_table(Path("1e3/skipped.csv"))] == ["notes.xlsx"]
    lines = capsys.readouterr().out.splitlines()
    assert lines[-1] == "4 photos: 1 ok, 0 review, 0 corrected, 1 no_disc, 2 unreadable"
    assert "skipped: 1" in lines[0]
    record = json.loads(Path("1e3/run.json").read_bytes())
    assert (record["format_version"], record["finished"], record["counts"]["skipped"]) == (2, True, 1)
    assert record["models"]["segmenter"]["name"] == "cross_camera_unet"


def test_the_same_eye_gives_the_same_result_in_every_format(save_photo, run_segment):
    Path("in").mkdir()
    ground_truth = draw_mask((480, 360), (150, 130), (80, 90), (50, 45))
    photo = draw_photo(ground_truth)
    for name, save_image in SAVERS.items():
        save_image(photo, Path("in", name))
    rows = run_segment("in")
    assert rows.keys() == SAVERS.keys()
    for name, row in rows.items():
        assert float(row["vcdr"]) == pytest.approx(float(rows["a.bmp"]["vcdr"]), abs=0.02), name
        assert np.mean(read_mask(Path("out", row["mask"])) != ground_truth) < 0.01, name


def test_dicom_gives_its_eye_and_scale_and_no_patient_data(save_photo, run_segment, capfd):
    save_dicom(Image.open(save_photo("a.png")), "a.dcm", ImageLaterality="L", PixelSpacing=[0.03, 0.03])
    row = run_segment("a.dcm")["a.dcm"]
    assert row["eye"] == "left" and float(row["disc_height_mm"]) == pytest.approx(1.8, abs=0.1)
    assert not any(b"Quill" in path.read_bytes() for path in Path("out").rglob("*") if path.is_file())
    assert "Quill" not in str(capfd.readouterr())


@pytest.mark.skipif(sys.platform != "linux", reason="other systems cannot hold all of these names")
def test_colliding_names_keep_their_own_masks_on_any_file_system(save_photo, run_segment):
    names = ["a.jpg", "a.png", "a.1.jpg", "A.jpg", "x/a.jpg", "X/a.jpg", "a.jpg.png/b.jpg", "<b>.jpg", "_b_.jpg"]
    names += ["\u00e9.jpg", "e\u0301.jpg", "n" * 250 + "1.jpg", "n" * 250 + "2.jpg", os.fsdecode(b"caf\xe9.jpg")]
    paths = [f"in/one/{name}" for name in names] + ["in/two/a.jpg"]
    for width, path in enumerate(paths, 160):
        save_photo(path, width=width)

    rows = run_segment("in/one", "in/two", "in/two/a.jpg")

    assert len(rows) == len({row["mask"].lower() for row in rows.values()}) == len(paths)
    assert rows["one/\u00e9.jpg"]["mask"] != "masks/one/\u00e9.jpg.png"
    for width, path in enumerate(paths, 160):
        row = rows[path.removeprefix("in/").encode(errors="backslashreplace").decode()]
        assert read_mask(Path("out", row["mask"])).shape[1] == width


def test_names_stay_text_in_excel(save_photo, run_segment):
    names = ["+a.jpg", "-b, c.jpg", "=1+1.jpg", "@d.jpg", "œil.jpg"]
    for name in names:
        save_photo(f"in/{name}")
    assert list(run_segment("in")) == names
    table = Path("out/measurements.csv").read_text(encoding="utf-8")
    assert table.startswith("\ufefffile,status,reason,vcdr,")
    assert [row[0] for row in csv.reader(table.splitlines()[1:])] == [f"./{name}" for name in names[:4]] + names[4:]


@pytest.mark.parametrize("output_directory", ["in/results", "in"])
def test_results_inside_the_input_are_not_read_as_input(save_photo, run_segment, output_directory):
    save_photo("in/a.jpg")
    assert (
        list(run_segment("in", output_directory=output_directory))
        == list(run_segment("in", output_directory=output_directory))
        == list(run_segment("in"))
        == ["a.jpg"]
    )


def test_a_second_run_measures_only_what_changed(save_photo, run_segment, read_pipeline_calls, capsys):
    for width, name in enumerate("abcdef", 160):
        save_photo(f"in/{name}.png", width=width)
    run_segment("in")
    save_photo("in/b.png", cup=21, width=161)
    save_photo("in/new.png", width=170)
    Path("in/c.png").unlink()
    Path("out/masks/d.png.png").unlink()
    Path("out/overlays/e.png.jpg").unlink()
    Path("in/f.png").write_bytes(b"lost")
    read_pipeline_calls()

    rows = run_segment("in")

    assert sorted(width for width, *_ in read_pipeline_calls()) == [161, 163, 164, 170]
    assert rows == run_segment("in", output_directory="fresh") and get_approximate_vcdr(rows["b.png"]) == 0.7
    assert not Path("out/masks/f.png.png").exists()
    assert "not in the table: 1" in capsys.readouterr().err


def test_the_same_name_in_another_directory_or_a_new_scale_is_measured_again(save_photo, run_segment):
    first, second = save_photo("one/a.bmp"), save_photo("two/a.bmp", cup=21)
    shutil.copystat(first, second)
    assert get_approximate_vcdr(run_segment("one")["a.bmp"]) == 0.4
    row = run_segment("two")["a.bmp"]
    assert get_approximate_vcdr(row) == 0.7 and row["disc_height_mm"] == ""
    assert run_segment("two", "--mm-per-pixel", "0.03")["a.bmp"]["disc_height_mm"]


@pytest.mark.parametrize(
    ("input_path", "output_directory", "cause"),
    [
        ("typo", "out", "no such"),
        ("empty", "out", "no photos"),
        ("a.jpg", "a.jpg", "is a file"),
        ("a.jpg", "mine", "not a results directory"),
    ],
)
def test_bad_paths_are_errors_and_nothing_is_written(
    save_photo, run_segment, capsys, input_path, output_directory, cause
):
    save_photo("a.jpg")
    save_photo("mine/masks/a.jpg.png")
    Path("empty").mkdir()
    before = set(Path().rglob("*"))
    assert main(["segment", input_path, "--out", output_directory]) == 1
    assert cause in capsys.readouterr().err and set(Path().rglob("*")) == before


@pytest.mark.parametrize("flag", ["--modle=x", "--workers=0", "--mm-per-pixel=nan", "--device=gpu"])
def test_a_bad_flag_is_refused_before_any_work(save_photo, run_segment, flag):
    save_photo("a.jpg")
    with pytest.raises(SystemExit):
        run_segment("a.jpg", flag)
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("{", "not a run record"),
        ("[]", "not a run record"),
        ('{"format_version": 1, "cupdisc_version": "0.3.0", "models": null}', "not a run record"),
        ('{"format_version": 3, "cupdisc_version": "9.0.0"}', "cupdisc 9.0.0 wrote it in format version 3"),
    ],
)
def test_an_unknown_run_record_is_refused_and_kept(save_photo, run_segment, capsys, content, cause):
    save_photo("out/a.jpg")
    Path("out/run.json").write_text(content, encoding="utf-8")
    assert main(["segment", "out", "--out", "out"]) == 1
    assert cause in capsys.readouterr().err and Path("out/run.json").read_text(encoding="utf-8") == content


def test_demo_needs_no_arguments(save_photo, run_segment):
    assert main(["demo"]) == 0
    (row,) = read_table(Path("cupdisc-demo/measurements.csv"))
    assert row["file"] == "retina.jpg" and Path("cupdisc-demo", row["overlay"]).exists()


def test_demo_takes_a_convention(save_photo, run_segment):
    assert main(["demo", "--convention=papila"]) == 0
    assert json.loads(Path("cupdisc-demo/run.json").read_bytes())["settings"]["convention"] == "papila"
