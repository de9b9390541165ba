"""Serve a directory of photos with MONAI Label, to correct masks and train on the corrections.

The first start installs MONAI Label into an environment of its own. The server listens on 127.0.0.1 only, and trains
copies of the bundles, which stay in the workspace. Submitted masks go to PHOTOS/labels/final.
"""

from __future__ import annotations

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("photos", type=Path, metavar="PHOTOS", help="a directory of photos")
    parser.add_argument(
        "--model",
        nargs="+",
        action="extend",
        metavar="BUNDLE",
        help="segmenters' names or directories (default: all that are shipped)",
    )
    parser.add_argument("--port", type=int, default=8000, help="the port to listen on (default: %(default)s)")
    parser.add_argument(
        "--workspace",
        type=Path,
        default="cupdisc-label",
        metavar="DIR",
        help="where the copies of the bundles and the logs are kept (default: %(default)s)",
    )
    parser.add_argument(
        "--environment", type=Path, metavar="DIR", help="where MONAI Label is installed (default: WORKSPACE/.venv)"
    )


def run_command(arguments: argparse.Namespace) -> None:
    from cupdisc.label.launch import run_label_server

    run_label_server(arguments.photos, arguments.model, arguments.port, arguments.workspace, arguments.environment)
