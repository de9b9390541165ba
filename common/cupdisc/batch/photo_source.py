"""Find the photo of a row again, and check that it is the one that was measured."""

from __future__ import annotations

from functools import lru_cache
from pathlib import Path

from cupdisc.batch.records import Record, get_file_signature
from cupdisc.errors import FileError, UnreadableFileError
from cupdisc.measurement.label_map import CroppedLabelMap
from cupdisc.photos.discovery import to_absolute_path
from cupdisc.photos.photo import Photo
from cupdisc.photos.reading import read_photo
from cupdisc.results.photo_identity import build_thumbnail_matcher, compute_content_hash, compute_mask_hash
from cupdisc.results.run_record import RunRecord, find_input_directory

_CACHED_PHOTO_COUNT = 4


class PhotoNotFoundError(FileError):
    """The photo of a row is missing, or its file now holds another photo."""


class PhotoSource:
    """The photos of a results directory.

    Args:
        output_directory: The results directory.
        run_record: Its run.json.
        photo_directory: Where the photos are, if they have moved.

    Attributes:
        is_input: Whether the rows are the photos themselves, and not the masks of `cupdisc measure`.
        directory: The directory that the `photo` column is relative to, if there are photos.
        input_directory: The directory that the `file` column is relative to.
    """

    def __init__(self, output_directory: Path, run_record: RunRecord, photo_directory: str | Path | None) -> None:
        self.is_input = run_record["models"].get("segmenter") is not None
        self.input_directory = find_input_directory(output_directory, run_record)
        directory = photo_directory or (self.input_directory if self.is_input else run_record["settings"].get("photos"))
        self.directory = to_absolute_path(directory) if directory else None
        if self.is_input and self.directory:
            self.input_directory = self.directory
        self._read_file = lru_cache(_CACHED_PHOTO_COUNT)(lambda path, signature: read_photo(path))

    def find_path(self, record: Record) -> Path:
        """Return the path of the record's photo, or raise PhotoNotFoundError."""
        path = self._get_path(record)
        if path is None:
            raise PhotoNotFoundError(record.name, "was measured without a photo")
        if not path.is_file():
            raise PhotoNotFoundError(path, "is missing; if the photos have moved, give their directory as --photos")
        content_hash = record.identity.content_hash if self.is_input else ""
        if content_hash and compute_content_hash(path) == content_hash:
            return path
        try:
            if not (record.thumbnail or content_hash) or build_thumbnail_matcher(self._read_path(path))(
                record.thumbnail
            ):
                return path
        except UnreadableFileError:
            pass
        raise PhotoNotFoundError(
            path, "is not the photo that was measured; give the right directory as --photos, or measure it again"
        )

    def read_photo(self, record: Record) -> Photo:
        """Return the photo at `find_path`, from a cache of the last few."""
        return self._read_path(self.find_path(record))

    def compute_content_hash(self, record: Record, label_map: CroppedLabelMap | None) -> str:
        """Return the content hash of a `record` that has none, given the outline of its prediction."""
        path = self._get_path(record)
        return compute_content_hash(path) if self.is_input and path else compute_mask_hash(record.name, label_map, path)

    def _get_path(self, record: Record) -> Path | None:
        name = record.name if self.is_input else record.row.get("photo")
        return self.directory / name if self.directory and name else None

    def _read_path(self, path: Path) -> Photo:
        return self._read_file(path, get_file_signature(path))
