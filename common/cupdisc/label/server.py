"""MONAI Label's web app, with guarded routes. It can be imported in Label's environment only.

Label has no login and allows every origin, so any page open in the annotator's browser could read or delete photos.
"""

from __future__ import annotations

from typing import Any
from urllib.parse import urlsplit

from fastapi import Depends, FastAPI, Request
from monailabel.app import lifespan
from monailabel.endpoints import batch_infer, datastore, infer, info, logs, model, session, train
from starlette.datastructures import Headers
from starlette.responses import JSONResponse, PlainTextResponse

from cupdisc.errors import InputError
from cupdisc.label import routes


def _create_label_app() -> FastAPI:
    """Return an app with those of Label's routes that serve photos. The others would be unguarded."""
    label_app = FastAPI(title="MONAI Label", docs_url="/", redoc_url="/docs", lifespan=lifespan)
    label_app.include_router(routes.router)  # first, so that its routes take precedence
    for endpoints in (info, model, datastore, logs):
        label_app.include_router(endpoints.router)
    for endpoints, guard in (
        (infer, routes.guard_infer),
        (batch_infer, routes.guard_batch_infer),
        (train, routes.guard_train),
        (session, routes.guard_session),
    ):
        label_app.include_router(endpoints.router, dependencies=[Depends(guard, scope="function")])
    label_app.add_exception_handler(InputError, _report_input_error)
    return label_app


async def _report_input_error(_request: Request, error: Exception) -> JSONResponse:
    return JSONResponse({"detail": str(error)}, 400)


_label_app = _create_label_app()


async def app(scope: dict[str, Any], receive: Any, send: Any) -> None:
    """The ASGI application: forward a request to Label if its Host is local and its Origin, if any, is that host."""
    headers = Headers(raw=scope.get("headers", []))
    own_origin = f"http://{headers.get('host', '127.0.0.1')}"
    is_allowed = (
        urlsplit(own_origin).hostname in ("127.0.0.1", "localhost") and headers.get("origin", own_origin) == own_origin
    )
    forbidden_response = PlainTextResponse("This server answers programs on this computer only.", 403)
    await (_label_app if is_allowed else forbidden_response)(scope, receive, send)
