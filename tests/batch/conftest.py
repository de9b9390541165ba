import pytest
from fakes import FakePipeline
from synthetic_masks import draw_mask, draw_photo

from cupdisc.__main__ import main
from cupdisc.inference import pipeline
from cupdisc.results.table import read_table


@pytest.fixture
def save_photo(tmp_path, monkeypatch):
    """Return a function that saves a synthetic photo with a vCDR of cup / 30 under the working directory."""
    monkeypatch.chdir(tmp_path)

    def save_file(name, cup=12, width=160, **options):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        draw_photo(draw_mask((width, 120), (55, 50), (26, 30), (16, cup))).save(tmp_path / name, **options)
        return tmp_path / name

    return save_file


@pytest.fixture
def read_pipeline_calls(tmp_path, monkeypatch):
    """Return a function that lists the photos segmented since its last call, as (width, PID, rank, batch size)."""
    log_path = tmp_path / "pipeline.log"
    log_path.touch()
    monkeypatch.setenv("FAKE_PIPELINE_LOG", str(log_path))

    def read_calls():
        lines = log_path.read_text(encoding="utf-8").splitlines()
        log_path.write_bytes(b"")
        return [tuple(map(int, line.split())) for line in lines]

    return read_calls


@pytest.fixture
def run_segment(tmp_path, monkeypatch):
    """Return a function that runs `cupdisc segment` with the fake pipeline and returns the rows by file."""
    monkeypatch.setattr(pipeline, "Pipeline", FakePipeline)

    def run_command(*arguments, output_directory="out"):
        assert main(["segment", *arguments, "--out", output_directory]) == 0
        rows = list(read_table(tmp_path / output_directory / "measurements.csv"))
        assert len(rows) == len({row["file"] for row in rows})
        return {row["file"]: row for row in rows}

    return run_command
