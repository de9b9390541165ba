"""What `cupdisc label` does before it starts the server."""

import socket

import numpy as np
import pytest
from colour_models import edit_config, make_colour_bundle
from PIL import ExifTags, Image, ImageOps

from cupdisc.__main__ import main
from cupdisc.errors import InputError
from cupdisc.inference.bundles import LOCALISER_SUBDIRECTORY, WEIGHTS_PATH, Bundle
from cupdisc.label.datastore import find_skipped_photos
from cupdisc.label.environment import ensure_environment
from cupdisc.label.workspace import copy_bundles
from cupdisc.photos.discovery import find_photos
from cupdisc.photos.reading import read_photo


def create_empty_files(directory, *names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).touch()
    return directory


def test_photos_that_the_datastore_would_skip_are_named(tmp_path):
    skipped = {"c.webp", "d.dcm", "e.jpg.jpg", "sub/f.jpg"}
    create_empty_files(
        tmp_path, "a.JPG", "b.tiff", "notes.txt", "labels/final/a.png", "work/monaibundle/card.png", *skipped
    )
    assert set(find_skipped_photos(tmp_path, tmp_path / "work")) == {tmp_path / name for name in skipped}


@pytest.mark.parametrize(
    ("names", "message"),
    [(["a.jpg", "a.png"], r"a\.jpg and a\.png"), (["sub/a.jpg"], "subdirectory"), ([], "no photo")],
)
def test_a_directory_that_cannot_be_served_is_refused(names, message, tmp_path):
    with pytest.raises(InputError, match=message):
        find_skipped_photos(create_empty_files(tmp_path, *names), tmp_path / "work")


def test_the_masks_of_a_served_directory_are_not_photos(tmp_path):
    create_empty_files(tmp_path, "a.jpg", "datastore_v2.json", "labels/final/a.png")
    assert list(find_photos([tmp_path])) == [tmp_path / "a.jpg"]


def test_a_trained_copy_is_kept_and_an_unmodified_one_follows_its_source(tmp_path, caplog):
    caplog.set_level("INFO", "cupdisc")
    source, copy = make_colour_bundle(tmp_path / "mine"), tmp_path / "served" / "mine"
    assert copy_bundles([source], copy.parent) == ["mine"]
    assert (copy / LOCALISER_SUBDIRECTORY / WEIGHTS_PATH).is_file()
    edit_config(source, gain=20)
    copy_bundles([source], copy.parent)
    assert Bundle(copy).config["gain"] == 20

    (copy / WEIGHTS_PATH).write_bytes(b"trained")
    copy_bundles([source], copy.parent)
    assert "has been trained" in caplog.text
    edit_config(source, gain=10)
    with pytest.raises(InputError, match="may hold training"):
        copy_bundles([source], copy.parent)
    copy_bundles([copy], copy.parent)
    assert (copy / WEIGHTS_PATH).read_bytes() == b"trained"


def test_models_that_label_would_misidentify_are_refused(tmp_path):
    first, second = (make_colour_bundle(tmp_path / parent / "disc_detection") for parent in "ab")
    for models, message in (
        ([first], "detection model"),
        ([first, second], "two models"),
        ([first / LOCALISER_SUBDIRECTORY], "not a segmenter"),
    ):
        with pytest.raises(InputError, match=message):
            copy_bundles(models, tmp_path / "served")


def test_a_port_in_use_is_reported_before_anything_is_installed(tmp_path, capsys):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        options = ["--port", str(listener.getsockname()[1]), "--workspace", str(tmp_path / "work")]
        assert main(["label", str(create_empty_files(tmp_path, "a.jpg")), *options]) == 1
    assert "another --port" in capsys.readouterr().err
    assert not (tmp_path / "work").exists()


def test_a_non_empty_directory_is_never_cleared_for_the_environment(tmp_path):
    with pytest.raises(InputError, match="contains other files"):
        ensure_environment(create_empty_files(tmp_path, "thesis.tex"))
    assert (tmp_path / "thesis.tex").exists()


@pytest.mark.parametrize("orientation", range(1, 9))
def test_masks_follow_the_exif_orientation_of_their_photo(orientation, tmp_path):
    stored, exif = np.arange(6, dtype=np.uint8).reshape(2, 3), Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(stored).save(tmp_path / "a.png", exif=exif)
    photo, displayed = read_photo(tmp_path / "a.png"), np.array(ImageOps.exif_transpose(Image.open(tmp_path / "a.png")))
    np.testing.assert_array_equal(photo.to_display_orientation(stored), displayed)
    np.testing.assert_array_equal(photo.to_stored_orientation(displayed), stored)
