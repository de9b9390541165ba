"""A locked results directory's journal and decisions, and the bookkeeping that keeps them in step."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

from cupdisc.batch.journal import Journal, open_journal
from cupdisc.batch.records import Record
from cupdisc.batch.reports import write_reports
from cupdisc.results.decisions import DecisionLog

_APPLIED_REVISION = "applied_revision"  # the journal's listed rows reflect every decision up to it
_CHANGE_COUNT, _REPORTED_CHANGE_COUNT = "change_count", "reported_change_count"


class OpenDirectory(NamedTuple):
    """The `journal` and the `decisions` of the results directory at `path`."""

    path: Path
    journal: Journal
    decisions: DecisionLog

    def store_records(self, records: Sequence[Record]) -> None:
        """Store new records, and link each photo to the decision that its row reflects."""
        self.decisions.add_links((record.identity, record.revision) for record in records if record.revision)
        self.journal.set_state(_CHANGE_COUNT, self.journal.get_state(_CHANGE_COUNT, 0) + 1)
        self.journal.store_records(records)

    def list_unapplied_hashes(self) -> set[str]:
        """Return the content hashes of the photos whose decisions have changed since `mark_decisions_applied`."""
        return self.decisions.list_content_hashes(self.journal.get_state(_APPLIED_REVISION, 0))

    def mark_decisions_applied(self) -> None:
        """Record that the listed rows reflect all decisions."""
        self.journal.set_state(_APPLIED_REVISION, self.decisions.get_last_revision())

    def has_stale_reports(self) -> bool:
        """Return whether a record was stored since `write_reports` last started, or that did not finish."""
        return self.journal.get_state(_CHANGE_COUNT, 0) != self.journal.get_state(_REPORTED_CHANGE_COUNT, 0)

    def write_reports(self, lock: AbstractContextManager[Any] | None = None) -> dict[str, int]:
        """Write the table and the review page as `reports.write_reports` does, holding `lock` to use the journal."""
        lock = lock or nullcontext()
        with lock:
            change_count = self.journal.get_state(_CHANGE_COUNT, 0)
        status_counts = write_reports(self.path, self.journal, lock)
        with lock:
            self.journal.set_state(_REPORTED_CHANGE_COUNT, change_count)
        return status_counts


@contextmanager
def open_directory(output_directory: Path, input_directory: Path) -> Iterator[OpenDirectory]:
    """Open the locked `output_directory`, whose file names are relative to the absolute `input_directory`."""
    with (
        open_journal(output_directory, input_directory) as journal,
        closing(DecisionLog(output_directory)) as decisions,
    ):
        directory = OpenDirectory(output_directory, journal, decisions)
        if journal.import_table():
            directory.mark_decisions_applied()
        yield directory
