"""What `monai.bundle run` keeps between runs. tests/inference/test_bundle_run.py runs the real command."""

import csv
from pathlib import Path

import pytest
from fakes import FakePipeline
from synthetic_masks import draw_mask

from cupdisc.batch.bundle_outputs import BundleOutputs
from cupdisc.photos.masks import read_mask, write_mask
from cupdisc.photos.reading import read_photo
from cupdisc.results.measurements import FORMAT_1_COLUMNS
from cupdisc.results.table import read_table

MASK_PATH, TABLE_PATH = Path("out/masks/a.png.png"), Path("out/measurements.csv")
EDITED_MASK = draw_mask((160, 120), (55, 50), (26, 30), (16, 24))


def run_bundle():
    outputs, rows = BundleOutputs(Path("out")), []
    for path in sorted(Path("in").absolute().iterdir()):
        (result,) = FakePipeline("mine").batch([read_photo(path)])
        rows.append(outputs.write_mask(path.name, path, result.row(), result.mask))
    outputs.write_table(rows)
    return {row["file"]: row for row in read_table(TABLE_PATH)}


def get_results(rows):
    return [(row["status"], row["vcdr"]) for row in rows.values()]


@pytest.fixture(autouse=True)
def run_on_two_photos(save_photo):
    save_photo("in/a.png")
    save_photo("in/b.png", cup=15)
    run_bundle()


def test_an_edit_is_kept_and_measured_and_follows_its_photo():
    write_mask(MASK_PATH, EDITED_MASK)
    edited_bytes = MASK_PATH.read_bytes()
    assert get_results(run_bundle()) == [("corrected", "0.8"), ("ok", "0.5")] and MASK_PATH.read_bytes() == edited_bytes
    Path("in/a.png").rename("in/c.png")
    Path("in/b.png").rename("in/a.png")
    assert get_results(run_bundle()) == [("review", "0.5"), ("corrected", "0.8")]
    Path("out/masks/c.png.png").unlink()
    assert get_results(run_bundle())[1] == ("ok", "0.4")


def test_an_earlier_releases_edits_and_columns_are_kept_and_its_own_masks_are_replaced(monkeypatch):
    rows = list(read_table(TABLE_PATH))
    with TABLE_PATH.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, [*FORMAT_1_COLUMNS, "quality"], extrasaction="ignore")
        writer.writeheader()
        writer.writerows(row | {"quality": "good"} for row in rows)
    write_mask(MASK_PATH, EDITED_MASK)
    write_mask("out/masks/b.png.png", read_mask("out/masks/b.png.png"))  # without a checksum
    monkeypatch.setenv("FAKE_SEGMENTER_VERSION", "3")
    for _ in range(2):
        rows = run_bundle()
        assert get_results(rows) == [("corrected", "0.8"), ("ok", "0.6")] and rows["b.png"]["quality_user"] == "good"
