"""Write synthetic results directories, for tests and benchmarks of `cupdisc study`."""

from pathlib import Path

from cupdisc.results.measurements import write_measurements
from cupdisc.results.run_record import build_run_record, write_run_record


def write_results(directory, rows, input_directory="/export", fingerprint="0", convention="consensus"):
    """Write a finished results directory without masks.

    Args:
        directory: the results directory.
        rows: (file, vcdr) or (file, vcdr, other columns). The status is "ok", or "no_disc" if `vcdr` is None.
        input_directory: the directory that the files are said to be in.
        fingerprint: of the segmenter.
        convention: of the run.
    """

    def build_row(file, vcdr, columns=None):
        return {"file": file, "status": "no_disc" if vcdr is None else "ok", "vcdr": vcdr} | (columns or {})

    directory = Path(directory)
    write_measurements(directory, (build_row(*row) for row in rows))
    segmenter = {"name": "synthetic", "fingerprint": fingerprint, "settings": {}, "shipped": False}
    settings = {"mm_per_pixel": None, "convention": convention}
    record = build_run_record({"segmenter": segmenter, "localiser": None}, settings, Path(input_directory), directory)
    write_run_record(directory, record | {"finished": True})
    return directory
