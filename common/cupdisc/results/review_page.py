"""Build the photo list that review.html and `cupdisc review` share, and write review.html."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

from cupdisc.files import write_atomically

PAGE_COLUMNS = (
    "file",
    "status",
    "reason",
    "vcdr",
    "vcdr_low",
    "vcdr_high",
    "eye",
    "overlay",
    "mask",
    "model_vcdr",
    "review_note",
    "reviewed_at",
)
"""The columns that the list shows, in the order in which `parseRow` in review.js destructures them."""

_STATIC_HEAD = """<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src 'self' file:; style-src 'unsafe-inline'; script-src 'unsafe-inline'">"""


def read_page_asset(filename: str) -> str:
    """Return the text of one of the review page's HTML, CSS or JavaScript files."""
    return files(__package__).joinpath(filename).read_text(encoding="utf-8")


def render_list_page(head: str, body: str) -> str:
    """Return the HTML of the photo list.

    Args:
        head: HTML to append to the <head> element.
        body: HTML to insert after the list. It must include the script that fills the list.
    """
    template = read_page_asset("review.html").replace("/*STYLE*/", read_page_asset("review.css"))
    return template.replace("<!--HEAD-->", head).replace("<!--BODY-->", body)


def write_review_page(path: Path, rows: Iterable[Mapping[str, Any]]) -> None:
    """Write review.html, a single file that embeds `rows`, atomically and in constant memory.

    Args:
        path: The destination, in the directory that the rows' paths are relative to.
        rows: The rows of measurements.csv, in order of `file`.
    """
    viewer = read_page_asset("review_viewer.html").replace("/*LIST_MODULE*/", read_page_asset("review.js"))
    head, tail = render_list_page(_STATIC_HEAD, viewer).split("/*ROWS*/")
    with write_atomically(path) as temporary_path, temporary_path.open("w", encoding="utf-8") as file:
        file.write(head)
        for row_index, row in enumerate(rows):
            values = json.dumps([row.get(column) for column in PAGE_COLUMNS], separators=(",", ":"))
            file.write(",\n" * bool(row_index) + values.replace("<", r"\u003c"))  # so that no name closes <script>
        file.write(tail)
