"""Correction of measured crack widths for one camera's blur and tone curve.

The correction is a regression on three features, each a mean along the crack: the uncorrected width in pixels, the
part of that width due to the low-contrast edges rather than the dark core, and the contrast of the core from 0 to 1.
Features are clipped to the calibrated range, because a camera affects only a crack's edges.
"""

from collections.abc import Hashable, Sequence

import numpy as np
from pydantic import NonNegativeFloat

from crackgauge_core.errors import InputError
from crackgauge_core.fileio.yaml_config import Settings

WidthFeatures = tuple[float, float, float]  # (width_px, edge_width_px, contrast)

MIN_GROUP_COUNT = 5
FOLD_COUNT = 10
BLUR_LIMITED_WIDTH_PX = 4.0  # Below this width, blur confounds width with contrast.
MIN_CORRECTED_WIDTH_RATIO = 0.1  # to the uncorrected width
_RIDGE_PENALTIES = (0.003, 0.03, 0.3, 3, 30, 1e6)  # The last reduces the model to an offset.
_HUBER_THRESHOLD_PX = 0.1
_REWEIGHTING_ITERATION_COUNT = 12
_STORED_DECIMALS = 5


class WidthResponse(Settings):
    """The `width` section of the rig file. The field names are YAML keys and determine `Rig.id`."""

    offset_px: float
    slopes: tuple[float, float, float, float]  # one for each column of `_compute_regressors`
    least: WidthFeatures  # the minimum of each feature in the calibration samples
    most: WidthFeatures  # the maximum of each feature in the calibration samples
    error_px: NonNegativeFloat  # cross-validated mean absolute error

    def estimate_width_px(self, features: WidthFeatures) -> float:
        """Return the corrected width in pixels of a crack with these `features`."""
        uncorrected_px = features[0]
        regressors = _compute_regressors(np.clip([features], self.least, self.most))[0]
        corrected_px = uncorrected_px + self.offset_px + float(regressors @ self.slopes)
        return max(corrected_px, MIN_CORRECTED_WIDTH_RATIO * uncorrected_px)


# The response of an exact sRGB camera, such as the simulated one.
IDENTITY_WIDTH_RESPONSE = WidthResponse(offset_px=0, slopes=(0, 0, 0, 0), least=(0, 0, 0), most=(0, 0, 0), error_px=0)


def fit_width_response(
    features: Sequence[WidthFeatures], true_widths_px: Sequence[float], groups: Sequence[Hashable]
) -> tuple[WidthResponse, np.ndarray]:
    """Fit the correction, selecting the ridge penalty by grouped cross-validation.

    Samples with equal `groups` values, such as those from one image, share a fold. Return the response and each
    sample's out-of-fold corrected width in pixels, shape (sample_count,).
    """
    group_indices = {group: index for index, group in enumerate(dict.fromkeys(groups))}
    if len(group_indices) < MIN_GROUP_COUNT:
        raise InputError(
            f"{len(group_indices)} independent samples are too few to fit and cross-validate the width correction; "
            f"provide at least {MIN_GROUP_COUNT}"
        )
    folds = np.array([group_indices[group] % FOLD_COUNT for group in groups])
    feature_matrix = np.array(features)
    uncorrected_px = feature_matrix[:, 0]
    regressors = _compute_regressors(feature_matrix)
    corrections_px = np.array(true_widths_px) - uncorrected_px

    predictions_px = {
        penalty: _predict_out_of_fold(regressors, corrections_px, folds, penalty) for penalty in _RIDGE_PENALTIES
    }
    error_px, best_penalty = min(
        (np.abs(predicted_px - corrections_px).mean(), penalty) for penalty, predicted_px in predictions_px.items()
    )
    offset_px, slopes = _fit_robust_ridge(regressors, corrections_px, best_penalty)
    response = WidthResponse(
        offset_px=float(np.round(offset_px, _STORED_DECIMALS)),
        slopes=slopes.round(_STORED_DECIMALS).tolist(),
        least=feature_matrix.min(0).round(_STORED_DECIMALS).tolist(),
        most=feature_matrix.max(0).round(_STORED_DECIMALS).tolist(),
        error_px=float(np.round(error_px, _STORED_DECIMALS)),
    )
    return response, uncorrected_px + predictions_px[best_penalty]


def _compute_regressors(feature_matrix: np.ndarray) -> np.ndarray:
    """Expand features of shape (sample_count, 3) to regressors of shape (sample_count, 4)."""
    width_px, edge_width_px, contrast = feature_matrix.T
    clipped_width_px = np.minimum(width_px, BLUR_LIMITED_WIDTH_PX)
    return np.column_stack([np.log1p(width_px), clipped_width_px, edge_width_px, BLUR_LIMITED_WIDTH_PX * contrast])


def _fit_robust_ridge(regressors: np.ndarray, targets: np.ndarray, penalty: float) -> tuple[float, np.ndarray]:
    """Fit a ridge regression with Huber weights, which limit the effect of outliers. Return (offset, slopes)."""
    design_matrix = np.column_stack([np.ones(len(regressors)), regressors])
    penalty_matrix = np.diag([0] + [penalty] * regressors.shape[1])
    weights = np.ones(len(regressors))
    for _ in range(_REWEIGHTING_ITERATION_COUNT):
        weighted_transpose = design_matrix.T * weights
        solution = np.linalg.solve(weighted_transpose @ design_matrix + penalty_matrix, weighted_transpose @ targets)
        residuals = targets - design_matrix @ solution
        weights = _HUBER_THRESHOLD_PX / np.maximum(np.abs(residuals), _HUBER_THRESHOLD_PX)
    return float(solution[0]), solution[1:]


def _predict_out_of_fold(regressors: np.ndarray, targets: np.ndarray, folds: np.ndarray, penalty: float) -> np.ndarray:
    """Predict each target from a fit to the other folds."""
    predictions = np.empty(len(targets))
    for fold in np.unique(folds):
        is_validation = folds == fold
        offset, slopes = _fit_robust_ridge(regressors[~is_validation], targets[~is_validation], penalty)
        predictions[is_validation] = offset + regressors[is_validation] @ slopes
    return predictions
