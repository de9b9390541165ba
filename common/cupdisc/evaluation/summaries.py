"""The tables of a report, from the per-photo rows."""

from __future__ import annotations

import numpy as np

from cupdisc.evaluation.estimates import (
    estimate_auc,
    estimate_mean,
    estimate_photo_mean,
    flatten_estimate,
    get_patient_clusters,
    run_paired_test,
)
from cupdisc.evaluation.graders import list_grader_rows
from cupdisc.evaluation.overlap import describe_overlap
from cupdisc.evaluation.predictors import OWN_CONVENTION
from cupdisc.evaluation.scoring import Evaluation
from cupdisc.metrics.detection import compute_ranking_scores
from cupdisc.reporting import statistics
from cupdisc.reporting.groups import (
    Row,
    get_column_values,
    get_screening_data,
    get_vcdr_pairs,
    group_by_camera,
    group_rows,
)
from cupdisc.reporting.linear_calibration import MIN_PATIENT_COUNT
from cupdisc.reporting.statistics import ALPHA
from cupdisc.reporting.tables import Column, Table, TableRecord

PHOTO_COUNT_COLUMN = Column("photos", "Photos", 0)
SCORE_COLUMNS = [
    Column("disc_dice", "Disc Dice (%)", 2, 100, max),
    Column("disc_iou", "Disc IoU (%)", 2, 100, max),
    Column("disc_hd95", "Disc HD95 (px)", 2, 1, min),
    Column("cup_dice", "Cup Dice (%)", 2, 100, max),
    Column("cup_iou", "Cup IoU (%)", 2, 100, max),
    Column("cup_hd95", "Cup HD95 (px)", 2, 1, min),
    Column("vcdr_error", "vCDR error", 3, 1, min),
    Column("calibrated_vcdr_error", "vCDR error, calibrated", 3, 1, min),
]
SECONDARY_SCORE_COLUMNS = [
    Column("background_dice", "Background Dice (%)", 2, 100),
    Column("disc_hd95_pooled", "Disc pooled HD95 (px)"),
    Column("cup_hd95_pooled", "Cup pooled HD95 (px)"),
    Column("three_class_dice", "Three-class Dice (%)", 2, 100),
]


def build_summary_tables(evaluation: Evaluation) -> list[Table]:
    """Return every table in the report's order; one that the rows cannot fill has no records."""
    builders = (
        _build_segmentation_table,
        _build_comparison_table,
        _build_agreement_table,
        _build_grader_table,
        _build_screening_table,
        _build_localisation_table,
        _build_cost_table,
        _build_other_definitions_table,
        _build_fold_table,
    )
    tables = [build_table(evaluation) for build_table in builders]
    overlap_sentences = describe_overlap(evaluation.rows)
    for table in tables:
        if table.name != "costs":  # in each caption, since a table's LaTeX is copied on its own
            table.caption = " ".join([table.caption, *overlap_sentences])
    return tables


def describe_pixel_scale(evaluation: Evaluation) -> str:
    """Return the unit of the distances in `evaluation`, as a phrase."""
    return "pixels of the 256² crop around the true disc" if evaluation.crops else "pixels of the photo"


def describe_conventions(evaluation: Evaluation) -> str:
    """Return a sentence that names the grading conventions of the outlines; empty if no segmenter was scored."""
    rows_by_model = group_rows((row for row in evaluation.rows if "convention" in row), "model")
    names = {model: ", ".join(sorted(group_rows(rows, "convention"))) for model, rows in rows_by_model.items()}
    if not names:
        return ""
    summary, *others = set(names.values())
    if others:
        summary = "; ".join(f"{conventions} for {model}" for model, conventions in names.items())
    if evaluation.convention == OWN_CONVENTION:
        summary = f"own, which is each photo's grader group where the model has it, else the consensus ({summary})"
    return f"Grading convention: {summary}."


def _describe_hd95(evaluation: Evaluation) -> str:
    return f"HD95 is the larger of the two directed 95th percentiles (MONAI's), in {describe_pixel_scale(evaluation)}."


