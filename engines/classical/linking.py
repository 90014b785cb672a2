"""Hysteresis linking: a weak candidate is retained only if a chain of short gaps connects it to a strong one."""

import cv2
import numpy as np

from crackgauge_core.imaging.thinning import skeletonize_mask
from engines.classical.candidates import SEED_EVIDENCE, Candidate

MAX_GAP_PX = 12
MIN_SUPPORT_FRACTION = 0.5  # The fraction of a candidate's pixels that must be adjacent to nonzero contrast.
REFERENCE_CONTRAST = 2.5
CONTRAST_EXPONENT = 0.15
STRONG_SCORE = 1
PROBABILITY_RANGE = 100  # The uint8 probability is 255 - PROBABILITY_RANGE / score.
MIN_CORE_INTENSITY_RATIO = 0.6  # Relative to the candidate's median intensity.
MIN_CORE_AREA_PX = 20  # A smaller high-intensity region is a surface pit.
KERNEL_3X3 = np.ones((3, 3), np.uint8)


def render_label_image(candidates: list[Candidate], shape: tuple[int, ...]) -> np.ndarray:
    """Return an int32 image with `index + 1` at the pixels of each candidate and 0 elsewhere."""
    label_image = np.zeros(shape, np.int32)
    for label, candidate in enumerate(candidates, 1):
        label_image[candidate.pixel_indices] = label
    return label_image


