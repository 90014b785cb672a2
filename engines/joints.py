"""Removal of sawn joints from a crack probability map.

Within one tile a joint is indistinguishable from a smooth crack. Over hundreds of pixels, only a joint stays
within a fraction of a pixel of a straight line, or of the slight arc that results from lens distortion.
"""

import math
import statistics

import cv2
import numpy as np

from crackgauge_core.jit import compile_kernel
from engines.segmentation import FAINT_THRESHOLD, Joint

OUTLINE_TOLERANCE_PX = 1.5
MIN_SEED_LENGTH_PX = 64  # of a straight edge of the mask's outline, along which the image is searched
MAX_REJECTED_SEED_COUNT = 16  # bounds the search time on dense cracking
SEARCH_RADIUS_PX = 24
BLOCK_LENGTH_PX = 16  # The dark line is located once in each block of this length.
MIN_BLOCK_CONTRAST = 0.12  # relative to the road's gray level
# A joint has one of these (length, straightness error) in pixels. Sawn by hand, it is smooth but not exactly straight.
STRAIGHTNESS_LIMITS_PX = ((384, 0.25), (640, 0.8), (896, 1.3))
MIN_JOINT_LENGTH_PX = STRAIGHTNESS_LIMITS_PX[0][0]
REFERENCE_WIDTH_PX = 12  # A wider line needs proportionally greater lengths, since wide cracks are smoother.
INLIER_FRACTION = 0.8
MAX_CURVATURE_PER_PX = 6e-5  # a sagitta of 7.5 px over 1000 px
MAX_GAP_BLOCKS = 10  # A joint continues through a spall or a patch of up to this length.
MAX_STEP_PX = 0.6  # The dark line may shift laterally by this, plus MAX_DRIFT_PX for each block.
MAX_DRIFT_PX = 1.0
ERASE_MARGIN_PX = 5


def _find_seeds(probability: np.ndarray) -> list[np.ndarray]:
    """The straight edges of the mask's outline, longest first, each as (2, 2) end points."""
    mask = cv2.threshold(probability, FAINT_THRESHOLD - 1, 255, cv2.THRESH_BINARY)[1]
    contours, _ = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    if not contours:
        return []
    polygons = [cv2.approxPolyDP(contour, OUTLINE_TOLERANCE_PX, True)[:, 0] for contour in contours]
    starts = np.concatenate(polygons)
    ends = np.concatenate([part for polygon in polygons for part in (polygon[1:], polygon[:1])])
    lengths_px = np.hypot(*(ends - starts).T)
    seed_indices = np.argsort(-lengths_px)[: np.count_nonzero(lengths_px >= MIN_SEED_LENGTH_PX)]
    return [np.array([starts[index], ends[index]], float) for index in seed_indices]