def _describe_interval(evaluation: Evaluation) -> str:
    if all(get_patient_clusters(rows) is None for rows in group_rows(evaluation.rows, "model").values()):
        return "95% intervals from 1,000 bootstrap resamples"
    return "95% intervals that are cluster-robust where a patient has several photos, and else from 1,000 resamples"


def _build_mean_records(evaluation: Evaluation, scores: list[Column], counts: list[Column]) -> list[TableRecord]:
    records = []
    for camera, models in group_by_camera(evaluation.rows, "disc_dice").items():
        for model, rows in models.items():
            record = {"camera": camera, "model": model, "pixels": rows[0]["pixels"], "photos": len(rows)}
            for score in scores:
                record |= estimate_mean(rows, score.key)
            record |= {
                count.key: int(values.sum()) for count in counts if len(values := get_column_values(rows, count.key))
            }
            records.append(record)
    return records


def _build_segmentation_table(evaluation: Evaluation) -> Table:
    misses = [Column("disc_missed", "Discs missed", 0), Column("cup_missed", "Cups missed", 0)]
    method = (
        "Mean ± SD of the folds' means, with Student's 95% interval."
        if evaluation.has_folds
        else f"Means over photos, with {_describe_interval(evaluation)}."
    )
    caption = (
        f"{method} {_describe_hd95(evaluation)} A miss stays in every mean, with no overlap, the image's diagonal "
        "as HD95 and, for a disc, the largest possible vCDR error. Cups are scored where they were drawn."
    )
    if len({row["model"] for row in evaluation.rows if "disc_dice" in row}) > 1:
        caption += " The best is bold."
    if any("calibrated_vcdr_error" in row for row in evaluation.rows):
        caption += (
            " The calibrated error remains after a straight line, fitted on the other patients of the same set, maps "
            f"the ratio to the reference's; sets with fewer than {MIN_PATIENT_COUNT} patients have none."
        )
    caption = f"{caption} {describe_conventions(evaluation)}".strip()
    return Table(
        "segmentation",
        "Segmentation",
        caption,
        [PHOTO_COUNT_COLUMN, *SCORE_COLUMNS, *misses],
        _build_mean_records(evaluation, SCORE_COLUMNS, misses),
    )


def _build_other_definitions_table(evaluation: Evaluation) -> Table:
    caption = (
        "The same predictions, as some papers score them. Background Dice is that of all that lies outside the disc. "
        f"Pooled HD95 is the 95th percentile of both directions together (MedPy's), "
        f"in {describe_pixel_scale(evaluation)}."
    )
    return Table(
        "other_definitions",
        "Other definitions",
        caption,
        SECONDARY_SCORE_COLUMNS,
        _build_mean_records(evaluation, SECONDARY_SCORE_COLUMNS, []),
    )


def _build_comparison_table(evaluation: Evaluation) -> Table:
    records, baseline_name, comparison_count = [], "", 1
    for camera, models in group_by_camera(evaluation.rows, "disc_dice").items():
        (baseline_name, baseline), *others = models.items()
        comparison_count = len(others) or 1
        for model, rows in others:
            record = {"camera": camera, "model": model, "minus": baseline_name, "alpha": ALPHA / comparison_count}
            for score in SCORE_COLUMNS:
                record |= run_paired_test(rows, baseline, score.key, ALPHA / comparison_count)
            records.append(record)
    method = (
        "paired t-test over folds or, where Shapiro-Wilk rejects normality at 0.05, Wilcoxon's signed-rank test (W), "
        "which with five folds cannot go below 0.0625"
        if evaluation.has_folds
        else "paired bootstrap over photos, which cannot go below 0.002, or of a cluster-robust t-test where a "
        "patient has several photos"
    )
    caption = (
        f"Each model minus {baseline_name}, with the 95% interval and the two-sided p of a {method}. Bold is "
        f"significant after Bonferroni's correction for the number of comparisons: p < {ALPHA} / {comparison_count}. "
        f"{_describe_hd95(evaluation)}"
    )
    return Table(
        "comparisons", "Paired comparisons", caption, [score._replace(best=None) for score in SCORE_COLUMNS], records
    )


