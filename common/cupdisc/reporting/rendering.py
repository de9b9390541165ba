"""Render figures as SVG and templates as HTML, in the style that all reports share."""

from __future__ import annotations

import base64
import io
from functools import cache
from typing import Any

import jinja2
from matplotlib.figure import Figure

FIGURE_STYLE: Any = {
    "font.size": 8.5,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.7,
    "text.parse_math": False,  # names may hold a $
    "svg.hashsalt": "cupdisc",
}
"""For `matplotlib.rc_context`, which must enclose both drawing and `render_svg`."""


def render_svg(figure: Figure) -> bytes:
    """Return `figure` as SVG. The same figure always gives the same bytes."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", dpi=200, metadata={"Date": None})
    return buffer.getvalue()


@cache
def get_template_environment(package: str) -> jinja2.Environment:
    """Return an autoescaping environment for the templates of `package`.

    It has a `base64` filter for bytes, and a template can include the shared "report.css".
    """
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(name, "") for name in (package, "cupdisc.reporting")]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    return environment
