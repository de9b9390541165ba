import runpy
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def run_generator(root, monkeypatch, *arguments):
    script = root / "tools" / "generate_configs.py"
    monkeypatch.syspath_prepend(script.parent)
    monkeypatch.setattr("sys.argv", [str(script), *arguments])
    try:
        runpy.run_path(str(script), run_name="__main__")
    except SystemExit as stop:
        return stop.code


def test_the_shipped_configs_are_what_the_generator_writes(monkeypatch):
    assert run_generator(ROOT, monkeypatch, "--check") is None


@pytest.mark.parametrize("name", ["train.json", "extra.json"])
def test_an_edited_or_unknown_config_is_reported(tmp_path, monkeypatch, name):
    shutil.copytree(ROOT / "tools", tmp_path / "tools")
    run_generator(tmp_path, monkeypatch)
    (path := tmp_path / "bundles" / "optimodnet" / "configs" / name).write_text("{}")
    assert run_generator(tmp_path, monkeypatch, "--check") == f"{path} is not what generate_configs.py generates"
