"""Detection of three parallel laser lines. Their intersections with a common normal are used as the spot centers.

Inside this module, points are complex numbers x + iy in rectified coordinates.
"""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from calibration.lens import ImageShape, Lens, rectify_points, unrectify_points
from calibration.points import as_complex, as_pairs
from calibration.spots.blob_detection import SATURATED_INTENSITY, LaserColor, generate_laser_masks, generate_pyramid
from calibration.spots.center_estimation import CenterEstimate
from calibration.spots.detection import HIGH_PEAK_INTENSITY
from calibration.spots.radial_profile import compute_laser_signal

LINE_COUNT = 3
MIN_MASK_PIXEL_COUNT = 20
MAX_MASK_FRACTION = 0.3
MAX_POINT_COUNT = 1500
MIN_REMAINING_FRACTION = 0.08  # of the points, to search for another line
MIN_INLIER_FRACTION = 0.05
MIN_INLIER_COUNT = 6
CROSS_SECTION_COUNT = 48
MIN_CONTRAST = 0.4  # log ratio to the road
MAX_WIDTH_DEVIATION = 0.35  # of a valid cross section, relative to the median
MIN_VALID_SECTION_FRACTION = 0.4
MIN_ASPECT_RATIO = 6
MAX_ANGLE_DEVIATION_RAD = np.radians(2)  # from the mean direction
MAX_WIDTH_RATIO = 1.7

_INLIER_ITERATION_COUNT = 3
_NORMAL_OFFSETS = np.linspace(-1, 1, 41)  # sample positions within a cross section
_BACKGROUND_SAMPLE_INDICES = [0, 1, -2, -1]
_EDGE_RAMP_START = 0.55  # as a fraction of the contrast
_EDGE_RAMP_RANGE = 0.3
_GLARE_WIDTH_RATIO = 1.8  # to the line width
_GLARE_LENGTH_RATIO = 1.03  # to the line length
_GLARE_POINT_SPACING = 1.2  # in glare half widths


@dataclass(frozen=True)
class LaserLines:
    """Three detected lines, in image coordinates."""

    centers: CenterEstimate  # the intersections with a common normal
    glare_half_widths_px: np.ndarray  # (3,)
    polylines_px: list[np.ndarray]  # per line, shape (point_count, 2), with points about a glare half width apart


@dataclass(frozen=True)
class _LineSegment:
    center: complex
    direction: complex  # a unit vector
    half_length_px: float
    half_width_px: float
    error_px: float = 0.0  # the standard deviation of the position along the normal

    def to_local(self, points: np.ndarray) -> np.ndarray:
        """Convert points to tangent_offset + i * normal_offset, relative to the center."""
        return (points - self.center) / self.direction

    def from_local(self, local_points: np.ndarray) -> np.ndarray:
        """Invert `to_local`."""
        return self.center + self.direction * local_points


def detect_laser_lines(image: np.ndarray, tone: str, lens: Lens | None) -> LaserLines | None:
    """Detect exactly three parallel laser lines in a uint8 gray or BGR image, or return None."""
    shape = image.shape[:2]
    for subsampled_image, stride in generate_pyramid(image):
        for color, mask in generate_laser_masks(subsampled_image):
            if not MIN_MASK_PIXEL_COUNT < cv2.countNonZero(mask) < MAX_MASK_FRACTION * mask.size:
                continue
            points_px = stride * np.reshape(cv2.findNonZero(mask), (-1, 2))
            sample_indices = np.random.default_rng(0).permutation(len(points_px))[:MAX_POINT_COUNT]
            points = as_complex(rectify_points(points_px[sample_indices], shape, lens))
            segments = [
                refined_segment
                for coarse_segment in _detect_coarse_segments(points, stride, min(shape))
                if (refined_segment := _refine_segment(image, coarse_segment, color, tone, lens))
            ]
            if len(segments) == LINE_COUNT and (lines := _combine_segments(segments, shape, lens)):
                return lines
    return None


