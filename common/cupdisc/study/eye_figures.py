"""The pictures and plots of an eye's page."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import contourpy
import matplotlib
import numpy as np
import pandas as pd
import simplejpeg
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cupdisc.geometry import Box
from cupdisc.measurement.label_map import CroppedLabelMap, compute_centroid
from cupdisc.measurement.measures import compute_disc_diameter
from cupdisc.measurement.rim import compute_rim_profile
from cupdisc.photos.masks import CUP, RIM
from cupdisc.photos.photo import Photo
from cupdisc.reporting.plots import COLOURS
from cupdisc.reporting.rendering import FIGURE_STYLE, render_svg

CROP_SCALE = 1.7  # disc diameters
_CROP_SIZE_PX = 480
_MAX_LEGEND_ENTRIES = 10


class DiscPicture(NamedTuple):
    """A square crop of `CROP_SCALE` disc diameters, centred on the disc.

    Attributes:
        jpeg: the crop; None without the photo.
        outlines: SVG path data for "disc" and "cup", in a 100×100 view box.
        rim_profile: the angles of `compute_rim_profile`, and the rim's widths as fractions of the disc's diameter;
            None if the directions are unknown.
    """

    jpeg: bytes | None
    outlines: dict[str, str]
    rim_profile: tuple[np.ndarray, np.ndarray] | None


def build_disc_picture(photo: Photo | None, label_map: CroppedLabelMap, eye: str | None) -> DiscPicture:
    """Return the picture of one photo; `eye` is None if it is unknown or the photo is not upright."""
    diameter, (x, y) = compute_disc_diameter(label_map), compute_centroid(label_map.labels)
    half_side = CROP_SCALE * diameter / 2
    left, top = label_map.box.left + x - half_side, label_map.box.top + y - half_side
    crop = photo and photo.view(Box(left, top, left + 2 * half_side, top + 2 * half_side), _CROP_SIZE_PX)
    outlines = {}
    for name, label in (("disc", RIM), ("cup", CUP)):
        lines = contourpy.contour_generator(z=np.pad(label_map.labels >= label, 1)).lines(0.5)
        # The padding shifts indices by 1, and a pixel's centre lies at its index plus 0.5.
        polygons = (50 + 50 * (np.asarray(line) - 0.5 - (x, y)) / half_side for line in lines)
        outlines[name] = "".join(f"M{' '.join(f'{value:.2f}' for value in polygon.flat)}Z" for polygon in polygons)
    rim_profile = None
    if eye:
        angles, widths = compute_rim_profile(label_map.labels, eye)
        rim_profile = angles, widths / diameter
    return DiscPicture(
        None if crop is None else simplejpeg.encode_jpeg(np.ascontiguousarray(crop), 88), outlines, rim_profile
    )


def render_eye_plots(
    visits: pd.DataFrame, labels: Sequence[str], pictures: Sequence[DiscPicture | None], limit: float
) -> bytes:
    """Return an SVG of the rim around the clock and of the vCDR by visit.

    Args:
        visits: the eye's rows of `Study.eyes`.
        labels: each visit's label.
        pictures: each visit's picture, if it has one.
        limit: the repeatability limit, or NaN.
    """
    with matplotlib.rc_context(FIGURE_STYLE):
        figure = Figure((7.2, 2.4), layout="constrained")
        rim_axes, ratio_axes = figure.subplots(1, 2, width_ratios=(5, 3))
        _draw_rim_profiles(rim_axes, labels, pictures)
        _draw_ratios(ratio_axes, visits, labels, limit)
        return render_svg(figure)


def _draw_rim_profiles(axes: Axes, labels: Sequence[str], pictures: Sequence[DiscPicture | None]) -> None:
    # Lightness orders the visits, also in a grey print.
    colours = matplotlib.colormaps["viridis"](np.linspace(0, 0.85, len(labels)))[::-1]
    legend_step, lines, legend_labels = math.ceil(len(labels) / _MAX_LEGEND_ENTRIES), [], []
    for index, (label, picture, colour) in enumerate(zip(labels, pictures, colours, strict=True)):
        if picture and picture.rim_profile:
            (line,) = axes.plot(*picture.rim_profile, color=colour, linewidth=1.2)
            if (len(labels) - 1 - index) % legend_step == 0:
                lines.append(line)
                legend_labels.append(label)
    axes.set_xticks(range(0, 361, 90), ["Temporal", "Superior", "Nasal", "Inferior", "Temporal"])
    axes.set(
        xlim=(0, 360),
        ylim=(0, max(0.5, axes.get_ylim()[1])),
        ylabel="Rim width / disc diameter",
        title="Rim width around the clock",
    )
    axes.grid(axis="x", color="0.9")
    if not lines:
        axes.text(180, 0.25, "Needs an upright photo of a known eye", ha="center", color="0.4")
    elif len(labels) > 1:
        axes.legend(lines, legend_labels, frameon=False, fontsize=7, ncols=4, handlelength=1.2, columnspacing=1)


def _draw_ratios(axes: Axes, visits: pd.DataFrame, labels: Sequence[str], limit: float) -> None:
    positions, ratios = np.arange(len(visits)), visits["vcdr"].to_numpy()
    if len(visits) > 1 and not math.isnan(limit):
        axes.axhspan(ratios[0] - limit, ratios[0] + limit, color="0.9", zorder=0)
    axes.vlines(positions, visits["vcdr_low"], visits["vcdr_high"], color=COLOURS[0], linewidth=1)
    axes.plot(positions, ratios, "o-", color=COLOURS[0], markersize=4, linewidth=0.8)
    is_long = sum(map(len, labels)) > 24
    axes.set_xticks(positions, labels, rotation=45 * is_long, ha="right" if is_long else "center")
    axes.set(xlim=(-0.5, len(visits) - 0.5), ylim=(0, 1), title="Vertical cup-to-disc ratio")
