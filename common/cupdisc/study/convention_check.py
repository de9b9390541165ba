"""Find out whether another grading convention of the model is closer to the grader."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from cupdisc.conventions import CONSENSUS, get_convention_weights, mix_conventions
from cupdisc.errors import InputError
from cupdisc.reporting.clustered import estimate_mean
from cupdisc.results.model_identity import ModelIdentity, get_shipped_name, is_same_model
from cupdisc.study.agreement import MIN_AGREEMENT_PATIENTS
from cupdisc.study.results_set import ResultsSet

MAX_PHOTO_COUNT = 100
# A larger deviation from the table means that the file at this path is not the photo that was measured.
_MAX_VCDR_DEVIATION = 0.03


@dataclass
class ConventionCheck:
    """The grader's ratios compared with those of each convention.

    Attributes:
        errors: N ratios minus the grader's, by convention.
        better_convention: the closest one, if the 95% interval of its gain over the present one excludes 0.
        skip_reason: why there is no comparison.
    """

    errors: dict[str, np.ndarray] = field(default_factory=dict)
    better_convention: str | None = None
    skip_reason: str = ""

    def describe_outcome(self, convention: str) -> str:
        """Return a sentence of advice, given the `convention` that drew the study's outlines."""
        if self.skip_reason:
            return f"Other grading conventions were not tried: {self.skip_reason}."
        if not (better := self.better_convention):
            return f"No other grading convention fits this grader clearly better than {convention}."
        error, better_error = (abs(self.errors[name]).mean() for name in (convention, better))
        return (
            f"The convention {better} fits this grader better than {convention}: its mean error without calibration "
            f"is {better_error:.3f}, against {error:.3f}. To use it, run cupdisc segment again with "
            f"--convention {better}, and then repeat the study."
        )


def check_conventions(results: ResultsSet, pairs: pd.DataFrame) -> ConventionCheck | None:
    """Segment up to `MAX_PHOTO_COUNT` graded photos again, under all conventions at once.

    Args:
        results: the study's results.
        pairs: `GraderAgreement.pairs`.

    Returns:
        None if the segmenter has no conventions.
    """
    segmenter = results.get_model("segmenter")
    if not segmenter or len(segmenter["settings"].get("conventions") or ()) < 2:
        return None
    sample = pairs[pairs["rotation_deg"] != 90]
    sample = sample.sample(min(len(sample), MAX_PHOTO_COUNT), random_state=0)
    try:
        ratios = _measure_conventions(results, segmenter, sample)
    except InputError as error:
        return ConventionCheck(skip_reason=str(error))
    sample = sample.loc[ratios.index]
    if sample["patient_index"].nunique() < MIN_AGREEMENT_PATIENTS:
        return ConventionCheck(skip_reason="the graded photos have moved or changed; give their directory as --photos")
    errors = {name: (ratios[name] - sample["reference_vcdr"]).to_numpy() for name in ratios}
    closest = min(errors, key=lambda name: abs(errors[name]).mean())
    gain = estimate_mean(abs(errors[results.convention]) - abs(errors[closest]), sample["patient_index"].to_numpy())
    return ConventionCheck(errors, closest if gain.low > 0 else None)


def _measure_conventions(results: ResultsSet, segmenter: ModelIdentity, photos: pd.DataFrame) -> pd.DataFrame:
    """Return the vCDR under each convention for those of `photos` that can still be read."""
    from cupdisc.inference.pipeline import Pipeline
    from cupdisc.inference.resample import compute_subpixel_vcdr
    from cupdisc.photos.reading import read_photo

    bundle_paths = results.records[0].get("bundle_paths", {})
    if not (model := bundle_paths.get("segmenter") or get_shipped_name(segmenter)):
        raise InputError(f"the results do not record where the model {segmenter['name']} is; segment the photos again")
    pipeline = Pipeline(model, bundle_paths.get("localiser"), convention=results.convention)
    if not is_same_model(segmenter, pipeline.identity["segmenter"]):
        raise InputError(f"{model} has other weights or settings than the model that measured these photos")
    settings, rows = pipeline.segmenter.settings, {}
    for index, path, vcdr in photos[["path", "vcdr"]].itertuples():
        try:
            (segmentation,) = pipeline.segment([read_photo(Path(path))])
        except InputError:
            continue
        if (
            segmentation is None
            or abs((present := compute_subpixel_vcdr(segmentation.logits)) - vcdr) > _MAX_VCDR_DEVIATION
        ):
            continue
        logits = np.concatenate(segmentation.convention_logits)[None]
        rows[index] = {
            name: vcdr
            - present
            + compute_subpixel_vcdr(
                mix_conventions(logits, get_convention_weights(settings.conventions, dict(settings.consensus), name))[0]
            )
            for name in (CONSENSUS, *settings.conventions)
        }
    return pd.DataFrame.from_dict(rows, orient="index")
