"""methods.md: a paragraph for a paper, with its references."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator

import cupdisc
from cupdisc.files import compute_sha256
from cupdisc.inference.bundles import WEIGHTS_PATH, list_shipped_bundles
from cupdisc.reporting.tables import format_count
from cupdisc.results.model_identity import ModelIdentity
from cupdisc.study.agreement import GraderAgreement
from cupdisc.study.analysis import Study
from cupdisc.study.changes import REPEAT_PHOTOS
from cupdisc.study.formatting import format_equation, format_number
from cupdisc.study.summary import Summary

_SOFTWARE = "The cupdisc contributors. cupdisc: optic disc and cup segmentation in fundus photos. Version {}."
_BLAND_ALTMAN = (
    "Bland JM, Altman DG. Statistical methods for assessing agreement between two methods of clinical measurement. "
    "Lancet 1986;1:307–310."
)
_SHROUT_FLEISS = (
    "Shrout PE, Fleiss JL. Intraclass correlations: uses in assessing rater reliability. Psychol Bull 1979;86:420–428."
)
_LIANG_ZEGER = (
    "Liang KY, Zeger SL. Longitudinal data analysis using generalized linear models. Biometrika 1986;73:13–22."
)
_WOODRUFF = (
    "Woodruff RS. Confidence intervals for medians and other position measures. J Am Stat Assoc 1952;47:635–646."
)


class _Bibliography(list[str]):
    def cite(self, *references: str) -> str:
        """Return the mark " [1, 2]" for `references`, numbering those that are new."""
        self.extend(reference for reference in references if reference not in self)
        numbers = ", ".join(str(self.index(reference) + 1) for reference in references)
        return f" [{numbers}]" if references else ""


def build_methods(study: Study, summary: Summary) -> tuple[str, list[str]]:
    """Return the paragraph and its numbered references, as plain text."""
    bibliography = _Bibliography()
    sentences = [*_describe_measurement(study, bibliography), *_describe_selection(study, summary)]
    sentences.append(
        "Confidence intervals (95%) of means and of differences used standard errors clustered by patient"
        f"{bibliography.cite(_LIANG_ZEGER)}, and those of percentiles Woodruff's method{bibliography.cite(_WOODRUFF)}."
    )
    if repeatability := study.repeatability:
        source = (
            f"repeat photographs at {format_count(repeatability.sample_count, 'eye visit')}"
            if repeatability.source == REPEAT_PHOTOS
            else f"the scatter of visits about a linear trend in {format_count(repeatability.sample_count, 'eye')}"
        )
        sentences.append(
            f"The 95% repeatability limit of the vCDR{bibliography.cite(_BLAND_ALTMAN)}, estimated from {source}, "
            f"was {repeatability.limit:.3f}."
        )
    if study.agreement and study.agreement.statistics:
        sentences += _describe_agreement(study.agreement, bibliography)
    sentences.append("The software is intended for research use.")
    return " ".join(sentences), bibliography


def format_methods_markdown(paragraph: str, references: list[str]) -> str:
    """Return the contents of methods.md."""
    lines = [f"{number}. {reference}" for number, reference in enumerate(references, 1)]
    return re.sub(
        r"[\\`*<>]|\]\(", r"\\\g<0>", "\n".join(["# Methods", "", paragraph, "", "## References", "", *lines, ""])
    )


def _describe_measurement(study: Study, bibliography: _Bibliography) -> Iterator[str]:
    records = study.results.records
    version = " and ".join(sorted({record["cupdisc_version"] for record in records}))
    software = f"cupdisc {version}".strip() + bibliography.cite(_SOFTWARE.format(version or cupdisc.__version__))
    if segmenter := study.results.get_model("segmenter"):
        yield f"The optic disc and cup were outlined automatically in fundus photographs with {software}."
        localiser = study.results.get_model("localiser")
        locating = (
            f"The disc was located by {_describe_model(localiser, bibliography)}, and disc" if localiser else "Disc"
        )
        has_conventions = segmenter["settings"].get("conventions")
        convention = f", under the grading convention “{study.results.convention}”" if has_conventions else ""
        yield f"{locating} and cup were segmented by {_describe_model(segmenter, bibliography)}{convention}."
        if credits := _read_model_references(segmenter)[1]:
            yield f"The segmenter was developed on public datasets{bibliography.cite(*credits)}."
    else:
        yield f"Outlines of the optic disc and cup were measured with {software}."
    yield "The vertical cup-to-disc ratio (vCDR) was the height of the cup divided by that of the disc."
    if version != cupdisc.__version__:
        yield f"The statistics were computed with cupdisc {cupdisc.__version__}."


def _describe_model(model: ModelIdentity, bibliography: _Bibliography) -> str:
    weights = f" (weights SHA-256 {model['weights_sha256'][:12]})" if model.get("weights_sha256") else ""
    return f"the model {model['name']}{weights}{bibliography.cite(*_read_model_references(model)[0])}"


def _read_model_references(model: ModelIdentity) -> tuple[list[str], list[str]]:
    """Return the citations of a model's network and of its datasets; none unless its weights are the installed ones."""
    directory = list_shipped_bundles().get(model["name"])
    if not directory or compute_sha256(directory / WEIGHTS_PATH) != model.get("weights_sha256"):
        return [], []
    metadata = json.loads((directory / "configs" / "metadata.json").read_bytes())
    credits = (directory / "docs" / "data_license.txt").read_text(encoding="utf-8")
    datasets = re.findall(r"^(\S.*?)(?: \(.*\))?\n {4}(\S.*)$", credits, re.MULTILINE)
    return metadata.get("references", []), [f"{name}: {citation}" for name, citation in datasets]


