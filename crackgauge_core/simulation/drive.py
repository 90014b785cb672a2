"""A simulated drive with exact ground truth: its path, cracks, camera frames and GNSS output.

Ground positions and directions are complex numbers, east + 1j * north, in meters from the start.
Times are in seconds from the start.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import yaml

from crackgauge_core.geodesy import WGS84
from crackgauge_core.simulation.asphalt import Shape, render_asphalt
from crackgauge_core.simulation.camera import Camera
from crackgauge_core.simulation.cracks import SyntheticCrack, accumulate_coverage
from crackgauge_core.simulation.laser_spots import apply_laser_illumination, render_laser_spots
from crackgauge_core.simulation.nmea import format_fix, format_missing_fix
from crackgauge_core.simulation.road_view import GroundTexture, RoadView
from crackgauge_core.simulation.scoring import GroundTruthCrack

TIME_STEP_S = 0.005
TIME_MARGIN_S = 2  # The motion is simulated for this long before the start and after the end.
PATH_STEP_M = 0.05
PATH_MARGIN_M = 20
MAX_TEXTURE_SIDE_PX = 1536
CRACK_RELATIVE_REFLECTANCE = 0.1
MARKING_WIDTH_M = 0.12
MARKING_REFLECTANCE = 0.45
DARK_FRAME_GAIN = 0.01
SPOT_OFFSETS = np.array([[-1, 0.5], [0, 0.5], [1, 0.5]])  # From the image center, in units of the laser spacing.


@dataclass(frozen=True)
class RoadCrack:
    """A crack in road coordinates.

    Each polyline has shape (point_count, 3): offset to the right of the lane's center, chainage and width, in mm.
    """

    type: str
    polylines: tuple[np.ndarray, ...]


@dataclass(frozen=True)
class SimulatedCamera:
    """The true pose is the nominal offset, which a recording lists, plus the mounting error."""

    name: str = ""
    offset_right_m: float = 0.0
    offset_ahead_m: float = 0.0
    error_right_m: float = 0.0
    error_ahead_m: float = 0.0
    error_yaw_deg: float = 0.0  # Clockwise, seen from above.
    has_lasers: bool = True
    dropped_frames: Sequence[int] = ()


class _MotionSamples(NamedTuple):
    times_s: np.ndarray
    speeds_m_s: np.ndarray
    chainages_m: np.ndarray


class _PathSamples(NamedTuple):
    chainages_m: np.ndarray
    positions_m: np.ndarray
    directions: np.ndarray


@dataclass(frozen=True)
class SimulatedDrive:
    speeds: Sequence[tuple[float, float]] = ((0, 4), (3, 4))  # (time in s, speed in m/s); the last ends the drive.
    curvatures: Sequence[tuple[float, float]] = ((0, 0),)  # (chainage in m, curvature in 1/m, positive to the right)
    cracks: Sequence[RoadCrack] = ()
    origin: tuple[float, float] = (7.43, 46.95)  # (longitude, latitude)
    heading_deg: float = 60.0
    start_time: datetime = datetime(2026, 5, 12, 9, 30, tzinfo=timezone.utc)
    shape: Shape = (512, 640)
    mm_per_px: float = 1.0
    laser_spacing_mm: float = 150.0
    scale_variation: float = 0.03  # The relative amplitude of the camera's vertical oscillation.
    step_m: float = 0.4  # The distance between wheel triggers.
    rate_hz: float | None = None  # If set, the camera runs at this fixed rate, also while the vehicle is stationary.
    antenna_offset_m: complex = 0j  # From the image center: forward + 1j * left.
    fix_hz: float = 5.0
    gnss_noise_m: float = 0.0  # Zero simulates an RTK fix.
    latency_s: float = 0.1
    gnss_outage_m: tuple[float, float] | None = None  # The chainage interval without a fix.
    dropped_frames: Sequence[int] = ()  # This field and the next two are frame indices.
    missing_spot_frames: Sequence[int] = ()
    dark_frames: Sequence[int] = ()
    cameras: Sequence[SimulatedCamera] = (SimulatedCamera(),)  # All have the same trigger, shape and scale.
    roll_variation_per_m: float = 0.0  # The relative amplitude of a camera's height, per meter of its lateral offset.
    wander_m: float = 0.0  # The amplitude of the vehicle's sinusoidal offset from the lane's center.
    wander_period_m: float = 40.0
    lane_width_m: float | None = None  # Between the centers of two solid markings. None omits the markings.
    seed: int = 0

    @property
    def duration_s(self) -> float:
        return self.speeds[-1][0]

    @cached_property
    def frame_times(self) -> np.ndarray:
        """The exposure time of each frame, in seconds."""
        return np.arange(0, self.duration_s, 1 / self.rate_hz) if self.rate_hz else self.get_pulse_times(self.step_m)

    @cached_property
    def _motion(self) -> _MotionSamples:
        times_s = np.arange(-TIME_MARGIN_S, self.duration_s + TIME_MARGIN_S, TIME_STEP_S)
        speeds_m_s = np.interp(times_s, *np.transpose(self.speeds))
        distances_m = (np.cumsum(speeds_m_s) - speeds_m_s / 2) * TIME_STEP_S
        return _MotionSamples(times_s, speeds_m_s, distances_m - np.interp(0, times_s, distances_m))

    @cached_property
    def _path(self) -> _PathSamples:
        first_m, last_m = self._motion.chainages_m[[0, -1]]
        chainages_m = np.arange(first_m - PATH_MARGIN_M, last_m + PATH_MARGIN_M, PATH_STEP_M)
        rotations_rad = np.cumsum(np.interp(chainages_m, *np.transpose(self.curvatures))) * PATH_STEP_M
        headings_rad = np.radians(self.heading_deg) + rotations_rad - np.interp(0, chainages_m, rotations_rad)
        directions = 1j * np.exp(-1j * headings_rad)
        positions_m = (np.cumsum(directions) - directions / 2) * PATH_STEP_M
        return _PathSamples(chainages_m, positions_m - np.interp(0, chainages_m, positions_m), directions)

    @property
    def _texture_side_px(self) -> int:
        """At least the frame's longer side. Otherwise adjacent frames would also register one period apart."""
        return max(min(MAX_TEXTURE_SIDE_PX, 2 * max(self.shape)), *self.shape)

    @property
    def texture_period_m(self) -> float:
        """The distance after which the asphalt of a straight road repeats."""
        return 2 * self._texture_side_px * self.mm_per_px / 1e3

    @cached_property
    def _asphalt_texture(self) -> GroundTexture:
        side_px = self._texture_side_px
        image = render_asphalt(np.random.default_rng(self.seed), (side_px, side_px), max(7.0, 9 / self.mm_per_px))
        return GroundTexture(image, self.get_direction(0), self.mm_per_px, origin_column=0.6 * self.shape[1])

    def get_chainage(self, time_s: float | np.ndarray) -> np.ndarray:
        """Return the distance traveled at `time_s`, in meters."""
        return np.interp(time_s, self._motion.times_s, self._motion.chainages_m)

    def _get_frame_chainage(self, frame_index: int) -> float:
        return float(self.get_chainage(self.frame_times[frame_index]))

    def get_pulse_times(self, step_m: float) -> np.ndarray:
        """Return the time at which the vehicle first reaches each multiple of `step_m`."""
        chainages_m = np.arange(0, float(self.get_chainage(self.duration_s)) + 1e-6, step_m)
        return np.maximum(np.interp(chainages_m - 1e-9, self._motion.chainages_m, self._motion.times_s), 0)

    def get_ground_position(self, right_m: float | np.ndarray, chainage_m: float | np.ndarray) -> np.ndarray:
        """Convert road coordinates to ground positions."""
        path = self._path
        directions = np.interp(chainage_m, path.chainages_m, path.directions)
        return np.interp(chainage_m, path.chainages_m, path.positions_m) - 1j * right_m * directions

    def get_direction(self, chainage_m: float) -> complex:
        """Return the unit vector along the lane."""
        return complex(np.interp(chainage_m, self._path.chainages_m, self._path.directions))

    def get_lane_offset_m(self, chainage_m: float | np.ndarray) -> np.ndarray:
        """Return the vehicle's offset to the right of the lane's center."""
        return self.wander_m * np.sin(2 * np.pi * np.asarray(chainage_m) / self.wander_period_m)

    def _get_vehicle_pose(self, chainage_m: float) -> tuple[complex, complex]:
        """Return the vehicle's ground position and direction."""
        before_m, right_m, after_m = self.get_lane_offset_m(chainage_m + PATH_STEP_M * np.array([-0.5, 0, 0.5]))
        direction = self.get_direction(chainage_m) * np.exp(-1j * np.arctan2(after_m - before_m, PATH_STEP_M))
        return complex(self.get_ground_position(right_m, chainage_m)), complex(direction)

    def to_lon_lat(self, position_m: complex | np.ndarray) -> tuple[float, float]:
        """Convert a ground position to WGS 84 degrees."""
        azimuth_deg = np.degrees(np.arctan2(position_m.real, position_m.imag))
        return WGS84.fwd(*self.origin, azimuth_deg, abs(position_m))[:2]

    def compute_ground_truth(self) -> Iterator[GroundTruthCrack]:
        """Yield the exact type, length, mean width and position of each crack."""
        for crack in self.cracks:
            ground_polylines = [self.get_ground_position(*(polyline[:, :2] / 1e3).T) for polyline in crack.polylines]
            segment_lengths_m = np.concatenate([np.abs(np.diff(polyline)) for polyline in ground_polylines])
            segment_widths_mm = np.concatenate([polyline[1:, 2] for polyline in crack.polylines])
            points_mm = np.concatenate(crack.polylines)[:, :2]
            center_m = (points_mm.min(axis=0) + points_mm.max(axis=0)) / 2e3
            lon, lat = self.to_lon_lat(self.get_ground_position(*center_m))
            yield GroundTruthCrack(
                type=crack.type,
                length_mm=1e3 * float(segment_lengths_m.sum()),
                width_mean_mm=float(np.average(segment_widths_mm, weights=segment_lengths_m)),
                lon=lon,
                lat=lat,
            )

    def get_mm_per_px(self, frame_index: int, camera_index: int = 0) -> float:
        """Return the frame's scale. It oscillates with chainage, so it is constant while the vehicle is stationary."""
        step_count = self._get_frame_chainage(frame_index) / self.step_m
        heave = self.scale_variation * np.sin(2.3 * step_count + self.seed)
        roll = self.roll_variation_per_m * self.cameras[camera_index].offset_right_m * np.sin(1.3 * step_count)
        return self.mm_per_px * float(1 + heave + roll)

    def get_view(self, frame_index: int, camera_index: int = 0) -> RoadView:
        camera = self.cameras[camera_index]
        position_m, direction = self._get_vehicle_pose(self._get_frame_chainage(frame_index))
        ahead_m = camera.offset_ahead_m + camera.error_ahead_m
        right_m = camera.offset_right_m + camera.error_right_m
        return RoadView(
            center_m=position_m + complex(ahead_m, -right_m) * direction,
            up_direction=direction * np.exp(-1j * np.radians(camera.error_yaw_deg)),
            mm_per_px=self.get_mm_per_px(frame_index, camera_index),
            shape=self.shape,
        )

    def _get_visible_interval_m(self, frame_index: int, camera_index: int) -> tuple[float, float]:
        """Return a chainage interval that contains the frame."""
        center_m = self._get_frame_chainage(frame_index) + self.cameras[camera_index].offset_ahead_m
        half_length_m = 0.8 * self.shape[0] * self.get_mm_per_px(frame_index, camera_index) / 1e3
        return center_m - half_length_m, center_m + half_length_m

    def project_cracks(self, frame_index: int, camera_index: int = 0) -> Iterator[SyntheticCrack]:
        """Yield the crack polylines near the frame, in its pixel coordinates."""
        view = self.get_view(frame_index, camera_index)
        near_m, far_m = self._get_visible_interval_m(frame_index, camera_index)
        for polyline in (polyline for crack in self.cracks for polyline in crack.polylines):
            nearby_indices = np.flatnonzero((polyline[:, 1] > 1e3 * near_m) & (polyline[:, 1] < 1e3 * far_m))
            if len(nearby_indices) > 1:
                right_mm, chainage_mm, width_mm = polyline[nearby_indices[0] : nearby_indices[-1] + 1].T
                yield view.project_crack(self.get_ground_position(right_mm / 1e3, chainage_mm / 1e3), width_mm)

    def _render_surface(self, frame_index: int, camera_index: int) -> np.ndarray:
        view = self.get_view(frame_index, camera_index)
        surface = view.sample_texture(self._asphalt_texture)
        crack_reflectance = CRACK_RELATIVE_REFLECTANCE * float(surface.mean())
        if self.lane_width_m:
            chainages_m = np.linspace(*self._get_visible_interval_m(frame_index, camera_index))
            for center_m in (-self.lane_width_m / 2, self.lane_width_m / 2):
                left_edge_m = self.get_ground_position(center_m - MARKING_WIDTH_M / 2, chainages_m)
                right_edge_m = self.get_ground_position(center_m + MARKING_WIDTH_M / 2, chainages_m)
                surface += MARKING_REFLECTANCE * view.render_polygon(np.append(left_edge_m, right_edge_m[::-1]))
        if cracks := list(self.project_cracks(frame_index, camera_index)):
            coverage = np.zeros(self.shape, np.float32)
            for crack in cracks:
                accumulate_coverage(coverage, crack)
            surface += coverage * (crack_reflectance - surface)
        return surface

    def render_frame(self, frame_index: int, camera_index: int = 0) -> np.ndarray:
        """Return the frame as a uint8 grayscale sRGB image."""
        rng = np.random.default_rng([self.seed, frame_index, camera_index])
        radiance = self._render_surface(frame_index, camera_index)
        if self.cameras[camera_index].has_lasers:
            view = self.get_view(frame_index, camera_index)
            spacing_px = self.laser_spacing_mm / view.mm_per_px
            spot_offsets = SPOT_OFFSETS[:-1] if frame_index in self.missing_spot_frames else SPOT_OFFSETS
            centers_px = view.center_px + spacing_px * spot_offsets
            irradiance = render_laser_spots(rng, self.shape, centers_px, max(3.5, 0.02 * spacing_px), irregularity=0.3)
            radiance = apply_laser_illumination(radiance, irradiance, None)
        camera = Camera(blur_px=0.7, gain=DARK_FRAME_GAIN if frame_index in self.dark_frames else 1.0)
        return camera.capture_image(rng, radiance)

    def is_frame_dropped(self, frame_index: int, camera_index: int = 0) -> bool:
        return frame_index in self.dropped_frames or frame_index in self.cameras[camera_index].dropped_frames

    def generate_nmea_epochs(self) -> Iterator[tuple[float, bytes]]:
        """Yield the time of each GNSS epoch and its sentences. Position error is a first-order Gauss-Markov process."""
        rng = np.random.default_rng(self.seed)
        is_rtk = not self.gnss_noise_m
        velocity_noise_m_s = 0.0 if is_rtk else 0.05
        position_error_m = 0j
        for time_s in np.arange(-1, self.duration_s + 1.5, 1 / self.fix_hz).round(3).tolist():
            chainage_m = float(self.get_chainage(time_s))
            timestamp = self.start_time + timedelta(seconds=time_s)
            if self.gnss_outage_m and self.gnss_outage_m[0] < chainage_m < self.gnss_outage_m[1]:
                yield time_s, format_missing_fix(timestamp)
                continue
            position_m, direction = self._get_vehicle_pose(chainage_m)
            position_error_m = 0.98 * position_error_m + 0.2 * self.gnss_noise_m * complex(*rng.standard_normal(2))
            speed_m_s = float(np.interp(time_s, self._motion.times_s, self._motion.speeds_m_s))
            velocity_m_s = speed_m_s * direction + velocity_noise_m_s * complex(*rng.standard_normal(2))
            antenna_position_m = position_m + self.antenna_offset_m * direction
            lon, lat = self.to_lon_lat(antenna_position_m + position_error_m)
            yield time_s, format_fix(timestamp, lon, lat, velocity_m_s, is_rtk)

    def list_camera_mounts(self) -> list[dict[str, str | float]]:
        """Return the nominal mounts, as entries of `cameras` in a configuration or recording."""
        return [
            {"name": camera.name, "offset_right_m": camera.offset_right_m, "offset_ahead_m": camera.offset_ahead_m}
            for camera in self.cameras
        ]

    def write_recording(self, directory: Path, with_odometry: bool = True) -> Path:
        """Write a recording for `run --replay`. Return `directory`."""
        (directory / "frames").mkdir(parents=True)
        columns = ["file", "time_utc", "distance_m"] if with_odometry else ["file", "time_utc"]
        if len(self.cameras) > 1:
            columns.append("camera")
            (directory / "recording.yaml").write_text(yaml.safe_dump({"cameras": self.list_camera_mounts()}))
        rows = [
            self._write_frame(directory, frame_index, camera_index)
            for frame_index, camera_index in np.ndindex(len(self.frame_times), len(self.cameras))
            if not self.is_frame_dropped(frame_index, camera_index)
        ]
        lines = [columns, *([row[column] for column in columns] for row in rows)]
        (directory / "frames.csv").write_text("".join(",".join(cells) + "\n" for cells in lines))
        (directory / "track.nmea").write_bytes(b"".join(sentences for _, sentences in self.generate_nmea_epochs()))
        return directory

    def _write_frame(self, directory: Path, frame_index: int, camera_index: int) -> dict[str, str]:
        """Write the image file, and return its row of frames.csv."""
        camera_name = self.cameras[camera_index].name
        file_name = f"frames/{frame_index:06}{camera_name}.jpg"
        _, jpeg = cv2.imencode(".jpg", self.render_frame(frame_index, camera_index))
        (directory / file_name).write_bytes(jpeg.tobytes())
        timestamp = self.start_time + timedelta(seconds=float(self.frame_times[frame_index]))
        return {
            "file": file_name,
            "time_utc": f"{timestamp:%Y-%m-%dT%H:%M:%S.%fZ}",
            "distance_m": f"{self._get_frame_chainage(frame_index):.4f}",
            "camera": camera_name,
        }
