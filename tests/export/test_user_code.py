"""A bundle whose network is defined in the user's own modules, packed and then used without those modules."""

import json
import subprocess
import sys
import zipfile
from importlib.metadata import version

import numpy as np
import pytest
from colour_models import draw_flat_photo, edit_config, make_colour_bundle
from PIL import Image
from synthetic_masks import draw_mask

import cupdisc
from cupdisc.errors import InputError
from cupdisc.export.archive import pack_bundle
from cupdisc.inference.bundles import Bundle
from cupdisc.inference.torch_runtime import load_trained_module
from cupdisc.label.workspace import copy_bundles

USER_MODULES = {
    "tiny.py": "import tqdm\nfrom tiny_blocks.base import Base\n\nclass Tiny(Base):\n    pass\n",
    "tiny_blocks/__init__.py": "",
    "tiny_blocks/base.py": "from colour_models import ColourSegmenter as Base\n",
    "unrelated.py": "",
}


@pytest.fixture
def code_directory(tmp_path, monkeypatch):
    directory = tmp_path / "code"
    for path, source in USER_MODULES.items():
        (directory / path).parent.mkdir(parents=True, exist_ok=True)
        (directory / path).write_text(source)
    monkeypatch.syspath_prepend(directory)
    yield directory
    unload_user_modules()


@pytest.fixture
def bundle(code_directory, tmp_path):
    directory = make_colour_bundle(tmp_path / "tiny_model")
    edit_config(directory, network_def={"_target_": "tiny.Tiny"})
    return directory


def unload_user_modules():
    for name in ("tiny", "tiny_blocks", "tiny_blocks.base"):
        sys.modules.pop(name, None)


def remove_user_code(code_directory):
    sys.path.remove(str(code_directory))
    unload_user_modules()


def pack_and_extract(bundle, directory):
    zipfile.ZipFile(pack_bundle(bundle, directory)[0]).extractall(directory)
    return directory / bundle.name


def test_a_packed_bundle_runs_without_the_original_modules(bundle, code_directory, tmp_path):
    photo = tmp_path / "eye.png"
    Image.fromarray(draw_flat_photo(draw_mask())).save(photo)
    expected = cupdisc.segment(photo, model=bundle).mask
    installed = pack_and_extract(bundle, tmp_path / "elsewhere")
    remove_user_code(code_directory)

    module_paths = {path.relative_to(installed).as_posix() for path in installed.rglob("*.py")}
    colour_paths = {f"{prefix}colour_models.py" for prefix in ("", "landmarks/", "localiser/")}
    assert module_paths == USER_MODULES.keys() - {"unrelated.py"} | colour_paths
    metadata = json.loads((installed / "configs" / "metadata.json").read_bytes())
    assert metadata["required_packages_version"]["tqdm"] == version("tqdm")

    np.testing.assert_array_equal(cupdisc.segment(photo, model=installed).mask, expected)
    assert sys.modules["tiny"].__file__ == str(installed / "tiny.py")
    options = ["--config_file", installed / "configs" / "inference.json", "--dataset_dir", photo, "--output_dir", "out"]
    subprocess.run([sys.executable, "-m", "monai.bundle", "run", *options], cwd=tmp_path, check=True)
    np.testing.assert_array_equal(Image.open(next((tmp_path / "out" / "masks").iterdir())), expected)


@pytest.mark.parametrize(
    ("source", "config", "message"),
    [
        (None, {}, "module 'tiny', which cannot be found; add its directory to PYTHONPATH"),
        ("class Tiny(", {}, r"tiny\.py: not valid Python"),
        ("TABLE = open(__file__ + '.csv')", {}, r"tiny\.py: uses `__file__`"),
        ("import importlib\nimportlib.import_module('unrelated')", {}, r"tiny\.py: uses `import_module`"),
        (USER_MODULES["tiny.py"], {"imports": ["$import tiny"]}, r"`\$import tiny`.*`_target_`"),
    ],
)
def test_code_that_would_not_work_elsewhere_is_refused(source, config, message, bundle, code_directory, tmp_path):
    (code_directory / "tiny.py").unlink()
    if source:
        (code_directory / "tiny.py").write_text(source)
    edit_config(bundle, **config)
    with pytest.raises(InputError, match=message):
        pack_bundle(bundle, tmp_path / "zips")
    with pytest.raises(InputError, match=message):
        copy_bundles([bundle], tmp_path / "served")
    assert not (tmp_path / "zips").exists()
    assert not (tmp_path / "served").exists()


def test_two_different_modules_of_one_name_are_never_confused(bundle, tmp_path):
    first = pack_and_extract(bundle, tmp_path / "first")
    second = pack_and_extract(bundle, tmp_path / "second").rename(tmp_path / "other_model")
    copy_bundles([first, second], tmp_path / "served")

    (second / "tiny_blocks" / "base.py").write_text("from colour_models import ColourLocaliser as Base\n")
    with pytest.raises(InputError, match=r"a different module 'tiny_blocks\.base' is already imported"):
        load_trained_module(Bundle(second))
    unload_user_modules()
    with pytest.raises(InputError, match="serve them separately"):
        copy_bundles([first, second], tmp_path / "served")


def test_a_label_copy_holds_the_modules_and_follows_their_edits(bundle, code_directory, tmp_path):
    copy = tmp_path / "served" / bundle.name
    copy_bundles([bundle], copy.parent)
    (code_directory / "tiny.py").write_text(edited_source := USER_MODULES["tiny.py"] + "EDITED = True\n")
    copy_bundles([bundle], copy.parent)
    assert (copy / "tiny.py").read_text() == edited_source

    remove_user_code(code_directory)
    assert copy_bundles([bundle], copy.parent) == [bundle.name]
    assert type(load_trained_module(Bundle(copy))).__name__ == "Tiny"
