"""Synthetic training images for CFSSE and CBU-Net: rendered cracks, distractors and laser spots on real road."""

import cv2
import numpy as np

from crackgauge_core.imaging.color import to_gray
from crackgauge_core.imaging.polyline import compute_tangents, smooth_polyline
from crackgauge_core.simulation import crack_patterns, distractors, laser_spots
from crackgauge_core.simulation.asphalt import generate_noise, render_asphalt, sample_asphalt_image, sample_log_uniform
from crackgauge_core.simulation.camera import Camera, apply_jpeg_compression
from crackgauge_core.simulation.cracks import SyntheticCrack, composite_crack, generate_crack_path, render_coverage
from crackgauge_core.simulation.fillings import fill_crack, fill_crack_partly, shade_walls
from crackgauge_core.simulation.road_objects import ROAD_OBJECTS
from crackgauge_core.simulation.scene import render_crack_mask
from engines.labels.shapes import CRACK, DISTRACTOR, UNKNOWN

IMAGE_SHAPE = (400, 400)
MAX_BRANCHING_WIDTH_PX = 14
MAX_FINE_WIDTH_PX = 7
MIN_FILLED_WIDTH_PX = 3
MIN_LOG_CONTRAST = 0.3
MAX_SMOOTH_ROAD_VARIATION = 0.3  # On smoother road, grit is visible by its texture alone.
JOINT_CONTRAST = 0.95  # A joint's pixels are darkened to less than this fraction.


def sample_flag(rng: np.random.Generator, probability: float) -> bool:
    return rng.random() < probability


def _straighten_segments(rng: np.random.Generator, crack: SyntheticCrack) -> SyntheticCrack:
    """Replace the centerline with nearly straight segments between random vertices."""
    indices = np.arange(len(crack.centerline_px))
    vertices = np.sort(np.append(indices[rng.random(len(indices)) < 1 / rng.uniform(30, 130)], indices[[0, -1]]))
    segments = np.column_stack([np.interp(indices, vertices, axis[vertices]) for axis in crack.centerline_px.T])
    centerline = segments + rng.uniform(0, 0.3) * (crack.centerline_px - segments)
    return SyntheticCrack(smooth_polyline(centerline, 1 + crack.width_mean_px / 3), crack.width_px)


def _generate_network(rng: np.random.Generator) -> list[SyntheticCrack]:
    """Alligator cracking with cells of 45 to 160 px."""
    cell_px = sample_log_uniform(rng, 45, 160)
    origin = rng.uniform(-100, 100, 2) - 4 * cell_px
    column_count, row_count = rng.integers(2, 5, 2).tolist()
    cells = [cell * cell_px + origin for cell in crack_patterns.generate_alligator_cells(rng, column_count, row_count)]
    return crack_patterns.generate_crack_network(rng, cells, sample_log_uniform(rng, 1.2, cell_px / 12), 0.1)


def _generate_smooth_cracks(rng: np.random.Generator) -> list[SyntheticCrack]:
    """One or two nearly straight cracks. Without these, the networks learn that a smooth dark line is a joint."""
    start, end = distractors.sample_crossing_line(rng, IMAGE_SHAPE)
    if sample_flag(rng, 0.4):
        end = start + (end - start) * rng.uniform(0.5, 0.6)
    cracks = []
    for offset in np.cumsum(rng.normal(0, 50, (rng.integers(1, 3), 2)), axis=0):
        path = generate_crack_path(
            rng, start + offset, end + offset, sample_log_uniform(rng, 2, 14), rng.uniform(0.04, 0.2)
        )
        cracks.append(SyntheticCrack(smooth_polyline(path.centerline_px, rng.uniform(4, 20)), path.width_px))
    return cracks


