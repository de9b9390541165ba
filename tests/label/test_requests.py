"""The checks of request values, uploads and labels, without a server."""

import nibabel
import numpy as np
import pytest
import SimpleITK
from photo_files import save_with_orientation
from PIL import Image
from synthetic_masks import draw_mask, draw_photo

from cupdisc.errors import InputError
from cupdisc.label.request_values import check_request_values
from cupdisc.label.samples import isolate_sample
from cupdisc.label.uploads import check_uploaded_photo, prepare_label
from cupdisc.photos.masks import read_mask
from cupdisc.photos.reading import read_photo

MASK = draw_mask((160, 120), (50, 45), (16, 20), (9, 8))
IMAGE = draw_photo(MASK)
OPTIONS = {"device": ["cpu", "NVIDIA T4"], "model_filename": ["model.pt"], "tracking_uri": "", "threshold": 0.5}


@pytest.fixture
def photo_path(tmp_path):
    IMAGE.save(tmp_path / "T0001.jpg", quality=95)
    return tmp_path / "T0001.jpg"


def write_volume(path, voxels, is_vector=False):
    SimpleITK.WriteImage(SimpleITK.GetImageFromArray(voxels, isVector=is_vector), path)
    return path


@pytest.mark.parametrize(
    ("task", "values"),
    [
        ("infer", {"device": "NVIDIA T4", "result_extension": ".nrrd", "client_id": "@me", "threshold": 0.3}),
        ("infer", OPTIONS),
        ("batch", {"multi_gpu": False, "label_tag": "original", "max_workers": 1}),
        ("train", {"max_epochs": 3, "val_split": 0, "run_id": "", "tracking": "None", "gpus": "0,1"}),
    ],
)
def test_known_keys_with_literal_values_are_accepted(task, values):
    check_request_values(task, values, OPTIONS)
    with pytest.raises(InputError, match='unknown parameter "image"'):
        check_request_values(task, values | {"image": "a.jpg"}, OPTIONS)


@pytest.mark.parametrize("value", ["$1 + 1", " $1", "@device", "%device", {"_target_": "int"}, ["$1"], [{}]])
@pytest.mark.parametrize("key", [*OPTIONS, "max_epochs", "val_split", "run_id", "tracking", "gpus"])
def test_no_value_that_a_config_would_evaluate_is_accepted(key, value):
    with pytest.raises(InputError, match=f"{key} must be"):
        check_request_values("train", {key: value}, OPTIONS)


@pytest.mark.parametrize(
    ("task", "key", "value"),
    [
        ("train", "pretrained", False),
        ("train", "max_epochs", 0),
        ("train", "val_split", 1),
        ("train", "tracking", "settings.json"),
        ("train", "run_id", "network"),
        ("infer", "model_filename", "../other.pt"),
        ("infer", "result_extension", ".jpg"),
        ("infer", "label_tag", "../other"),
    ],
)
def test_an_invalid_literal_is_refused(task, key, value):
    with pytest.raises(InputError, match=f"{key} must be"):
        check_request_values(task, {key: value}, OPTIONS)


def test_a_sample_is_alone_in_its_directory_and_follows_its_photo(photo_path, tmp_path):
    other_path = photo_path.with_name("T0002.jpg")
    IMAGE.rotate(180).save(other_path)
    samples = [isolate_sample(path, tmp_path / "samples") for path in (photo_path, other_path)]
    IMAGE.rotate(9).save(photo_path)
    samples.append(isolate_sample(photo_path, tmp_path / "samples"))
    assert [len(list(directory.iterdir())) for directory in (tmp_path / "samples").iterdir()] == [1, 1, 1]
    assert len({"".join(filter(str.isalpha, sample["name"])) for sample in samples}) == 3
    assert (tmp_path / samples[2]["path"]).read_bytes() == photo_path.read_bytes()


