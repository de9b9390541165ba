"""Reading the labelled photos of a results directory, a directory of photos and masks, or a dataset."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from tqdm import tqdm

from cupdisc.batch.review_store import ReviewStore
from cupdisc.data.dataset import DATALIST_FILENAME, Item, read_datalist
from cupdisc.data.error_collector import ErrorCollector
from cupdisc.data.label_table import NO_PATIENT_COLUMN
from cupdisc.data.patients import infer_patient_ids
from cupdisc.data.photo_hash import get_item_hash
from cupdisc.data.preparation import prepare_dataset
from cupdisc.data.request import PreparationRequest
from cupdisc.errors import FileError, InputError
from cupdisc.evaluation.cases import select_items
from cupdisc.experiments.finetuning.request import FinetuningRequest
from cupdisc.experiments.folds import DEVELOPMENT_SPLITS
from cupdisc.files import compute_sha256
from cupdisc.layout import RUN_FILENAME, STATE_DIRECTORY, TABLE_FILENAME
from cupdisc.photos.dicom_header import read_dicom_identity
from cupdisc.photos.masks import CUP, write_mask
from cupdisc.reporting.tables import format_count
from cupdisc.results.run_record import RunRecord
from cupdisc.study.identification import identify_patients

logger = logging.getLogger(__name__)

_SET_NAME = "finetuning"
_APPROVED_STATUSES = ("accepted", "corrected")


@dataclass
class Source:
    """The labelled photos to learn from.

    Attributes:
        items: dataset items, each with `file`, `patient`, `sha256` and `photo_hash`. `is_accepted` marks a model's
            outline that the user accepted.
        photo_directory: where the user's photos are, if they are in one directory.
        run_record: the run.json of a results directory; otherwise empty.
    """

    items: list[Item]
    photo_directory: Path | None = None
    run_record: RunRecord = field(default_factory=dict)

    @property
    def is_segmented(self) -> bool:
        """Whether the source is a results directory of `cupdisc segment`."""
        return bool(self.run_record.get("models", {}).get("segmenter"))

    @property
    def has_patients(self) -> bool:
        """Whether any two photos are known to be of one patient."""
        return len({item["patient"] for item in self.items}) < len(self.items)


def read_source(request: FinetuningRequest, work_directory: Path) -> Source:
    """Return the photos of `request.source`, with their patients. A test split is left out.

    Args:
        request: names the source, and how to read it.
        work_directory: a new directory for converted masks and copies.

    Raises:
        InputError: a file is invalid, there is nothing to learn from, or an option is for another kind of source.
    """
    directory = request.source
    if not directory.is_dir():
        raise FileError(directory, "is not a directory")
    mask_options = {"--masks": request.masks, "--encoding": request.encoding, "--drawn-on": request.drawn_on}
    if (directory / RUN_FILENAME).is_file() and any(
        (directory / n).exists() for n in (STATE_DIRECTORY, TABLE_FILENAME)
    ):
        _reject_options(directory, "a results directory", mask_options)
        source = _read_results(request, work_directory)
    elif (directory / DATALIST_FILENAME).is_file():
        _reject_options(directory, "a dataset", mask_options | {"--photos": request.photos})
        source = Source(_read_dataset(directory, directory))
    else:
        _reject_options(directory, "not a results directory", {"--photos": request.photos})
        source = _read_photos_and_masks(request, work_directory)
    for item in source.items:
        item["sha256"] = item.get("sha256") or compute_sha256(item["image"])
        item["photo_hash"] = get_item_hash(item)
    if request.gives_patients:
        _assign_patients(source, request)
    else:
        _infer_patients([item for item in source.items if "patient" not in item])
    return source


def _reject_options(directory: Path, kind: str, options: Mapping[str, object]) -> None:
    if names := [name for name, value in options.items() if value]:
        raise FileError(directory, f"is {kind}, so {names[0]} does not apply")


def _read_results(request: FinetuningRequest, work_directory: Path) -> Source:
    """The outlines are copied, so that a review can go on during the training."""
    items: list[Item] = []
    errors = ErrorCollector()
    with ReviewStore(request.source, request.photos) as store:
        store.import_edited_masks()
        rows = [row for row in store.list_rows(["file", "photo", "status"]) if row["status"] in _APPROVED_STATUSES]
        if not any(row["status"] == "corrected" for row in rows):
            raise FileError(
                request.source,
                "has no corrected photo, so there is nothing new to learn; correct some with `cupdisc review`",
            )
        for index, row in enumerate(tqdm(rows, "Reading outlines", unit="photo", leave=False, disable=None)):
            with errors.collect_errors():
                photo_path, label_map = store.get_photo_path(row["file"]), store.get_state(row["file"]).label_map
                if label_map is None:
                    raise FileError(row["file"], "its outline is missing; run `cupdisc segment` again")
                label_path = work_directory / f"{index}.png"
                write_mask(label_path, label_map.to_mask())
                item = {"file": row["photo"] or row["file"], "image": str(photo_path), "label": str(label_path)}
                # As cameras, the two statuses are balanced in training, and each has its share of held-out patients.
                item |= {"camera": row["status"], "is_accepted": row["status"] == "accepted"}
                items.append(item | {"has_cup": bool((label_map.labels == CUP).any())})
        errors.raise_if_any()
        accepted_count = sum(item["is_accepted"] for item in items)
        logger.info("%s: %d corrected and %d accepted", request.source, len(items) - accepted_count, accepted_count)
        return Source(items, store.photo_directory, store.run_record)


def _read_photos_and_masks(request: FinetuningRequest, work_directory: Path) -> Source:
    preparation = PreparationRequest(
        format="folders",
        source=request.source,
        output_directory=work_directory,
        masks=request.masks,
        name=_SET_NAME,
        encoding=request.encoding,
        drawn_on=request.drawn_on,
        validation=0,
        patient_column=NO_PATIENT_COLUMN if request.gives_patients else None,
        skip_disc_check=request.skip_disc_check,
    )
    for message in prepare_dataset(preparation):
        if "patient of its own" not in message:  # the plan says so, with this command's options
            logger.info("%s", message)
    items = _read_dataset(work_directory, request.source)
    for item in items:  # a pattern may need directories that all photos share
        item["file"] = Path(item["image"]).relative_to(work_directory / "images" / _SET_NAME).as_posix()
    return Source(items)


def _read_dataset(dataset: Path, source: Path) -> list[Item]:
    splits = read_datalist(dataset)
    if not any(splits[split] for split in DEVELOPMENT_SPLITS):
        raise FileError(source, "has no training or validation photos, and test photos are never trained on")
    if splits["test"]:
        logger.info("Not used: %s of the test split", format_count(len(splits["test"]), "photo"))
    return select_items(dataset, DEVELOPMENT_SPLITS)


def _assign_patients(source: Source, request: FinetuningRequest) -> None:
    files = [item["file"] for item in source.items]
    patients = identify_patients(files, request.pattern, request.tables, source.photo_directory or request.source)
    for item in source.items if request.dicom else ():
        if (identity := read_dicom_identity(item["image"])) and identity.patient_id:
            patients.setdefault(item["file"], identity.patient_id)
    if unknown := [file for file in files if file not in patients]:
        raise InputError(
            f"found no patient for {len(unknown)} of {format_count(len(files), 'photo')}, such as {unknown[0]}; "
            "it could be of a held-out patient, so --pattern, --table or --dicom must give a patient for each"
        )
    for item in source.items:
        item["patient"] = patients[item["file"]]
        item.pop("cohort", None)


def _infer_patients(items: list[Item]) -> None:
    """Give each item the patient that its name implies, as in `P12_OD.jpg`, or else one of its own."""
    patient_ids = infer_patient_ids([PurePosixPath(item["file"]).with_suffix("").as_posix() for item in items])
    for item, patient_id in zip(items, patient_ids, strict=True):
        item["patient"] = patient_id or item["file"]
    if example := next((item for item, patient_id in zip(items, patient_ids, strict=True) if patient_id), None):
        patient_count = len({item["patient"] for item in items})
        logger.info("patients by file name: %d, such as %s for %s", patient_count, example["patient"], example["file"])
