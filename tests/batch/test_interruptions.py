import errno
import os
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import fakes
import psutil
import pytest
from results_directories import read_results

from cupdisc.__main__ import main
from cupdisc.batch import outputs

COMMAND = [fakes.__file__, "segment", "in", "--out", "out"]


@pytest.fixture
def uninterrupted_results(save_photo, run_segment, read_pipeline_calls):
    """The files that an in-process run writes for 24 photos, of which the 19th can be made to block."""
    for index in range(24):
        save_photo(f"in/{index:02}.jpg", cup=5 + index % 20, width=fakes.HANG_WIDTH if index == 18 else 160)
    run_segment("in", output_directory="uninterrupted")
    assert {pid for _, pid, *_ in read_pipeline_calls()} == {os.getpid()}
    return read_results("uninterrupted")


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
@pytest.mark.parametrize("interruption", ["SIGKILL", "SIGINT"])
def test_a_run_locks_its_directory_and_resumes_after_a_signal(
    uninterrupted_results, run_segment, read_pipeline_calls, capsys, interruption
):
    Path("hang").touch()
    environment = os.environ | {"FAKE_PIPELINE_HANG_FILE": "hang"}
    restore_sigint = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a shell's background job ignores it
    command = [sys.executable, *COMMAND, "--workers=1"]
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, preexec_fn=restore_sigint) as process:
        try:
            wait_until(Path("out/overlays/17.jpg.jpg").exists)
            workers = psutil.Process(process.pid).children()
            assert main(COMMAND[1:]) == 1 and "another run" in capsys.readouterr().err
            process.send_signal(getattr(signal, interruption))
            if interruption == "SIGKILL":
                wait_until(lambda: all(map(has_exited, workers)))
        finally:
            Path("hang").unlink()
        assert b"Traceback" not in process.communicate()[1] and process.returncode in (130, -signal.SIGKILL)
    Path("out/masks/.partial-1.png").touch()
    read_pipeline_calls()

    run_segment("in")

    assert 0 < len(read_pipeline_calls()) < 24 and read_results("out") == uninterrupted_results


def test_a_run_resumes_after_a_full_disk(uninterrupted_results, run_segment, monkeypatch, capsys):
    def write_until_full(path, label_map):
        if path.name >= "12":
            raise OSError(errno.ENOSPC, "No space left on device")
        write_mask_with_checksum(path, label_map)

    write_mask_with_checksum = outputs.write_mask_with_checksum
    with monkeypatch.context() as patch:
        patch.setattr(outputs, "write_mask_with_checksum", write_until_full)
        assert main(COMMAND[1:]) == 1
    assert "No space" in capsys.readouterr().err and not Path("out/measurements.csv").exists()
    run_segment("in")
    assert read_results("out") == uninterrupted_results


def test_a_worker_crash_affects_one_row(save_photo, run_segment):
    for name in "abcdefghij":
        save_photo(f"in/{name}.jpg", width=fakes.CRASH_WIDTH if name == "f" else 160)
    rows = run_segment("in", "--workers=1")
    assert "crashed" in rows.pop("f.jpg")["reason"]
    assert [row["status"] for row in rows.values()] == ["ok"] * 9


def test_an_exception_in_a_batch_affects_one_row(save_photo, run_segment):
    for name in "abc":
        save_photo(f"in/{name}.jpg", width=fakes.EXCEPTION_WIDTH if name == "b" else 160)
    assert [row["status"] for row in run_segment("in", "--device=cuda").values()] == ["ok", "unreadable", "ok"]


def test_many_workers_share_few_processes_and_give_the_same_results(
    uninterrupted_results, run_segment, read_pipeline_calls
):
    run_segment("in", "--workers=5")
    pids = {pid for _, pid, *_ in read_pipeline_calls()}
    assert os.getpid() not in pids and len(pids) <= 3
    assert read_results("out") == uninterrupted_results


def test_a_gpu_gets_batches(uninterrupted_results, run_segment, read_pipeline_calls):
    run_segment("in", "--device=cuda")
    assert {batch_size for *_, batch_size in read_pipeline_calls()} == {8}
    assert read_results("out") == uninterrupted_results


@pytest.mark.skipif(sys.platform != "linux", reason="names the loopback interface")
def test_two_torchrun_processes_give_the_single_process_results(uninterrupted_results, read_pipeline_calls):
    torchrun_command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    torchrun_command += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    completed = subprocess.run(
        [*torchrun_command, *COMMAND], env=environment, capture_output=True, text=True, timeout=300
    )
    assert completed.returncode == 0, completed.stderr
    assert completed.stdout.count("24 photos:") == 1
    assert sorted(rank for _, _, rank, _ in read_pipeline_calls()) == [0] * 12 + [1] * 12
    assert read_results("out") == uninterrupted_results
