"""Write measurements.csv and review.html from the journal, and keep what the user added to the table."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from cupdisc import layout
from cupdisc.batch.journal import Journal
from cupdisc.files import compute_sha256
from cupdisc.results.archive import archive_edited_table
from cupdisc.results.measurements import complete_row, write_measurements
from cupdisc.results.photo_identity import PhotoIdentity
from cupdisc.results.review_page import write_review_page

logger = logging.getLogger(__name__)

_TABLE_HASH = "table_hash"  # of the table whose contents the journal holds; empty while it is being replaced


def import_table_edits(output_directory: Path, journal: Journal) -> None:
    """If the user has saved measurements.csv, store its added columns in `journal`, and archive a copy of it."""
    table_path = output_directory / layout.TABLE_FILENAME
    known_hash = journal.get_state(_TABLE_HASH)
    if not table_path.exists() or (table_hash := compute_sha256(table_path)) == known_hash:
        return

    def identify_photo(name: str) -> PhotoIdentity:
        job = journal.get_listed_job(name)
        return job.previous_record.identity if job and job.previous_record else PhotoIdentity(name)

    journal.user_columns.import_cells(table_path, identify_photo)
    if known_hash or journal.user_columns.names:
        copy_path = archive_edited_table(output_directory)
        logger.info(
            "Your edits to %s are in %s; columns kept in the new table: %s",
            layout.TABLE_FILENAME,
            copy_path,
            ", ".join(journal.user_columns.names) or "none added",
        )
    journal.set_state(_TABLE_HASH, table_hash)


def write_reports(
    output_directory: Path, journal: Journal, journal_lock: AbstractContextManager[Any] | None = None
) -> dict[str, int]:
    """Write the table and the review page of the listed files, and return the row count of each status.

    Args:
        output_directory: A locked results directory.
        journal: Its journal.
        journal_lock: Held during each brief use of `journal`, if other threads use it too.
    """
    lock = journal_lock or nullcontext()

    def iter_rows() -> Iterator[dict[str, Any]]:
        pages = journal.iter_row_pages()
        while True:
            with lock:
                page = next(pages, None)
            if page is None:
                return
            yield from map(complete_row, page)

    write_review_page(output_directory / layout.REVIEW_FILENAME, iter_rows())
    with lock:
        import_table_edits(output_directory, journal)
        journal.set_state(_TABLE_HASH, "")
    status_counts = write_measurements(output_directory, iter_rows(), journal.user_columns.names)
    table_hash = compute_sha256(output_directory / layout.TABLE_FILENAME)
    with lock:
        journal.set_state(_TABLE_HASH, table_hash)
    return status_counts
