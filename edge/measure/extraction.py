"""From a segmentation result to measured cracks."""

from collections.abc import Sequence

import cv2
import numpy as np

from calibration.rig import Rig
from calibration.scale import Spot
from crackgauge_core.imaging.components import select_components
from crackgauge_core.imaging.polyline import gaussian_filter_1d, split_at_offsets
from edge.measure.centerlines import Centerlines, extract_centerlines
from edge.measure.chain_sampling import END_DISTANCE, NORMAL_X, NORMAL_Y
from edge.measure.crack import Crack
from edge.measure.skeleton_graph import sample_nearest_pixels
from edge.measure.width import MIN_RESOLVED_WIDTH_PX, compute_uncertainty, measure_widths
from engines.factory import get_shipped_width_network
from engines.segmentation import (
    ACCEPT_ALL_LINES,
    MASK_THRESHOLD,
    SegmentationResult,
    WidthNetwork,
    threshold_probability,
)

END_CLEARANCE_PX = 2  # beyond one mask thickness from a tip or junction
EDGE_CLEARANCE_PX = 3  # between the mask and the image border or a laser spot
MIN_MEASURABLE_POINTS = 12  # or a third of a shorter crack's points
BULGE_STRIDE = 8  # The running median takes one sample point in this many.
BULGE_WINDOW_LENGTH = 25
BULGE_RATIO = 1.6  # A bulge is thicker than this times the window's median thickness, plus BULGE_MARGIN_PX.
BULGE_MARGIN_PX = 2.5
BULGE_CLEARANCE_POINTS = 11
MIN_FILLED_FRACTION = 0.5
MAX_SHARP_BLUR_PX = 1.7  # standard deviation of the point spread function
FAINT_MASK_THICKNESS_PX = 7  # Faint pixels within half of this from a centerline are in the reported mask.


def _find_bulges(thickness_px: np.ndarray) -> np.ndarray:
    """Where the mask is much thicker than along the nearby crack: at a spall, or where it leaks into a stain."""
    padded = np.pad(thickness_px[::BULGE_STRIDE], BULGE_WINDOW_LENGTH // 2, mode="symmetric")
    windows = np.lib.stride_tricks.sliding_window_view(padded, BULGE_WINDOW_LENGTH)
    medians = np.sort(windows)[:, BULGE_WINDOW_LENGTH // 2].repeat(BULGE_STRIDE)[: len(thickness_px)]
    is_bulge = thickness_px > BULGE_RATIO * medians + BULGE_MARGIN_PX
    return cv2.dilate(is_bulge.view(np.uint8)[None], np.ones((1, BULGE_CLEARANCE_POINTS), np.uint8))[0] > 0


def _find_measurable_points(samples: np.ndarray, mask: np.ndarray, spots: Sequence[Spot]) -> np.ndarray:
    """Return a boolean mask of the `samples` inside `mask` and clear of ends, bulges, the border and `spots`."""
    x, y, thickness = samples[:, :3].T
    border_distance = np.minimum(np.minimum(x, mask.shape[1] - 1 - x), np.minimum(y, mask.shape[0] - 1 - y))
    clearance = thickness / 2 + EDGE_CLEARANCE_PX
    is_measurable = (samples[:, END_DISTANCE] > thickness + END_CLEARANCE_PX) & (border_distance > clearance)
    for spot in spots:
        is_measurable &= np.hypot(x - spot.x, y - spot.y) > spot.radius_px + clearance
    return is_measurable & ~_find_bulges(thickness) & (sample_nearest_pixels(mask, samples) > 0)


def _measure_crack(
    network: WidthNetwork, gray_image: np.ndarray, lines: Centerlines, is_measurable: np.ndarray, rig: Rig
) -> Crack:
    samples = lines.samples
    normals = samples[:, NORMAL_X : NORMAL_Y + 1]
    has_enough_points = is_measurable.sum() >= min(len(samples) / 3, MIN_MEASURABLE_POINTS)
    measured_indices = np.flatnonzero(is_measurable) if has_enough_points else np.arange(len(samples))
    measured_samples = samples[measured_indices].astype(np.float32)
    profile = measure_widths(network, gray_image, measured_samples[:, :3], measured_samples[:, NORMAL_X : NORMAL_Y + 1])
    center_px = np.interp(np.arange(len(samples)), measured_indices, profile.center_px) * has_enough_points
    width_px = np.interp(np.arange(len(samples)), measured_indices, profile.width_px)
    raw_mean_px = float(width_px.mean())
    width_features = (raw_mean_px, float(profile.width_px.mean()) - profile.core_width_px, profile.depth)
    mean_px = rig.width.estimate_width_px(width_features) if rig.width else raw_mean_px

    # Shift the line onto the crack's true center, but not its ends, which chains share at junctions.
    end_distance = samples[:, END_DISTANCE]
    shifts = normals * (center_px * np.minimum(end_distance / (samples[:, 2] + END_CLEARANCE_PX), 1))[:, None]
    centers = samples[:, :2] + gaussian_filter_1d(shifts, 2 + mean_px / 4) * (end_distance > 0)[:, None]
    points = np.column_stack([centers, gaussian_filter_1d(width_px, 1.5) * (mean_px / raw_mean_px)])
    return Crack(
        polylines=tuple(split_at_offsets(points, lines.offsets)),
        confidence=lines.confidence,
        width_uncertainty_px=max(compute_uncertainty(profile, rig.width), 0 if has_enough_points else mean_px),
        below_resolution=mean_px < MIN_RESOLVED_WIDTH_PX,
        width_features=width_features,
        is_filled=profile.filled_fraction > MIN_FILLED_FRACTION,
        is_blurred=profile.blur_px > MAX_SHARP_BLUR_PX,
    )


def measure_cracks(
    gray_image: np.ndarray, segmentation: SegmentationResult, spots: Sequence[Spot], rig: Rig
) -> tuple[Crack, ...]:
    """Measure the cracks in a uint8 sRGB image, longest first. Widths are not sampled in the glare of `spots`."""
    if segmentation.probability is None:
        return ()
    mask = threshold_probability(segmentation.probability)
    network = segmentation.width_network or get_shipped_width_network()
    centerlines = extract_centerlines(mask, segmentation.probability, segmentation.line_filter)
    return tuple(
        _measure_crack(network, gray_image, lines, _find_measurable_points(lines.samples, mask, spots), rig)
        for lines in sorted(centerlines, key=lambda lines: -len(lines.samples))
    )


def render_reported_mask(
    segmentation: SegmentationResult, cracks: Sequence[Crack], shape: tuple[int, int]
) -> np.ndarray:
    """A 0/255 mask of `cracks`: the segmented pixels that belong to them, and their centerlines across gaps."""
    if segmentation.probability is None or not cracks:
        return np.zeros(shape, np.uint8)
    confident_mask = segmentation.probability >= MASK_THRESHOLD
    if segmentation.line_filter == ACCEPT_ALL_LINES:
        return confident_mask * np.uint8(255)
    polylines = [polyline[:, :2].round().astype(np.int32) for crack in cracks for polyline in crack.polylines]
    line_mask = cv2.polylines(np.zeros(shape, np.uint8), polylines, False, 255)
    neighborhood_mask = cv2.polylines(np.zeros(shape, np.uint8), polylines, False, 255, FAINT_MASK_THICKNESS_PX)
    faint_mask = threshold_probability(segmentation.probability) & neighborhood_mask
    return select_components(confident_mask, line_mask > 0) * np.uint8(255) | faint_mask | line_mask
