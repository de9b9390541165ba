import nibabel
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image
from synthetic_masks import draw_mask

from cupdisc.errors import InputError
from cupdisc.photos.masks import PALETTE, read_mask, write_mask

MASK = draw_mask()


@given(mask=arrays(np.uint8, array_shapes(min_dims=2, max_dims=2, max_side=13), elements=st.integers(0, 2)))
def test_any_mask_is_read_back_by_read_mask_and_by_pillow(tmp_path_factory, mask):
    path = tmp_path_factory.getbasetemp() / "mask.png"
    write_mask(path, mask)
    with Image.open(path) as image:
        assert image.mode == "P"
        assert np.array_equal(image, mask)
    assert np.array_equal(read_mask(path), mask)


def reorder_palette(mask):
    image = Image.fromarray(2 - mask)
    image.putpalette(PALETTE[::-1].tobytes())
    return image


@pytest.mark.parametrize(
    "image",
    [
        Image.fromarray(MASK),
        Image.fromarray(MASK.astype(np.uint16)),
        Image.fromarray(PALETTE[MASK]),
        Image.fromarray(PALETTE[MASK]).convert("RGBA"),
        reorder_palette(MASK),
    ],
    ids=["grey", "16-bit", "rgb", "rgba", "reordered palette"],
)
def test_a_mask_saved_again_by_an_editor_is_the_same(tmp_path, image):
    image.save(tmp_path / "mask.png")
    mask = read_mask(tmp_path / "mask.png")
    assert mask.dtype == np.uint8
    assert np.array_equal(mask, MASK)


def test_monai_label_stores_the_width_first(tmp_path):
    nibabel.save(nibabel.Nifti1Image(MASK.T[..., None].astype(np.float32), np.eye(4)), tmp_path / "mask.nii.gz")
    assert np.array_equal(read_mask(tmp_path / "mask.nii.gz"), MASK)


def test_other_values_are_refused(tmp_path):
    Image.fromarray(MASK * 127).save(tmp_path / "grey.png")
    with pytest.raises(InputError, match=r"grey\.png.*only 0"):
        read_mask(tmp_path / "grey.png")
    with pytest.raises(ValueError, match="only 0"):
        write_mask(tmp_path / "new.png", MASK * 2)
    assert [path.name for path in tmp_path.iterdir()] == ["grey.png"]


def test_a_truncated_file_is_refused(tmp_path):
    path = tmp_path / "truncated.png"
    write_mask(path, MASK)
    path.write_bytes(path.read_bytes()[:150])
    with pytest.raises(InputError, match=r"truncated\.png: cannot be read"):
        read_mask(path)
