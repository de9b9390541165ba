"""The page of the review server: the photo list of review.html, with the editor in place of the enlarged view."""

from __future__ import annotations

from importlib.resources import files
from pathlib import PurePath
from typing import NamedTuple

from cupdisc.results.review_page import read_page_asset, render_list_page

# Not from `mimetypes`, which on Windows reads a registry that often maps .js to text/plain.
_MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css"}
_STATIC_DIRECTORY = files(__package__) / "static"
_HEAD = """<link rel="icon" href="data:,">
<link rel="stylesheet" href="static/editor.css">
<script type="module" src="static/main.js"></script>"""


class Asset(NamedTuple):
    """The contents of a script or a style sheet."""

    text: str
    media_type: str


def render_server_page() -> str:
    """Return the page's HTML, which holds no rows."""
    return render_list_page(_HEAD, (_STATIC_DIRECTORY / "editor.html").read_text(encoding="utf-8"))


def read_static_assets() -> dict[str, Asset]:
    """Return the page's scripts and style sheets by file name."""
    assets = {"review.js": Asset(read_page_asset("review.js"), _MEDIA_TYPES[".js"])}
    for path in _STATIC_DIRECTORY.iterdir():
        if media_type := _MEDIA_TYPES.get(PurePath(path.name).suffix):
            assets[path.name] = Asset(path.read_text(encoding="utf-8"), media_type)
    return assets
