"""Devices that play back a recording or a simulated drive in real time, behind the real device interfaces.

Times that end in `_s` are seconds on the playback clock, which is 0 at the start of the drive.
"""

import math
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from gpiozero.pins.mock import MockFactory

from crackgauge_core.errors import InputError, SetupError
from crackgauge_core.imaging.image_io import read_image
from crackgauge_core.simulation.drive import SimulatedCamera, SimulatedDrive
from crackgauge_core.simulation.scenarios import create_demo_drive, create_single_camera_demo_drive
from edge.config import CameraConfig, CameraMount, GnssConfig, PinsConfig
from edge.devices.control_panel import ControlPanel
from edge.devices.device_set import DeviceSet
from edge.devices.nmea import FixAssembler
from edge.devices.protocols import CameraCapabilities, PulseEvent, RawFrame
from edge.survey.recording import Recording
from edge.survey.triggers import group_by_trigger

MM_PER_PULSE = 2.0
MARGIN_S = 1.0  # The devices run for this long before the first frame and after the last.
POLL_INTERVAL_S = 0.005
MAX_CLOCK_STEP_S = 0.05  # Of real time. It keeps the clock from jumping after the process was descheduled.
PLAYBACK_PINS = PinsConfig(lasers="GPIO22", interlock="GPIO17", button="GPIO27", lamp="GPIO5", buzzer="GPIO6")

FrameLoader = Callable[[int], np.ndarray | None]  # By trigger index. Returns None for a lost frame.


@dataclass(frozen=True)
class PlaybackTimeline:
    """The output of each device. Each array has shape (event_count,) and is sorted; None means no such device."""

    trigger_times_s: np.ndarray
    frame_loaders: Sequence[FrameLoader]  # One for each camera.
    wheel_times_s: np.ndarray | None
    nmea_chunks: Sequence[tuple[float, bytes]]  # The arrival time and the sentences of each GNSS epoch.
    gnss_latency_s: float = 0.0
    pps_times_s: np.ndarray | None = None


def create_simulated_timeline(drive: SimulatedDrive, has_wheel: bool = True, has_pps: bool = False) -> PlaybackTimeline:
    def load_frame(camera_index: int, frame_index: int) -> np.ndarray | None:
        is_dropped = drive.is_frame_dropped(frame_index, camera_index)
        return None if is_dropped else drive.render_frame(frame_index, camera_index)

    return PlaybackTimeline(
        trigger_times_s=drive.frame_times,
        frame_loaders=[partial(load_frame, camera_index) for camera_index in range(len(drive.cameras))],
        wheel_times_s=drive.get_pulse_times(MM_PER_PULSE / 1e3)[1:] if has_wheel else None,
        nmea_chunks=[(time_s + drive.latency_s, sentences) for time_s, sentences in drive.generate_nmea_epochs()],
        gnss_latency_s=drive.latency_s,
        pps_times_s=np.arange(-1.0, drive.duration_s + 2) if has_pps else None,
    )


def _interpolate_wheel_times(frame_times_s: np.ndarray, frame_distances_m: np.ndarray) -> np.ndarray:
    # The two offsets keep floating-point error from dropping the last pulse or delaying one past a stop.
    pulse_distances_m = np.arange(frame_distances_m[0], frame_distances_m.max() + 1e-6, MM_PER_PULSE / 1e3)[1:]
    return np.interp(pulse_distances_m - 1e-9, np.maximum.accumulate(frame_distances_m), frame_times_s)


def _group_sentences_by_epoch(recording: Recording, start_ns: int) -> list[tuple[float, bytes]]:
    assembler = FixAssembler(start_ns)
    chunks = []
    buffered_sentences = b""
    for sentence in recording.read_sentences():
        for fix in assembler.feed(sentence):
            chunks.append(((fix.time_ns - start_ns) / 1e9, buffered_sentences))
            buffered_sentences = b""
        buffered_sentences += sentence + b"\r\n"
    return chunks + [((fix.time_ns - start_ns) / 1e9, buffered_sentences) for fix in assembler.flush()]


