"""What MONAI Label gets for a result that has no mask."""

from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from cupdisc.inference.result import Result
from cupdisc.photos.reading import read_photo
from cupdisc.transforms import photo as photo_transforms


@pytest.mark.parametrize("status", ["no_disc", "ungradable"])
@pytest.mark.parametrize(("extension", "shape"), [(None, (30, 20)), (".nrrd", (30, 20, 1))])
def test_a_result_without_a_mask_gives_an_empty_one_and_its_reason(status, extension, shape, tmp_path, monkeypatch):
    path = tmp_path / "a.png"
    Image.new("RGB", (30, 20)).save(path)
    monkeypatch.setattr(photo_transforms, "postprocess_segmentation", lambda *_, **__: Result(status, "the cause"))
    data = {"photo": read_photo(path), "image_path": str(path), "result_extension": extension}
    output = photo_transforms.MapBackd()(data | {"pred": SimpleNamespace(meta={"segmentation": None})})
    np.testing.assert_array_equal(np.asarray(output["pred"]), np.zeros(shape, np.uint8), strict=True)
    assert output["result"].items() >= {"status": status, "reason": "the cause", "vcdr": None}.items()
