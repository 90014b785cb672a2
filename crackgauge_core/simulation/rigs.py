"""A simulated rig for calibration: a tilted camera with lens distortion and three slightly divergent lasers.

Points are complex numbers, x + iy, with y pointing down the image. Road positions are in mm from the point where the
optical axis meets the road at `SimulatedRig.height_mm`. `relative_height` is the camera height divided by `height_mm`.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from crackgauge_core.imaging.color import srgb_to_linear
from crackgauge_core.simulation.asphalt import Shape, generate_noise, render_asphalt
from crackgauge_core.simulation.camera import Camera, apply_jpeg_compression
from crackgauge_core.simulation.laser_spots import RED, LaserColor, apply_laser_illumination, render_laser_spots

GRID_STEP_PX = 8  # The projection is smooth, so it is computed on a coarse grid and interpolated.
PAGE_SUPERSAMPLING = 2
MAX_UNIFORM_GRADIENT = 8  # A morphological gradient below this many gray values is a uniform fill, not an edge.
UNDISTORT_ITERATION_COUNT = 8
BEAM_PROJECTION_ITERATION_COUNT = 30


@dataclass(frozen=True)
class PrintedPage:
    image: np.ndarray  # uint8 grayscale sRGB
    mm_per_px: float
    center_mm: complex = 0  # The road position of the page's center.
    rotation_rad: float = 0.0


@dataclass(frozen=True)
class SimulatedRig:
    beams_mm: np.ndarray  # The road position of each beam, shape (3,).
    slopes: np.ndarray  # The displacement of each beam per mm of additional height, shape (3,).
    tilt: complex = 0  # The x and y components of the camera's rotation vector, in radians.
    radial: tuple[float, float] = (0, 0)  # OpenCV's distortion coefficients k1 and k2.
    axis_px: complex = 0  # The offset of the principal point from the image center.
    shape: Shape = (1024, 1280)
    focal_px: float = 2000.0
    height_mm: float = 320.0
    beam_sigma_mm: float = 0.6
    irregularity: float = 0.3
    has_line_lasers: bool = False
    color: LaserColor | None = RED

    def get_beam_positions(self, relative_height: float) -> np.ndarray:
        """Return the road position of each beam, shape (3,)."""
        return self.beams_mm + self.slopes * (relative_height - 1) * self.height_mm

    def project_to_road(self, points_px: np.ndarray, relative_height: float = 1) -> np.ndarray:
        """Return the road position of each image point, in the shape of `points_px`."""
        image_center_px = complex(self.shape[1] - 1, self.shape[0] - 1) / 2
        distorted = (points_px - image_center_px - self.axis_px) / self.focal_px
        undistorted = distorted
        for _ in range(UNDISTORT_ITERATION_COUNT):
            squared_radius = np.abs(undistorted) ** 2
            undistorted = distorted / (1 + squared_radius * (self.radial[0] + squared_radius * self.radial[1]))
        rotation = cv2.Rodrigues(np.array([self.tilt.real, self.tilt.imag, 0.0]))[0]
        x, y, z = (row[0] * undistorted.real + row[1] * undistorted.imag + row[2] for row in rotation)
        return self.height_mm * (relative_height * (x + 1j * y) / z - complex(*rotation[:2, 2]) / rotation[2, 2])

    def render_image(
        self, seed: int, relative_height: float = 1, page: PrintedPage | None = None, lasers_on: bool = True
    ) -> np.ndarray:
        """Return a uint8 sRGB image of `page`, or of asphalt if `page` is None."""
        rng = np.random.default_rng(seed)
        # One additional grid point on each side keeps interpolation artifacts outside the image.
        grid_y_px, grid_x_px = (
            GRID_STEP_PX * np.arange(-1, side_px // GRID_STEP_PX + 2) + (GRID_STEP_PX - 1) / 2 for side_px in self.shape
        )
        road_grid_mm = self.project_to_road(grid_x_px + 1j * grid_y_px[:, None], relative_height)
        surface = render_asphalt(rng, self.shape) if page is None else self._render_page(rng, page, road_grid_mm)
        if not lasers_on:
            irradiance = np.zeros(self.shape, np.float32)
        elif self.has_line_lasers:
            irradiance = self._render_laser_lines(rng, road_grid_mm, relative_height)
        else:
            irradiance = self._render_laser_spots(rng, relative_height)
        image = Camera().capture_image(rng, apply_laser_illumination(surface, irradiance, self.color))
        return apply_jpeg_compression(image, 95)

    def _interpolate_grid(self, grid: np.ndarray, supersampling: int) -> np.ndarray:
        """Interpolate a coarse complex grid to float32 (x, y), with `supersampling` samples per pixel on each axis."""
        step = GRID_STEP_PX * supersampling
        coarse_map = np.stack([grid.real, grid.imag], -1).astype(np.float32)
        dense_map = cv2.resize(coarse_map, None, fx=step, fy=step, interpolation=cv2.INTER_LINEAR)
        return dense_map[step : step + supersampling * self.shape[0], step : step + supersampling * self.shape[1]]

    def _render_page(self, rng: np.random.Generator, page: PrintedPage, road_grid_mm: np.ndarray) -> np.ndarray:
        page_grid_px = (road_grid_mm - page.center_mm) * np.exp(-1j * page.rotation_rad) / page.mm_per_px
        page_grid_px += complex(page.image.shape[1] - 1, page.image.shape[0] - 1) / 2
        page_map = self._interpolate_grid(page_grid_px, PAGE_SUPERSAMPLING)
        supersampled = cv2.remap(page.image, page_map, None, cv2.INTER_LINEAR, borderValue=110)
        gray_image = cv2.resize(supersampled, self.shape[::-1], interpolation=cv2.INTER_AREA)
        # Uniform fills are sRGB values, but antialiased edges encode ink coverage, which is already linear.
        is_uniform = cv2.morphologyEx(gray_image, cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8)) < MAX_UNIFORM_GRADIENT
        reflectance = np.where(is_uniform, srgb_to_linear(gray_image), gray_image / np.float32(255)) * 0.72 + 0.03
        return reflectance * np.exp(0.02 * generate_noise(rng, self.shape, 2))

    def _render_laser_lines(
        self, rng: np.random.Generator, road_grid_mm: np.ndarray, relative_height: float
    ) -> np.ndarray:
        road_x_mm = self._interpolate_grid(road_grid_mm, 1)[..., 0]
        profile = sum(
            np.exp(-(((road_x_mm - beam_x_mm) / self.beam_sigma_mm) ** 2) / 2)
            for beam_x_mm in self.get_beam_positions(relative_height).real.tolist()
        )
        return 20 * profile * np.exp(0.35 * self.irregularity * generate_noise(rng, self.shape, 2))

    def _render_laser_spots(self, rng: np.random.Generator, relative_height: float) -> np.ndarray:
        beams_mm = self.get_beam_positions(relative_height)
        mm_per_px = relative_height * self.height_mm / self.focal_px
        # Invert `project_to_road` by damped fixed-point iteration.
        spots_px = np.full(3, complex(self.shape[1], self.shape[0]) / 2)
        for _ in range(BEAM_PROJECTION_ITERATION_COUNT):
            spots_px += 0.7 * (beams_mm - self.project_to_road(spots_px, relative_height)) / mm_per_px
        centers_px = np.column_stack([spots_px.real, spots_px.imag])
        sigma_px = self.beam_sigma_mm / mm_per_px
        return render_laser_spots(rng, self.shape, centers_px, sigma_px, irregularity=self.irregularity)


def create_misaligned_rig(seed: int, pattern: str = "row", **overrides: object) -> SimulatedRig:
    """Create a rig with uneven laser spacing, 0.5° between adjacent beams, barrel distortion and 10° of tilt.

    `pattern` is "row", "triangle" or "lines". `overrides` replace fields of `SimulatedRig`.
    """
    rng = np.random.default_rng(seed)
    nominal_mm = np.array([-28 + 14j, -22j, 28 + 14j] if pattern == "triangle" else [-50, 0, 50], complex)
    beams_mm = nominal_mm + rng.uniform(-4, 4, 3) + (0 if pattern == "lines" else 1j * rng.uniform(-2, 2, 3))
    tilt = np.radians(10) * np.exp(2j * np.pi * rng.random())
    optical_axis_slope = np.tan(abs(tilt)) * -1j * tilt / abs(tilt)  # The lasers are tilted with the camera.
    divergence = np.tan(np.radians(0.5)) * rng.choice([-1, 1]) * nominal_mm / abs(nominal_mm[1] - nominal_mm[0])
    fields = {
        "slopes": optical_axis_slope + divergence,
        "tilt": complex(tilt),
        "radial": (rng.uniform(-0.3, -0.15), rng.uniform(0, 0.15)),
        "axis_px": complex(*rng.uniform(-15, 15, 2)),
        "has_line_lasers": pattern == "lines",
    }
    return SimulatedRig(beams_mm, **{**fields, **overrides})
