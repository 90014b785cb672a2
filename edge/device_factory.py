"""Creates the devices that a configuration specifies."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from crackgauge_core.errors import InputError, SetupError
from edge.config import PLAYBACK_DRIVERS, CameraConfig, Config, TriggerConfig, read_output_pins
from edge.devices.auto_exposure import AutoExposure
from edge.devices.control_panel import ControlPanel
from edge.devices.device_set import DeviceSet
from edge.devices.gnss import SerialPort
from edge.devices.protocols import Camera, PulseSource

STATIONARY_FRAME_RATE_HZ = 10.0
WARMUP_FRAME_COUNT = 20  # For the automatic exposure to converge.
GRAB_TIMEOUT_S = 5.0


def open_panel(config: Config) -> ControlPanel:
    """Open the GPIO control panel, with the lasers off."""
    from edge.devices.gpio import GpiodPinFactory

    return ControlPanel(config.pins, GpiodPinFactory())


def switch_lasers_off(config_path: Path | None) -> None:
    """Drive all outputs low, lasers first. A GPIO line retains its level after its process is killed."""
    import gpiozero

    from edge.devices.gpio import GpiodPinFactory

    for pin in read_output_pins(config_path):
        gpiozero.OutputDevice(pin, pin_factory=GpiodPinFactory()).close()


def create_devices(config: Config) -> DeviceSet:
    """Return the factory functions for the configured devices, without opening any device."""
    cameras = config.list_camera_configs()
    if not cameras:
        raise SetupError("the configuration specifies no camera; add a camera section")
    if cameras[0].driver in PLAYBACK_DRIVERS:
        from edge.playback import Playback, create_playback_devices, load_timeline

        return create_playback_devices(Playback(load_timeline(cameras)))

    from edge.devices.genicam_camera import GenicamCamera
    from edge.devices.gpio import GpioPulseSource, PwmPulseSource
    from edge.devices.opencv_camera import OpenCvCamera

    def create_input_factory(pin: str | None) -> Callable[[], PulseSource] | None:
        return partial(GpioPulseSource, pin) if pin else None

    trigger = config.trigger
    wheel_triggers_camera = trigger.source == "wheel" and trigger.pin in (None, config.pins.wheel)
    open_trigger: Callable[[], PulseSource] | None = None
    if trigger.source == "pwm":
        open_trigger = partial(PwmPulseSource, trigger)
    elif trigger.source == "wheel" and not wheel_triggers_camera:
        open_trigger = create_input_factory(trigger.pin)
    return DeviceSet(
        open_cameras=[
            partial(GenicamCamera if camera.driver == "aravis" else OpenCvCamera, camera, trigger) for camera in cameras
        ],
        open_panel=partial(open_panel, config),
        open_wheel_encoder=create_input_factory(config.pins.wheel),
        open_trigger=open_trigger,
        open_pps=create_input_factory(config.pins.pps),
        open_gnss_port=partial(SerialPort, config.gnss) if config.gnss else None,
        gnss_config=config.gnss,
        wheel_triggers_camera=wheel_triggers_camera,
    )


class StationaryCapture:
    """Captures frames with automatic exposure while the vehicle is stationary."""

    def __init__(self, camera: Camera, config: CameraConfig) -> None:
        self._camera = camera
        self.capabilities = camera.capabilities
        self._auto_exposure = AutoExposure(camera, config)
        self._is_playback = config.driver in PLAYBACK_DRIVERS
        if not self._is_playback:
            for _ in range(WARMUP_FRAME_COUNT):
                self()

    def __call__(self) -> np.ndarray:
        """Return the pixels of the next frame, retrying once after a timeout or an incomplete frame."""
        frame = self._camera.grab_frame(GRAB_TIMEOUT_S) or self._camera.grab_frame(GRAB_TIMEOUT_S)
        if frame is None:
            raise InputError(f"the camera sent no complete frame in two attempts of {GRAB_TIMEOUT_S:g} s")
        self._auto_exposure.update_exposure(frame.pixels, speed_m_s=0.0)
        return frame.pixels

    @property
    def equivalent_exposure_us(self) -> float | None:
        """The exposure time that reaches the target intensity at 0 dB; None for playback."""
        return None if self._is_playback else self._auto_exposure.equivalent_exposure_us


@contextmanager
def open_stationary_capture(config: Config, enable_lasers: bool = True) -> Iterator[StationaryCapture]:
    """Open the camera in free-running mode, because a stationary vehicle generates no wheel triggers."""
    devices = create_devices(config.model_copy(update={"trigger": TriggerConfig(rate_hz=STATIONARY_FRAME_RATE_HZ)}))
    assert config.camera
    with closing(devices.open_panel()) as panel, closing(devices.open_cameras[0]()) as camera:
        if enable_lasers and not panel.interlock_closed:
            raise InputError("the laser interlock is open; close the hood and turn the key switch")
        panel.lasers_requested = enable_lasers
        yield StationaryCapture(camera, config.camera)
