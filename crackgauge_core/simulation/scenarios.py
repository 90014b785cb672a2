"""Predefined simulated drives, for `crackgauge demo` and for tests, and factories for their cracks."""

from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from crackgauge_core.imaging.polyline import resample_polyline
from crackgauge_core.simulation.cracks import generate_crack_path
from crackgauge_core.simulation.drive import RoadCrack, SimulatedCamera, SimulatedDrive

RoadPoint = tuple[float, float]  # The offset to the right of the lane's center and the chainage, in meters.

PATH_MM_PER_PX = 2.0  # The scale at which crack paths are generated.
CONTROL_POINT_SPACING_M = 1.0  # Bounds the lateral deviation, so that a long crack stays in the field of view.
LANE_WIDTH_M = 3.7
LANE_FRAME_SHAPE = (544, 672)
LANE_MM_PER_PX = 2.0
LANE_OVERLAP_FRACTION = 0.05  # of a frame's width
MOUNTING_ERROR_M = 0.02
MOUNTING_ERROR_DEG = 1.0
# The chainage in m and the width in mm of each transverse crack.
DEMO_TRANSVERSE_CHAINAGES_M = (5, 10, 27, 30, 33, 35.5, 38, 61, 64, 80, 97, 113)
DEMO_TRANSVERSE_WIDTHS_MM = (4.4, 6.2, 7, 9, 12, 6, 15, 4.4, 8, 6.5, 4.3, 10)


def _generate_polyline(
    rng: np.random.Generator, start: RoadPoint, end: RoadPoint, width_mm: float, roughness: float
) -> np.ndarray:
    """Return one polyline of a `RoadCrack`."""
    start_px, end_px = 1e3 * np.array([start, end]) / PATH_MM_PER_PX
    crack = generate_crack_path(rng, start_px, end_px, width_mm / PATH_MM_PER_PX, roughness)
    return PATH_MM_PER_PX * np.column_stack([crack.centerline_px, crack.width_px])


def create_linear_crack(
    start: RoadPoint, end: RoadPoint, width_mm: float, roughness: float = 0.25, seed: int = 0
) -> RoadCrack:
    """Create an unbranched crack. It is transverse or longitudinal according to the direction of its chord."""
    rng = np.random.default_rng([seed, round(1e3 * abs(start[1]))])
    control_points = resample_polyline(np.array([start, end], float), CONTROL_POINT_SPACING_M).tolist()
    first_section, *other_sections = (
        _generate_polyline(rng, section_start, section_end, width_mm, roughness)
        for section_start, section_end in pairwise(control_points)
    )
    polyline = np.concatenate([first_section, *(section[1:] for section in other_sections)])
    lateral_extent_m, longitudinal_extent_m = np.abs(np.subtract(end, start))
    return RoadCrack("transverse" if lateral_extent_m > longitudinal_extent_m else "longitudinal", (polyline,))


def create_crack_network(
    crack_type: str, corner: RoadPoint, cell_counts: tuple[int, int], cell_size_m: float, width_mm: float
) -> RoadCrack:
    """Create a grid of (lateral, longitudinal) `cell_counts`: nearly square for "block", irregular for "alligator"."""
    rng = np.random.default_rng(round(1e3 * abs(corner[1])))
    jitter = 0.22 if crack_type == "alligator" else 0.05
    grid = np.stack(np.meshgrid(np.arange(cell_counts[0] + 1), np.arange(cell_counts[1] + 1), indexing="ij"), -1)
    nodes = np.array(corner) + cell_size_m * (grid + rng.uniform(-jitter, jitter, grid.shape))
    polylines = (
        _generate_polyline(rng, start, end, width_mm, roughness=0.2)
        for starts, ends in ((nodes[:-1], nodes[1:]), (nodes[:, :-1], nodes[:, 1:]))
        for start, end in zip(starts.reshape(-1, 2), ends.reshape(-1, 2), strict=True)
    )
    return RoadCrack(crack_type, tuple(polylines))


def create_lane_cameras(seed: int = 0) -> list[SimulatedCamera]:
    """Create three overlapping cameras. Each has the full mounting error, in a random direction, and a yaw error."""
    rng = np.random.default_rng(seed)
    spacing_m = round((1 - LANE_OVERLAP_FRACTION) * LANE_FRAME_SHAPE[1] * LANE_MM_PER_PX / 1e3, 3)
    cameras = []
    for name, offset_right_m in (("left", -spacing_m), ("centre", 0.0), ("right", spacing_m)):
        direction_rad = rng.uniform(0, 2 * np.pi)
        camera = SimulatedCamera(
            name,
            offset_right_m,
            error_right_m=MOUNTING_ERROR_M * float(np.cos(direction_rad)),
            error_ahead_m=MOUNTING_ERROR_M * float(np.sin(direction_rad)),
            error_yaw_deg=MOUNTING_ERROR_DEG * float(rng.choice([-1, 1])),
        )
        cameras.append(camera)
    return cameras


