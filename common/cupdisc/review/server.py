"""Run the review server on a loopback port."""

from __future__ import annotations

import logging
import signal
import socket
import sys
import threading
import webbrowser
from contextlib import suppress
from pathlib import Path

import uvicorn

from cupdisc import layout
from cupdisc.batch.review_store import ReviewStore
from cupdisc.errors import FileError, InputError
from cupdisc.review.access import AccessControl
from cupdisc.review.app import create_app

logger = logging.getLogger(__name__)

_HOST = "127.0.0.1"
# While the store's thread rewrites a large table, a request waits this long for the GIL after each system call.
_SWITCH_INTERVAL_S = 0.0005


class ReviewServer(uvicorn.Server):
    """The server for `store`. It listens from construction on, and answers once `serve_requests` is called.

    Args:
        store: The open results directory.
        port: The TCP port; 0 selects a free one.

    Attributes:
        url: The page's address, with this run's token.
        launch_url: An address that redirects to `url` once.
    """

    def __init__(self, store: ReviewStore, port: int = 0) -> None:
        app = AccessControl(create_app(store))
        try:
            self._socket = socket.create_server((_HOST, port))
        except (OSError, OverflowError) as error:
            raise InputError(f"cannot listen on --port {port}: {error}") from error
        origin = f"http://{_HOST}:{self._socket.getsockname()[1]}"
        self.url, self.launch_url = f"{origin}/{app.token}/", f"{origin}/{app.launch_token}/"
        options = {"lifespan": "off", "ws": "none", "log_config": None, "access_log": False, "proxy_headers": False}
        super().__init__(uvicorn.Config(app, timeout_graceful_shutdown=5, **options))  # type: ignore[arg-type]

    def serve_requests(self) -> None:
        """Block until a signal arrives or `should_exit` is set."""
        with self._socket:
            self.run([self._socket])


def run_review_server(
    results_directory: Path, photo_directory: Path | None = None, port: int = 0, open_browser: bool = True
) -> None:
    """Serve the review page until the process is interrupted.

    Args:
        results_directory: What `cupdisc segment` wrote.
        photo_directory: Where the photos are, if not where run.json says.
        port: The TCP port; 0 selects a free one.
        open_browser: Open the page in the default browser.

    Raises:
        InputError: The results or the photos are not there, or `port` is in use.
    """
    with ReviewStore(results_directory, photo_directory) as store:
        _check_photo_directory(store, is_given=photo_directory is not None)
        server = ReviewServer(store, port)
        logger.info("Reviewing %s at %s", results_directory, server.url)
        logger.info("Each decision is saved at once. Press Ctrl+C here when you have finished.")
        if open_browser:  # in a thread, since the call blocks for some browsers until they exit
            threading.Thread(target=webbrowser.open, args=[server.launch_url], daemon=True).start()
        sys.setswitchinterval(_SWITCH_INTERVAL_S)
        # uvicorn raises the signal again after its shutdown, which by default would skip closing the store.
        previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            with suppress(KeyboardInterrupt):
                server.serve_requests()
        finally:
            signal.signal(signal.SIGTERM, previous_handler)
    logger.info("Stopped. Your decisions are in %s", results_directory / layout.TABLE_FILENAME)


def _check_photo_directory(store: ReviewStore, is_given: bool) -> None:
    if store.photo_directory is None:
        raise FileError(store.directory, "was measured from masks alone; give their photos with --photos DIR")
    if not store.photo_directory.is_dir():
        advice = "--photos must be a directory" if is_given else "if the photos have moved, give --photos DIR"
        raise FileError(store.photo_directory, f"the directory of the photos does not exist; {advice}")
