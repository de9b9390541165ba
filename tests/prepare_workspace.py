"""A source directory for `cupdisc prepare`, and helpers that read its dataset."""

import zlib
from pathlib import Path

import numpy as np
from PIL import Image
from synthetic_masks import draw_mask, draw_photo

from cupdisc.__main__ import main
from cupdisc.data.dataset import SPLITS, load_split
from cupdisc.photos.masks import read_mask

MASK = draw_mask((96, 72), (36, 30), (16, 18), (9, 7))
CUPDISC_ENCODING, REFUGE, DISC, CUP, RIM = [0, 1, 2], [255, 128, 0], [0, 255, 255], [0, 0, 255], [0, 255, 0]


class Workspace:
    """A source directory, and the dataset that `cupdisc prepare` makes of it."""

    def __init__(self, directory, capsys):
        self.source, self.output_directory, self.capsys = directory / "clinic", directory / "dataset", capsys

    def make_path(self, name):
        (self.source / name).parent.mkdir(parents=True, exist_ok=True)
        return self.source / name

    def save_photo(self, name, mask=MASK, **options):
        draw_photo(mask, seed=zlib.crc32(bytes(self.make_path(name)))).save(self.make_path(name), **options)

    def save_mask(self, name, values=CUPDISC_ENCODING, mask=MASK):
        Image.fromarray(np.array(values, np.uint8)[mask]).save(self.make_path(name))

    def save_pairs(self, *names, values=CUPDISC_ENCODING):
        for name in names:
            self.save_photo(f"images/{name}.jpg")
            self.save_mask(f"masks/{name}.png", values)

    def save_table(self, text, name="labels.csv"):
        self.make_path(name).write_text(text, encoding="utf-8")

    def run_prepare(self, *options, dataset_format="folders"):
        return main(
            ["prepare", dataset_format, str(self.source), "--out", str(self.output_directory), *map(str, options)]
        )

    def prepare_items(self, *options, dataset_format="folders"):
        """The dataset's items by their labels' paths, after a call that must succeed."""
        assert self.run_prepare(*options, dataset_format=dataset_format) == 0, self.capsys.readouterr().err
        items = [item | {"split": split} for split in SPLITS for item in load_split(self.output_directory, split)]
        return {
            Path(item["label"]).relative_to(self.output_directory / "labels").as_posix()[:-4]: item for item in items
        }

    def get_error_message(self, *options, dataset_format="folders"):
        """The message of a call that must fail and change nothing."""
        before = self.read_contents()
        assert self.run_prepare(*options, dataset_format=dataset_format) == 1
        assert self.read_contents() == before
        return self.capsys.readouterr().err

    def read_contents(self):
        return self.output_directory.exists() and {
            path: path.is_file() and path.read_bytes() for path in self.output_directory.rglob("*")
        }


def get_column_values(items, key):
    return {name.partition("/")[2]: item.get(key) for name, item in items.items()}


def assert_masks(items, mask=MASK):
    assert items
    for item in items.values():
        assert np.array_equal(read_mask(item["label"]), mask)
