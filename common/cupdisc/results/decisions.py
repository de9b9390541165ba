"""decisions.sqlite: what the user decided about each photo, in the browser or by editing its mask.

Rows are only ever added. `revisions` holds every state that a decision has had, and `links` ties a decision to each
name and content under which it was applied. The masks, overlays and table are derived from this file.
"""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, NamedTuple

from cupdisc import layout
from cupdisc.photos.photo import Photo
from cupdisc.results.database import connect_database
from cupdisc.results.photo_identity import PhotoIdentity, build_thumbnail_matcher

# The default rollback journal, unlike WAL, lets other machines read, and leaves one file to copy.
_SCHEMA = """
PRAGMA synchronous = EXTRA;
BEGIN;
CREATE TABLE IF NOT EXISTS revisions (
    outline TEXT, label_map TEXT, rotation_deg INTEGER, edited_file BLOB, edit_error TEXT, exclusion_reason TEXT,
    eye TEXT, note TEXT, decided_at TEXT, previous_revision INTEGER, decision_id INTEGER, revision INTEGER PRIMARY KEY
);
CREATE TABLE IF NOT EXISTS links (
    name BLOB, path BLOB, content_hash TEXT, thumbnail TEXT, file_size TEXT, decision_id INTEGER,
    UNIQUE (name, content_hash)
);
CREATE INDEX IF NOT EXISTS revisions_by_decision ON revisions (decision_id);
CREATE INDEX IF NOT EXISTS links_by_decision ON links (decision_id);
CREATE INDEX IF NOT EXISTS links_by_content ON links (content_hash, file_size);
CREATE INDEX IF NOT EXISTS links_by_thumbnail ON links (thumbnail);
COMMIT;
"""


class Decision(NamedTuple):
    """One state of the user's decision about a photo. The default is no decision.

    Attributes:
        outline: Whether the user fixed the outline, and how.
        label_map: That outline, from `encode_label_map`; empty if the edited file is blank or unusable.
        rotation_deg: The orientation in which the user saw that outline measured, if they did.
        edited_file: The mask file as an image editor saved it, if the outline came from one.
        edit_error: Why that file cannot be measured.
        exclusion_reason: Why the photo is excluded, if it is. The outline is kept meanwhile.
        eye: "left" or "right", if the user set it.
        note: Free text.
        decided_at: The time, from `format_time`.
        previous_revision: The revision that an undo restores; 0 for no decision, and None if nothing can be undone.
        decision_id: The same in all revisions of one decision.
        revision: The serial number of this state in the file; 0 until it is stored.
    """

    outline: Literal["", "accepted", "corrected"] = ""
    label_map: str = ""
    rotation_deg: int | None = None
    edited_file: bytes | None = None
    edit_error: str = ""
    exclusion_reason: str = ""
    eye: str = ""
    note: str = ""
    decided_at: str = ""
    previous_revision: int | None = None
    decision_id: int = 0
    revision: int = 0

    @property
    def is_blank(self) -> bool:
        """Whether the model's result applies unchanged."""
        return not (self.outline or self.exclusion_reason or self.eye or self.note)

    def replace_outline(
        self, outline: Literal["", "accepted", "corrected"], label_map: str = "", rotation_deg: int | None = None
    ) -> Decision:
        """Return this decision with another outline, and without an edited file."""
        return self._replace(
            outline=outline, label_map=label_map, rotation_deg=rotation_deg, edited_file=None, edit_error=""
        )


def format_time(timestamp: float | None = None) -> str:
    """Return a POSIX `timestamp`, or the present time, in ISO 8601 and UTC."""
    time = datetime.now(UTC) if timestamp is None else datetime.fromtimestamp(timestamp, UTC)
    return time.strftime("%Y-%m-%dT%H:%M:%SZ")