def _generate_cracks(rng: np.random.Generator) -> list[SyntheticCrack]:
    """A main crack, which may end inside the image, with branches or a parallel crack."""
    width_px = sample_log_uniform(rng, 30, 75) if sample_flag(rng, 0.08) else sample_log_uniform(rng, 1.2, 35)
    roughness = sample_log_uniform(rng, 0.05, 0.8)
    unevenness = rng.uniform(0.05, 0.35)
    start, end = distractors.sample_crossing_line(rng, IMAGE_SHAPE)
    if sample_flag(rng, 0.3):
        end = start + (end - start) * rng.uniform(0.5, 0.6)
    main_crack = generate_crack_path(rng, start, end, width_px, roughness, unevenness)
    if sample_flag(rng, 0.3):
        main_crack = _straighten_segments(rng, main_crack)
    cracks = [main_crack]
    if width_px > MAX_BRANCHING_WIDTH_PX:
        return cracks
    if sample_flag(rng, 0.15):
        offset = rng.normal(0, 70, 2)
        cracks.append(generate_crack_path(rng, start + offset, end + offset, width_px, roughness, unevenness))
    for _ in range(rng.choice([0, 0, 0, 1, 2, 4])):
        index = int(len(main_crack.centerline_px) * rng.uniform(0.3, 0.7))
        tangent_x, tangent_y = compute_tangents(main_crack.centerline_px)[index]
        angle = np.arctan2(tangent_y, tangent_x) + rng.choice([-1, 1]) * rng.uniform(0.5, 2)
        junction = main_crack.centerline_px[index]
        tip = junction + rng.uniform(50, 400) * np.array([np.cos(angle), np.sin(angle)])
        cracks.append(generate_crack_path(rng, junction, tip, max(1.2, width_px * rng.uniform(0.4, 1)), roughness))
    return cracks


