"""Predicted boundaries over their photos, coloured by their distance to the true ones."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Callable
from functools import cache

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from cupdisc.evaluation.cases import CROP_SCALE, CROP_SIZE, EvaluationCase
from cupdisc.evaluation.predictors import find_contours
from cupdisc.geometry import Box
from cupdisc.metrics.segmentation import compute_nearest_distances, find_boundary_pixels
from cupdisc.reporting.groups import Row, RowsByModel, group_rows

PHOTOS_PER_ROW = 5
_MAX_LABEL_LENGTH = 26
_IMAGE_SIZE_PX = 160
# A fixed layout, in inches: an automatic one clips the titles of square images, and draws everything twice.
_PANEL_SIDE, _PANEL_GAP, _TITLE_HEIGHT, _LEFT_MARGIN, _COLOUR_BAR_MARGIN = 1.62, 0.08, 0.52, 0.42, 0.8


def _compute_mean_dice(row: Row) -> float:
    return (row["disc_dice"] + row.get("cup_dice", row["disc_dice"])) / 2


def select_typical_photos(models: RowsByModel) -> RowsByModel:
    """Return each model's rows of the same photos, evenly spaced in rank from highest to lowest Dice."""
    photos = group_rows((row for rows in models.values() for row in rows), "file")
    ranked = sorted(photos.values(), key=lambda rows: -sum(map(_compute_mean_dice, rows)))
    count = min(PHOTOS_PER_ROW, len(ranked))
    return group_rows(
        (row for index in range(count) for row in ranked[int((index + 0.5) * len(ranked) / count)]), "model"
    )


def select_worst_photos(models: RowsByModel) -> RowsByModel:
    """Return each model's rows with the lowest mean Dice."""
    return {model: sorted(rows, key=_compute_mean_dice)[:PHOTOS_PER_ROW] for model, rows in models.items()}


def plot_heatmaps(models: RowsByModel, crops: bool) -> Figure:
    """Return a figure with a row of panels per model; the colour scale ends at a tenth of the disc height.

    Args:
        models: the rows to show, by model.
        crops: whether they were scored on crops.
    """
    load_case = cache(lambda image, label: EvaluationCase({"image": image, "label": label}, crops))
    cases = [[load_case(row["image"], row["label"]) for row in rows] for rows in models.values()]
    disc_height = np.median([_get_scored_box(case).height for case in cases[0]]) / CROP_SCALE
    colours = ScalarMappable(Normalize(0, math.ceil(disc_height / 10)), "hot_r")
    grid_right = _LEFT_MARGIN + len(cases[0]) * (_PANEL_SIDE + _PANEL_GAP)
    row_height = _PANEL_SIDE + _TITLE_HEIGHT
    width, height = grid_right + _COLOUR_BAR_MARGIN, len(models) * row_height + _PANEL_GAP
    figure, render_image = Figure((width, height)), cache(_render_background)

    def add_axes(left: float, row_index: int, axes_width: float) -> Axes:
        bottom = height - (row_index + 1) * row_height
        return figure.add_axes((left / width, bottom / height, axes_width / width, _PANEL_SIDE / height))

    for row_index, ((model, rows), model_cases) in enumerate(zip(models.items(), cases, strict=True)):
        for column_index, (row, case) in enumerate(zip(rows, model_cases, strict=True)):
            axes = add_axes(_LEFT_MARGIN + column_index * (_PANEL_SIDE + _PANEL_GAP), row_index, _PANEL_SIDE)
            _draw_panel(axes, row, case, render_image, colours)
            if not column_index:
                label = "\n".join(textwrap.wrap(model, _MAX_LABEL_LENGTH, max_lines=2, placeholder="…"))
                axes.text(-0.04, 0.5, label, transform=axes.transAxes, rotation=90, ha="right", va="center")
    figure.colorbar(colours, cax=add_axes(grid_right + _PANEL_GAP, 0, 0.12), extend="max", label="Distance (px)")
    return figure


def _get_photo_box(case: EvaluationCase) -> Box:
    return case.disc.square(CROP_SCALE) if case.disc else Box(0, 0, *case.size).square()


def _get_scored_box(case: EvaluationCase) -> Box:
    """Return the region of `_get_photo_box`, in the pixels that were scored."""
    return Box(0, 0, CROP_SIZE, CROP_SIZE) if case.crop else _get_photo_box(case)


def _render_background(case: EvaluationCase) -> np.ndarray:
    """Return the green channel scaled to mid-grey, so that both ends of the colour scale are visible."""
    green = case.read_photo().view(_get_photo_box(case), _IMAGE_SIZE_PX)[..., 1]
    low, high = np.percentile(green, [1, 99.5])
    return np.interp(green, (low, high + 1), (0.3, 0.78))


def _draw_panel(
    axes: Axes,
    row: Row,
    case: EvaluationCase,
    render_image: Callable[[EvaluationCase], np.ndarray],
    colours: ScalarMappable,
) -> None:
    left, top, right, bottom = np.array(_get_scored_box(case)) - 0.5  # outlines are pixel indices, that is, centres
    axes.imshow(render_image(case), "gray", vmin=0, vmax=1, extent=(left, right, bottom, top), interpolation="none")
    reference = case.reference
    for ground_truth, contours in zip((reference.disc, reference.cup), row["outlines"], strict=False):
        for contour in find_contours(ground_truth, reference.box):
            axes.plot(*np.vstack([contour, contour[:1]]).T, "--", color="#0b5cff", linewidth=0.9, zorder=3)
        targets = find_boundary_pixels(ground_truth)[:, ::-1] + reference.box[:2]
        for contour in map(np.asarray, contours):
            errors = compute_nearest_distances(contour, targets) if len(targets) else np.full(len(contour), 1e9)
            segments = list(np.stack([contour, np.roll(contour, -1, axis=0)], axis=1))
            axes.add_collection(LineCollection(segments, colors=colours.to_rgba(errors), lw=1.6, capstyle="round"))
    axes.text(0.5, 1.025, _format_title(row), transform=axes.transAxes, fontsize=7.5, ha="center", va="bottom")
    axes.set(xlim=(left, right), ylim=(bottom, top))
    axes.set_axis_off()


def _format_title(row: Row) -> str:
    name = row["file"].rpartition("/")[2]
    scores = " / ".join(f"{100 * row[key]:.1f}" for key in ("disc_dice", "cup_dice") if key in row)
    lines = [
        name if len(name) <= _MAX_LABEL_LENGTH else "…" + name[1 - _MAX_LABEL_LENGTH :],
        "missed" if row["disc_missed"] else f"Dice {scores}",
    ]
    if "true_vcdr" in row:
        lines.append(f"vCDR {format(row['vcdr'], '.2f') if 'vcdr' in row else '–'} ({row['true_vcdr']:.2f})")
    return "\n".join(lines)
