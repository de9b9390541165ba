"""The figures of a study's report, as SVG."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from cupdisc.reporting.plots import COLOURS, draw_bland_altman, draw_points
from cupdisc.reporting.rendering import FIGURE_STYLE, render_svg
from cupdisc.study.agreement import GraderAgreement
from cupdisc.study.analysis import Study
from cupdisc.study.cohort import PERCENTILES, Distribution, Group
from cupdisc.study.flow_diagram import plot_flow_diagram
from cupdisc.study.summary import Summary

_WIDTH_INCHES = 6.9


def draw_figures(study: Study, summary: Summary) -> dict[str, bytes]:
    """Return the SVG of each figure that `study` can fill, by name."""
    with matplotlib.rc_context(FIGURE_STYLE):
        figures = {"flow": plot_flow_diagram(summary)}
        if "vcdr" in summary.distributions:
            figures["distribution"] = _plot_distribution(summary.distributions["vcdr"])
        if len(summary.fellow_eyes):
            figures["fellow_eyes"] = _plot_fellow_eyes(summary)
        if study.groups:
            figures["groups"] = _plot_groups(study.groups)
        if len(study.changes):
            figures["changes"] = _plot_changes(study.changes)
        if study.agreement and study.agreement.statistics:
            figures["agreement"] = _plot_agreement(study.agreement)
        return {name: render_svg(figure) for name, figure in figures.items()}


def _create_figure(height_inches: float, panel_count: int = 1) -> tuple[Figure, list[Axes]]:
    figure = Figure((_WIDTH_INCHES, height_inches), layout="constrained")
    return figure, [figure.add_subplot(1, panel_count, index + 1) for index in range(panel_count)]


def _draw_histogram(axes: Axes, distribution: Distribution, edges: np.ndarray) -> None:
    # Rounding keeps a ratio such as 0.6 from falling on either side of its bin's edge.
    axes.hist(distribution.values.round(6), edges.round(6).tolist(), color=COLOURS[0], edgecolor="white", linewidth=0.4)
    for percent, style in zip(PERCENTILES, ("--", ":"), strict=True):
        value = distribution.percentiles[percent].value
        axes.axvline(value, color=COLOURS[1], linestyle=style, linewidth=1.1, label=f"{percent}th: {value:.2f}")
    axes.legend(title="Percentile", framealpha=0.9, edgecolor="none", fontsize=7.5)
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.set_xlim(edges[0], edges[-1])


def _draw_against_identity(axes: Axes, x: pd.Series, y: pd.Series, x_label: str, y_label: str) -> None:
    axes.plot((0, 1), (0, 1), color="0.7", linewidth=0.8, zorder=0)
    draw_points(axes, x.to_numpy(), y.to_numpy())
    axes.set(xlim=(0, 1), ylim=(0, 1), xlabel=x_label, ylabel=y_label, aspect="equal")


def _plot_distribution(distribution: Distribution) -> Figure:
    figure, (axes,) = _create_figure(2.5)
    _draw_histogram(axes, distribution, np.linspace(0, 1, 41))
    axes.set(xlabel="Vertical cup-to-disc ratio", ylabel="Eyes")
    return figure


def _plot_fellow_eyes(summary: Summary) -> Figure:
    figure, (scatter_axes, histogram_axes) = _create_figure(2.9, 2)
    pairs, asymmetry = summary.fellow_eyes, summary.distributions["vcdr_asymmetry"]
    _draw_against_identity(scatter_axes, pairs["vcdr_right"], pairs["vcdr_left"], "Right eye's vCDR", "Left eye's vCDR")
    _draw_histogram(histogram_axes, asymmetry, np.arange(0, max(asymmetry.values.max(), 0.3) + 0.04, 0.02))
    histogram_axes.set(xlabel="Asymmetry", ylabel="Patients")
    return figure


def _plot_groups(groups: Sequence[Group]) -> Figure:
    figure, (axes,) = _create_figure(0.7 + 0.5 * len(groups))
    generator = np.random.default_rng(0)
    for index, group in enumerate(groups):
        values, (mean, low, high) = group.distribution.values, group.distribution.mean
        draw_points(axes, values, index + generator.uniform(-0.28, 0.28, len(values)), COLOURS[5])
        axes.plot((low, high), (index, index), color="black", linewidth=1.3, marker="|", markersize=8)
        axes.plot(mean, index, "D", color="black", markersize=4)
    axes.set_yticks(range(len(groups)), [textwrap.fill(group.name, 24, max_lines=2) for group in groups])
    axes.set(xlim=(0, 1), ylim=(len(groups) - 0.5, -0.5), xlabel="Vertical cup-to-disc ratio")
    return figure


def _plot_changes(changes: pd.DataFrame) -> Figure:
    figure, (axes,) = _create_figure(2.7)
    limit, is_beyond = changes["repeatability_limit"].iloc[0], changes["exceeds_limit"].fillna(False).astype(bool)
    axes.axhline(0, color="0.7", linewidth=0.8, zorder=0)
    if not np.isnan(limit):
        axes.axhspan(-limit, limit, color="0.92", zorder=-1)
    for rows, colour in ((changes[~is_beyond], COLOURS[0]), (changes[is_beyond], COLOURS[1])):
        draw_points(
            axes, ((rows["from_vcdr"] + rows["to_vcdr"]) / 2).to_numpy(), rows["vcdr_change"].to_numpy(), colour
        )
    axes.set(xlim=(0, 1), xlabel="Mean vCDR of the two visits", ylabel="Later − earlier vCDR")
    return figure


def _plot_agreement(agreement: GraderAgreement) -> Figure:
    calibration = agreement.calibration if agreement.calibration and agreement.calibration.method != "none" else None
    figure, panels = _create_figure(2.45 if calibration else 2.9, 3 if calibration else 2)
    prediction, ground_truth = agreement.pairs["vcdr"], agreement.pairs["reference_vcdr"]
    _draw_against_identity(panels[0], prediction, ground_truth, "Measured vCDR", "Grader's vCDR")
    draw_bland_altman(panels[1], prediction.to_numpy(), ground_truth.to_numpy())
    panels[1].set(title="As measured", ylabel="Difference from the grader")
    if calibration:
        ratios = np.linspace(prediction.min(), prediction.max())
        panels[0].plot(ratios, calibration.map_ratios(ratios)[0], color=COLOURS[1], linewidth=1.1)
        panels[2].sharey(panels[1])
        draw_bland_altman(panels[2], calibration.predictions[calibration.method], ground_truth.to_numpy(), COLOURS[1])
        panels[2].set_title("Calibrated")
        panels[2].tick_params(labelleft=False)
    return figure