def _compute_agreement(rows: list[Row]) -> TableRecord:
    prediction, ground_truth = get_vcdr_pairs(rows)
    _, standard_deviation, low, high = statistics.compute_bland_altman(prediction, ground_truth)
    differences = [
        row | {"bias": row["vcdr"] - row["true_vcdr"]} for row in rows if {"vcdr", "true_vcdr"} <= row.keys()
    ]
    return (
        estimate_photo_mean(differences, "bias")
        | {"scatter": standard_deviation, "lower_limit": low, "upper_limit": high}
        | {"icc": statistics.compute_icc(np.column_stack([prediction, ground_truth]))}
    )


def _build_agreement_table(evaluation: Evaluation) -> Table:
    records = [
        {
            "camera": camera,
            "model": model,
            "photos": (count := len(get_vcdr_pairs(rows)[0])),
            "missed": len(rows) - count,
        }
        | _compute_agreement(rows)
        for camera, models in group_by_camera(evaluation.rows, "true_vcdr").items()
        for model, rows in models.items()
    ]
    columns = [
        PHOTO_COUNT_COLUMN,
        Column("missed", "Without a ratio", 0),
        Column("bias", "Bias", 3),
        Column("scatter", "Scatter (SD)", 3, best=min),
        Column("lower_limit", "Lower limit", 3),
        Column("upper_limit", "Upper limit", 3),
        Column("icc", "ICC(2,1)", 3, best=max),
    ]
    caption = (
        "Predicted minus reference ratio, over the photos that have both. Bias is the mean, with its 95% "
        "interval, and the limits of agreement are bias ± 1.96 SD. ICC(2,1) measures absolute agreement."
    )
    return Table("agreement", "Agreement of the vertical cup-to-disc ratio", caption, columns, records)


def _build_grader_table(evaluation: Evaluation) -> Table:
    keys = ("disc_dice", "disc_hd95", "cup_dice", "cup_hd95", "vcdr_error")
    scores = [score._replace(best=None) for score in SCORE_COLUMNS if score.key in keys]
    records = []
    for camera, comparisons in group_by_camera(list_grader_rows(evaluation.rows), "disc_dice", pooled=False).items():
        for comparison, rows in comparisons.items():
            record = {"camera": camera, "model": comparison, "photos": len(rows)}
            for score in scores:
                record |= estimate_photo_mean(rows, score.key)
            records.append(record | _compute_agreement(rows))
    caption = (
        "The graders against each other, then each model against each grader, on the photos that several graders "
        f"outlined. Means over photos, with {_describe_interval(evaluation)}. Bias is the first's vCDR minus the "
        "second's. The other tables score against the graders' mean outline, which is closer to each of them than "
        "they are to each other, so compare a model with a grader only here."
    )
    columns = [PHOTO_COUNT_COLUMN, *scores, Column("bias", "vCDR bias", 3), Column("icc", "ICC(2,1)", 3)]
    return Table("graders", "Agreement between graders", caption, columns, records)


def _build_screening_table(evaluation: Evaluation) -> Table:
    columns = [PHOTO_COUNT_COLUMN, Column("glaucoma", "With glaucoma", 0), Column("auc", "AUC", 3)]
    rates = [(rate, threshold) for threshold in statistics.VCDR_THRESHOLDS for rate in ("sensitivity", "specificity")]
    columns += [
        Column(f"{rate}_{threshold}", f"{rate.title()} at {threshold} (%)", 1, 100) for rate, threshold in rates
    ]
    records = []
    for camera, models in group_by_camera(evaluation.rows, "glaucoma").items():
        photos = {row["file"]: row for rows in models.values() for row in rows if "true_vcdr" in row}
        clusters = get_patient_clusters(list(photos.values()))
        for model, (vcdr, glaucoma) in get_screening_data(models).items():
            values = [
                rate
                for threshold in statistics.VCDR_THRESHOLDS
                for rate in statistics.compute_sensitivity_specificity(vcdr, glaucoma, threshold)
            ]
            records.append(
                {"camera": camera, "model": model, "photos": len(vcdr), "glaucoma": int(glaucoma.sum())}
                | flatten_estimate("auc", estimate_auc(vcdr, glaucoma, clusters))
                | {column.key: value for column, value in zip(columns[3:], values, strict=True)}
            )
    caption = (
        "A vCDR above the threshold is positive, and a missed disc is wrong at every threshold. The AUC has its 95% "
        "interval. The last line shows what the ratios of the reference masks achieve."
    )
    return Table("screening", "The ratio against the glaucoma diagnosis", caption, columns, records)


