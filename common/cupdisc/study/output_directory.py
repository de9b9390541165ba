"""Replace the files of a study directory, without losing any that the user wrote or edited."""

from __future__ import annotations

import itertools
import json
import logging
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cupdisc
from cupdisc.errors import FileError
from cupdisc.files import TEMPORARY_PREFIX, compute_sha256, write_atomically
from cupdisc.results.directory import iter_files

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
RECORD_FILENAME = "study.json"


@contextmanager
def stage_outputs(output_directory: Path, record: Mapping[str, Any], input_paths: list[Path]) -> Iterator[Path]:
    """Yield an empty directory whose files replace the previous study's if the block succeeds.

    study.json lists each file's hash. A listed file that has since been edited is kept as NAME.edited-N.

    Args:
        output_directory: created if missing.
        record: further contents of study.json.
        input_paths: files that must not be replaced.

    Raises:
        FileError: a file that no study wrote has the name of an output, or an output would replace an input.
    """
    if output_directory.is_file():
        raise FileError(output_directory, "is a file, but --out must be a directory")
    previous_hashes = _read_hashes(output_directory / RECORD_FILENAME)
    output_directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=TEMPORARY_PREFIX, dir=output_directory) as staging_name:
        staging_directory = Path(staging_name)
        yield staging_directory
        hashes = {
            path.relative_to(staging_directory).as_posix(): compute_sha256(path)
            for path in sorted(iter_files(staging_directory))
        }
        existing_names = [name for name in previous_hashes | hashes if (output_directory / name).exists()]
        for name in existing_names:
            if any((output_directory / name).samefile(path) for path in input_paths):
                raise FileError(output_directory / name, "is an input and would be replaced; choose another --out")
            if name not in previous_hashes:
                raise FileError(output_directory / name, "was not written by `cupdisc study`; choose another --out")
        for name in existing_names:
            path = output_directory / name
            if compute_sha256(path) in (previous_hashes[name], hashes.get(name)):
                path.unlink()
            else:
                _keep_edited_file(path)
        content = {"format_version": FORMAT_VERSION, "cupdisc_version": cupdisc.__version__, **record, "files": hashes}
        with write_atomically(output_directory / RECORD_FILENAME) as temporary_path:
            temporary_path.write_text(json.dumps(content, indent=2, default=str) + "\n", encoding="utf-8")
        for name in hashes:
            (output_directory / name).parent.mkdir(exist_ok=True)
            (staging_directory / name).replace(output_directory / name)


def _read_hashes(path: Path) -> dict[str, str]:
    if not path.exists():
        return {}
    try:
        record = json.loads(path.read_bytes())
        version, hashes = record["format_version"], dict(record["files"])
    except ValueError, KeyError, TypeError:
        raise FileError(path, "was not written by `cupdisc study`; choose another --out") from None
    if version != FORMAT_VERSION:
        raise FileError(path, f"has format version {version}, not {FORMAT_VERSION}; choose another --out")
    directory = path.parent.resolve()
    return {name: sha256 for name, sha256 in hashes.items() if (directory / name).resolve().is_relative_to(directory)}


def _keep_edited_file(path: Path) -> None:
    candidates = (path.with_stem(f"{path.stem}.edited-{number}") for number in itertools.count(1))
    kept_path = next(candidate for candidate in candidates if not candidate.exists())
    path.rename(kept_path)
    logger.warning("%s was edited since the last study, and is kept as %s", path, kept_path.name)
