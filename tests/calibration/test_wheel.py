import functools
import operator
from types import SimpleNamespace

import numpy as np
import pytest
from pyproj import Geod

from calibration.rig import load_rig_or_default
from edge.calibrate import acquisition
from edge.config import GnssConfig
from edge.devices.device_set import DeviceSet
from edge.devices.protocols import PulseEvent

MM_PER_PULSE = 19.7
WGS84 = Geod(ellps="WGS84")


class SimulatedVehicle:
    """Drives at 12 m/s with a right-angle turn every 400 m. Each GNSS read advances the clock by one second."""

    def __init__(self, duration_s, slip_amplitude=0.0):
        self.duration_s = duration_s
        self.slip_amplitude = slip_amplitude
        self.elapsed_s = 0
        self.pulse_count = 0.0
        self.position = (8.0, 50.0)
        self.rng = np.random.default_rng(0)

    def read_nmea_sentence(self, _timeout_s):
        self.elapsed_s += 1
        self.pulse_count += 12_000 / MM_PER_PULSE * (1 + self.slip_amplitude * np.sin(self.elapsed_s / 4))
        self.position = WGS84.fwd(*self.position, 90 * (self.elapsed_s // 33 % 2), 12)[:2]
        lon, lat, _ = WGS84.fwd(*self.position, self.rng.uniform(0, 360), self.rng.normal(0, 0.4))
        coordinates = f"{lat // 1:02.0f}{lat % 1 * 60:08.5f},N,{lon // 1:03.0f}{lon % 1 * 60:08.5f},E"
        payload = f"GPRMC,10{self.elapsed_s // 60:02}{self.elapsed_s % 60:02}.00,A,{coordinates},23.3,0,050127,,,A"
        checksum = functools.reduce(operator.xor, payload.encode())
        return self.elapsed_s * 10**9, f"${payload}*{checksum:02X}\r\n".encode()

    def read_pulse_events(self, _timeout_s):
        return [PulseEvent(self.elapsed_s * 10**9, int(self.pulse_count))]

    def create_device_set(self):
        return DeviceSet(
            None,
            None,
            open_wheel_encoder=lambda: SimpleNamespace(read=self.read_pulse_events, close=lambda: None),
            open_gnss_port=lambda: SimpleNamespace(read=self.read_nmea_sentence, close=lambda: None),
            gnss_config=GnssConfig(port="unused", latency_ms=0),
            has_ended=lambda: self.elapsed_s >= self.duration_s,
        )


@pytest.fixture
def rig_path(tmp_path):
    return tmp_path / "rig.yaml"


@pytest.fixture
def run_wheel_step(cli, monkeypatch, rig_path):
    """Return a function that runs `calibrate wheel` with `devices` instead of the configured ones."""
    config_path = rig_path.with_name("config.yaml")
    config_path.write_text("")
    factory_name = acquisition.create_devices.__name__

    def run_command(*args, devices=None):
        monkeypatch.setattr(acquisition, factory_name, lambda _config: devices)
        return cli("calibrate", "wheel", *args, "--rig", rig_path, "--config", config_path)

    return run_command


def test_pulse_counts_from_arguments_are_averaged(run_wheel_step, rig_path):
    assert run_wheel_step("--length-m", 100, "--pulses", 4990, "--pulses", 5010).exit_code == 0
    assert load_rig_or_default(rig_path).wheel.mm_per_pulse == 20


@pytest.mark.parametrize(
    ("args", "expected_message"),
    [("--length-m 100 --pulses 4000 --pulses 5000", "differ by"), ("--length-m 1 --pulses 50", "increase --length-m")],
)
def test_invalid_pulse_counts_are_rejected(run_wheel_step, rig_path, args, expected_message):
    rig_path.write_text("wheel: {mm_per_pulse: 20}")
    assert expected_message in run_wheel_step(*args.split()).stderr
    assert load_rig_or_default(rig_path).wheel.mm_per_pulse == 20


def test_pulses_outside_marks_are_excluded(run_wheel_step, monkeypatch, rig_path):
    counts_at_marks = iter([70, 2570, 9000, 11500])
    pending_events = []
    encoder = SimpleNamespace(read=lambda _: [pending_events.pop()] if pending_events else [], close=lambda: None)
    monkeypatch.setattr("click.prompt", lambda *_, **__: pending_events.append(PulseEvent(0, next(counts_at_marks))))
    run_wheel_step("--length-m", 50, devices=DeviceSet(None, None, open_wheel_encoder=lambda: encoder))
    assert load_rig_or_default(rig_path).wheel.mm_per_pulse == 20


def test_gnss_calibration_tolerates_turns_and_position_noise(run_wheel_step, rig_path):
    assert run_wheel_step("--gnss", devices=SimulatedVehicle(500).create_device_set()).exit_code == 0
    assert load_rig_or_default(rig_path).wheel.mm_per_pulse == pytest.approx(MM_PER_PULSE, rel=2e-3)


@pytest.mark.parametrize(
    ("duration_s", "slip_amplitude", "expected_message"), [(15, 0, "straight road"), (500, 0.3, "inconsistent")]
)
def test_invalid_gnss_drive_is_rejected(run_wheel_step, rig_path, duration_s, slip_amplitude, expected_message):
    devices = SimulatedVehicle(duration_s, slip_amplitude).create_device_set()
    assert expected_message in run_wheel_step("--gnss", devices=devices).stderr
    assert not rig_path.exists()
