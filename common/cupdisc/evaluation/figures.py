"""The figures of a report, as SVG."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

import matplotlib

from cupdisc.evaluation.heatmaps import plot_heatmaps, select_typical_photos, select_worst_photos
from cupdisc.evaluation.scoring import Evaluation
from cupdisc.evaluation.summaries import describe_pixel_scale
from cupdisc.reporting.groups import get_screening_data, group_by_camera
from cupdisc.reporting.plots import plot_bland_altman, plot_roc_curves
from cupdisc.reporting.rendering import FIGURE_STYLE, render_svg


class ReportFigure(NamedTuple):
    """A rendered figure. `after_table` names the table that precedes it, and a `heading` starts a section."""

    name: str
    title: str
    caption: str
    after_table: str
    svg: bytes
    heading: str = ""


def draw_figures(evaluation: Evaluation) -> list[ReportFigure]:
    """Return every figure that the rows of `evaluation` can fill."""
    with matplotlib.rc_context(FIGURE_STYLE):
        return list(_iter_figures(evaluation))


def _iter_figures(evaluation: Evaluation) -> Iterator[ReportFigure]:
    rows, model_names = evaluation.rows, list(evaluation.models)
    rows_by_camera = group_by_camera(rows, "disc_dice", pooled=False)
    # Numbered, since two cameras' names may differ only in characters that a file name cannot contain.
    file_tags = {
        camera: f"{number}_{re.sub(r'[^a-zA-Z0-9]+', '_', camera)[:60]}"
        for number, camera in enumerate(rows_by_camera, 1)
    }
    for camera, models in group_by_camera(rows, "true_vcdr", pooled=False).items():
        caption = "Each dot is a photo. The solid line is the bias, and the dashed ones are the limits of agreement."
        svg = render_svg(plot_bland_altman(models, model_names))
        yield ReportFigure(
            f"bland_altman_{file_tags[camera]}", f"Bland-Altman plots: {camera}", caption, "agreement", svg
        )
    curves = {
        camera: screening_data
        for camera, models in group_by_camera(rows, "glaucoma").items()
        if (screening_data := get_screening_data(models))
    }
    if curves:
        caption = "Circles mark the threshold 0.5, and squares 0.6."
        yield ReportFigure(
            "roc", "ROC of the vCDR", caption, "screening", render_svg(plot_roc_curves(curves, model_names))
        )
    legend = (
        f"The predicted boundary is coloured by its distance to the true (dashed blue), "
        f"in {describe_pixel_scale(evaluation)}"
        ", over the photo's green channel. Dice is given for the disc / cup, and the vCDR as predicted (reference)."
    )
    for name, title, select_photos, selection in (
        ("worst_cases", "Worst cases", select_worst_photos, "Each model's photos of the lowest mean Dice."),
        (
            "boundary_errors",
            "Boundary errors",
            select_typical_photos,
            "Photos evenly spaced in rank, from easy to hard.",
        ),
    ):
        for index, (camera, models) in enumerate(rows_by_camera.items()):
            svg = render_svg(plot_heatmaps(select_photos(models), evaluation.crops))
            caption, heading = f"{selection} {legend}", "" if index else title
            yield ReportFigure(
                f"{name}_{file_tags[camera]}", f"{title}: {camera}", caption, "localisation", svg, heading
            )
