"""The comparison of a segmenter before and after fine-tuning, as a table and in words."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from cupdisc.reporting.clustered import estimate_mean
from cupdisc.reporting.groups import Row
from cupdisc.reporting.tables import format_count

type Verdict = Literal["helped", "mixed", "not_helped", "untested"]

SCORE_LABELS = {"disc_dice": "Disc Dice", "cup_dice": "Cup Dice", "vcdr_error": "vCDR error"}
MIN_CHANGE = 0.005
"""A mean score that changes by less counts as unchanged."""
MAX_ACCEPTED_VCDR_CHANGE = 0.05
"""About the mean difference between two experts."""


class Comparison(NamedTuple):
    """The outcome of a fine-tuning.

    Attributes:
        verdict: whether it helped on the held-out photos.
        scores: the fine-tuned model's mean of each of `SCORE_LABELS` that the held-out photos determine.
        text: the table and the verdict, as Markdown.
    """

    verdict: Verdict
    scores: dict[str, float]
    text: str


def compare_scores(before: Sequence[Row], after: Sequence[Row]) -> Comparison:
    """Compare two models' rows of `score_held_out_items`, which are of the same photos.

    The verdict rests on the outlines that a person drew. Accepted outlines are the starting model's own, so it cannot
    be beaten on them; they only show whether the new model departs from what the user approved.
    """
    pairs = list(zip(before, after, strict=True))
    drawn, accepted = ([pair for pair in pairs if pair[0]["is_accepted"] == flag] for flag in (False, True))
    if not drawn:
        text = "No drawn outline was held out, so it is not known whether fine-tuning helped."
        return Comparison("untested", {}, text)
    patient_count = len({row["patient"] for row, _ in drawn})
    kind = "corrected photo" if accepted else "photo"
    lines = [f"On {format_count(len(drawn), 'held-out ' + kind)} of {format_count(patient_count, 'patient')}:", ""]
    lines += ["| Score      | Before | After |", "|------------|--------|-------|"]
    scores, improved, worsened, is_significant = {}, [], [], False
    for name, label in SCORE_LABELS.items():
        if not (scored := [pair for pair in drawn if name in pair[0]]):
            continue
        old, new = np.array([[row[name] for row in pair] for pair in scored]).T
        scores[name] = float(new.mean())
        lines.append(f"| {label:10} | {old.mean():6.3f} | {new.mean():5.3f} |")
        gains = old - new if name == "vcdr_error" else new - old
        gain = estimate_mean(gains, np.array([row["patient"] for row, _ in scored]))
        phrase = f"the {label[0].lower()}{label[1:]}"
        if gain.value >= MIN_CHANGE:
            improved.append(phrase)
            is_significant |= gain.low > 0
        elif gain.value <= -MIN_CHANGE and not (name != "vcdr_error" and _is_still_accurate(old.mean(), new.mean())):
            worsened.append(phrase)
    lines.append("")
    if accepted_errors := [row["vcdr_error"] for _, row in accepted if "vcdr_error" in row]:
        change = np.mean(accepted_errors)
        count = format_count(len(accepted_errors), "held-out accepted photo")
        lines.append(f"On {count}, the new vCDR differs from the accepted one by {change:.3f} on average.")
        old_errors = [row["vcdr_error"] for row, _ in accepted if "vcdr_error" in row]
        if change > max(MAX_ACCEPTED_VCDR_CHANGE, np.mean(old_errors) + MIN_CHANGE):
            worsened.append("the vCDR of the accepted photos")
    verdict, sentence = _describe_verdict(improved, worsened)
    lines.append(sentence)
    if improved and not is_significant:
        lines.append(f"With {format_count(patient_count, 'patient')}, the gain could be chance; add more photos.")
    if missed_count := sum(not row["is_located"] for _, row in pairs):
        count = format_count(missed_count, "held-out photo")
        lines.append(
            f"The disc was not found in {count}, so its drawn position was used. Fine-tuning does not change that."
        )
    return Comparison(verdict, scores, "\n".join(lines))


def _is_still_accurate(old_dice: float, new_dice: float) -> bool:
    """Return whether a lower Dice is harmless, because it is still as high as between two experts.

    A user who corrects only the cup leaves the starting model's disc, on which any other model must score lower.
    """
    is_own_outline = old_dice >= 0.98
    return new_dice >= (0.9 if is_own_outline else 0.95)


def _describe_verdict(improved: Sequence[str], worsened: Sequence[str]) -> tuple[Verdict, str]:
    better, worse = _join_phrases(improved), _join_phrases(worsened)
    if improved and worsened:
        return "mixed", f"The result is mixed: fine-tuning improved {better}, but worsened {worse}."
    if improved:
        return "helped", f"Fine-tuning helped: it improved {better}."
    cause = f"it worsened {worse}" if worsened else "the scores are about the same"
    return "not_helped", f"Fine-tuning did not help: {cause}. Keep the model that you have."


def _join_phrases(phrases: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(phrases[:-1]), *phrases[-1:]]))
