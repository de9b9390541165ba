"""A region's deviation from an ellipse, the expected shape of a disc or a cup."""

from __future__ import annotations

import math
from typing import NamedTuple

import cv2
import numpy as np


class ShapeDescriptors(NamedTuple):
    """A region compared with the ellipse of the same second moments.

    Attributes:
        elongation: the ratio of the major axis to the minor axis.
        irregularity: the root mean square distance of the outline from the ellipse, relative to its radius.
        tilt_deg: the angle of the major axis from the vertical, from −90 to 90; positive if its top leans right.
    """

    elongation: float = 1.0
    irregularity: float = 0.0
    tilt_deg: float = 0.0


def compute_shape_descriptors(region: np.ndarray) -> ShapeDescriptors:
    """Describe the only component of a bool or uint8 H×W `region`. One under 30 pixels counts as a circle."""
    contours, _ = cv2.findContours(region.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    if not contours or (moments := cv2.moments(contours[0]))["m00"] < 30:
        return ShapeDescriptors()
    area = moments["m00"]
    covariance = np.array([[moments["mu20"], moments["mu11"]], [moments["mu11"], moments["mu02"]]]) / area
    variances, axes = np.linalg.eigh(covariance)
    points = (contours[0][:, 0] - (moments["m10"] / area, moments["m01"] / area)) @ axes
    radii = np.sqrt(points**2 @ (0.25 / variances))
    return ShapeDescriptors(
        elongation=float(variances[1] / variances[0]) ** 0.5,
        irregularity=float(np.mean((radii - 1) ** 2)) ** 0.5,
        tilt_deg=math.degrees(math.atan2(-2 * moments["mu11"], moments["mu02"] - moments["mu20"])) / 2,
    )
