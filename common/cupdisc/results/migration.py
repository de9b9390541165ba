"""Migrate a results directory to another release, model, grading convention or set of photos.

The old results move to previous_results/N/ and only the user's decisions stay, so every photo is measured again.
They are collected in previous_results/incomplete/, which is renamed last. Every step before that is idempotent, and no
new result is written while that directory exists, so the next run completes a migration that was killed at any point.
"""

from __future__ import annotations

import logging
import shutil
from collections.abc import Collection
from pathlib import Path

from cupdisc import layout
from cupdisc.conventions import CONSENSUS
from cupdisc.errors import FileError
from cupdisc.files import write_atomically
from cupdisc.results.checksum import read_edited_file
from cupdisc.results.directory import iter_files, remove_temporary_files
from cupdisc.results.model_identity import is_same_model, is_shipped_update
from cupdisc.results.run_record import RunRecord, get_convention, write_run_record

logger = logging.getLogger(__name__)

_STAGING_PATH = Path(layout.ARCHIVE_DIRECTORY, "incomplete")
_REPORT_FILENAMES = (layout.TABLE_FILENAME, layout.REVIEW_FILENAME, layout.SKIPPED_FILENAME)


class ModelMismatchError(FileError):
    """A results directory holds the results of a model that the run's model must not replace."""


def get_migration_reasons(
    output_directory: Path, previous_record: RunRecord | None, record: RunRecord, chosen_roles: Collection[str] = ()
) -> list[str]:
    """Return why `migrate_results` must precede a run, as phrases for the user; empty if it need not.

    Args:
        output_directory: A locked results directory.
        previous_record: The record of its last run, if any.
        record: The record of the run that is starting.
        chosen_roles: The roles, such as "segmenter", whose models the user named.

    Raises:
        ModelMismatchError: A model differs, and neither did the user name it, nor has a release updated it.
    """
    is_interrupted = (output_directory / _STAGING_PATH).exists()
    reasons = []
    if previous_record and (is_interrupted or _has_results(output_directory, previous_record)):
        reasons = _compare_records(output_directory, previous_record, record, chosen_roles)
    return reasons or (["the last run was interrupted while it archived the old results"] if is_interrupted else [])


def migrate_results(output_directory: Path, previous_record: RunRecord | None, record: RunRecord) -> Path:
    """Archive the results of a directory, keep its corrections, and write `record` as its run.json.

    Args:
        output_directory: A locked results directory.
        previous_record: The record of its last run, if any.
        record: The record of the run that is starting.

    Returns:
        The new directory that holds the old results.
    """
    staging_directory = output_directory / _STAGING_PATH
    staging_directory.mkdir(parents=True, exist_ok=True)
    remove_temporary_files(staging_directory)
    if previous_record:
        if not (staging_directory / layout.RUN_FILENAME).exists():
            with write_atomically(staging_directory / layout.RUN_FILENAME) as temporary_path:
                shutil.copy(output_directory / layout.RUN_FILENAME, temporary_path)
        write_run_record(output_directory, previous_record | {"finished": False})

    def prepare_destination(path: Path) -> Path:
        destination = staging_directory / path.relative_to(output_directory)
        destination.parent.mkdir(parents=True, exist_ok=True)
        return destination

    for path in (output_directory / filename for filename in _REPORT_FILENAMES):
        if path.exists():
            shutil.move(path, prepare_destination(path))
    for path in iter_files(output_directory / layout.OVERLAYS_DIRECTORY):
        if path.suffix == ".jpg":
            shutil.move(path, prepare_destination(path))
    correction_count = 0
    for path in iter_files(output_directory / layout.MASKS_DIRECTORY):
        if path.suffix != ".png":  # an editor's project file, for example
            continue
        if read_edited_file(path):
            shutil.copyfile(path, prepare_destination(path))
            correction_count += 1
        else:
            shutil.move(path, prepare_destination(path))

    write_run_record(output_directory, record)
    archive_directory = staging_directory.rename(_get_next_archive_path(staging_directory.parent))
    logger.info("Edited masks kept: %d; decisions made in the browser are kept too", correction_count)
    has_table = (archive_directory / layout.TABLE_FILENAME).exists()
    logger.info(
        "The old %s%s, masks and overlays are in %s", "table, " * has_table, layout.RUN_FILENAME, archive_directory
    )
    return archive_directory


def _has_results(output_directory: Path, record: RunRecord) -> bool:
    names = (layout.TABLE_FILENAME, layout.MASKS_DIRECTORY, layout.OVERLAYS_DIRECTORY)
    return record["finished"] or any((output_directory / name).exists() for name in names)


def _compare_records(
    output_directory: Path, previous_record: RunRecord, record: RunRecord, chosen_roles: Collection[str]
) -> list[str]:
    reasons = []
    for role, model in record["models"].items():
        previous_model = previous_record["models"].get(role)
        if not (previous_model or model) or (previous_model and model and is_same_model(previous_model, model)):
            continue
        previous_name, name = (identity["name"] if identity else "none" for identity in (previous_model, model))
        difference = f"{previous_name}, not {name}" if previous_name != name else f"another version of {name}"
        if previous_model and model and is_shipped_update(previous_model, model):
            reasons.append(f"the shipped {role} {name} has changed")
        # A segmenter may bring its own localiser. The results of `cupdisc measure` have no segmenter to replace.
        elif {role, "segmenter"} & set(chosen_roles) and previous_record["models"].get("segmenter"):
            reasons.append(f"the {role} was {difference}")
        else:
            option = "--model" if role == "segmenter" else f"--{role}"
            advice = f"name the {role} to use with {option}, or " if previous_model and model else ""
            raise ModelMismatchError(
                output_directory,
                f"holds the results of other models: its {role} was {difference} (see {layout.RUN_FILENAME}); "
                f"{advice}choose another --out",
            )
    if convention := get_convention(record):  # `cupdisc measure` has none, and measures every mask on every run
        if previous_record["cupdisc_version"] != record["cupdisc_version"]:
            reasons.insert(0, f"cupdisc {previous_record['cupdisc_version']} wrote these results")
        if (previous_convention := get_convention(previous_record) or CONSENSUS) != convention:
            reasons.append(f"the convention changes from {previous_convention} to {convention}")
    return reasons


def _get_next_archive_path(archive_root: Path) -> Path:
    indices = [int(path.name) for path in archive_root.iterdir() if path.name.isdecimal()]
    return archive_root / str(max(indices, default=0) + 1)
