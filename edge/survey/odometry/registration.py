"""The motion between two frames of one camera, from their texture features. It needs no prior estimate."""

import cmath
from dataclasses import dataclass

import numpy as np

from crackgauge_core.jit import compile_kernel
from edge.survey.odometry.features import DESCRIPTOR_NORM, TextureFeatures

MIN_CORRELATION = 0.6
MAX_MATCH_COUNT = 120
MIN_INLIER_COUNT = 12  # Frames of unrelated road have up to 6.
MAX_DEFORMATION = 0.13  # between two matches: the difference of their displacements, over their distance
MAX_LOG_ZOOM_ROTATION = 0.25  # The modulus of log(zoom) + 1j * rotation in radians.

# In downscaled pixels.
MAX_STATIC_DISPLACEMENT_PX = 1.0
MATCH_ERROR_PX = 1.5
NEIGHBORHOOD_RADIUS_PX = 100
INLIER_TOLERANCES_PX = (4.0, 2.5, 1.5)  # one for each iteration of the fit

# Fractions of the keypoints that have the same position in both frames. Laser spots and dirt always have.
CERTAIN_STATIC_FRACTION = 0.75
MIN_STATIC_FRACTION = 0.3


@dataclass(frozen=True)
class ImageMotion:
    """A similarity transform: previous_point = zoom_rotation * current_point + translation_px.

    Points are complex numbers, as in `TextureFeatures.points_px`. The default is no motion.
    """

    translation_px: complex = 0j
    zoom_rotation: complex = 1 + 0j

    @property
    def step_px(self) -> complex:
        """The camera's displacement, measured halfway between the two frames' centers."""
        return 2 * self.translation_px / (1 + self.zoom_rotation)

    def compose(self, later_motion: "ImageMotion") -> "ImageMotion":
        """Return this motion followed by `later_motion`."""
        translation_px = self.translation_px + self.zoom_rotation * later_motion.translation_px
        return ImageMotion(translation_px, self.zoom_rotation * later_motion.zoom_rotation)


NO_MOTION = ImageMotion()


def register_features(previous_features: TextureFeatures, current_features: TextureFeatures) -> ImageMotion | None:
    """Return the road's motion, NO_MOTION if the view is unchanged, or None if the frames share no texture."""
    if min(len(previous_features.points_px), len(current_features.points_px)) < MIN_INLIER_COUNT:
        return None
    previous_px, current_px = _match_keypoints(previous_features, current_features)
    is_static = np.abs(previous_px - current_px) < MAX_STATIC_DISPLACEMENT_PX * current_features.downscale_factor
    static_fraction = np.count_nonzero(is_static) / len(current_features.points_px)
    if static_fraction > CERTAIN_STATIC_FRACTION:
        return NO_MOTION
    moving_indices = np.flatnonzero(~is_static)[:MAX_MATCH_COUNT]
    if motion := _estimate_motion(
        previous_px[moving_indices], current_px[moving_indices], current_features.downscale_factor
    ):
        return motion
    return NO_MOTION if static_fraction > MIN_STATIC_FRACTION else None


def _match_keypoints(
    previous_features: TextureFeatures, current_features: TextureFeatures
) -> tuple[np.ndarray, np.ndarray]:
    """Return the previous and current positions of the matches, in order of decreasing correlation."""
    previous_columns = previous_features.descriptors.T.astype(np.float32, order="C")  # BLAS is faster in this order.
    dot_products = current_features.descriptors.astype(np.float32) @ previous_columns
    best_indices = dot_products.argmax(axis=1)
    correlations = dot_products[np.arange(len(best_indices)), best_indices] / DESCRIPTOR_NORM**2
    order = np.argsort(-correlations, kind="stable")[: np.count_nonzero(correlations > MIN_CORRELATION)]
    return previous_features.points_px[best_indices[order]], current_features.points_px[order]


def _estimate_motion(previous_px: np.ndarray, current_px: np.ndarray, downscale_factor: int) -> ImageMotion | None:
    """Fit the largest group of nearby matches with equal displacements, then refit to all matches that agree."""
    if len(current_px) < MIN_INLIER_COUNT:
        return None
    is_consistent = _compare_displacements(current_px, previous_px - current_px, downscale_factor)
    is_inlier = is_consistent[is_consistent.sum(axis=1).argmax()]

    for tolerance_px in INLIER_TOLERANCES_PX:
        if np.count_nonzero(is_inlier) < MIN_INLIER_COUNT / 2:
            return None
        motion = _fit_similarity(previous_px[is_inlier], current_px[is_inlier])
        residuals_px = motion.zoom_rotation * current_px + motion.translation_px - previous_px
        is_inlier = np.abs(residuals_px) < tolerance_px * downscale_factor
    if np.count_nonzero(is_inlier) < MIN_INLIER_COUNT:
        return None
    motion = _fit_similarity(previous_px[is_inlier], current_px[is_inlier])
    is_plausible = motion.zoom_rotation != 0 and abs(cmath.log(motion.zoom_rotation)) < MAX_LOG_ZOOM_ROTATION
    return motion if is_plausible else None


@compile_kernel
def _compare_displacements(points_px: np.ndarray, displacements_px: np.ndarray, downscale_factor: int) -> np.ndarray:
    """Return a matrix of whether two matches are near each other and have about the same displacement."""
    is_consistent = np.zeros((len(points_px), len(points_px)), np.bool_)
    for first in range(len(points_px)):
        for second in range(len(points_px)):
            offset_px = points_px[first] - points_px[second]
            distance_px = np.sqrt(offset_px.real**2 + offset_px.imag**2)
            difference_px = displacements_px[first] - displacements_px[second]
            tolerance_px = MATCH_ERROR_PX * downscale_factor + MAX_DEFORMATION * distance_px
            is_equal = difference_px.real**2 + difference_px.imag**2 < tolerance_px**2
            is_consistent[first, second] = is_equal & (distance_px < NEIGHBORHOOD_RADIUS_PX * downscale_factor)
    return is_consistent


def _fit_similarity(previous_px: np.ndarray, current_px: np.ndarray) -> ImageMotion:
    """Return the least-squares solution."""
    centered_px = current_px - current_px.mean()
    zoom_rotation = (centered_px.conj() * previous_px).sum() / (np.abs(centered_px) ** 2).sum()
    return ImageMotion(complex(previous_px.mean() - zoom_rotation * current_px.mean()), complex(zoom_rotation))