def _zero_undetected_iou(row: Row) -> Row:
    return row | {"box_iou": 0.0} if "box_iou" in row and not row["box_found"] else row


def _build_localisation_table(evaluation: Evaluation) -> Table:
    records = []
    for camera, models in group_by_camera(evaluation.rows, "box_score").items():
        for model, rows in models.items():
            ious, missed = np.array([row.get("box_iou", 0) for row in rows]), get_column_values(rows, "box_missed")
            records.append(
                {"camera": camera, "model": model, "photos": len(rows)}
                | compute_ranking_scores(
                    ious,
                    get_column_values(rows, "box_score"),
                    get_column_values(rows, "box_found") > 0,
                    len(missed),
                )
                | estimate_mean([_zero_undetected_iou(row) for row in rows], "box_iou")
                | estimate_mean(rows, "crop_holds_disc")
                | {"box_missed": int(missed.sum())}
            )
    columns = [
        PHOTO_COUNT_COLUMN,
        Column("map50", "mAP@0.5", 4, best=max),
        Column("precision", "Precision", 4, best=max),
        Column("recall", "Recall", 4, best=max),
        Column("box_iou", "Box IoU (%)", 2, 100, max),
        Column("crop_holds_disc", "Crop holds the disc (%)", 1, 100, max),
        Column("box_missed", "Discs missed", 0),
    ]
    caption = (
        "Each photo's best box is right if its IoU with the true disc's box is at least 0.5. Precision and recall are "
        "taken at the bundle's threshold, and a box below it has IoU 0 in the mean. The crop is the square of 1.6 "
        "times the box's longer side."
    )
    return Table("localisation", "Localisation", caption, columns, records)


def _build_cost_table(evaluation: Evaluation) -> Table:
    records = [
        {"model": model}
        | {key: evaluation.models[model][key] for key in ("parameters", "gmacs", "device")}
        | {"seconds": float(np.median(get_column_values(rows, "seconds")))}
        for model, rows in group_rows(evaluation.rows, "model").items()
        if "seconds" in rows[0]
    ]
    columns = [
        Column("parameters", "Parameters (M)", 2, 1e-6),
        Column("gmacs", "GMACs"),
        Column("seconds", "Time per photo (ms)", 1, 1000),
        Column("device", "Device"),
    ]
    caption = (
        "GMACs count convolutions, linear layers and matrix products in one pass of the bundle's own network. An "
        "ONNX export is counted with its batch normalisations folded into the convolutions. Time is "
        "the median from a photo's file to its prediction, under whatever load the machine had. If every model has "
        "an ONNX export and runs on the CPU, each photo gets one core; otherwise it gets several."
    )
    return Table("costs", "Size and speed", caption, columns, records)


def _build_fold_table(evaluation: Evaluation) -> Table:
    records = [
        {"camera": camera, "model": model, "fold": fold, "photos": len(fold_rows)}
        | {
            score.key: float(values.mean())
            for score in SCORE_COLUMNS
            if len(values := get_column_values(fold_rows, score.key))
        }
        for camera, models in group_by_camera(evaluation.rows, "fold").items()
        for model, rows in models.items()
        for fold, fold_rows in group_rows(rows, "fold").items()
    ]
    columns = [Column("fold", "Fold", 0), PHOTO_COUNT_COLUMN, *(score._replace(best=None) for score in SCORE_COLUMNS)]
    return Table(
        "folds", "Each fold", f"Means over the held-out photos. {_describe_hd95(evaluation)}", columns, records
    )
