"""`cupdisc label` as a child process, and a client for it."""

from __future__ import annotations

import io
import json
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import requests
from PIL import Image

STARTUP_TIMEOUT_SECONDS = 600  # the first start installs MONAI Label


class LabelClient:
    """An HTTP client for a local MONAI Label server, whose errors quote the end of the server's log."""

    def __init__(self, port: int, log_path: Path) -> None:
        self.url, self.log_path = f"http://127.0.0.1:{port}", log_path
        self.session = requests.Session()
        self.session.trust_env = False  # no proxy

    def request(self, method: str, path: str, **arguments: Any) -> requests.Response:
        response = self.session.request(method, self.url + path, timeout=STARTUP_TIMEOUT_SECONDS, **arguments)
        if not response.ok:
            raise RuntimeError(f"{method} {path}: {response.status_code} {response.text}\n{self.read_log()[-4000:]}")
        return response

    def read_log(self) -> str:
        return self.log_path.read_text(encoding="utf-8", errors="replace")

    def infer(self, model: str, photo: Path, output: str, **params: Any) -> requests.Response:
        files = {"file": (photo.name, photo.read_bytes())}
        return self.request("POST", f"/infer/{model}?output={output}", files=files, data={"params": json.dumps(params)})

    def infer_mask(self, model: str, photo: Path) -> np.ndarray:
        return np.array(Image.open(io.BytesIO(self.infer(model, photo, "image").content), formats=["PNG"]))


@contextmanager
def start_label_server(
    photos: Path, models: Sequence[str | Path], workspace: Path, *options: str
) -> Iterator[LabelClient]:
    """Run `cupdisc label` on a free port, yield a client once it listens, and kill it afterwards."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    client = LabelClient(port, workspace.with_suffix(".log"))
    command = [sys.executable, "-m", "cupdisc", "label", photos, "--workspace", workspace, "--port", str(port)]
    with client.log_path.open("wb") as log:
        server = subprocess.Popen([*command, "--model", *models, *options], stdout=log, stderr=log)
    try:
        deadline = time.monotonic() + STARTUP_TIMEOUT_SECONDS
        while "Uvicorn running on" not in client.read_log():
            if server.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"MONAI Label did not start:\n{client.read_log()[-4000:]}")
            time.sleep(0.2)
        yield client
    finally:
        server.kill()
        server.wait()
