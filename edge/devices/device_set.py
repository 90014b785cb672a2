"""The devices of one vehicle, as factory functions that open them."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from edge.config import GnssConfig
from edge.devices.control_panel import ControlPanel
from edge.devices.protocols import Camera, GnssPort, PulseSource


@dataclass(frozen=True)
class DeviceSet:
    """Factory functions for the devices. Each call opens a new connection; None means that the device is absent."""

    open_cameras: Sequence[Callable[[], Camera]]  # In the order of the configuration.
    open_panel: Callable[[], ControlPanel]
    open_wheel_encoder: Callable[[], PulseSource] | None = None
    open_trigger: Callable[[], PulseSource] | None = None  # Also None if `wheel_triggers_camera` is set.
    open_pps: Callable[[], PulseSource] | None = None
    open_gnss_port: Callable[[], GnssPort] | None = None
    gnss_config: GnssConfig | None = None
    wheel_triggers_camera: bool = False  # Each wheel encoder pulse triggers the camera.
    mm_per_pulse: float | None = None  # Set only for playback; the rig file has the value for a real encoder.
    get_time_ns: Callable[[], int] = time.monotonic_ns
    has_ended: Callable[[], bool] = lambda: False  # Returns True once playback has finished.
