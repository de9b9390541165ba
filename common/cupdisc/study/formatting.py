"""Numbers and counts as they appear in prose."""

from __future__ import annotations

import math

from cupdisc.reporting.calibration_choice import GraderCalibration
from cupdisc.reporting.statistics import Estimate


def format_number(value: float | None, digits: int = 3, signed: bool = False) -> str:
    """Return `value` rounded, with a typographic minus sign; a dash if it is None or NaN."""
    if value is None or math.isnan(value):
        return "–"
    return f"{value:{'+' * signed}z.{digits}f}".replace("-", "−")


def format_interval(estimate: Estimate, digits: int = 3) -> str:
    """Return "LOW to HIGH", or the one bound that is known; empty if neither is."""
    low, high = (None if math.isnan(bound) else format_number(bound, digits) for bound in estimate[1:])
    if low and high:
        return f"{low} to {high}"
    return f"at least {low}" if low else f"at most {high}" if high else ""


def format_equation(calibration: GraderCalibration) -> str:
    """Return the calibration as "1.200 × vCDR − 0.100"."""
    factor = f"{calibration.slope:.3f} × " if calibration.method == "line" else ""
    return f"{factor}vCDR {'−' if calibration.intercept < 0 else '+'} {abs(calibration.intercept):.3f}"
