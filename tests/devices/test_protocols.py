"""Contract tests: each protocol is tested with its real, replayed and simulated implementations."""

import os
import subprocess
import sys
import time
from contextlib import closing

import cv2
import gpiod
import numpy as np
import pytest

from crackgauge_core.errors import InputError
from crackgauge_core.simulation.drive import SimulatedDrive
from edge.config import CameraConfig, GnssConfig, TriggerConfig
from edge.devices.gnss import GnssReceiver, SerialPort
from edge.devices.gpio import GpioPulseSource, PwmPulseSource
from edge.devices.opencv_camera import OpenCvCamera
from edge.playback import Playback, create_playback_devices, create_recorded_timeline, create_simulated_timeline
from edge.survey.recording import Recording
from tests.support.camera_contract import assert_camera_contract
from tests.support.fake_gpio import FakeGpioKernel, wait_until

DRIVE = SimulatedDrive(shape=(96, 128), laser_spacing_mm=30, speeds=((0, 4), (0.5, 4)))


def create_playback(kind, directory):
    timeline = (
        create_simulated_timeline(DRIVE)
        if kind == "simulated"
        else create_recorded_timeline(Recording(DRIVE.write_recording(directory)))
    )
    return Playback(timeline, 20)


@pytest.mark.parametrize("kind", ["simulated", "replayed"])
def test_playback_camera(kind, tmp_path):
    playback = create_playback(kind, tmp_path)
    assert_camera_contract(
        create_playback_devices(playback).open_cameras[0](),
        DRIVE.shape,
        disconnect=lambda: playback.disconnected_devices.add("camera 0"),
    )


def test_opencv_camera(tmp_path):
    video_writer = cv2.VideoWriter(str(tmp_path / "road.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 10, DRIVE.shape[::-1])
    for frame_index in range(4):
        video_writer.write(cv2.cvtColor(DRIVE.render_frame(frame_index), cv2.COLOR_GRAY2BGR))
    video_writer.release()
    assert_camera_contract(
        OpenCvCamera(CameraConfig(driver="opencv", device=str(tmp_path / "road.avi")), TriggerConfig()), DRIVE.shape
    )
    with pytest.raises(InputError, match="cannot be opened"):
        OpenCvCamera(CameraConfig(driver="opencv", device=str(tmp_path / "missing.avi")), TriggerConfig())


def test_gige_camera_through_aravis(program):
    """Aravis discovery sends broadcasts, so the test runs in a network namespace with only loopback."""
    pytest.importorskip("gi", reason="needs PyGObject")
    script = f'{program("ip")} link set lo up && exec "$0" -m tests.support.camera_contract'
    process = subprocess.run(
        [program("unshare"), "-rn", "sh", "-c", script, sys.executable], capture_output=True, text=True
    )
    assert (process.returncode, process.stdout.strip()) == (0, "passed"), process.stderr


@pytest.mark.parametrize("kind", ["line", "pwm", "simulated", "replayed"])
def test_pulse_source_counts_every_edge(kind, tmp_path, monkeypatch):
    if kind in ("line", "pwm"):
        kernel = FakeGpioKernel(tmp_path)
        monkeypatch.setattr(gpiod, "request_lines", kernel.request_lines)
        (tmp_path / "pwm0").mkdir()
        for name in ("period", "duty_cycle", "enable"):
            (tmp_path / "pwm0" / name).write_text("0")
        config = TriggerConfig(source="pwm", pin="gpiochip0:4", pwm_chip=tmp_path, rate_hz=50)
        pulse_source = PwmPulseSource(config) if kind == "pwm" else GpioPulseSource("gpiochip0:4")
        for count in (1, 900, 99):
            kernel.emit_pulses(4, count)
    else:
        pulse_source = create_playback_devices(create_playback(kind, tmp_path)).open_wheel_encoder()
    with closing(pulse_source):
        events = []
        wait_until(lambda: events.extend(pulse_source.read(0.05)) or (events and events[-1].count == 1000))
        assert pulse_source.read(0.01) == []
        assert (np.diff([(event.timestamp_ns, event.count) for event in events], axis=0) > 0).all()
        if kind == "pwm":
            assert [(tmp_path / "pwm0" / name).read_text() for name in ("period", "enable")] == ["20000000", "1"]
    if kind == "pwm":
        assert (tmp_path / "pwm0/enable").read_text() == "0"


@pytest.mark.parametrize("kind", ["serial", "simulated", "replayed"])
def test_port_returns_fixes_and_raises_after_disconnection(kind, tmp_path):
    if kind == "serial":
        master_fd, slave_fd = os.openpty()
        port = SerialPort(GnssConfig(port=os.ttyname(slave_fd)))
        os.close(slave_fd)
        os.write(master_fd, b"".join(sentences for _, sentences in DRIVE.generate_nmea_epochs()))
    else:
        playback = create_playback(kind, tmp_path)
        port = create_playback_devices(playback).open_gnss_port()
    receiver = GnssReceiver(GnssConfig(port=""))
    fixes = []
    with closing(port):
        wait_until(lambda: fixes.extend(receiver.feed(*port.read(0.05))[1]) or len(fixes) > 5)
        assert (fixes[5].lon, fixes[5].lat) == pytest.approx(DRIVE.origin, abs=1e-8)
        assert abs(port.read(0.01)[0] - time.monotonic_ns()) < 600e9
        if kind == "serial":
            os.close(master_fd)
        else:
            playback.disconnected_devices.add("port")
        with pytest.raises((InputError, OSError)):
            wait_until(lambda: port.read(0.05) is None)
