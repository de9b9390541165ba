"""Starting MONAI Label's server, with its `monaibundle` app, on a directory of photos."""

from __future__ import annotations

import json
import logging
import os
import shutil
import socket
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from cupdisc.errors import InputError
from cupdisc.extras import require_monai_extra
from cupdisc.label.datastore import APP_NAME, FILE_PATTERNS, find_skipped_photos
from cupdisc.label.environment import ensure_environment
from cupdisc.label.samples import SAMPLES_DIRECTORY
from cupdisc.label.workspace import copy_bundles

logger = logging.getLogger(__name__)

HOST = "127.0.0.1"


def run_label_server(
    photos: Path, models: Sequence[str] | None, port: int, workspace: Path, environment: Path | None
) -> None:
    """Set up whatever is missing, and serve until the process is stopped.

    Args:
        photos: the directory of photos. Submitted masks go to its labels/final/.
        models: segmenters' names or directories; by default all shipped segmenters.
        port: the TCP port on 127.0.0.1.
        workspace: the directory for the served copies of the bundles, and the logs.
        environment: the virtual environment of MONAI Label; by default .venv in `workspace`.
    """
    require_monai_extra("cupdisc label")
    photos, workspace = photos.resolve(), workspace.resolve()
    environment = (environment or workspace / ".venv").resolve()
    for photo, reason in find_skipped_photos(photos, workspace).items():
        logger.info("MONAI Label will skip %s: %s", photo.relative_to(photos), reason)
    _check_port(port)
    app_directory = workspace / APP_NAME
    names = copy_bundles(models, app_directory / "model")
    shutil.rmtree(app_directory / SAMPLES_DIRECTORY, ignore_errors=True)
    python = ensure_environment(environment)
    shutil.copytree(environment / "monailabel" / "sample-apps" / APP_NAME, app_directory, dirs_exist_ok=True)

    command = [
        str(python),
        "-m",
        "monailabel.main",
        "start_server",
        "--app",
        str(app_directory),
        "--studies",
        str(photos),
    ]
    command += ["--host", HOST, "--port", str(port), "--uvicorn_app", "cupdisc.label.server:app"]
    for setting in (("models", ",".join(names)), ("zoo_source", "local"), ("sam2", "false")):
        command += ["--conf", *setting]
    # With several GPUs Label would start a distributed run, which a few corrections do not need.
    environment_variables = {"CUDA_VISIBLE_DEVICES": "0", **os.environ} | {
        "MONAI_LABEL_DATASTORE_FILE_EXT": json.dumps(FILE_PATTERNS),
        "MONAI_LABEL_SESSION_PATH": str(app_directory / "sessions"),
    }
    logger.info("Starting MONAI Label at http://%s:%d with %s. Ctrl+C stops it.", HOST, port, ", ".join(names))
    os.chdir(app_directory)  # Label reads settings from any .env in the working directory
    if sys.platform == "win32":
        sys.exit(subprocess.call(command, env=environment_variables))
    os.execve(python, command, environment_variables)  # so that whatever stops this process stops the server


def _check_port(port: int) -> None:
    if not 0 < port < 65536:
        raise InputError(f"the port must be a number from 1 to 65535, not {port}")
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        raise InputError(
            f"port {port} cannot be used ({os.strerror(error.errno or 0)}); give another --port"
        ) from error
