"""Runs the live daemon on two of Aravis's fake GigE cameras. Run it as a module in a network namespace.

Usage: python -m tests.support.gige_camera_pair DIRECTORY
"""

import gc
import socket
import sys
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from calibration.rig import Rig
from crackgauge_core.imaging.image_io import read_image
from edge.config import Config
from edge.daemon.health import read_health
from edge.daemon.live import run_live
from edge.device_factory import create_devices
from edge.devices.protocols import PulseEvent
from edge.survey.recording import Recording
from tests.support.daemon_harness import TEST_LIMITS
from tests.support.fake_gpio import wait_until
from tests.support.fake_segmenter import ThresholdSegmenter

ADDRESSES = {"left": "127.0.0.1", "right": "127.0.0.2"}
SHAPES = {"left": (128, 160), "right": (96, 128)}


class SoftwareTriggerLine:
    """Implements `PulseSource`. Each read triggers all open cameras at once, as a shared wire does."""

    def __init__(self, error_type):
        self.cameras = {}
        self.pulse_count = 0
        self._error_type = error_type

    def open_camera(self, name, open_device):
        self.cameras[name] = open_device()
        return self.cameras[name]

    def read(self, timeout_s):
        time.sleep(4 * timeout_s)
        self.pulse_count += 1
        pulse = PulseEvent(time.monotonic_ns(), self.pulse_count)
        for camera in list(self.cameras.values()):
            with suppress(self._error_type):  # A real wire gets no error from a camera.
                camera.aravis_camera.software_trigger()
        return [pulse]

    def close(self):
        pass


def create_config(store_path):
    cameras = [
        {"name": name, "driver": "aravis", "device": address, "offset_right_m": 0.1 * index}
        | {"trigger_line": "Software", "size_px": SHAPES[name][::-1], "latency_ms": 0}
        for index, (name, address) in enumerate(ADDRESSES.items())
    ]
    return Config(store={"path": store_path}, cameras=cameras, trigger={"source": "pwm", "pin": "GPIO4"})


def read_triggers(recording_path):
    """Return the camera names of each timestamp, after asserting each frame's size."""
    recording = Recording(recording_path)
    names_by_timestamp = defaultdict(list)
    for event in recording.iter_capture_events():
        name = recording.metadata.cameras[event.camera_index].name
        assert read_image(recording_path / recording.image_names[event.frame_index]).shape[:2] == SHAPES[name]
        names_by_timestamp[event.timestamp_ns].append(name)
    return list(names_by_timestamp.values())


def main(directory):
    import gi

    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    gi.require_version("Aravis", "0.8")
    from gi.repository import Aravis, GLib

    fake_cameras = {name: Aravis.GvFakeCamera.new(address, name) for name, address in ADDRESSES.items()}
    config = create_config(directory / "store")
    line = SoftwareTriggerLine(GLib.Error)
    devices = create_devices(config)
    openers = [partial(line.open_camera, *item) for item in zip(ADDRESSES, devices.open_cameras, strict=True)]
    devices = replace(devices, open_cameras=openers, open_trigger=lambda: line)
    stop_event = threading.Event()

    def get_health():
        assert not future.done(), future.result()
        return read_health(config.store.path)

    def wait_for_pulses(pulse_count):
        end_count = line.pulse_count + pulse_count
        wait_until(lambda: get_health() and line.pulse_count >= end_count)

    with ThreadPoolExecutor(1) as executor:
        arguments = (config, Rig(mm_per_px=1), devices, ThresholdSegmenter, stop_event, directory / "recording")
        future = executor.submit(run_live, *arguments, TEST_LIMITS)
        try:
            wait_until(lambda: get_health() and len(line.cameras) == len(ADDRESSES))
            wait_for_pulses(15)
            del line.cameras["right"], fake_cameras["right"]
            gc.collect()
            wait_until(lambda: get_health().alarm_reason == "camera lost (camera right)")
            wait_for_pulses(5)
            assert get_health().devices["camera left"] == "ok"
        finally:
            line.cameras.clear()
            stop_event.set()
    future.result()
    triggers = read_triggers(directory / "recording")
    assert triggers.count(["left", "right"]) >= 3, triggers
    assert triggers[-3:] == [["left"]] * 3, triggers
    print("passed")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