def _fit_segment(points: np.ndarray, half_width_px: float) -> _LineSegment:
    """Fit a line with the Huber loss, and limit it to the extent of the central 98% of `points`."""
    line = cv2.fitLine(as_pairs(points).astype(np.float32), cv2.DIST_HUBER, 0, 0.01, 0.001)
    direction, origin = as_complex(np.reshape(line, (2, 2))).tolist()
    start, end = np.quantile(((points - origin) / direction).real, [0.01, 0.99]).tolist()
    return _LineSegment(origin + direction * (start + end) / 2, direction, (end - start) / 2, half_width_px)


def _detect_coarse_segments(points: np.ndarray, stride: int, min_side_px: int) -> list[_LineSegment]:
    """Return up to four segments by the Hough transform, most votes first. A fourth lets the caller reject clutter."""
    segments: list[_LineSegment] = []
    distance_step_px = max(1.5 * stride, min_side_px / 120)
    total_count = len(points)
    while len(segments) <= LINE_COUNT and len(points) > MIN_REMAINING_FRACTION * total_count:
        max_distance_px = float(np.abs(points).max()) + distance_step_px
        hough_peak = cv2.HoughLinesPointSet(
            as_pairs(points).astype(np.float32)[:, None],
            lines_max=1,
            threshold=5,
            min_rho=-max_distance_px,
            max_rho=max_distance_px,
            rho_step=distance_step_px,
            min_theta=0,
            max_theta=np.pi,
            theta_step=np.pi / 120,
        )
        if hough_peak is None:
            break
        _, distance_px, angle_rad = np.ravel(hough_peak)
        is_inlier = np.abs((points * np.exp(-1j * angle_rad)).real - distance_px) < 2 * distance_step_px
        for _ in range(_INLIER_ITERATION_COUNT):
            if is_inlier.sum() < max(MIN_INLIER_FRACTION * total_count, MIN_INLIER_COUNT):
                return segments
            normal_distances_px = np.abs(_fit_segment(points[is_inlier], 0).to_local(points).imag)
            half_width_px = 2 * float(np.median(normal_distances_px[is_inlier])) + stride / 2
            is_inlier = normal_distances_px < 2 * half_width_px + stride
        segments.append(_fit_segment(points[is_inlier], half_width_px))
        points = points[~is_inlier]
    return segments


def _refine_segment(
    image: np.ndarray, coarse_segment: _LineSegment, color: LaserColor, tone: str, lens: Lens | None
) -> _LineSegment | None:
    """Refit a segment to the centroids of its cross sections at full resolution. Return None if it is not a laser."""
    section_half_length_px = 3 * coarse_segment.half_width_px + 3
    tangent_offsets_px = np.linspace(-0.95, 0.95, CROSS_SECTION_COUNT) * coarse_segment.half_length_px
    endpoints = coarse_segment.from_local(tangent_offsets_px[:, None] + np.array([-1j, 1j]) * section_half_length_px)
    samples = _sample_cross_sections(image, unrectify_points(as_pairs(endpoints), image.shape[:2], lens))
    coverage = _compute_line_coverage(samples, color, tone)
    if coverage is None:
        return None

    widths = coverage.sum(1)  # in samples
    median_width = float(np.median(widths))
    is_valid = np.abs(widths - median_width) < MAX_WIDTH_DEVIATION * median_width
    half_width_px = median_width * section_half_length_px / len(_NORMAL_OFFSETS)
    if is_valid.mean() < MIN_VALID_SECTION_FRACTION or coarse_segment.half_length_px < MIN_ASPECT_RATIO * half_width_px:
        return None

    normal_offsets_px = section_half_length_px * (coverage[is_valid] @ _NORMAL_OFFSETS) / widths[is_valid]
    centroids = coarse_segment.from_local(tangent_offsets_px[is_valid] + 1j * normal_offsets_px)
    segment = _fit_segment(centroids, half_width_px)
    systematic_error_px = 0.02 * half_width_px + 0.05
    standard_error_px = float(segment.to_local(centroids).imag.std()) / np.sqrt(len(centroids))
    error_px = systematic_error_px + standard_error_px
    return replace(segment, half_length_px=coarse_segment.half_length_px, error_px=error_px)


