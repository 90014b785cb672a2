"""The 95% uncertainty of the difference between two measurements of one crack."""

from dataclasses import dataclass

import numpy as np

from crackgauge.office.inventory import Inventory
from edge.cameras import decode_camera_setup, list_cameras
from edge.store.records import SurveyMetadata

TIP_UNCERTAINTY_M = 0.025
MAX_TIP_NOISE_FACTOR = 3.0  # Larger differences are missed detections, which the road images identify.
RELATIVE_LENGTH_UNCERTAINTY = 0.08
NOMINAL_SCALE_UNCERTAINTY = 0.14  # relative; the suspension travel in two frames
WIDTH_REPEATABILITY_PX = 0.35
RELATIVE_WIDTH_REPEATABILITY = 0.04
UNCANCELED_FRACTION = 0.45  # of a width's own uncertainty, because focus and lighting differ between passes
MAX_PIXEL_SIZE_RATIO = 1.2  # A camera's width error is the same only at about the same pixel size.
MIN_SAMPLE_COUNT = 10
MAX_BIAS_FACTOR = 0.5
NOISE_PERCENTILE = 5
NOISE_COVERAGE_FACTOR = 1.5  # from the 5th percentile of a normal distribution to its 99.3rd


@dataclass(frozen=True, eq=False)
class _Measurements:
    """The measurement conditions of cracks. Each array has shape (crack_count,)."""

    instruments: np.ndarray
    mm_per_px: np.ndarray
    has_nominal_scale: np.ndarray
    width_uncertainty_mm: np.ndarray


def estimate_uncertainties(
    before: Inventory, before_rows: np.ndarray, after: Inventory, after_rows: np.ndarray, observations: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the uncertainty of the change in length and in width, in millimeters, of matched cracks.

    Most of a width's own uncertainty is the camera's unknown response, which cancels if the camera is the same.
    """
    earlier = _describe_measurements(before, before_rows)
    later = _describe_measurements(after, after_rows)
    scale_uncertainties = NOMINAL_SCALE_UNCERTAINTY * (earlier.has_nominal_scale | later.has_nominal_scale)
    relative_terms_m = np.hypot(RELATIVE_LENGTH_UNCERTAINTY, scale_uncertainties) * observations["other_length_m"]
    other_terms_m = np.hypot(observations["clipping_uncertainty_m"], relative_terms_m)
    length_changes_m = observations["length_m"] - observations["other_length_m"]
    tip_factor = _estimate_noise_factor(length_changes_m / np.hypot(TIP_UNCERTAINTY_M, other_terms_m))
    length_uncertainty_m = np.hypot(min(tip_factor, MAX_TIP_NOISE_FACTOR) * TIP_UNCERTAINTY_M, other_terms_m)

    is_same_camera = earlier.instruments == later.instruments
    is_same_camera &= np.abs(np.log(earlier.mm_per_px / later.mm_per_px)) <= np.log(MAX_PIXEL_SIZE_RATIO)
    relative_terms_mm = np.hypot(RELATIVE_WIDTH_REPEATABILITY, scale_uncertainties) * observations["other_width_mm"]
    repeatability_mm = np.hypot(WIDTH_REPEATABILITY_PX * later.mm_per_px, relative_terms_mm)
    single_uncertainty_mm = np.fmax(earlier.width_uncertainty_mm, later.width_uncertainty_mm)
    repeatability_mm = np.fmax(repeatability_mm, UNCANCELED_FRACTION * single_uncertainty_mm)
    width_changes_mm = observations["width_mm"] - observations["other_width_mm"]
    repeatability_mm *= _estimate_noise_factor((width_changes_mm / repeatability_mm)[is_same_camera])
    independent_mm = np.hypot(earlier.width_uncertainty_mm, later.width_uncertainty_mm)
    width_uncertainty_mm = np.where(is_same_camera, repeatability_mm, np.fmax(independent_mm, repeatability_mm))
    return 1e3 * length_uncertainty_m, width_uncertainty_mm


def _estimate_noise_factor(normalized_changes: np.ndarray) -> float:
    """Return the factor by which this pair of surveys is less repeatable than nominal.

    Cracks rarely shrink, so the most negative changes show the noise. A change that most cracks share is partly a bias.
    """
    normalized_changes = normalized_changes[~np.isnan(normalized_changes)]
    if len(normalized_changes) < MIN_SAMPLE_COUNT:
        return 1.0
    lower_tail, median = np.percentile(normalized_changes, (NOISE_PERCENTILE, 50)).tolist()
    return max(1.0, -NOISE_COVERAGE_FACTOR * lower_tail) + min(max(median, 0.0), MAX_BIAS_FACTOR)


def _describe_measurements(inventory: Inventory, rows: np.ndarray) -> _Measurements:
    scales = np.full((len(inventory.cracks), 2), np.nan)
    for survey_data, survey_rows in zip(inventory.surveys, inventory.survey_slices, strict=True):
        batches = survey_data.read_crack_batches(("id", "mm_per_px", "scale_source"))
        records = [(row_id, scale, source == "nominal") for batch in batches for row_id, scale, source in batch]
        stored_rows = np.array(records, float).reshape(-1, 3)
        _, table_indices, stored_indices = np.intersect1d(
            inventory.cracks.id[survey_rows], stored_rows[:, 0], return_indices=True
        )
        scales[survey_rows.start + table_indices] = stored_rows[stored_indices, 1:]
    instruments = np.array([_describe_instrument(data.survey.results.heading) for data in inventory.surveys], object)
    return _Measurements(
        instruments=instruments[inventory.cracks.survey_index[rows]],
        mm_per_px=scales[rows, 0],
        has_nominal_scale=scales[rows, 1] == 1,
        width_uncertainty_mm=inventory.cracks.width_uncertainty_mm[rows],
    )


def _describe_instrument(metadata: SurveyMetadata) -> str:
    cameras = list_cameras(decode_camera_setup(metadata.rig, metadata.cameras))
    responses = [(camera.rig.tone, camera.rig.width) for camera in cameras]
    return repr((metadata.vehicle, metadata.camera, metadata.weights, responses))
