"""Accept, correct or exclude the outlines of a results directory, in the browser.

Starts a server that only this computer can reach, and opens its page. Each decision is saved at once, and reaches
measurements.csv, the overlay and review.html. Press Ctrl+C to stop.
"""

from __future__ import annotations

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("results", type=Path, metavar="RESULTS", help="the directory that `cupdisc segment` wrote")
    parser.add_argument("--photos", type=Path, metavar="DIR", help="where the photos are now, if they have moved")
    parser.add_argument("--port", type=int, default=0, help="the port to listen on (default: a free one)")
    parser.add_argument("--no-browser", action="store_true", help="only print the page's address")


def run_command(arguments: argparse.Namespace) -> None:
    from cupdisc.review.server import run_review_server

    run_review_server(arguments.results, arguments.photos, arguments.port, open_browser=not arguments.no_browser)