@compile_kernel
def _locate_dark_line(profiles: np.ndarray, road_levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The darkest line in each row of `profiles`: its offset from the center (NaN if it is absent), and its width."""
    offsets_px = np.empty(len(profiles))
    widths_px = np.zeros(len(profiles))
    for index, profile in enumerate(profiles):
        darkest_column = 0
        for column in range(len(profile)):
            if profile[column] < profile[darkest_column]:
                darkest_column = column
        half_level = (road_levels[index] + profile[darkest_column]) / 2
        total_weight = 0.0
        moment = 0.0
        for column, direction in ((darkest_column, -1), (darkest_column + 1, 1)):
            while 0 <= column < len(profile) and profile[column] < half_level:
                total_weight += half_level - profile[column]
                moment += (half_level - profile[column]) * (column - SEARCH_RADIUS_PX)
                widths_px[index] += 1
                column += direction
        is_visible = profile[darkest_column] < (1 - MIN_BLOCK_CONTRAST) * road_levels[index]
        offsets_px[index] = moment / total_weight if is_visible else np.nan
    return offsets_px, widths_px


@compile_kernel
def _track_line(offsets_px: np.ndarray, start_index: int) -> np.ndarray:
    """Whether the dark line of each block continues smoothly from that of block `start_index`."""
    is_tracked = np.zeros(len(offsets_px), np.bool_)
    for direction in (-1, 1):
        previous_index = start_index
        index = start_index
        while 0 <= index < len(offsets_px) and abs(index - previous_index) <= MAX_GAP_BLOCKS:
            if abs(offsets_px[index] - offsets_px[previous_index]) < MAX_STEP_PX + MAX_DRIFT_PX * abs(
                index - previous_index
            ):
                is_tracked[index] = True
                previous_index = index
            index += direction
    return is_tracked


def _is_straight(offsets_px: np.ndarray, is_tracked: np.ndarray, window_length: int, max_error_px: float) -> bool:
    """Whether INLIER_FRACTION of some `window_length` consecutive blocks are within `max_error_px` of a slight arc."""
    min_inlier_count = INLIER_FRACTION * window_length
    if len(offsets_px) < window_length or is_tracked.sum() < min_inlier_count:
        return False
    windows = np.arange(window_length) + np.arange(len(offsets_px) - window_length + 1)[:, None]
    windows = windows[is_tracked[windows].sum(axis=1) >= min_inlier_count]
    weights = is_tracked[windows]
    offsets = np.where(weights, offsets_px[windows], 0)[..., None]
    design_matrix = np.vander(np.linspace(-1, 1, window_length), 3)
    weighted_design = design_matrix.T * weights[:, None]
    quadratic_coefficients = np.linalg.solve(weighted_design @ design_matrix, weighted_design @ offsets)[:, :1]
    max_sagitta_px = MAX_CURVATURE_PER_PX * (window_length * BLOCK_LENGTH_PX) ** 2 / 8
    offsets -= design_matrix[:, :1] * quadratic_coefficients.clip(-max_sagitta_px, max_sagitta_px)
    linear_coefficients = np.linalg.solve(
        weighted_design[:, 1:] @ design_matrix[:, 1:], weighted_design[:, 1:] @ offsets
    )
    is_inlier = weights & (np.abs(offsets - design_matrix[:, 1:] @ linear_coefficients)[..., 0] <= max_error_px)
    return bool((is_inlier.sum(axis=1) >= min_inlier_count).any())


def _trace_joint(gray_image: np.ndarray, seed: np.ndarray) -> Joint | None:
    """Follow the dark line beside `seed` both ways across the image. Return it if it is straight enough for a joint."""
    center = seed.mean(axis=0)
    seed_length_px = math.dist(*seed)
    tangent = (seed[1] - seed[0]) / seed_length_px
    normal = np.array([-tangent[1], tangent[0]])
    border_positions = np.sort((np.array([(0, 0), gray_image.shape[::-1]]) - center) / (tangent + 1e-9), axis=0)
    first_position = border_positions[0].max()
    block_count = int((border_positions[1].min() - first_position) / BLOCK_LENGTH_PX)
    if block_count * BLOCK_LENGTH_PX < MIN_JOINT_LENGTH_PX:
        return None
    transform = np.column_stack([normal, 2 * tangent, center + first_position * tangent - SEARCH_RADIUS_PX * normal])
    size = (2 * SEARCH_RADIUS_PX + 1, block_count * BLOCK_LENGTH_PX // 2)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    strip = cv2.warpAffine(gray_image, transform, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    profiles = cv2.resize(strip.astype(np.float32), (size[0], block_count), interpolation=cv2.INTER_AREA)
    offsets_px, widths_px = _locate_dark_line(profiles, np.sort(profiles)[:, SEARCH_RADIUS_PX].copy())
    positions = first_position + (np.arange(block_count) + 0.5) * BLOCK_LENGTH_PX

    seed_blocks = np.flatnonzero((np.abs(positions) <= seed_length_px / 2) & ~np.isnan(offsets_px))
    if not len(seed_blocks):
        return None
    is_tracked = _track_line(offsets_px, int(seed_blocks[np.argsort(offsets_px[seed_blocks])[len(seed_blocks) // 2]]))
    width_px = statistics.median(widths_px[is_tracked].tolist())
    blocks_per_px = max(width_px / REFERENCE_WIDTH_PX, 1) / BLOCK_LENGTH_PX
    if not any(
        _is_straight(offsets_px, is_tracked, round(length_px * blocks_per_px), max_error_px)
        for length_px, max_error_px in STRAIGHTNESS_LIMITS_PX
    ):
        return None
    positions = positions[is_tracked]
    positions[[0, -1]] += (-1.5 * BLOCK_LENGTH_PX, 1.5 * BLOCK_LENGTH_PX)
    return Joint(center + np.outer(positions, tangent) + np.outer(offsets_px[is_tracked], normal), width_px)


def erase_joints(gray_image: np.ndarray, probability: np.ndarray) -> list[Joint]:
    """Set the uint8 `probability` to 0 along each joint, in place, and return the joints."""
    joints: list[Joint] = []
    rejected_seed_count = 0
    for seed in _find_seeds(probability):
        x, y = seed.mean(axis=0).astype(int)
        if not probability[max(y - 2, 0) : y + 3, max(x - 2, 0) : x + 3].any():
            continue  # on a joint that is erased already
        if joint := _trace_joint(gray_image, seed):
            thickness_px = round(joint.width_px + 2 * ERASE_MARGIN_PX)
            cv2.polylines(probability, [joint.points.round().astype(np.int32)], False, 0, thickness_px)
            joints.append(joint)
        else:
            rejected_seed_count += 1
            if rejected_seed_count == MAX_REJECTED_SEED_COUNT:
                break
    return joints
