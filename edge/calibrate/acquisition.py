"""Input and output for `crackgauge calibrate`: image files, the vehicle's devices, and the saved result."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from calibration.fitting.procedures import CalibrationResult, describe_next_step, validate_view
from calibration.fitting.wheel import GnssWheelEstimator, WheelFit, fit_wheel_runs
from calibration.rig import Rig, save_rig
from crackgauge_core.errors import InputError, SetupError
from crackgauge_core.imaging.image_io import list_images, read_image, write_image
from edge.config import Config, read_config
from edge.device_factory import create_devices, open_stationary_capture
from edge.devices.device_set import DeviceSet
from edge.devices.gnss import GnssReceiver
from edge.devices.protocols import PulseEvent, PulseSource

LASER_FRAMES_PER_VIEW = 3
MAX_VIEW_ATTEMPTS = 5
STANDSTILL_TIMEOUT_S = 0.3  # The vehicle is stationary if no pulse arrives for this long.
PROGRESS_TIMEOUT_S = 300  # GNSS calibration ends if the straight distance does not increase for this long.
GNSS_READ_TIMEOUT_S = 0.05

Prompt = Callable[[str], object]  # Displays an instruction, and blocks until the user confirms it.


@dataclass(frozen=True)
class LazyImage:
    """An `ImageSource` backed by a file or by a captured frame."""

    name: str
    load_image: Callable[[], np.ndarray]


def list_calibration_images(paths: Sequence[Path]) -> list[LazyImage]:
    """Return the images in `paths`, which are files or directories, without reading them."""
    return [LazyImage(str(path), partial(read_image, path)) for path in list_images(paths)] if paths else []


def capture_calibration_images(
    config: Config, rig: Rig, view_count: int, requires_board: bool, fixture: str | None, prompt: Prompt
) -> tuple[list[LazyImage], str | None]:
    """Capture `view_count` positions of the target, and repeat a view at once if `validate_view` rejects it.

    Return the images and the tone curve that the camera reports. The lasers are on only to capture a `fixture`.
    """
    enable_lasers = fixture is not None
    frames_per_view = LASER_FRAMES_PER_VIEW if enable_lasers else 1
    images = []
    for view_number in range(1, view_count + 1):
        instruction = f"View {view_number} of {view_count}: position the target and leave the camera's field of view"
        rejection_reason = ""
        for _ in range(MAX_VIEW_ATTEMPTS):
            prompt(f"Rejected: {rejection_reason}\n{instruction}" if rejection_reason else instruction)
            with open_stationary_capture(config, enable_lasers) as capture_frame:
                frames = [capture_frame() for _ in range(frames_per_view)]
            try:
                for frame in frames:
                    validate_view(rig, frame, requires_board, fixture)
                break
            except InputError as error:
                rejection_reason = str(error)
        else:
            raise InputError(f"view {view_number} was rejected {MAX_VIEW_ATTEMPTS} times: {rejection_reason}")
        images += [LazyImage(f"view {view_number}", frame.copy) for frame in frames]
    return images, capture_frame.capabilities.tone


def _open_wheel_encoder(devices: DeviceSet) -> PulseSource:
    if devices.open_wheel_encoder is None:
        raise SetupError("the configuration has no pins.wheel; set it to the wheel encoder's GPIO line")
    return devices.open_wheel_encoder()


def _wait_for_standstill(encoder: PulseSource, pulse_count: int) -> int:
    """Read pulses until the vehicle is stationary. Return the cumulative count, or `pulse_count` if none arrived."""
    while events := encoder.read(STANDSTILL_TIMEOUT_S):
        pulse_count = events[-1].count
    return pulse_count


def measure_wheel_runs(config_path: Path | None, length_m: float, run_count: int, prompt: Prompt) -> WheelFit:
    """Count the encoder pulses of `run_count` runs between two marks that are `length_m` apart."""
    run_pulse_counts = []
    end_count = 0
    with closing(_open_wheel_encoder(create_devices(read_config(config_path)))) as encoder:
        for run_number in range(1, run_count + 1):
            prompt(f"Run {run_number} of {run_count}: stop at the first mark")
            start_count = _wait_for_standstill(encoder, end_count)
            prompt(f"Drive {length_m:g} m to the second mark, and stop")
            end_count = _wait_for_standstill(encoder, start_count)
            run_pulse_counts.append(end_count - start_count)
    return fit_wheel_runs(length_m, run_pulse_counts)


def _interpolate_pulse_count(events: list[PulseEvent], timestamp_ns: int) -> float:
    """Return the cumulative count at `timestamp_ns`, and remove the `events` that later timestamps do not need."""
    if not events:
        return 0.0
    timestamps_ns = [event.timestamp_ns for event in events]
    pulse_count = float(np.interp(timestamp_ns, timestamps_ns, [event.count for event in events]))
    del events[: max(int(np.searchsorted(timestamps_ns, timestamp_ns)) - 1, 0)]
    return pulse_count


def measure_wheel_with_gnss(
    config_path: Path | None, distance_m: float, on_progress: Callable[[float], object]
) -> WheelFit:
    """Compare pulses with GNSS until `distance_m` of straight road, the progress timeout, or a keyboard interrupt.

    `on_progress` receives the straight distance in meters each time that it increases.
    """
    devices = create_devices(read_config(config_path))
    if devices.open_gnss_port is None or devices.gnss_config is None:
        raise SetupError("the configuration has no gnss section; add it, or use --length-m and drive between two marks")
    receiver = GnssReceiver(devices.gnss_config)
    estimator = GnssWheelEstimator()
    pulse_events: list[PulseEvent] = []
    straight_distance_m = 0.0
    deadline = time.monotonic() + PROGRESS_TIMEOUT_S
    with (
        closing(_open_wheel_encoder(devices)) as encoder,
        closing(devices.open_gnss_port()) as port,
        suppress(KeyboardInterrupt),
    ):
        while straight_distance_m < distance_m and time.monotonic() < deadline and not devices.has_ended():
            _, fixes = receiver.feed(*port.read(GNSS_READ_TIMEOUT_S))
            pulse_events += encoder.read(0)
            for fix in fixes:
                if fix.quality != "dead reckoning":
                    estimator.add_fix(fix.lon, fix.lat, _interpolate_pulse_count(pulse_events, fix.timestamp_ns))
            if fixes and estimator.straight_distance_m > straight_distance_m:
                straight_distance_m = estimator.straight_distance_m
                deadline = time.monotonic() + PROGRESS_TIMEOUT_S
                on_progress(straight_distance_m)
    return estimator.fit_wheel()


def save_calibration_result(result: CalibrationResult, rig_path: Path, step: str) -> list[str]:
    """Write the plot, as `<rig stem>-<step>.png`, and the rig file. Return the report lines to display."""
    saved_message = f"Saved {rig_path}."
    if result.plot is not None:
        plot_path = rig_path.with_name(f"{rig_path.stem}-{step}.png")
        write_image(plot_path, result.plot)
        saved_message += f" Check the plot {plot_path}."
    save_rig(result.rig, rig_path)
    return [*result.report_lines, saved_message, describe_next_step(result.rig)]
