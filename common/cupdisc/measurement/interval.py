"""The 90% interval of a vCDR, from the segmenter's uncertainty and the spread between its grading conventions."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

COVERAGE = 0.9


class Calibration(NamedTuple):
    """The interval's half-width is `base + slope * uncertainty`. `cupdisc calibrate` fits both parameters."""

    base: float
    slope: float

    def compute_interval(
        self, vcdr: float, uncertainty: float, convention_range: tuple[float, float] = (0, 0)
    ) -> tuple[float, float]:
        """Return the lower and upper bound, within 0 and 1.

        Args:
            vcdr: the measured ratio.
            uncertainty: from `compute_height_uncertainty`.
            convention_range: the lowest and highest vCDR of any convention, minus `vcdr`. The interval includes both.
        """
        half_width = self.base + self.slope * uncertainty
        below, above = convention_range
        return max(vcdr + min(below, -half_width), 0.0), min(vcdr + max(above, half_width), 1.0)


def compute_height_uncertainty(tta_logits: np.ndarray) -> float:
    """Return the uncertainty of the disc's and the cup's height, as a fraction of the disc's height.

    Each row has a probability p of intersecting the disc, and one of intersecting the cup; p(1 − p) is summed over
    the rows. As p is the mean over the passes, the sum grows both with soft edges and with passes that disagree.

    Args:
        tta_logits: V×2×S×S logits (disc, cup) of V test-time augmentations.
    """
    row_probabilities = (0.5 + 0.5 * np.tanh(tta_logits.max(3) / 2)).mean(0)
    return float((row_probabilities * (1 - row_probabilities)).sum() / max(row_probabilities[0].sum(), 1))
