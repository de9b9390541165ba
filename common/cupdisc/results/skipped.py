"""Write skipped.csv, the list of the files and directories that a run did not treat as input."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

from cupdisc import layout
from cupdisc.results.table import write_table


def write_skipped_files(output_directory: Path, skipped_files: Iterable[tuple[str, str]]) -> int:
    """Write skipped.csv from (name, reason) pairs and return their count. With none, the file is removed."""
    row_count = 0

    def iter_counted_rows() -> Iterator[dict[str, str]]:
        nonlocal row_count
        for name, reason in skipped_files:
            row_count += 1
            yield {"file": name, "reason": reason}

    path = output_directory / layout.SKIPPED_FILENAME
    rows = iter_counted_rows()
    if first_row := next(rows, None):
        write_table(path, ("file", "reason"), chain([first_row], rows))
    else:
        path.unlink(missing_ok=True)
    return row_count