def test_nifti_photos_are_read_in_the_layouts_of_itk_and_numpy(tmp_path):
    pixels = np.asarray(IMAGE)
    voxels = np.ascontiguousarray(pixels.swapaxes(0, 1))
    paths = [write_volume(tmp_path / "2d.nii.gz", pixels, True), write_volume(tmp_path / "3d.nii", pixels[None], True)]
    for name, array in {"rgb24": voxels.view([(name, "u1") for name in "RGB"]), "last": voxels}.items():
        paths.append(tmp_path / f"{name}.nii.gz")
        nibabel.save(nibabel.Nifti1Image(array, np.eye(4)), paths[-1])
    for path in paths:
        photo = read_photo(path)
        assert photo.size == IMAGE.size
        np.testing.assert_array_equal(photo.view(photo.box, 64), read_photo(IMAGE).view(photo.box, 64))
    assert read_photo(write_volume(tmp_path / "grey.nii.gz", pixels[None, ..., 1])).size == IMAGE.size
    with pytest.raises(InputError, match="3 slices"):
        read_photo(write_volume(tmp_path / "stack.nii.gz", np.stack([pixels] * 3), True))


def test_an_upload_may_repeat_a_photo_but_not_take_the_id_of_another(photo_path, tmp_path):
    save_with_orientation(IMAGE, photo_path, 6)
    upload = tmp_path / "upload.nii.gz"
    SimpleITK.WriteImage(SimpleITK.ReadImage(photo_path), upload)
    check_uploaded_photo(upload, "T0001", photo_path)
    with pytest.raises(InputError, match="must be a file name"):
        check_uploaded_photo(upload, "visit/T0001", None)
    IMAGE.rotate(180).save(photo_path)
    with pytest.raises(InputError, match="belongs to a different photo"):
        check_uploaded_photo(upload, "T0001", photo_path)


@pytest.mark.parametrize(
    ("voxels", "segments", "message"),
    [
        (np.stack([MASK, 0 * MASK, 0 * MASK]), None, "3 slices"),
        (MASK.T[None], None, "120×160 pixels, but T0001.jpg is 160×120"),
        (3 * MASK[None], None, "only 0"),
        (MASK[None], [{"name": "rim"}, {"name": "vessel"}, {"name": "cup"}], "other segment"),
    ],
)
@pytest.mark.parametrize("name", ["label.nii.gz", "label.nrrd"])
def test_a_label_that_does_not_fit_its_photo_is_refused(name, voxels, segments, message, photo_path, tmp_path):
    with pytest.raises(InputError, match=message):
        prepare_label(write_volume(tmp_path / name, voxels), photo_path, segments)


def test_a_png_label_must_have_the_size_of_its_photo(photo_path, tmp_path):
    Image.fromarray(MASK[1:]).save(tmp_path / "label.png")
    with pytest.raises(InputError, match="160×119"):
        prepare_label(tmp_path / "label.png", photo_path)


def test_a_stored_label_is_upright_and_numbered_as_rim_and_cup(photo_path, tmp_path):
    path = write_volume(tmp_path / "label.nii.gz", MASK[None])
    assert prepare_label(path, photo_path, [{"name": "rim"}, {"name": "cup"}]) == path

    def assert_converted(name, voxels, segments=None):
        stored_path = prepare_label(write_volume(tmp_path / name, voxels[None]), photo_path, segments)
        assert stored_path.suffix == ".png"
        np.testing.assert_array_equal(read_mask(stored_path), MASK)

    assert_converted("label.nrrd", MASK)
    assert_converted("label.nii.gz", np.uint8([0, 2, 1])[MASK], [{"name": "cup"}, {"name": "rim"}])
    save_with_orientation(IMAGE, photo_path, 6)
    assert_converted("label.nii.gz", np.rot90(MASK))


@pytest.mark.parametrize("direction", [(-1, 0, 0, 0, 1, 0, 0, 0, 1), (0, 1, 0, 1, 0, 0, 0, 0, 1)])
def test_a_label_of_an_uploaded_photo_stays_on_its_voxels_whatever_their_direction(direction, tmp_path):
    for name, voxels in (("photo.nii.gz", np.asarray(IMAGE)), ("label.nii.gz", MASK)):
        volume = SimpleITK.GetImageFromArray(voxels[None], isVector=voxels.ndim == 3)
        volume.SetDirection(direction)
        SimpleITK.WriteImage(volume, tmp_path / name)
    np.testing.assert_array_equal(read_mask(prepare_label(tmp_path / "label.nii.gz", tmp_path / "photo.nii.gz")), MASK)
