"""Synthetic crack patterns of each type, as lists of unbranched cracks. Image up is the direction of travel."""

from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np

from crackgauge_core.crack_types import CRACK_TYPES
from crackgauge_core.imaging.polyline import compute_arc_lengths
from crackgauge_core.simulation.asphalt import Shape, sample_log_uniform
from crackgauge_core.simulation.cracks import SyntheticCrack, generate_crack_path

# Where the two ranges overlap, only the shape of the cells distinguishes the types.
FRAGMENT_SIZE_RANGES_MM = {"block": (300, 3000), "alligator": (50, 600)}
MIN_CROPPED_GRID_SIZE = {"block": 4, "alligator": 3}  # Cropping a smaller grid could leave no closed cell.
CROP_PROBABILITY = 0.6
_VORONOI_SCALE = 100  # cv2.Subdiv2D takes an integer rectangle.


@dataclass(frozen=True)
class SyntheticPattern:
    type: str
    branches: list[SyntheticCrack]
    mm_per_px: float
    cells_px: list[np.ndarray]  # The vertices of each fragment, shape (vertex_count, 2), before edge perturbation.

    def render_mask(self, shape: Shape) -> np.ndarray:
        """Draw every branch with its mean width, as 255 on 0."""
        mask = np.zeros(shape, np.uint8)
        for branch in self.branches:
            points = branch.centerline_px.round().astype(np.int32)
            cv2.polylines(mask, [points], False, 255, round(branch.width_mean_px))
        return mask


def _to_unit_vector(angle_rad: float) -> np.ndarray:
    return np.array([np.cos(angle_rad), np.sin(angle_rad)])


def generate_branched_crack(
    rng: np.random.Generator, shape: Shape, angle_rad: float, width_px: float
) -> list[SyntheticCrack]:
    """Generate a crack through the image center with side branches and small loops, split at every junction."""
    direction = _to_unit_vector(angle_rad)
    half_chord = rng.uniform(0.15, 0.48) * direction / np.abs(direction / shape[::-1]).max()
    chord_length_px = 2 * float(np.hypot(*half_chord))
    center = np.array(shape[::-1]) / 2
    main_crack = generate_crack_path(rng, center - half_chord, center + half_chord, width_px, rng.uniform(0.1, 0.55))
    centerline = main_crack.centerline_px
    point_count = len(centerline)
    junction_indices = {0, point_count - 1}
    side_branches = []

    branch_count = rng.choice([0, 0, 1, 2, 4, 7])
    for start_index in rng.integers(point_count, size=branch_count).tolist():
        length_px = chord_length_px * sample_log_uniform(rng, 0.03, 0.25)
        endpoint = centerline[start_index] + length_px * _to_unit_vector(rng.uniform(0, 2 * np.pi))
        side_branches.append(generate_crack_path(rng, centerline[start_index], endpoint, width_px))
        junction_indices.add(start_index)

    loop_count = rng.choice([0, 0, 1, 2, 4])
    for start_index in rng.integers(point_count - 20, size=loop_count).tolist():
        end_index = min(start_index + 12 + int(point_count * sample_log_uniform(rng, 0.01, 0.15)), point_count - 1)
        start, end = centerline[[start_index, end_index]]
        apex = (start + end) / 2 + (end - start)[::-1] * (1, -1) * rng.uniform(0.15, 0.45) * rng.choice([-1, 1])
        side_branches.append(generate_crack_path(rng, start, apex, width_px))
        side_branches.append(generate_crack_path(rng, apex, end, width_px))
        junction_indices |= {start_index, end_index}

    index_ranges = pairwise(sorted(junction_indices))
    return [
        main_crack.select_points(slice(first_index, last_index + 1)) for first_index, last_index in index_ranges
    ] + side_branches


def generate_block_cells(rng: np.random.Generator, column_count: int, row_count: int) -> list[np.ndarray]:
    """Return the vertices, shape (4, 2), of each cell of a jittered rectangular grid with about unit cell area."""
    x_edges = np.cumsum(rng.uniform(0.7, 1.3, column_count + 1))
    y_edges = np.cumsum(rng.uniform(0.7, 1.3, row_count + 1))
    grid = np.stack(np.meshgrid(x_edges, y_edges), axis=-1)
    grid += rng.normal(0, rng.uniform(0.01, 0.08), grid.shape)
    return [grid[[y, y, y + 1, y + 1], [x, x + 1, x + 1, x]] for y in range(row_count) for x in range(column_count)]