def create_recorded_timeline(recording: Recording, camera_indices: Sequence[int] = (0,)) -> PlaybackTimeline:
    """Play the recorded cameras `camera_indices`."""
    camera_count = len(recording.metadata.cameras) or 1
    triggers = list(group_by_trigger(recording.iter_capture_events(), lambda event: event, camera_count))

    def load_frame(camera_index: int, trigger_index: int) -> np.ndarray | None:
        for event in triggers[trigger_index]:
            if event.camera_index == camera_index:
                with suppress(InputError):
                    return read_image(recording.directory / recording.image_names[event.frame_index])
        return None

    first_rows = [events[0].frame_index for events in triggers]
    start_ns = int(recording.timestamps_ns[0])
    frame_times_s = (recording.timestamps_ns[first_rows] - start_ns) / 1e9
    distances_m = recording.distances_m
    return PlaybackTimeline(
        trigger_times_s=frame_times_s,
        frame_loaders=[partial(load_frame, camera_index) for camera_index in camera_indices],
        wheel_times_s=None if distances_m is None else _interpolate_wheel_times(frame_times_s, distances_m[first_rows]),
        nmea_chunks=_group_sentences_by_epoch(recording, start_ns),
    )


def load_timeline(configs: Sequence[CameraConfig]) -> PlaybackTimeline:
    """Return the timeline for cameras that have the same driver, "replay" or "simulated", and the same device."""
    mounts = [config for config in configs if isinstance(config, CameraMount)]
    if configs[0].driver == "simulated":
        cameras = [SimulatedCamera(mount.name, mount.offset_right_m, mount.offset_ahead_m) for mount in mounts]
        drive = replace(create_demo_drive(), cameras=cameras) if cameras else create_single_camera_demo_drive()
        return create_simulated_timeline(drive)
    recording = Recording(Path(configs[0].device or ""))
    recorded_names = [camera.name for camera in recording.metadata.cameras]
    names = [mount.name for mount in mounts]
    if set(names) - set(recorded_names) or (len(recorded_names) > 1 and not names):
        raise SetupError(
            f"the cameras of the recording {recording.directory} are named {recorded_names}; "
            "use those names under cameras in the configuration"
        )
    return create_recorded_timeline(recording, [recorded_names.index(name) for name in names] or [0])


class Playback:
    """The clock and state that the playback devices share.

    The clock does not pass a frame that the camera has yet to deliver, so a slow computer drops no frames.
    """

    def __init__(self, timeline: PlaybackTimeline, speed_factor: float = 1.0) -> None:
        """`speed_factor` is the maximum rate of the playback clock, relative to real time."""
        self.timeline = timeline
        self.disconnected_devices: set[str] = set()  # "camera 0", ..., "port", "wheel", "trigger" or "pps".
        self.pin_factory = MockFactory()
        self.time_limits_s = [math.inf] * len(timeline.frame_loaders)  # The next frame of each open camera.
        self._speed_factor = speed_factor
        self._time_s = -MARGIN_S
        self._last_update_s = time.monotonic()
        self._origin_ns = time.monotonic_ns() + round(MARGIN_S * 1e9)
        self._opened_devices: set[str] = set()
        self._lock = threading.Lock()

    def get_time_s(self) -> float:
        with self._lock:
            now_s = time.monotonic()
            step_s = min(now_s - self._last_update_s, MAX_CLOCK_STEP_S) * self._speed_factor
            self._time_s = max(self._time_s, min(self._time_s + step_s, *self.time_limits_s))
            self._last_update_s = now_s
            return self._time_s

    def to_timestamp_ns(self, time_s: float) -> int:
        return self._origin_ns + round(time_s * 1e9)

    def get_timestamp_ns(self) -> int:
        return self.to_timestamp_ns(self.get_time_s())

    def is_finished(self) -> bool:
        return bool(self.get_time_s() > self.timeline.trigger_times_s[-1] + MARGIN_S)

    def open_device(self, device_name: str, event_times_s: np.ndarray) -> int:
        """Return the index of the device's first event. A reopened device skips the events in the past."""
        self._check_connected(device_name)
        if device_name in self._opened_devices:
            return int(np.searchsorted(event_times_s, self.get_time_s()))
        self._opened_devices.add(device_name)
        return 0

    def wait_for_events(self, device_name: str, event_times_s: np.ndarray, next_index: int, timeout_s: float) -> int:
        """Wait until event `next_index` is due. Return the end index of the due events, or `next_index` on timeout."""
        deadline_s = time.monotonic() + timeout_s
        while True:
            self._check_connected(device_name)
            end_index = int(np.searchsorted(event_times_s, self.get_time_s(), "right"))
            if end_index > next_index or time.monotonic() > deadline_s:
                return max(end_index, next_index)
            time.sleep(POLL_INTERVAL_S)

    def _check_connected(self, device_name: str) -> None:
        if device_name in self.disconnected_devices:
            raise InputError(f"the {device_name} is disconnected")


