"""How each public set names its files and encodes its masks, and which metadata its file names contain."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cupdisc.data.encodings import AUTO_ENCODING
from cupdisc.data.label_table import LabelRow, read_label_table, read_origa_table, read_papila_table
from cupdisc.data.mask_names import get_normalized_stem, has_mask_suffix, is_mask_path


@dataclass(frozen=True)
class DatasetFormat:
    """One set's file layout. Its functions and patterns take a path relative to the source directory.

    Attributes:
        files: matches the normalised paths that belong to the set; other files are skipped.
        is_mask: distinguishes masks from photos.
        encoding: of the masks, for `cupdisc.data.encodings`.
        metadata: parses a photo's file name.
        is_published: only the publishers' test split is kept, and a file's stem names its patient.
        needs_cup: a photo with a disc mask alone is an unpaired file.
        agreement: the lowest value of a soft map that counts as inside.
        is_stereo: whether a photo is a stereo pair, of which the left half is drawn.
        grader_group: the default `grader_group` of the items; None derives it from the set's name.
        allows_graders: sibling mask directories hold the masks of different graders.
        is_cup_optional: a mask without a cup is a disc-only label, not a cup of size zero.
        has_patient_ids: false where patients recur without ids, so that the set is never divided between splits.
        ignored_columns: label table columns that are not used.
        read_table: takes a label table and the --patient-column.
        name_prefix: matches a part of the photos' names that tables omit.
        derived_directories: matches the directories in which a repack repeats the photos, cropped or resized.
        has_faulty_labels: a few of the published labels are unusable, and their photos are left out.
    """

    files: str = ""
    is_mask: Callable[[Path], bool] = is_mask_path
    encoding: str = AUTO_ENCODING
    metadata: Callable[[Path], dict[str, Any]] = lambda _: {}
    is_published: bool = True
    needs_cup: bool = True
    agreement: int | None = None
    is_stereo: Callable[[Path], bool] = lambda _: False
    grader_group: str | None = None
    allows_graders: bool = False
    is_cup_optional: bool = False
    has_patient_ids: bool = True
    ignored_columns: tuple[str, ...] = ()
    read_table: Callable[[Path, str | None], list[LabelRow]] = read_label_table
    name_prefix: str = ""
    derived_directories: str | None = None
    has_faulty_labels: bool = False


_REPACK_DIRECTORIES = "(images|masks)_(cropped|square)|nerveremoved_images"


def _has_lossless_suffix(path: Path) -> bool:
    return path.suffix.lower() not in (".jpg", ".jpeg", ".webp")


def _parse_refuge_name(photo: Path) -> dict[str, Any]:
    metadata_by_prefix: dict[str, dict[str, Any]] = {
        "g": {"camera": "zeiss", "split": "training", "glaucoma": 1},
        "n": {"camera": "zeiss", "split": "training", "glaucoma": 0},
        "v": {"camera": "canon", "split": "validation"},
        "t": {"camera": "canon", "split": "test"},
    }
    return metadata_by_prefix[get_normalized_stem(photo)[0]]


def _parse_papila_name(photo: Path) -> dict[str, Any]:
    """PAPILA names a photo by patient and eye, as in `RET002OD`."""
    stem = get_normalized_stem(photo)
    return {"patient": stem[:-2], "eye": {"od": "right", "os": "left"}[stem[-2:]]}


def _parse_rimone_name(photo: Path) -> dict[str, Any]:
    """Release 3 names a photo by diagnosis (glaucoma, normal, suspect), number and eye, as in `G-12-L`."""
    match = re.match(r"(?:r3_)?(?P<patient>(?P<diagnosis>[gns])-\d+)-(?P<eye>[lr])", get_normalized_stem(photo))
    if not match:
        return {}
    metadata = {"patient": match["patient"], "eye": {"l": "left", "r": "right"}[match["eye"]]}
    return metadata if match["diagnosis"] == "s" else metadata | {"glaucoma": int(match["diagnosis"] == "g")}


DATASET_FORMATS = {
    "refuge": DatasetFormat(
        files=r"^(?!.*illustration)(.*/)?[gnvt]\d{4}\.\w+$",
        is_mask=_has_lossless_suffix,
        encoding="refuge",
        metadata=_parse_refuge_name,
        grader_group="refuge",
    ),
    "drishti": DatasetFormat(
        files=r"drishtigs_\d+(_(od|cup)segsoftmap)?\.\w+$",
        is_mask=has_mask_suffix,
        agreement=191,  # three of the four experts
        grader_group="drishti",
    ),
    "origa": DatasetFormat(
        files=r"(^|/)(aglaia_gt_)?\d+\.\w+$",
        is_mask=_has_lossless_suffix,
        encoding="origa",
        grader_group="origa",
        read_table=read_origa_table,
        name_prefix="aglaia_gt_",
        derived_directories=_REPACK_DIRECTORIES,
        has_faulty_labels=True,
    ),
    "papila": DatasetFormat(
        files=r"(^|/)ret\d+o[ds](_(disc|cup)_exp\d)?\.\w+$",
        is_mask=_has_lossless_suffix,
        encoding="cupdisc",
        metadata=_parse_papila_name,
        grader_group="papila",
        allows_graders=True,
        read_table=read_papila_table,
    ),
    "g1020": DatasetFormat(
        files=r"(^|/)image_\d+\.\w+$",
        is_mask=_has_lossless_suffix,
        encoding="cupdisc",
        needs_cup=False,
        grader_group="g1020",
        is_cup_optional=True,
        has_patient_ids=False,
        ignored_columns=("glaucoma",),  # the diagnoses do not correlate with the cups
        derived_directories=_REPACK_DIRECTORIES,
        has_faulty_labels=True,
    ),
    "rimone": DatasetFormat(
        encoding="0,255",
        metadata=_parse_rimone_name,
        # Names in the DL release, which has no stereo pairs, start with r1_ to r3_.
        is_stereo=lambda photo: not re.match(r"r\d_", get_normalized_stem(photo)),
    ),
    "folders": DatasetFormat(is_published=False, needs_cup=False, allows_graders=True),
}