def _roughen_edges(rng: np.random.Generator, coverage: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Displace the crack's edges by noise, and fade parts of it."""
    rows, columns = np.indices(IMAGE_SHAPE, np.float32)
    grain_px = sample_log_uniform(rng, 3, 16)
    x, y = (
        axis + rng.uniform(0.08, 0.25) * grain_px * generate_noise(rng, IMAGE_SHAPE, grain_px)
        for axis in (columns, rows)
    )
    depth = np.clip(1 + rng.uniform(0, 0.5) * generate_noise(rng, IMAGE_SHAPE, sample_log_uniform(rng, 5, 50)), 0.25, 1)
    return cv2.remap(coverage, x, y, cv2.INTER_LINEAR) * depth, cv2.remap(mask, x, y, cv2.INTER_NEAREST)


def render_filled_crack(
    rng: np.random.Generator, surface: np.ndarray, coverage: np.ndarray, width_px: float, require_contrast: bool
) -> np.ndarray:
    """A crack with grit or dust in it. With `require_contrast`, shadows outline a floor as bright as the road."""
    floor_ratio = sample_log_uniform(rng, 0.25, 2.5)
    filled_surface = fill_crack(rng, surface, coverage, floor_ratio)
    if sample_flag(rng, 0.35) or (require_contrast and abs(np.log(floor_ratio)) < MIN_LOG_CONTRAST):
        filled_surface = shade_walls(rng, filled_surface, coverage, 0.6 + width_px * rng.uniform(0.03, 0.2))
    if sample_flag(rng, 0.3):
        return fill_crack_partly(rng, composite_crack(rng, surface, coverage, rng.uniform(0.03, 0.3)), filled_surface)
    return filled_surface


def _composite_cracks(
    rng: np.random.Generator, surface: np.ndarray, cracks: list[SyntheticCrack]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the surface with `cracks` in it, and their mask."""
    coverage = np.maximum.reduce([render_coverage(crack, IMAGE_SHAPE) for crack in cracks])
    mask = np.maximum.reduce([render_crack_mask(crack, IMAGE_SHAPE) for crack in cracks])
    if sample_flag(rng, 0.35):
        coverage, mask = _roughen_edges(rng, coverage, mask)
    width_px = cracks[0].width_mean_px
    if width_px > MIN_FILLED_WIDTH_PX and sample_flag(rng, 0.3):
        is_rough = surface.std() > MAX_SMOOTH_ROAD_VARIATION * surface.mean()
        return render_filled_crack(rng, surface, coverage, width_px, require_contrast=is_rough), mask
    # A wide crack with a smooth, bright floor is indistinguishable from sealant, and a fine one needs a smooth road.
    texture_floor = float(np.percentile(surface[::4, ::4], 15) / surface.mean())
    max_floor_ratio = np.clip(texture_floor, 0.24, 0.6) if width_px < MAX_FINE_WIDTH_PX else 0.24
    return composite_crack(rng, surface, coverage, max_floor_ratio * rng.uniform(0.06, 1)), mask


def _render_road(rng: np.random.Generator, backgrounds: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return a crack-free surface with distractors, and its label: UNKNOWN on joints, DISTRACTOR on objects' edges."""
    if backgrounds and sample_flag(rng, 0.85):
        # Anisotropic scaling varies the aggregate's shape, so that few images give many textures.
        source_shape = (int(IMAGE_SHAPE[0] * rng.uniform(0.65, 1)), IMAGE_SHAPE[1])
        background = backgrounds[rng.integers(len(backgrounds))]
        surface = cv2.resize(
            sample_asphalt_image(rng, background, source_shape, sample_log_uniform(rng, 0.6, 2.4)), IMAGE_SHAPE
        )
    else:
        surface = render_asphalt(rng, IMAGE_SHAPE, sample_log_uniform(rng, 5, 35))
    surface = surface.mean() * (surface / surface.mean() + 1e-3) ** rng.triangular(0.3, 1.1, 1.7)
    label = np.zeros(IMAGE_SHAPE, np.uint8)
    for add_distractor in distractors.DISTRACTORS:
        if sample_flag(rng, 0.1):
            previous_surface = surface
            surface = add_distractor(rng, surface)
            if add_distractor is distractors.add_joint:
                joint_mask = (surface < JOINT_CONTRAST * previous_surface).view(np.uint8)
                label[cv2.dilate(joint_mask, np.ones((5, 5), np.uint8)) > 0] = UNKNOWN
    if sample_flag(rng, 0.45):
        previous_surface = surface
        surface = ROAD_OBJECTS[rng.integers(len(ROAD_OBJECTS))](rng, surface)
        object_mask = (~np.isclose(surface, previous_surface, rtol=1e-3)).view(np.uint8)
        closed_mask = cv2.morphologyEx(object_mask, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
        edge_mask = cv2.morphologyEx(closed_mask, cv2.MORPH_GRADIENT, np.ones((15, 15), np.uint8))
        label[(edge_mask > 0) & (label == 0)] = DISTRACTOR
    return np.maximum(surface, 0).astype(np.float32), label


def render_sample(rng: np.random.Generator, backgrounds: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Render a gray image of IMAGE_SHAPE and its label, on one of the crack-free `backgrounds` or on synthetic asphalt.

    Joints are labeled UNKNOWN: within one tile they are indistinguishable from smooth cracks.
    """
    surface, label = _render_road(rng, backgrounds)
    spot_centers = rng.uniform(0, IMAGE_SHAPE[0], (3, 2))
    if sample_flag(rng, 0.72):
        generators = (_generate_cracks, _generate_smooth_cracks, _generate_network)
        cracks = generators[rng.choice(len(generators), p=[0.67, 0.25, 0.08])](rng)
        surface, mask = _composite_cracks(rng, surface, cracks)
        label[mask > 0] = CRACK
        centerline = cracks[0].centerline_px
        spot_centers[0] = centerline[int(len(centerline) * rng.uniform(0.4, 0.6))] + rng.normal(0, 4, 2)
    if sample_flag(rng, 0.1):
        surface = distractors.add_shadow(rng, surface)
    if sample_flag(rng, 0.3):
        sigma_px = sample_log_uniform(rng, 2, 12)
        irradiance = laser_spots.render_laser_spots(
            rng, IMAGE_SHAPE, spot_centers, sigma_px, sample_log_uniform(rng, 8, 50), rng.random()
        )
        surface = laser_spots.apply_laser_illumination(
            surface, irradiance, (laser_spots.RED, laser_spots.GREEN, None)[rng.integers(3)]
        )
    camera = Camera(
        blur_px=sample_log_uniform(rng, 0.35, 1.3),
        motion_px=float(rng.choice([0, 0, rng.uniform(1, 3.5)])),
        noise=sample_log_uniform(rng, 0.003, 0.03),
        gain=sample_log_uniform(rng, 0.3, 1.6),
    )
    return apply_jpeg_compression(
        to_gray(camera.capture_image(rng, surface.astype(np.float32))), int(rng.integers(70, 98))
    ), label
