"""Admit only the page that this run has opened."""

from __future__ import annotations

import re
import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BODY_BYTES = 5_000_000

# Any port, since an SSH tunnel may change it. Another name that resolves to loopback is a DNS rebinding attack.
_LOOPBACK_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")
_RESPONSE_HEADERS = {
    "Cache-Control": "no-store",  # keeps patients' photos out of the browser's disk cache
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; connect-src 'self'; img-src 'self' data:; "
    "style-src 'self' 'unsafe-inline'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class AccessControl:
    """An ASGI application that serves `app` under /`token`/, to the page's own origin on a loopback address.

    The token is part of the path and not a cookie, because a browser sends a cookie to every port of its host.

    Attributes:
        token: The secret of this run.
        launch_token: A single-use secret that redirects to `token`. The browser's command line, which other users of
            the computer can list, holds only this one.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self.token = secrets.token_hex(16)
        self.launch_token = secrets.token_hex(16)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_RESPONSE_HEADERS)
            await send(message)

        handler = self._intercept_request(scope) or self._app
        await handler({**scope, "root_path": f"/{self.token}"}, receive, send_with_headers)

    def _intercept_request(self, scope: Scope) -> Response | None:
        """Return the response to a request that must not reach the application."""
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        if not _LOOPBACK_HOST.fullmatch(host):
            return PlainTextResponse("The Host header must be 127.0.0.1 or localhost.", 403)
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            return PlainTextResponse("The Origin header is not that of the review page.", 403)
        given_token = scope["path"].removeprefix("/").partition("/")[0].encode(errors="replace")
        if secrets.compare_digest(given_token, self.launch_token.encode()):
            self.launch_token = secrets.token_hex(16)
            return RedirectResponse(f"/{self.token}/", 303)
        if not secrets.compare_digest(given_token, self.token.encode()):
            return PlainTextResponse("Open the full address that `cupdisc review` printed in its terminal.", 403)
        if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return PlainTextResponse(f"A request needs a Content-Length of at most {MAX_BODY_BYTES} bytes.", 413)
        return None