def create_lane_drive(seed: int = 0) -> SimulatedDrive:
    """Create a 16 m drive of three cameras over a marked lane, with cracks across and along the cameras' seams."""
    create_crack = partial(create_linear_crack, seed=seed)
    return SimulatedDrive(
        speeds=((0, 8), (2, 8)),
        cracks=(
            create_crack((-1.5, 1.0), (1.5, 1.1), 9),  # Across both seams.
            create_crack((-0.9, 2.25), (0.1, 2.25), 8),  # Across one seam, where two triggers overlap.
            create_crack((0.9, 3.0), (0.9, 9.0), 10, 0.15),  # The wander moves the right seam along and over it.
            create_crack((-1.2, 4.0), (0.2, 7.0), 8),  # Diagonal.
            create_crack((-0.35, 8.0), (-0.35, 12.5), 9, 0.15),  # Along the left seam.
            create_crack((-1.4, 13.6), (1.5, 13.4), 12),
            create_crack((1.0, 14.8), (1.5, 14.9), 8),  # In one camera.
        ),
        shape=LANE_FRAME_SHAPE,
        mm_per_px=LANE_MM_PER_PX,
        laser_spacing_mm=400,
        scale_variation=0.02,
        roll_variation_per_m=0.005,
        step_m=0.9,
        cameras=create_lane_cameras(seed),
        wander_m=0.3,
        lane_width_m=LANE_WIDTH_M,
        seed=seed,
    )


def create_demo_drive() -> SimulatedDrive:
    """Create a 120 m drive of three cameras over a marked lane, with all four crack types.

    It has curves, a stop, a GNSS outage, dropped and dark frames, and a stretch that the right camera misses.
    """
    rng = np.random.default_rng(4)
    cracks = []
    for chainage_m, width_mm in zip(DEMO_TRANSVERSE_CHAINAGES_M, DEMO_TRANSVERSE_WIDTHS_MM, strict=True):
        start = (rng.uniform(-1.6, -0.5), chainage_m)
        end = (rng.uniform(0.5, 1.6), chainage_m + rng.uniform(-0.2, 0.2))
        cracks.append(create_linear_crack(start, end, width_mm))
    cracks += [
        create_linear_crack((-0.95, 12), (-0.8, 25), 7.5),
        create_linear_crack((0.8, 53), (0.95, 57), 6),
        create_linear_crack((0.1, 83), (-0.1, 89), 11),
        create_crack_network("alligator", (-1.3, 41), (5, 12), 0.165, 8),
        create_crack_network("block", (-1.05, 67), (3, 4), 0.7, 8),
    ]
    left, center, right = create_lane_cameras()
    return replace(
        create_lane_drive(),
        speeds=((0, 0), (2, 12), (4.5, 12), (6.5, 0), (7.5, 0), (9.5, 12), (13, 12), (15, 0)),
        curvatures=((0, 0), (20, 0), (32, 0.018), (50, 0.018), (60, 0), (84, 0), (96, -0.02), (114, -0.02)),
        cracks=tuple(cracks),
        laser_spacing_mm=300,
        cameras=(left, center, replace(right, dropped_frames=range(80, 86))),
        wander_m=0.15,
        gnss_outage_m=(92, 110),
        dropped_frames=(52,),
        missing_spot_frames=(30,),
        dark_frames=(102, 103),
    )


def create_single_camera_demo_drive() -> SimulatedDrive:
    """Create the demo drive as one larger camera shows it."""
    return replace(create_demo_drive(), cameras=(SimulatedCamera(),), shape=(1024, 1280), mm_per_px=1.5, step_m=1.3)


def create_test_drives(seed: int = 0) -> dict[str, SimulatedDrive]:
    """Create short drives that each stress one aspect of crack tracking or georeferencing.

    By default, frames are 0.64 m wide and 0.51 m long, and 0.4 m apart.
    """
    create_crack = partial(create_linear_crack, seed=seed)
    default_cracks = (
        create_crack((-0.25, 0.6), (0.22, 0.63), 5),  # In the overlap of two frames.
        create_crack((-0.1, 1.3), (-0.05, 3.1), 6),
        create_crack((-0.2, 3.86), (0.25, 3.85), 4),  # Along the border of a frame.
    )
    diagonal_cracks = (create_crack((-0.22, 0.5), (0.22, 1.4), 5), create_crack((0.27, 2.5), (-0.27, 2.75), 5))
    parallel_cracks = (
        *(create_crack((right_m, 0.5), (right_m, 2.5), 5, 0.08) for right_m in (-0.1, -0.03)),
        *(create_crack((-0.2, chainage_m), (0.2, chainage_m), 5, 0.08) for chainage_m in (3.37, 3.43)),
    )
    crossing_cracks = (create_crack((0, 0.9), (0, 3), 5, 0.1), create_crack((-0.27, 1), (0.27, 1), 5, 0.1))
    crack_network = create_crack_network("alligator", (-0.24, 1 + seed / 100), (4, 12), 0.12, 5)
    drive = SimulatedDrive(speeds=((0, 4), (1.2, 4)), cracks=default_cracks, seed=seed)
    return {
        "bounce": replace(drive, scale_variation=0.06, missing_spot_frames=(0, 4, 5)),
        "bend": replace(drive, curvatures=((0, 1 / 8),), fix_hz=1),
        "stop": replace(drive, speeds=((0, 3), (1.4, 0), (2.4, 0), (3.8, 3.6)), rate_hz=10),
        "antenna": replace(drive, antenna_offset_m=2 - 0.5j, heading_deg=200, latency_s=0.18),
        "tunnel": replace(drive, speeds=((0, 1), (6, 1)), curvatures=((0, 0.05),), gnss_outage_m=(0.3, 4.5)),
        "meridian": replace(drive, origin=(179.99998, -16.8), heading_deg=90),
        "no overlap": replace(drive, step_m=0.5, scale_variation=0.01),
        "much overlap": replace(drive, step_m=0.12),
        "diagonal": replace(drive, cracks=diagonal_cracks),
        "parallel": replace(drive, cracks=parallel_cracks),
        "crossing": replace(drive, cracks=crossing_cracks),
        "network": replace(drive, cracks=(crack_network,)),
    }