def select_reachable_candidates(candidates: list[Candidate], shape: tuple[int, ...]) -> list[Candidate]:
    """Return the candidates that are connected to a seed candidate on a grid of MAX_GAP_PX cells."""
    occupancy_grid = np.zeros([size // MAX_GAP_PX + 1 for size in shape], np.uint8)
    for candidate in candidates:
        rows, columns = candidate.pixel_indices
        occupancy_grid[rows // MAX_GAP_PX, columns // MAX_GAP_PX] = 1
    _, grid_labels = cv2.connectedComponents(occupancy_grid)

    def get_grid_label(candidate: Candidate) -> int:
        column, row = candidate.points[0] // MAX_GAP_PX
        return int(grid_labels[row, column])

    seed_labels = {get_grid_label(candidate) for candidate in candidates if candidate.evidence >= SEED_EVIDENCE}
    return [candidate for candidate in candidates if get_grid_label(candidate) in seed_labels]


def remove_spurs(candidate: Candidate, intensity_map: np.ndarray) -> Candidate:
    """Remove the low-intensity regions that touch exactly one high-intensity core; they are aggregate gaps.

    A low-intensity region between two cores is part of the crack and is retained.
    """
    intensities = intensity_map[candidate.pixel_indices]
    columns, rows = (candidate.points - candidate.points.min(axis=0)).T
    local_shape = (rows.max() + 1, columns.max() + 1)

    def label_points(point_mask: np.ndarray) -> np.ndarray:
        """Return the connected component label of each point, or 0 where `point_mask` is false."""
        mask = np.zeros(local_shape, np.uint8)
        mask[rows[point_mask], columns[point_mask]] = 1
        return cv2.connectedComponents(mask)[1][rows, columns]

    core_labels = label_points(intensities >= MIN_CORE_INTENSITY_RATIO * np.median(intensities))
    core_labels[np.bincount(core_labels)[core_labels] < MIN_CORE_AREA_PX] = 0
    weak_labels = label_points(core_labels == 0)

    core_label_image = np.zeros(local_shape, np.float32)
    core_label_image[rows, columns] = core_labels
    adjacent_core_labels = cv2.dilate(core_label_image, KERNEL_3X3)[rows, columns].astype(int)
    label_pairs = np.column_stack([weak_labels, adjacent_core_labels])[adjacent_core_labels > 0]
    adjacent_core_counts = np.bincount(np.unique(label_pairs, axis=0)[:, 0], minlength=weak_labels.max() + 1)
    keep_mask = (core_labels > 0) | (adjacent_core_counts[weak_labels] != 1)
    return Candidate(candidate.points[keep_mask], candidate.evidence)


def _score_candidates(candidates: list[Candidate], contrast_map: np.ndarray) -> np.ndarray:
    """Return each candidate's evidence weighted by its contrast, or 0 if too few of its pixels have contrast."""
    dilated_contrast = cv2.dilate(contrast_map, KERNEL_3X3)
    scores = np.zeros(len(candidates))
    for index, candidate in enumerate(candidates):
        contrasts = dilated_contrast[candidate.pixel_indices]
        if np.count_nonzero(contrasts) >= MIN_SUPPORT_FRACTION * len(contrasts):
            scores[index] = candidate.evidence * (contrasts.mean() / REFERENCE_CONTRAST) ** CONTRAST_EXPONENT
    return scores


def _find_bridges(candidate: Candidate, label_image: np.ndarray) -> dict[int, np.ndarray]:
    """Map each label within MAX_GAP_PX of `candidate` to the shortest segment to it: int32 (2, 2), as (x, y)."""
    origin = np.maximum(candidate.points.min(axis=0) - MAX_GAP_PX, 0)
    left, top = origin
    right, bottom = candidate.points.max(axis=0) + MAX_GAP_PX + 1
    local_labels = label_image[top:bottom, left:right]
    background_mask = np.ones(local_labels.shape, np.uint8)
    candidate_rows, candidate_columns = candidate.pixel_indices
    background_mask[candidate_rows - top, candidate_columns - left] = 0
    distances_px = cv2.distanceTransform(background_mask, cv2.DIST_L2, 3)

    rows, columns = np.nonzero((distances_px <= MAX_GAP_PX) & (local_labels > 0))
    distance_order = np.argsort(distances_px[rows, columns])
    labels, nearest_indices = np.unique(local_labels[rows, columns][distance_order], return_index=True)
    end_points = np.column_stack([columns, rows])[distance_order[nearest_indices]] + origin
    bridges = {}
    for label, end_point in zip(labels.tolist(), end_points, strict=True):
        start_index = ((candidate.points - end_point) ** 2).sum(axis=1).argmin()
        bridges[label] = np.array([candidate.points[start_index], end_point], np.int32)
    return bridges


def _grow_from_seeds(candidates: list[Candidate], scores: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Render each strong candidate, and all that bridges connect to it, with that candidate's uint8 probability."""
    unvisited_labels = render_label_image(candidates, shape)
    probability = np.zeros(shape, np.uint8)
    for seed_index in np.argsort(-scores)[: np.count_nonzero(scores >= STRONG_SCORE)]:
        seed = candidates[seed_index]
        if not unvisited_labels[seed.pixel_indices].any():
            continue
        seed_probability = round(255 - PROBABILITY_RANGE / scores[seed_index])
        unvisited_labels[seed.pixel_indices] = 0
        stack = [seed]
        while stack:
            candidate = stack.pop()
            probability[candidate.pixel_indices] = seed_probability
            for label, bridge in _find_bridges(candidate, unvisited_labels).items():
                cv2.polylines(probability, [bridge], False, seed_probability)
                neighbor = candidates[label - 1]
                unvisited_labels[neighbor.pixel_indices] = 0
                stack.append(neighbor)
    return probability


def link_candidates(candidates: list[Candidate], intensity_map: np.ndarray, contrast_map: np.ndarray) -> np.ndarray:
    """Return the uint8 crack probability, shape (height, width). It increases with the crack's highest score."""
    scores = _score_candidates(candidates, contrast_map)
    dilated_intensity = cv2.dilate(intensity_map, KERNEL_3X3)
    supported_candidates = [remove_spurs(candidates[index], dilated_intensity) for index in np.flatnonzero(scores)]
    probability = _grow_from_seeds(supported_candidates, scores[scores > 0], contrast_map.shape)
    # The contrast map defines the crack's boundary, and the skeleton preserves its connectivity.
    crack_region = cv2.dilate(probability, KERNEL_3X3) * (contrast_map > 0)
    centerline = probability * skeletonize_mask(probability)
    return cv2.morphologyEx(np.maximum(crack_region, centerline), cv2.MORPH_CLOSE, KERNEL_3X3)
