import nibabel
import numpy as np
import pytest
from synthetic_masks import draw_mask

from cupdisc.errors import UnreadableFileError
from cupdisc.photos.masks import read_mask

MASK = draw_mask((160, 120), (55, 50), (26, 30), (16, 12))


@pytest.mark.parametrize("sign", [1, -1], ids=["monai", "itk"])
@pytest.mark.parametrize("axes", [(0, 1), (1, 0)])
@pytest.mark.parametrize("directions", [(1, 1), (-1, 1), (1, -1), (-1, -1)])
def test_a_reoriented_nifti_gives_the_same_mask(tmp_path, sign, axes, directions):
    image = nibabel.Nifti1Image(MASK.T[..., None], np.diag([0.01 * sign, 0.01 * sign, 1, 1]))
    nibabel.save(image.as_reoriented(np.array([*zip(axes, directions, strict=True), (2, 1)])), tmp_path / "a.nii")
    assert np.array_equal(read_mask(tmp_path / "a.nii"), MASK)


@pytest.mark.parametrize(
    ("matrix", "cause"), [([[1, 0], [0, -1]], "mirrors"), ([[0.8, -0.6], [0.6, 0.8]], "obliquely")]
)
def test_an_ambiguous_affine_is_refused(tmp_path, matrix, cause):
    affine = np.eye(4)
    affine[:2, :2] = matrix
    nibabel.save(nibabel.Nifti1Image(MASK.T, affine), tmp_path / "a.nii")
    with pytest.raises(UnreadableFileError, match=cause):
        read_mask(tmp_path / "a.nii")