def _sample_cross_sections(image: np.ndarray, endpoints_px: np.ndarray) -> np.ndarray:
    """Return one row of samples per cross section, for endpoints in image coordinates, shape (section_count, 2, 2)."""
    midpoints_px = endpoints_px.mean(1, keepdims=True)
    half_vectors_px = np.diff(endpoints_px, axis=1) / 2
    coordinate_map = (midpoints_px + half_vectors_px * _NORMAL_OFFSETS[:, None]).astype(np.float32)
    return cv2.remap(image, coordinate_map, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _compute_line_coverage(samples: np.ndarray, color: LaserColor, tone: str) -> np.ndarray | None:
    """Return each sample's coverage by the line, from 0 to 1, or None if the line is too dim for a laser."""
    signal = compute_laser_signal(samples, color, tone)
    signal -= np.median(signal[:, _BACKGROUND_SAMPLE_INDICES])
    contrast = np.median(signal.max(1))
    peak_intensity = np.median(samples.reshape(CROSS_SECTION_COUNT, -1).max(1))
    if contrast < MIN_CONTRAST or peak_intensity < (SATURATED_INTENSITY if color == "white" else HIGH_PEAK_INTENSITY):
        return None
    coverage = np.clip((signal / contrast - _EDGE_RAMP_START) / _EDGE_RAMP_RANGE, 0, 1)
    # Fill between the outermost edges, because a saturated core has no chroma.
    forward_maxima = np.maximum.accumulate(coverage, 1)
    backward_maxima = np.maximum.accumulate(coverage[:, ::-1], 1)[:, ::-1]
    return np.minimum(forward_maxima, backward_maxima)


def _combine_segments(segments: list[_LineSegment], shape: ImageShape, lens: Lens | None) -> LaserLines | None:
    """Intersect three segments with a common normal. Return None unless they are parallel and of similar width."""
    squared_directions = np.array([segment.direction**2 for segment in segments])  # Squaring removes the sign.
    angle_deviations_rad = np.abs(np.angle(squared_directions / squared_directions.mean())) / 2
    half_widths_px = np.array([segment.half_width_px for segment in segments])
    has_similar_widths = half_widths_px.max() <= MAX_WIDTH_RATIO * half_widths_px.min() + 0.5
    if angle_deviations_rad.max() > MAX_ANGLE_DEVIATION_RAD or not has_similar_widths:
        return None

    mean_center = np.asarray(np.mean([segment.center for segment in segments]))
    normal = 1j * np.sqrt(squared_directions.mean())
    intersections = [
        mean_center - normal * segment.to_local(mean_center).imag / (normal / segment.direction).imag
        for segment in segments
    ]
    centers = CenterEstimate(
        points_px=unrectify_points(as_pairs(intersections), shape, lens),
        errors_px=np.array([segment.error_px for segment in segments]),
    )
    glare_half_widths_px = _GLARE_WIDTH_RATIO * half_widths_px + 1
    polylines_px = []
    for segment, glare_half_width_px in zip(segments, glare_half_widths_px, strict=True):
        half_length_px = _GLARE_LENGTH_RATIO * segment.half_length_px
        tangent_offsets_px = np.arange(-half_length_px, half_length_px, _GLARE_POINT_SPACING * glare_half_width_px)
        polylines_px.append(unrectify_points(as_pairs(segment.from_local(tangent_offsets_px)), shape, lens))
    return LaserLines(centers, glare_half_widths_px, polylines_px)