class DecisionLog:
    """The decisions of `output_directory`. Writing needs the directory's lock, and the first write creates the file."""

    def __init__(self, output_directory: Path) -> None:
        self._path = output_directory / layout.DECISIONS_FILENAME
        self._database: sqlite3.Connection | None = None
        if self._path.exists():
            self._connect()

    def close(self) -> None:
        if self._database:
            self._database.close()

    def get_linked_decision(self, identity: PhotoIdentity) -> Decision:
        """Return the decision that was made or applied under this name and content."""
        link = (os.fsencode(identity.name), identity.content_hash)
        return self._select_latest("SELECT decision_id FROM links WHERE name = ? AND content_hash = ?", *link)

    def find_decision(self, identity: PhotoIdentity, photo: Photo | None = None, any_name: bool = True) -> Decision:
        """Return the decision about a photo: the linked one, else the latest about the same file or the same image.

        Args:
            identity: The photo's.
            photo: Its pixels; without them, only the file's hash is compared.
            any_name: Also match the same image from a file of another name that is gone. False for masks, of which
                several may share a photo.
        """
        decision = self.get_linked_decision(identity)
        if not decision.revision and identity.content_hash:
            query = "SELECT decision_id FROM links WHERE content_hash = ?"
            decision = self._select_latest(query, identity.content_hash)
        if decision.revision or photo is None:
            return decision
        query = (
            "SELECT decision_id, name = ?1 OR content_hash = '', path, thumbnail FROM links "
            "WHERE name = ?1 OR (?2 AND thumbnail = ?3) OR (?2 AND content_hash = '' AND file_size = ?4)"
        )
        links = self._query(query, os.fsencode(identity.name), any_name, identity.thumbnail, identity.file_size)
        shows_photo = build_thumbnail_matcher(photo)
        candidates = [
            self._select_latest("?", decision_id)
            for decision_id, is_candidate, path, thumbnail in links
            if (is_candidate or not Path(os.fsdecode(path)).exists()) and shows_photo(thumbnail)
        ]
        return max(candidates, key=lambda candidate: candidate.revision, default=decision)

    def has_decision_on_replaced_photo(self, identity: PhotoIdentity) -> bool:
        """Return whether a decision concerns another photo, which this one has replaced."""
        query = "SELECT decision_id, path, content_hash || thumbnail FROM links WHERE name = ? AND content_hash != ?"
        return any(
            (not content or identity.replaces_file(identity.name, os.fsdecode(path)))
            and not self._select_latest("?", decision_id).is_blank
            for decision_id, path, content in self._query(query, os.fsencode(identity.name), identity.content_hash)
        )

    def list_content_hashes(self, after_revision: int = 0) -> set[str]:
        """Return the content hashes of the photos whose decisions changed after `after_revision`."""
        query = "SELECT DISTINCT content_hash FROM revisions JOIN links USING (decision_id) WHERE revision > ?"
        return {content_hash for (content_hash,) in self._query(query, after_revision) if content_hash}

    def get_last_revision(self) -> int:
        """Return the highest revision; 0 if there is none."""
        return next((row[0] or 0 for row in self._query("SELECT max(revision) FROM revisions")), 0)

    def add_revision(self, identity: PhotoIdentity, decision: Decision) -> Decision:
        """Store a changed copy of a photo's current decision durably, and return it with its new revision."""
        return self._insert_revision(identity, decision._replace(previous_revision=decision.revision))

    def undo_revision(self, identity: PhotoIdentity, decision: Decision) -> Decision:
        """Store the state before `decision` durably as a new revision, and return it."""
        rows = self._query("SELECT * FROM revisions WHERE revision = ?", decision.previous_revision)
        restored = Decision(*rows[0]) if rows else Decision(decision_id=decision.decision_id)
        return self._insert_revision(identity, restored)

    def add_links(self, applied_revisions: Iterable[tuple[PhotoIdentity, int]]) -> None:
        """Link each photo to the decision of the revision that was applied to it."""
        if self._database:
            with self._database:
                for identity, revision in applied_revisions:
                    self._insert_link(self._database, identity, revision)

    def _insert_revision(self, identity: PhotoIdentity, decision: Decision) -> Decision:
        revision = self.get_last_revision() + 1
        decision = decision._replace(decision_id=decision.decision_id or revision, revision=revision)
        database = self._database or self._connect()
        with database:
            database.execute(f"INSERT INTO revisions VALUES ({', '.join('?' * len(decision))})", decision)
            self._insert_link(database, identity, revision)
        return decision

    @staticmethod
    def _insert_link(database: sqlite3.Connection, identity: PhotoIdentity, revision: int) -> None:
        database.execute(
            "INSERT OR IGNORE INTO links SELECT ?, ?, ?, ?, ?, decision_id FROM revisions WHERE revision = ?",
            (os.fsencode(identity.name), os.fsencode(identity.path), *identity[2:], revision),
        )

    def _select_latest(self, decision_ids: str, *parameters: object) -> Decision:
        query = f"SELECT * FROM revisions WHERE decision_id IN ({decision_ids}) ORDER BY revision DESC LIMIT 1"
        return next((Decision(*row) for row in self._query(query, *parameters)), Decision())

    def _query(self, query: str, *parameters: object) -> list[tuple]:
        return self._database.execute(query, parameters).fetchall() if self._database else []

    def _connect(self) -> sqlite3.Connection:
        self._database = connect_database(self._path, _SCHEMA, "it holds your decisions, so restore it from a backup")
        return self._database
