"""The routes that replace or guard those of MONAI Label. It can be imported in Label's environment only.

They are coroutines like Label's own, so that they run one at a time: its datastore is not thread-safe.
"""

from __future__ import annotations

import json
import shutil
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Form, HTTPException, Request, UploadFile
from monailabel.endpoints import activelearning
from monailabel.interfaces.utils.app import app_instance
from starlette import datastructures

from cupdisc.errors import FileError, InputError
from cupdisc.label.request_values import check_request_values, check_tag
from cupdisc.label.samples import SAMPLES_DIRECTORY, isolate_sample
from cupdisc.label.uploads import check_uploaded_photo, prepare_label
from cupdisc.photos.formats import is_volume_path
from cupdisc.photos.reading import read_checked_photo
from cupdisc.workflow import unwrap_input_errors

router = APIRouter()
JsonField = Annotated[str, Form()]


@router.post("/activelearning/{strategy}", tags=["ActiveLearning"])
async def get_next_sample(strategy: str, params: dict[str, Any] | None = None) -> dict[str, Any]:
    """Return the next photo without a label."""
    sample = activelearning.sample(strategy, params)
    return sample and sample | _isolate_sample(sample["id"])


@router.get("/datastore/image/info", tags=["Datastore"])
async def get_image_info(image: str) -> dict[str, Any]:
    """Return what the datastore knows of a photo."""
    return app_instance().datastore().get_image_info(image) | _isolate_sample(image)


@router.put("/datastore/", include_in_schema=False)
@router.put("/datastore/image", tags=["Datastore"])
async def add_image(file: UploadFile, image: str = "", params: JsonField = "{}") -> dict[str, str]:
    """Store a new photo. Label's own route would overwrite the photo of the same id, and detach its labels."""
    datastore, metadata = app_instance().datastore(), _parse_params(params)
    with _save_upload(file) as path:
        image_id = image or Path(Path(file.filename or "").name.removesuffix(".gz")).stem
        existing_uri = datastore.get_image_uri(image_id)
        check_uploaded_photo(path, image_id, Path(existing_uri) if existing_uri else None)
        if not existing_uri:
            datastore.add_image(image_id, str(path), metadata)
    return {"image": image_id}


@router.put("/datastore/label", tags=["Datastore"])
async def save_label(image: str, label: UploadFile, tag: str = "", params: JsonField = "{}") -> dict[str, str]:
    """Store a label that fits its photo, in place of the previous one."""
    datastore, metadata, tag = app_instance().datastore(), _parse_params(params), tag or "final"
    check_tag(tag)
    photo_path, previous_uri = _get_photo_path(image), datastore.get_label_uri(image, tag)
    with _save_upload(label) as path:
        datastore.save_label(image, str(prepare_label(path, photo_path, metadata.get("label_info"))), tag, metadata)
    # A previous label with another suffix would stay, and be measured as a second eye.
    if previous_uri and previous_uri != datastore.get_label_uri(image, tag):
        Path(previous_uri).unlink(missing_ok=True)
    return {"image": image, "label": image}


async def guard_infer(request: Request) -> None:
    """Check the parameters of an /infer request, and that it has a photo."""
    form = await request.form()
    _check_task_values("infer", request, _parse_params(form.get("params")))
    session_id = request.query_params.get("session_id")
    if form.get("file"):
        _check_volume_upload(form["file"])
    elif not (session_id and app_instance().sessions().get_session(session_id)):
        _get_photo_path(request.query_params.get("image", ""))  # Label would open any path


async def guard_batch_infer(request: Request) -> None:
    """Check the parameters of a /batch/infer request."""
    if request.method == "POST":
        _check_task_values("batch", request, _parse_params(await request.body()))


async def guard_train(request: Request) -> AsyncIterator[None]:
    """Check the parameters of a /train request, and report the cause if a synchronous run has bad input."""
    is_start = request.method == "POST"
    if is_start:
        _check_task_values("train", request, _parse_params(await request.body()))
    with unwrap_input_errors() if is_start else nullcontext():
        yield


async def guard_session(request: Request) -> None:
    """Check the upload that starts a session."""
    if request.method == "PUT":
        files = (await request.form()).getlist("files")
        if len(files) != 1 or request.query_params.get("uncompress", "false").lower() != "false":
            raise InputError("a session takes one photo, and no archive")
        _check_volume_upload(files[0])


def _check_task_values(task: str, request: Request, values: dict[str, Any]) -> None:
    models = app_instance().info()["trainers" if task == "train" else "models"]
    if (name := request.path_params.get("model")) not in models:
        raise HTTPException(404, f"the path must end in one of the models {', '.join(models)}")
    check_request_values(task, values, models[name]["config"])


def _check_volume_upload(upload: datastructures.UploadFile | str) -> None:
    """Raise InputError for an unusable volume. Slicer would show the empty mask without its reason."""
    if not isinstance(upload, str) and is_volume_path(upload.filename or ""):
        with _save_upload(upload) as path:
            read_checked_photo(path)


def _parse_params(text: Any) -> dict[str, Any]:
    try:
        values = json.loads(text or "null")
    except (TypeError, ValueError) as error:
        raise InputError(f"the request's parameters are not JSON ({error})") from error
    if not isinstance(values, dict | None):
        raise InputError("the request's parameters must be a JSON object")
    return values or {}


def _get_photo_path(image_id: str) -> Path:
    if not (uri := app_instance().datastore().get_image_uri(image_id)):
        raise HTTPException(404, f"no photo has the id {image_id!r}; an id is a file name without its ending")
    return Path(uri)


def _isolate_sample(image_id: str) -> dict[str, str]:
    return isolate_sample(_get_photo_path(image_id), Path(app_instance().app_dir, SAMPLES_DIRECTORY))


@contextmanager
def _save_upload(upload: datastructures.UploadFile) -> Iterator[Path]:
    """Yield a temporary copy of `upload` with its suffix. An error about the copy names the upload instead."""
    name = Path(upload.filename or "upload.nii.gz").name
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "upload.nii.gz" if name.lower().endswith(".nii.gz") else f"upload{Path(name).suffix}")
        with path.open("wb") as file:
            shutil.copyfileobj(upload.file, file)
        upload.file.seek(0)
        try:
            yield path
        except FileError as error:
            raise FileError(name if Path(error.path) == path else error.path, error.reason) from error
