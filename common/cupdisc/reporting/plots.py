"""Scatter, Bland-Altman and ROC plots."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cupdisc.reporting.groups import REFERENCE_NAME, RowsByModel, get_vcdr_pairs
from cupdisc.reporting.statistics import (
    VCDR_THRESHOLDS,
    compute_bland_altman,
    compute_roc_curve,
    compute_sensitivity_specificity,
)

# Okabe and Ito's palette, which colour-blind readers can distinguish.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#882255", "#999933")
MAX_VECTOR_POINTS = 2000


def _get_model_colour(model: str, model_names: Sequence[str]) -> str:
    return "#444444" if model == REFERENCE_NAME else COLOURS[model_names.index(model) % len(COLOURS)]


def _create_panels(panel_count: int, height_inches: float) -> tuple[Figure, list[Axes]]:
    column_count = 2 if panel_count == 4 else min(panel_count, 3)
    row_count = math.ceil(panel_count / column_count)
    figure = Figure((3.1 * column_count + 0.4, height_inches * row_count), layout="constrained")
    first = figure.add_subplot(row_count, column_count, 1)
    others = [
        figure.add_subplot(row_count, column_count, index, sharex=first, sharey=first)
        for index in range(2, panel_count + 1)
    ]
    return figure, [first, *others]


def draw_points(axes: Axes, x: np.ndarray, y: np.ndarray, colour: str = COLOURS[0]) -> None:
    """Draw N points on `axes`. Many points are drawn smaller and rasterised, which bounds the size of an SVG."""
    is_dense = len(x) > MAX_VECTOR_POINTS
    size, alpha = (1.5, 0.25) if is_dense else (3.2, 0.55)
    axes.plot(x, y, "o", color=colour, markersize=size, alpha=alpha, markeredgewidth=0, rasterized=is_dense, zorder=1)


def draw_bland_altman(axes: Axes, prediction: np.ndarray, ground_truth: np.ndarray, colour: str = COLOURS[0]) -> None:
    """Draw N differences against their means on `axes`, with the bias and the limits of agreement."""
    axes.axhline(0, color="0.85", linewidth=0.8, zorder=0)
    draw_points(axes, (prediction + ground_truth) / 2, prediction - ground_truth, colour)
    bias, _, low, high = compute_bland_altman(prediction, ground_truth)
    for level, style, alignment in ((bias, "-", "center"), (low, "--", "top"), (high, "--", "bottom")):
        if math.isfinite(level):
            axes.axhline(level, color="0.15", linestyle=style, linewidth=0.8)
            label = f"{level:+z.3f}".replace("-", "−")
            axes.text(1.02, level, label, transform=axes.get_yaxis_transform(), fontsize=7.5, va=alignment)
    axes.set_xlabel("Mean of the two ratios")
    axes.margins(0.08, 0.12)


def plot_bland_altman(models: RowsByModel, model_names: Sequence[str]) -> Figure:
    """Return a figure with one Bland-Altman panel of the vCDR per model.

    Args:
        models: per-photo rows by model.
        model_names: all models of the report, whose order assigns the colours.
    """
    figure, panels = _create_panels(len(models), 2.7)
    for axes, (model, rows) in zip(panels, models.items(), strict=True):
        draw_bland_altman(axes, *get_vcdr_pairs(rows), _get_model_colour(model, model_names))
        axes.set_title(model)
        axes.set_ylabel("Predicted − reference vCDR", visible=axes.get_position().x0 == panels[0].get_position().x0)
    return figure


def plot_roc_curves(cameras: dict[str, dict[str, tuple[np.ndarray, np.ndarray]]], model_names: Sequence[str]) -> Figure:
    """Return a figure with one ROC panel per camera.

    Args:
        cameras: the result of `get_screening_data`, by camera.
        model_names: all models of the report, whose order assigns the colours.
    """
    figure, panels = _create_panels(len(cameras), 3.3)
    for axes, (camera, models) in zip(panels, cameras.items(), strict=True):
        axes.plot((0, 1), (0, 1), color="0.85", linewidth=0.8)
        curves, labels = [], []
        for model, (vcdr, glaucoma) in models.items():
            roc_curve = compute_roc_curve(vcdr, glaucoma)
            colour = _get_model_colour(model, model_names)
            curves += axes.plot(*roc_curve, ":" if model == REFERENCE_NAME else "-", color=colour, linewidth=1.3)
            labels.append(f"{model}: {np.trapezoid(*roc_curve[::-1]):.3f}")
            for threshold, marker in zip(VCDR_THRESHOLDS, "os", strict=True):
                sensitivity, specificity = compute_sensitivity_specificity(vcdr, glaucoma, threshold)
                axes.plot(1 - specificity, sensitivity, marker, color=colour, markersize=4.5, markerfacecolor="white")
        axes.set(title=camera, xlabel="1 − specificity", ylabel="Sensitivity", aspect="equal")
        axes.legend(curves, labels, title="AUC", loc="lower right", frameon=False, fontsize=7.5)
    return figure
