"""Errors of the laser spot center estimators against the ground truth."""

import numpy as np

from calibration.spots.center_estimation import (
    combine_center_estimates,
    estimate_centroid_centers,
    estimate_ellipse_centers,
)
from calibration.spots.detection import detect_spots


def compute_center_errors(image: np.ndarray, expected_centers_px: np.ndarray) -> list[float] | None:
    """Return the mean error in pixels of the ellipse, centroid and combined estimates, or None without a detection.

    `expected_centers_px` has shape (3, 2).
    """
    for detection in detect_spots(image, "srgb"):
        for triple in detection.generate_triples():
            ellipse = estimate_ellipse_centers(triple)
            centroid = estimate_centroid_centers(triple)
            combined = combine_center_estimates(ellipse, centroid, triple.radius_px)
            errors_px = [
                np.linalg.norm(estimate.points_px[:, None] - expected_centers_px, axis=-1).min(axis=1)
                for estimate in (ellipse, centroid, combined)
            ]
            if (errors_px[0] < triple.radius_px).all():
                return [spot_errors_px.mean() for spot_errors_px in errors_px]
    return None
