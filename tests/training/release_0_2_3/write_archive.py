"""Writes runs.zip. Run it with version 0.2.3 (commit fe5f871) of cupdisc, and tests/ on the import path."""

import json
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import monai.bundle
from synthetic_masks import draw_mask, draw_photo

from cupdisc.data.dataset import write_datalist
from cupdisc.inference.bundles import find_bundle
from cupdisc.photos.masks import write_mask
from cupdisc.training.checkpoints import Checkpoint

OVERLAY = {
    "network_def": {
        "_target_": "UNet",
        **{"spatial_dims": 2, "in_channels": 3, "out_channels": 2, "channels": [8, 8], "strides": [2], "norm": "batch"},
    },
    "loss": {"_target_": "cupdisc.losses.segmentation.BceDiceLoss", "batch_dice": True},
    "augmentations": [{"_target_": "cupdisc.transforms.warps.RandWarpd", "size": "@image_size"}],
    "train#trainer#encoder_rate": 0.5,
    **{"pretrained": False, "image_size": 32, "batch_size": 4, "mixed_precision": False},
}


def train_bundle(bundle, **settings):
    files = [f"{bundle}/configs/train.json", "overlay.json"]
    monai.bundle.run("training", config_file=files, dataset_dir="dataset", device="cpu", **{"epochs": 3} | settings)


def train_one_epoch(bundle, **settings):
    save = Checkpoint.save

    def save_and_exit(*arguments):
        save(*arguments)
        raise SystemExit

    with patch.object(Checkpoint, "save", save_and_exit), suppress(SystemExit):
        train_bundle(bundle, **settings)


def write_dataset(directory):
    items = []
    for index in range(6):
        mask = draw_mask((64, 48), (28 + index, 24), (12, 14), (4 + index // 2, 7) if index else None)
        item = {"image": directory / f"{index}.jpg", "label": directory / f"{index}_mask.png"}
        write_mask(item["label"], mask)
        draw_photo(mask, index).save(item["image"])
        items.append(item | {"has_cup": index > 0, "source": "refuge"})
    write_datalist(directory, {"training": items[:4], "validation": items[4:5], "test": items[5:]})


def main():
    archive = Path(__file__).resolve().with_name("runs")
    os.chdir(tempfile.mkdtemp())
    write_dataset(Path("dataset").resolve())
    Path("overlay.json").write_text(json.dumps(OVERLAY))
    shipped = Path("bundles", "cross_camera_unet")
    shutil.copytree(find_bundle(shipped.name) / "configs", shipped / "configs")
    (shipped / "models").mkdir()
    (shipped / "models" / "model.onnx").touch()
    (shipped.parent / "__init__.py").touch()
    train_bundle(shipped, output_dir="trained", learning_rate=0.03, min_steps=40)
    shutil.copy("trained/models/model.pt", shipped / "models")

    Path("expected").mkdir()
    for name, bundle, settings in [
        ("scratch", shipped, {"output_dir": "unfinished"}),
        ("fine_tuning", shipped, {"fine_tune": True}),
        ("in_place", "trained", {"fine_tune": True, "min_steps": 5}),
    ]:
        train_one_epoch(bundle, **settings)
        train_bundle(bundle, **settings | {"output_dir": f"complete/{name}"})
        shutil.copy(f"complete/{name}/models/model.pt", f"expected/{name}.pt")
    for path in [Path("complete"), shipped, *Path().glob("**/tensorboard")]:
        shutil.rmtree(path, ignore_errors=True)
    shutil.make_archive(str(archive), "zip")


if __name__ == "__main__":
    main()