def _describe_selection(study: Study, summary: Summary) -> Iterator[str]:
    left_out_count = summary.photo_count - summary.used_count
    left_out = f"{left_out_count:,} {'was' if left_out_count == 1 else 'were'} left out ({summary.describe_left_out()})"
    yield (
        f"Of {format_count(summary.photo_count, 'photograph')}, "
        f"{left_out if left_out_count else 'none was left out'}, leaving {summary.used_count:,} from "
        f"{format_count(summary.eye_count, 'eye')} of {format_count(summary.patient_count, 'patient')}."
    )
    if not study.has_patients:
        yield "No patient identifiers were available, so each photograph was counted as a separate patient."
    accepted, corrected, doubtful = (summary.status_counts.get(key, 0) for key in ("accepted", "corrected", "review"))
    if accepted or corrected:
        yield f"On review, the outlines were accepted in {accepted:,} of these and corrected by hand in {corrected:,}."
    if doubtful:
        yield f"These include {doubtful:,} that the software marked as doubtful and that were not reviewed."
    if summary.used_count > summary.eye_visit_count:
        yield "Repeat photographs of an eye at one visit were averaged."
    if summary.eye_visit_count > summary.eye_count:
        yield f"There were {summary.eye_visit_count:,} eye visits; distributions describe each eye's first."


def _describe_agreement(agreement: GraderAgreement, bibliography: _Bibliography) -> Iterator[str]:
    values = {name: format_number(estimate.value) for name, estimate in agreement.statistics["none"].items()}
    yield (
        f"Against a grader's vCDR in {format_count(len(agreement.pairs), 'photograph')} of "
        f"{format_count(agreement.patient_count, 'patient')}, the bias was {values['bias']}, the 95% limits of "
        f"agreement{bibliography.cite(_BLAND_ALTMAN)} were {values['lower_limit']} to {values['upper_limit']}, and "
        f"the intraclass correlation, ICC(2,1){bibliography.cite(_SHROUT_FLEISS)}, was {values['icc']}."
    )
    if calibration := agreement.calibration:
        choice = "Leave-one-patient-out cross-validation among no change, an offset and a line chose"
        if calibration.method == "none":
            yield f"{choice} no change (mean absolute error {values['error']})."
        else:
            error = agreement.statistics[calibration.method]["error"].value
            yield (
                f"{choice} the {calibration.method} (calibrated vCDR = {format_equation(calibration)}), which reduced "
                f"the mean absolute error from {values['error']} to {error:.3f}."
            )
