"""The flow diagram: from the photos given to the eyes and patients analysed."""

from __future__ import annotations

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from cupdisc.reporting.tables import format_count
from cupdisc.study.summary import Summary

# In inches, which are also the data coordinates; y runs down.
_WIDTH, _MAIN_WIDTH, _SIDE_LEFT = 6.9, 2.7, 2.95
_LINE_HEIGHT, _PADDING, _GAP = 0.17, 0.08, 0.14
_ARROW = {"arrowstyle": "-|>", "color": "0.25", "linewidth": 0.8, "shrinkA": 0, "shrinkB": 0}


def plot_flow_diagram(summary: Summary) -> Figure:
    """Return the diagram, in which each main box's count is the previous one's minus the side box between them."""
    unmeasured, unused = summary.left_out_counts
    statuses = summary.status_counts
    status_labels = {"ok": "ok", "accepted": "accepted", "corrected": "corrected", "review": "doubtful, not reviewed"}
    units = [f"{format_count(summary.eye_count, 'eye')} of {format_count(summary.patient_count, 'patient')}"]
    if summary.eye_visit_count > summary.eye_count:
        units.append(f"{summary.eye_visit_count:,} eye visits")
    main_boxes = [
        [f"{format_count(summary.photo_count, 'photo')} given"],
        [f"{summary.photo_count - sum(unmeasured.values()):,} with a ratio"],
        [
            f"{summary.used_count:,} used",
            *(f"{statuses[key]:,} {label}" for key, label in status_labels.items() if key in statuses),
        ],
        units,
    ]
    figure = Figure()
    axes = figure.add_axes((0, 0, 1, 1))
    centre, top = _MAIN_WIDTH / 2, 0.0
    for lines, counts in zip(main_boxes, [unmeasured, unused, {}, None], strict=True):
        top = bottom = _draw_box(axes, lines, top, is_main=True)
        if counts is None:
            break
        top += _GAP
        if counts:
            side_lines = [
                f"{sum(counts.values()):,} left out",
                *(f"{count:,}  {reason}" for reason, count in counts.items()),
            ]
            middle = (top + (top := _draw_box(axes, side_lines, top, is_main=False))) / 2
            axes.annotate("", (_SIDE_LEFT, middle), (centre, middle), arrowprops=_ARROW)
        top += _GAP
        axes.annotate("", (centre, top), (centre, bottom), arrowprops=_ARROW)
    axes.set(xlim=(-0.02, _WIDTH + 0.02), ylim=(top + 0.02, -0.02))
    axes.set_axis_off()
    figure.set_size_inches(_WIDTH + 0.04, top + 0.04)
    return figure


def _draw_box(axes: Axes, lines: list[str], top: float, is_main: bool) -> float:
    """Draw `lines`, the first in bold, in a box that starts at `top`, and return its bottom."""
    left, width = (0, _MAIN_WIDTH) if is_main else (_SIDE_LEFT, _WIDTH - _SIDE_LEFT)
    height = len(lines) * _LINE_HEIGHT + 2 * _PADDING
    colour = "#eaf3f9" if is_main else "#f5f5f3"
    axes.add_patch(Rectangle((left, top), width, height, facecolor=colour, edgecolor="0.25", linewidth=0.8))
    x, alignment = (width / 2, "center") if is_main else (left + 0.12, "left")
    for index, line in enumerate(lines):
        y = top + _PADDING + (index + 0.55) * _LINE_HEIGHT
        axes.text(x, y, line, ha=alignment, va="center", weight="normal" if index else "bold")
    return top + height
