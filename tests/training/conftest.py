import json

import pytest
from synthetic_masks import draw_mask, draw_photo
from training_runs import TINY_NETWORK_OVERRIDES, copy_configs, train_bundle

from cupdisc.data.dataset import write_datalist
from cupdisc.photos.masks import write_mask
from cupdisc.training.bundle_writer import GRAPH_PATH


@pytest.fixture(scope="session")
def dataset(tmp_path_factory):
    """Eight training photos from two cameras, and five validation photos; one of each is disc-only."""
    directory = tmp_path_factory.mktemp("dataset")
    items = []
    for n in range(13):
        has_cup = n not in (0, 12)
        mask = draw_mask((160, 120), (50 + 4 * n, 60), (18, 20), (7 + n // 2, 10) if has_cup else None)
        item = {"image": directory / f"{n}.png", "label": directory / f"{n}_mask.png"}
        draw_photo(mask, n).save(item["image"])
        write_mask(item["label"], mask)
        items.append(item | {"patient": n, "has_cup": has_cup, "camera": "rare" if n == 1 else "common"})
    write_datalist(directory, {"training": items[:8], "validation": items[8:]})
    return directory


def make_tiny_bundle(parent):
    directory = copy_configs("cross_camera_unet", parent)
    (directory / "configs" / "tiny.json").write_text(json.dumps(TINY_NETWORK_OVERRIDES))
    return directory


@pytest.fixture
def bundle(tmp_path):
    """The default segmenter without its weights, and with an overlay tiny.json that trains in a moment."""
    return make_tiny_bundle(tmp_path)


@pytest.fixture(scope="session")
def trained(tmp_path_factory, dataset):
    """A tiny bundle that has learnt the drawn photos, with a graph. Tests train copies of it."""
    source = make_tiny_bundle(tmp_path_factory.mktemp("trained"))
    (source / GRAPH_PATH).parent.mkdir()
    (source / GRAPH_PATH).touch()
    return train_bundle(source, dataset, source.with_name("out"), epochs=4, min_steps=25, learning_rate=0.03)
