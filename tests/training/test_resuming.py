import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from filelock import FileLock
from training_runs import build_training_command, has_same_weights, read_run_record, train_bundle

from cupdisc.data.dataset import load_split, write_datalist
from cupdisc.errors import InputError
from cupdisc.inference.bundles import Bundle
from cupdisc.inference.runtime import find_current_graph
from cupdisc.training.checkpoints import CheckpointHandler


def test_a_kill_during_any_write_loses_nothing(trained, dataset, tmp_path, monkeypatch):
    """Files only change by renaming, so copies made before each rename are all that a kill can leave."""
    bundle_copy, snapshots = shutil.copytree(trained, tmp_path / "own"), []
    settings = {"overlay": None, "fine_tune": True, "epochs": 3, "min_steps": 1}

    def wrap_rename(rename):
        def copy_and_rename(partial, target):
            snapshots.append(shutil.copytree(bundle_copy, tmp_path / str(len(snapshots)) / "own"))
            if (truncated := snapshots[-1] / partial.relative_to(bundle_copy)).is_file():
                truncated.write_bytes(truncated.read_bytes()[: truncated.stat().st_size // 2])
            return rename(partial, target)

        return copy_and_rename

    with monkeypatch.context() as patch:
        for name in ("replace", "rename"):
            patch.setattr(Path, name, wrap_rename(getattr(Path, name)))
        train_bundle(bundle_copy, dataset, **settings)
    (uninterrupted,) = (bundle_copy / "runs").iterdir()
    assert len(snapshots) > 10
    # The copies of the bundle's overlays are all alike.
    snapshots = snapshots[:5] + snapshots[-11:]

    saves, save = [], CheckpointHandler.save_checkpoint
    monkeypatch.setattr(CheckpointHandler, "save_checkpoint", lambda self, trainer: saves.append(save(self, trainer)))
    for snapshot in snapshots:
        assert has_same_weights(snapshot, trained)
        train_bundle(snapshot, dataset, **settings)
        (run,), (previous,) = (snapshot / "runs").iterdir(), (snapshot / "previous").iterdir()
        assert has_same_weights(snapshot, bundle_copy)
        assert has_same_weights(previous, trained)
        assert find_current_graph(Bundle(snapshot))
        assert read_run_record(run)["history"] == read_run_record(uninterrupted)["history"]
        assert not [*run.rglob(".partial-*"), *run.glob("checkpoint.pt")]
    assert len(saves) == 3 + 3 + 2 + 1  # killed at the run's record, then at each epoch's save


def test_a_killed_command_resumes_to_the_same_weights(bundle, dataset, tmp_path, capsys, monkeypatch):
    output_directory, settings = tmp_path / "killed", {"epochs": 12, "min_steps": 8}
    monkeypatch.setenv("OMP_NUM_THREADS", str(torch.get_num_threads()))  # threads decide the order of sums
    with subprocess.Popen(
        [sys.executable, *build_training_command(bundle, dataset, output_directory, **settings)]
    ) as process:
        while process.poll() is None and not (output_directory / "checkpoint.pt").exists():
            time.sleep(0.01)
        process.kill()
    train_bundle(bundle, dataset, output_directory, **settings)
    assert "Resuming after epoch" in capsys.readouterr().out
    assert has_same_weights(output_directory, train_bundle(bundle, dataset, tmp_path / "uninterrupted", **settings))


def test_a_finished_run_is_neither_repeated_nor_mixed_with_another(bundle, dataset, tmp_path, capsys):
    output_directory = train_bundle(bundle, dataset, tmp_path / "out")
    capsys.readouterr()
    train_bundle(bundle, dataset, output_directory)
    assert "Epoch" not in capsys.readouterr().out
    with pytest.raises(InputError, match="differs in seed"):
        train_bundle(bundle, dataset, output_directory, seed=1)
    write_datalist(tmp_path, {"training": load_split(dataset, "training")[1:]})
    with pytest.raises(InputError, match="differs in data"):
        train_bundle(bundle, tmp_path, output_directory)


def test_two_runs_cannot_share_a_directory(bundle, dataset, tmp_path):
    with FileLock(tmp_path / "out" / ".lock"), pytest.raises(InputError, match="another run is training"):
        train_bundle(bundle, dataset, tmp_path / "out")
