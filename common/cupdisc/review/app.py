"""The routes of the review server. They block, so FastAPI runs each in a thread."""

from __future__ import annotations

import json
from typing import Annotated, Any, Literal

import simplejpeg
from fastapi import Body, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from pydantic import BaseModel, FiniteFloat

from cupdisc import layout
from cupdisc.batch.review_store import ConflictError, PhotoState, ReviewStore
from cupdisc.errors import InputError
from cupdisc.results.directory import DirectoryBusyError
from cupdisc.results.label_map_codec import is_same_label_map
from cupdisc.review.assets import read_static_assets, render_server_page
from cupdisc.review.outlines import Run, decode_runs, encode_outlines
from cupdisc.review.photo_index import PhotoIndex, UnknownPhotoError
from cupdisc.review.point_prompt import PointSegmenter

_JPEG_QUALITY = 97


class Decision(BaseModel):
    """A decision about the photo in the state `version`. A `note` of None keeps the present note."""

    action: Literal["accept", "correct", "exclude", "set_eye", "undo"]
    version: str
    note: str | None = None
    disc: list[Run] = []
    cup: list[Run] = []
    rotation_deg: Literal[0, 90] | None = None
    reason: str = ""
    eye: Literal["left", "right"] | None = None


def create_app(store: ReviewStore) -> FastAPI:
    """Return the application for `store`. It has no access control of its own: wrap it in `AccessControl`."""
    app = FastAPI(openapi_url=None)
    index, point_segmenter = PhotoIndex(store), PointSegmenter(store.run_record)
    page, assets = render_server_page(), read_static_assets()

    def encode_summary(state: PhotoState) -> dict[str, Any]:
        return {"row": index.encode_row(state.row), "version": state.version, "canUndo": state.can_undo}

    def encode_state(state: PhotoState) -> dict[str, Any]:
        is_model_outline = state.label_map is state.model_label_map or is_same_label_map(
            state.label_map, state.model_label_map
        )
        return encode_summary(state) | {
            "isSideways": state.rotation_deg == 90,
            "outlines": encode_outlines(state.label_map),
            "modelOutlines": None if is_model_outline else encode_outlines(state.model_label_map),
        }

    @app.get("/")
    def get_page() -> Response:
        return HTMLResponse(page)

    @app.get("/static/{filename}")
    def get_asset(filename: str) -> Response:
        if filename not in assets:
            return Response(status_code=404)
        return Response(assets[filename].text, media_type=assets[filename].media_type)

    @app.get(f"/{layout.TABLE_FILENAME}")
    def get_table() -> Response:
        store.flush()
        return Response((store.directory / layout.TABLE_FILENAME).read_bytes(), media_type="text/csv")

    @app.get("/rows")
    def list_rows() -> Response:
        return _encode_json(index.list_rows())

    @app.get("/changes")
    def list_changes(sequence: int) -> Response:
        return _encode_json(index.list_changes(sequence) | {"reportError": store.report_error})

    @app.get("/photos/{photo_id}")
    def get_photo_state(photo_id: int) -> Response:
        with index.resolve_name(photo_id) as name:
            return _encode_json(encode_state(store.get_state(name)))

    @app.get("/photos/{photo_id}/image")
    def get_image(photo_id: int) -> Response:
        # Encoded anew, so that the browser shows the pixels that were measured, and receives none of the file's header.
        with index.resolve_name(photo_id) as name:
            pixels = store.read_photo(name).to_array()
        jpeg = simplejpeg.encode_jpeg(pixels, quality=_JPEG_QUALITY, colorsubsampling="444")
        return Response(jpeg, media_type="image/jpeg")

    @app.get("/photos/{photo_id}/overlay")
    def get_overlay(photo_id: int) -> Response:
        return Response(index.read_overlay(photo_id), media_type="image/jpeg")

    @app.post("/photos/{photo_id}/segmentation")
    def segment_at_point(
        photo_id: int, x: Annotated[FiniteFloat, Body()], y: Annotated[FiniteFloat, Body()]
    ) -> Response:
        with index.resolve_name(photo_id) as name:
            photo = store.read_photo(name)
        if not (0 <= x <= photo.size[0] and 0 <= y <= photo.size[1]):
            raise InputError(f"the point ({x:.0f}, {y:.0f}) is outside the photo")
        prediction = point_segmenter.segment_at_point(photo, x, y)
        is_sideways = bool(prediction and prediction.segmentation and prediction.segmentation.is_sideways)
        outlines = encode_outlines(prediction.label_map if prediction else None)
        return _encode_json(outlines | {"isSideways": is_sideways})

    @app.post("/photos/{photo_id}/decisions")
    def save_decision(photo_id: int, decision: Decision) -> Response:
        try:
            with index.resolve_name(photo_id) as name:
                state = _apply_decision(store, name, decision)
        except ConflictError as error:
            return _encode_json({"message": error.reason, "state": encode_state(error.state)}, 409)
        index.record_change(state)
        # After the other decisions the page loads another photo, so it need not wait for curves to be fitted.
        return _encode_json(encode_state(state) if decision.action in ("set_eye", "undo") else encode_summary(state))

    for error_type in (InputError, OSError, RequestValidationError):
        app.add_exception_handler(error_type, _encode_error)
    return app


def _apply_decision(store: ReviewStore, name: str, decision: Decision) -> PhotoState:
    match decision.action:
        case "accept":
            return store.accept(name, decision.version, decision.note)
        case "correct":
            mask = decode_runs(decision.disc, decision.cup, store.read_photo(name).size)
            return store.correct(name, decision.version, mask, decision.note, rotation_deg=decision.rotation_deg)
        case "exclude":
            return store.exclude(name, decision.version, decision.reason, decision.note)
        case "set_eye":
            return store.set_eye(name, decision.version, decision.eye, decision.note)
        case "undo":
            return store.undo(name, decision.version)


def _encode_json(content: Any, status_code: int = 200) -> Response:
    """Escape all but ASCII, since a file name that is not valid UTF-8 holds surrogates, which JSONResponse rejects."""
    return Response(json.dumps(content, separators=(",", ":")), status_code, media_type="application/json")


def _encode_error(_request: Request, error: Exception) -> Response:
    match error:
        case RequestValidationError():
            message = "; ".join(f"{'.'.join(map(str, item['loc']))}: {item['msg']}" for item in error.errors()[:3])
            return _encode_json({"message": message}, 422)
        case OSError():
            return _encode_json({"message": error.strerror or str(error)}, 500)
        case DirectoryBusyError():
            return _encode_json({"message": "“cupdisc segment” is writing to the results; try again when it ends"}, 503)
        case _:
            return _encode_json({"message": str(error)}, 404 if isinstance(error, UnknownPhotoError) else 400)