class PlaybackCamera:
    capabilities = CameraCapabilities()

    def __init__(self, playback: Playback, camera_index: int) -> None:
        self._playback = playback
        self._camera_index = camera_index
        self._device_name = f"camera {camera_index}"
        self._trigger_times_s = playback.timeline.trigger_times_s
        self._next_index = playback.open_device(self._device_name, self._trigger_times_s)
        self._limit_clock_to_next_frame()

    def _limit_clock_to_next_frame(self) -> None:
        has_next_frame = self._next_index < len(self._trigger_times_s)
        time_limit_s = self._trigger_times_s[self._next_index] if has_next_frame else math.inf
        self._playback.time_limits_s[self._camera_index] = time_limit_s

    def grab_frame(self, timeout_s: float) -> RawFrame | None:
        playback = self._playback
        while True:
            self._limit_clock_to_next_frame()
            frame_index = self._next_index
            if (
                playback.wait_for_events(self._device_name, self._trigger_times_s, frame_index, timeout_s)
                == frame_index
            ):
                return None
            self._next_index += 1
            image = playback.timeline.frame_loaders[self._camera_index](frame_index)
            if image is not None:
                return RawFrame(image, playback.to_timestamp_ns(self._trigger_times_s[frame_index]), frame_index + 1)

    def set_exposure(self, exposure_us: float, gain_db: float) -> None:
        """Do nothing: the exposure of a recorded or rendered frame is fixed."""

    def close(self) -> None:
        self._playback.time_limits_s[self._camera_index] = math.inf


class PlaybackPulseSource:
    def __init__(self, playback: Playback, device_name: str, pulse_times_s: np.ndarray) -> None:
        self._playback = playback
        self._device_name = device_name
        self._pulse_times_s = pulse_times_s
        self._first_index = playback.open_device(device_name, pulse_times_s)
        self._next_index = self._first_index

    def read(self, timeout_s: float) -> list[PulseEvent]:
        start_index = self._next_index
        self._next_index = self._playback.wait_for_events(
            self._device_name, self._pulse_times_s, start_index, timeout_s
        )
        due_times_s = self._pulse_times_s[start_index : self._next_index].tolist()
        first_count = start_index - self._first_index + 1
        return [
            PulseEvent(self._playback.to_timestamp_ns(time_s), count)
            for count, time_s in enumerate(due_times_s, first_count)
        ]

    def close(self) -> None:
        """There is no resource to release."""


class PlaybackPort:
    def __init__(self, playback: Playback) -> None:
        self._playback = playback
        self._arrival_times_s = np.array([time_s for time_s, _ in playback.timeline.nmea_chunks])
        self._next_index = playback.open_device("port", self._arrival_times_s)

    def read(self, timeout_s: float) -> tuple[int, bytes]:
        playback = self._playback
        if playback.wait_for_events("port", self._arrival_times_s, self._next_index, timeout_s) == self._next_index:
            return playback.get_timestamp_ns(), b""
        time_s, sentences = playback.timeline.nmea_chunks[self._next_index]
        self._next_index += 1
        return playback.to_timestamp_ns(time_s), sentences

    def close(self) -> None:
        """There is no resource to release."""


def _open_mock_panel(playback: Playback) -> ControlPanel:
    panel = ControlPanel(PLAYBACK_PINS, playback.pin_factory)
    playback.pin_factory.pin(PLAYBACK_PINS.interlock).drive_low()  # Closes the interlock.
    return panel


def create_playback_devices(playback: Playback) -> DeviceSet:
    def create_opener(device_name: str, times_s: np.ndarray | None) -> Callable[[], PlaybackPulseSource] | None:
        return None if times_s is None else partial(PlaybackPulseSource, playback, device_name, times_s)

    timeline = playback.timeline
    return DeviceSet(
        open_cameras=[partial(PlaybackCamera, playback, index) for index in range(len(timeline.frame_loaders))],
        open_panel=partial(_open_mock_panel, playback),
        open_wheel_encoder=create_opener("wheel", timeline.wheel_times_s),
        open_trigger=create_opener("trigger", timeline.trigger_times_s),
        open_pps=create_opener("pps", timeline.pps_times_s),
        open_gnss_port=partial(PlaybackPort, playback) if timeline.nmea_chunks else None,
        gnss_config=GnssConfig(port="playback", latency_ms=1e3 * timeline.gnss_latency_s, latency_uncertainty_ms=0),
        mm_per_pulse=MM_PER_PULSE,
        get_time_ns=playback.get_timestamp_ns,
        has_ended=playback.is_finished,
    )
