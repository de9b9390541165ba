"""Workspaces of release 0.2.3 after the shipped weights have changed.

That release wrote workspace_0_2_3.zip: the served copies `untrained` and `trained` of a colour model, the second after
one /train request, and `shipped_origin.json`, the record in its copy of the real cross_camera_unet.
"""

import json
import shutil
import zipfile
from pathlib import Path

import pytest
from colour_models import edit_config, make_colour_bundle

from cupdisc.errors import InputError
from cupdisc.inference import bundles
from cupdisc.inference.bundles import DEFAULT_LOCALISER, DEFAULT_SEGMENTER, LOCALISER_SUBDIRECTORY, Bundle
from cupdisc.label.workspace import ORIGIN_FILENAME, copy_bundles


@pytest.fixture
def model_directory(tmp_path, caplog):
    caplog.set_level("INFO", "cupdisc")
    zipfile.ZipFile(Path(__file__).with_name("workspace_0_2_3.zip")).extractall(tmp_path / "monaibundle" / "model")
    return tmp_path / "monaibundle" / "model"


@pytest.fixture
def new_release(tmp_path, monkeypatch):
    """Replace the shipped segmenter and localiser by others, as a release with new weights does."""
    segmenter = make_colour_bundle(tmp_path / "shipped" / DEFAULT_SEGMENTER, zoom=1.1)
    edit_config(segmenter, gain=30)
    localiser = (segmenter / LOCALISER_SUBDIRECTORY).rename(segmenter.with_name(DEFAULT_LOCALISER))
    monkeypatch.setattr(bundles, "list_shipped_bundles", lambda: {path.name: path for path in (segmenter, localiser)})
    return segmenter


def read_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_an_untrained_copy_is_replaced_once_and_kept_as_a_backup(model_directory, new_release, caplog):
    copy = (model_directory / "untrained").rename(model_directory / DEFAULT_SEGMENTER)
    old_files = read_files(copy)
    for _ in range(2):
        copy_bundles([DEFAULT_SEGMENTER], model_directory)
    assert Bundle(copy).fingerprint == Bundle(new_release).fingerprint
    assert Bundle(copy / LOCALISER_SUBDIRECTORY).fingerprint == Bundle(DEFAULT_LOCALISER).fingerprint
    (backup,) = model_directory.with_name("replaced").iterdir()
    assert read_files(backup) == old_files
    (message,) = caplog.messages
    assert str(backup) in message


def test_a_trained_copy_of_a_shipped_model_is_served_until_it_is_moved(model_directory, new_release, caplog, tmp_path):
    copy = (model_directory / "trained").rename(model_directory / DEFAULT_SEGMENTER)
    shutil.copy(model_directory / "shipped_origin.json", copy / ORIGIN_FILENAME)
    old_files = read_files(copy)
    assert copy_bundles([DEFAULT_SEGMENTER], model_directory) == [DEFAULT_SEGMENTER]
    assert read_files(copy) == old_files
    assert "earlier release" in caplog.text
    assert "To start from the new weights, move that directory" in caplog.text

    copy.rename(tmp_path / "kept")
    copy_bundles([DEFAULT_SEGMENTER], model_directory)
    assert Bundle(copy).fingerprint == Bundle(new_release).fingerprint


def test_a_trained_copy_of_a_users_model_is_served_when_the_shipped_localiser_changes(
    model_directory, new_release, caplog, tmp_path
):
    source = shutil.copytree(model_directory / "untrained", tmp_path / "trained")
    copy_bundles([source], model_directory)
    assert "has been trained" in caplog.text
    assert "earlier release" not in caplog.text

    shutil.rmtree(source / LOCALISER_SUBDIRECTORY)
    origin_path = model_directory / "trained" / ORIGIN_FILENAME
    origin = json.loads(origin_path.read_bytes())
    origin["models"][1] = json.loads((model_directory / "shipped_origin.json").read_bytes())["models"][1]
    origin_path.write_text(json.dumps(origin))
    copy_bundles([source], model_directory)
    assert "earlier release" in caplog.text


def test_a_trained_copy_of_another_model_is_not_served_under_a_shipped_name(model_directory, new_release):
    (model_directory / "trained").rename(model_directory / DEFAULT_SEGMENTER)
    with pytest.raises(InputError, match="may hold training"):
        copy_bundles([DEFAULT_SEGMENTER], model_directory)


def test_a_copy_trained_in_this_release_survives_the_next_weights(new_release, caplog, tmp_path):
    caplog.set_level("INFO", "cupdisc")
    copy_bundles([DEFAULT_SEGMENTER], tmp_path / "model")
    (tmp_path / "model" / DEFAULT_SEGMENTER / "runs").mkdir()
    edit_config(new_release, gain=20)
    copy_bundles([DEFAULT_SEGMENTER], tmp_path / "model")
    assert Bundle(tmp_path / "model" / DEFAULT_SEGMENTER).config["gain"] == 30
    assert "earlier release" in caplog.text


@pytest.mark.parametrize(("record", "message"), [("{", "damaged"), ('{"format_version": 3, "models": []}', "newer")])
def test_an_unreadable_origin_is_reported(record, message, model_directory, tmp_path):
    source = shutil.copytree(model_directory / "untrained", tmp_path / "trained")
    (model_directory / "trained" / ORIGIN_FILENAME).write_text(record)
    with pytest.raises(InputError, match=rf"origin\.json.*{message}"):
        copy_bundles([source], model_directory)
