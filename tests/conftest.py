import os
from pathlib import Path
from unittest.mock import patch

import pytest
from colour_models import draw_flat_photo
from hypothesis import settings
from monai.bundle import ComponentLocator
from PIL import Image
from synthetic_masks import draw_mask

from cupdisc.data.dataset import write_datalist
from cupdisc.photos.masks import write_mask

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def share_component_locator():
    """Each `ConfigParser` scans all of MONAI's modules again, which takes a tenth of a second."""
    with patch("monai.bundle.config_parser.ComponentLocator", return_value=ComponentLocator()):
        yield


@pytest.fixture(scope="session")
def real_data():
    """The directory of public fundus sets that CUPDISC_TEST_DATA names; the test is skipped without it."""
    directory = os.environ.get("CUPDISC_TEST_DATA")
    if not directory:
        pytest.skip("CUPDISC_TEST_DATA is not set")
    return Path(directory)


@pytest.fixture(scope="session")
def make_dataset(tmp_path_factory):
    def write_dataset(**splits):
        """Each split lists its items' metadata. Photo n is `n.png`, with a disc 60 and a cup 20 + 2n pixels high."""
        directory, index = tmp_path_factory.mktemp("dataset"), 0
        for items in splits.values():
            for item in items:
                cup = (16, 10 + index % 16) if item.get("has_cup", True) else None
                mask = draw_mask((200, 150), (70 + index, 80), (26, 30), cup)
                item |= {"image": directory / f"{index}.png", "label": directory / "labels" / f"{index}.png"}
                Image.fromarray(draw_flat_photo(mask)).save(item["image"])
                write_mask(item["label"], mask)
                index += 1
        write_datalist(directory, splits)
        return directory

    return write_dataset


@pytest.fixture
def no_figures(monkeypatch):
    """Figures take most of a small report's time."""
    monkeypatch.setattr("cupdisc.evaluation.report.draw_figures", lambda evaluation: [])