def generate_alligator_cells(rng: np.random.Generator, column_count: int, row_count: int) -> list[np.ndarray]:
    """Return the vertices of each Voronoi cell of a jittered, staggered grid with about unit cell area."""
    # A border of two additional sites keeps the returned cells bounded.
    grid = np.stack(np.meshgrid(np.arange(column_count + 4.0), np.arange(row_count + 4.0)), axis=-1) + 2
    grid[::2, :, 0] += 0.5
    sites = _VORONOI_SCALE * (grid + rng.uniform(-1, 1, grid.shape) * rng.uniform(0.2, 0.5))
    subdivision = cv2.Subdiv2D((0, 0, _VORONOI_SCALE * (column_count + 8), _VORONOI_SCALE * (row_count + 8)))
    site_ids = np.reshape([subdivision.insert((x, y)) for x, y in sites.reshape(-1, 2).tolist()], grid.shape[:2])
    facets, _ = subdivision.getVoronoiFacetList(site_ids[2:-2, 2:-2].ravel().tolist())
    return [np.array(facet, float) / _VORONOI_SCALE for facet in facets]


def generate_crack_network(
    rng: np.random.Generator, cells: list[np.ndarray], width_px: float, truncated_fraction: float
) -> list[SyntheticCrack]:
    """Generate one crack per cell edge. About `truncated_fraction` of them end at half their length."""
    polygons = [[tuple(vertex) for vertex in cell.round(1).tolist()] for cell in cells]
    edges = {
        (min(start, end), max(start, end))
        for polygon in polygons
        for start, end in pairwise([*polygon, polygon[0]])
        if start != end
    }
    roughness = rng.uniform(0.1, 0.45)
    cracks = [generate_crack_path(rng, start, end, width_px, roughness) for start, end in sorted(edges)]
    return [
        crack.select_points(slice(2 + len(crack.centerline_px) // 2)) if rng.random() < truncated_fraction else crack
        for crack in cracks
    ]


def _clip_branches(branches: list[SyntheticCrack], shape: Shape) -> list[SyntheticCrack]:
    """Reduce each branch to its longest contiguous run of points inside the image, and drop empty branches."""
    clipped_branches = []
    for branch in branches:
        centerline = branch.centerline_px
        inside_indices = np.flatnonzero(((centerline >= 0) & (centerline <= np.array(shape[::-1]) - 1)).all(axis=1))
        longest_run = max(np.split(inside_indices, np.flatnonzero(np.diff(inside_indices) > 1) + 1), key=len)
        if len(longest_run) > 1 and compute_arc_lengths(centerline[longest_run])[-1] > 0:
            clipped_branches.append(branch.select_points(longest_run))
    return clipped_branches


def _generate_network_pattern(
    rng: np.random.Generator, crack_type: str, shape: Shape, width_px: float, complete: bool
) -> SyntheticPattern:
    is_block = crack_type == "block"
    column_count, row_count = rng.integers(2, 6 if is_block else 11, 2).tolist()
    generate_cells = generate_block_cells if is_block else generate_alligator_cells
    cells = generate_cells(rng, column_count, row_count)

    stretch = np.exp(rng.uniform(-0.25, 0.25))
    rotation_rad = rng.normal(0, 0.08 if is_block else 0.3)
    rotation = np.array([_to_unit_vector(rotation_rad), _to_unit_vector(rotation_rad + np.pi / 2)])
    cells = [cell * (stretch, 1 / stretch) @ rotation for cell in cells]

    min_corner = np.concatenate(cells).min(axis=0)
    max_corner = np.concatenate(cells).max(axis=0)
    can_crop = not complete and min(column_count, row_count) >= MIN_CROPPED_GRID_SIZE[crack_type]
    is_cropped = can_crop and rng.random() < CROP_PROBABILITY
    fill_ratio = rng.uniform(1.05, 1.3) if is_cropped else rng.uniform(0.6, 0.85)
    fragment_size_px = (shape[::-1] / (max_corner - min_corner)).min() * fill_ratio
    cells = [(cell - (min_corner + max_corner) / 2) * fragment_size_px + np.array(shape[::-1]) / 2 for cell in cells]

    truncated_fraction = 0 if complete else rng.uniform(0, min(0.02 * len(cells), 0.2)) / 2
    branches = generate_crack_network(rng, cells, width_px, truncated_fraction)
    mm_per_px = sample_log_uniform(rng, *FRAGMENT_SIZE_RANGES_MM[crack_type]) / fragment_size_px
    return SyntheticPattern(crack_type, _clip_branches(branches, shape), mm_per_px, cells)


def generate_pattern(
    seed: int, crack_type: str, shape: Shape = (768, 768), *, complete: bool = False
) -> SyntheticPattern:
    """Generate a pattern of `crack_type`. Unless `complete`, a network can have truncated edges and be cropped."""
    rng = np.random.default_rng([seed, CRACK_TYPES.index(crack_type)])
    width_px = sample_log_uniform(rng, 1.5, 6)
    if crack_type in FRAGMENT_SIZE_RANGES_MM:
        return _generate_network_pattern(rng, crack_type, shape, width_px, complete)
    nominal_angle_rad = np.pi / 2 if crack_type == "longitudinal" else 0.0
    branches = generate_branched_crack(rng, shape, nominal_angle_rad + np.radians(rng.uniform(-40, 40)), width_px)
    return SyntheticPattern(crack_type, _clip_branches(branches, shape), sample_log_uniform(rng, 0.2, 6), [])
