import nibabel
import numpy as np
import pytest
from PIL import Image

from cupdisc.errors import UnreadableFileError
from cupdisc.photos import pixels
from cupdisc.photos.masks import PALETTE, read_mask, write_mask
from cupdisc.photos.png import decode_sparse_png


@pytest.mark.parametrize("seed", range(24))
def test_pillow_and_the_sparse_decoder_read_any_written_mask(tmp_path, seed):
    generator = np.random.default_rng(seed)
    mask = np.zeros(generator.integers(1, 900 if seed % 2 else 9, 2), np.uint8)
    region = mask[tuple(slice(*np.sort(generator.integers(0, length + 1, 2))) for length in mask.shape)]
    region[:] = generator.integers(0, 3, region.shape)
    write_mask(tmp_path / "a.png", mask)
    Image.open(tmp_path / "a.png").verify()
    assert np.array_equal(Image.open(tmp_path / "a.png"), mask)
    assert np.array_equal(decode_sparse_png(tmp_path / "a.png", PALETTE), mask)  # which checks the Adler-32


def test_a_truncated_or_corrupt_mask_is_refused(tmp_path):
    write_mask(tmp_path / "a.png", np.random.default_rng(0).integers(0, 3, (50, 50)))
    png = (tmp_path / "a.png").read_bytes()
    for damaged_png in (png[:200], png[:200] + b"\xff" + png[201:]):
        (tmp_path / "a.png").write_bytes(damaged_png)
        with pytest.raises(UnreadableFileError):
            read_mask(tmp_path / "a.png")


def test_masks_have_the_size_limit_of_photos(tmp_path, monkeypatch):
    mask = np.ones((20, 20), np.uint8)
    write_mask(tmp_path / "a.png", mask)
    Image.fromarray(mask).save(tmp_path / "a.bmp")
    nibabel.save(nibabel.Nifti1Image(mask, np.eye(4)), tmp_path / "a.nii.gz")
    monkeypatch.setattr(pixels, "MAX_PIXELS", 399)
    for path in tmp_path.iterdir():
        with pytest.raises(UnreadableFileError, match="larger than the limit"):
            read_mask(path)
