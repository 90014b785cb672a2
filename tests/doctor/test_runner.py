"""End-to-end tests of `crackgauge doctor`, with a fake camera, mock GPIO pins and a pseudo-terminal for GNSS."""

import json
import operator
import os
import re
import threading
import time
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timezone
from functools import cache, partial, reduce

import cv2
import numpy as np
import pytest
import yaml
from gpiozero.pins.mock import MockFactory

from crackgauge_core.errors import InputError
from crackgauge_core.imaging.color import linear_to_srgb, srgb_to_linear
from crackgauge_core.simulation.camera import Camera
from crackgauge_core.simulation.scene import render_scene
from edge import device_factory
from edge.devices.control_panel import ControlPanel
from edge.devices.device_set import DeviceSet
from edge.devices.gnss import SerialPort
from edge.devices.protocols import CameraCapabilities, RawFrame
from edge.doctor import runner
from edge.doctor.check_result import CheckResult
from edge.doctor.self_test import Throughput
from edge.doctor.system_checks import check_disk

LASER_PIN = 5
INTERLOCK_PIN = 6
TARGET_LINEAR_INTENSITY = 0.156  # The default camera.target_level.


@cache
def render_road(laser_count=3, blur_px=0.8):
    return render_scene(
        2, shape=(384, 480), has_crack=False, laser_count=laser_count, color=None, camera=Camera(blur_px)
    )


def encode_sentence(body):
    return f"${body}*{reduce(operator.xor, body.encode()):02X}\r\n".encode()


def encode_epoch(utc_time):
    time_field = f"{utc_time:%H%M%S.%f}"[:9]
    position_fields = "4807.038,N,01131.000,E"
    rmc_sentence = encode_sentence(f"GNRMC,{time_field},A,{position_fields},0.0,,{utc_time:%d%m%y},,,A")
    return rmc_sentence + encode_sentence(f"GNGGA,{time_field},{position_fields},1,12,0.8,545.4,M,46.9,M,,")


class FakeVehicle:
    """The configuration and devices of a stationary vehicle. It also implements the `Camera` protocol."""

    def __init__(self, directory, cli, port_path):
        self.directory = directory
        self.cli = cli
        self.pin_factory = MockFactory()
        self.panel = None
        self.scene = render_road()
        self.required_exposure_us = 100
        self.capabilities = CameraCapabilities()
        self.camera_connected = True
        self.hood_closed = True
        self.lasers_were_requested = False
        self.rig = {"lasers": {"spacings_mm": [50, 50, 100]}}
        self.config = {
            "store": {"path": "store", "low_gb": 0, "stop_gb": 0},
            "rig": "rig.yaml",
            "required_speed_km_h": 5,
            "camera": {"driver": "opencv", "device": "0"},
            "trigger": {"rate_hz": 60},
            "gnss": {"port": port_path},
            "pins": {"lasers": f"GPIO{LASER_PIN}", "interlock": f"GPIO{INTERLOCK_PIN}"},
        }

    def build_device_set(self, config):
        open_port = partial(SerialPort, config.gnss)
        return DeviceSet(
            [lambda: self], partial(self.open_panel, config), open_gnss_port=open_port, gnss_config=config.gnss
        )

    def open_panel(self, config):
        if config.pins.lasers not in (None, f"GPIO{LASER_PIN}"):
            raise InputError(f"GPIO line {config.pins.lasers} does not exist")
        self.panel = ControlPanel(config.pins, self.pin_factory)
        if self.hood_closed and config.pins.interlock:
            self.pin_factory.pin(INTERLOCK_PIN).drive_low()
        return self.panel

    def set_exposure(self, exposure_us, gain_db):
        self.relative_exposure = exposure_us * 10 ** (gain_db / 20) / self.required_exposure_us

    def grab_frame(self, timeout_s):
        if not self.camera_connected:
            raise InputError("camera 0 sends no frames")
        panel: ControlPanel = self.panel
        self.lasers_were_requested |= panel.lasers_requested
        intensities = srgb_to_linear((self.scene if panel.lasers_requested else render_road(0)).image)
        gain = self.relative_exposure * TARGET_LINEAR_INTENSITY / np.median(intensities[::8, ::8])
        return RawFrame(linear_to_srgb(intensities * gain), time.monotonic_ns(), 0)

    def close(self):
        pass

    def run_doctor(self, *args):
        (self.directory / "rig.yaml").write_text(yaml.safe_dump(self.rig))
        (self.directory / "vehicle.yaml").write_text(yaml.safe_dump(self.config))
        return self.cli("doctor", "--config", self.directory / "vehicle.yaml", *args)

    def collect_results(self):
        """Return the JSON results by check name, after asserting what must hold for every run."""
        process = self.run_doctor("--json")
        report = json.loads(process.stdout)
        assert process.exit_code == (0 if report["go"] else 1)
        assert all(list(result) == ["name", "state", "found", "fix"] for result in report["checks"])
        assert all(result["fix"] for result in report["checks"] if result["state"] in ("warning", "no-go"))
        assert not self.pin_factory.pin(LASER_PIN).state
        return {result["name"]: result for result in report["checks"]}


def check_fast_disk(store_config):
    """Replace the measured write rate, which depends on the machine's load."""
    result, capacity = check_disk(store_config, write_test_bytes=4096)
    return result, capacity and replace(capacity, write_bytes_per_s=1e9)


@pytest.fixture
def vehicle(tmp_path, cli, monkeypatch):
    import tty

    master_fd, slave_fd = os.openpty()
    tty.setraw(slave_fd)
    os.set_blocking(master_fd, False)
    vehicle = FakeVehicle(tmp_path, cli, os.ttyname(slave_fd))
    stop_event = threading.Event()

    def send_epochs():
        while not stop_event.wait(0.03):
            with suppress(BlockingIOError):
                os.write(master_fd, encode_epoch(datetime.now(timezone.utc)))

    for module in (device_factory, runner):
        monkeypatch.setattr(module, "create_devices", vehicle.build_device_set)
    self_test_result = (CheckResult("engines", "go", "stub"), Throughput(1e8, 1e8))
    monkeypatch.setattr(runner, "run_self_test", lambda weights_path: self_test_result)
    monkeypatch.setattr(runner, "check_disk", check_fast_disk)
    monkeypatch.setattr(runner, "check_gnss", partial(runner.check_gnss, timeout_s=60))
    sender_thread = threading.Thread(target=send_epochs)
    sender_thread.start()
    yield vehicle
    stop_event.set()
    sender_thread.join()
    os.close(master_fd)
    os.close(slave_fd)


def get_failed_names(results):
    return {name for name, result in results.items() if result["state"] == "no-go"}


def test_working_vehicle_passes_and_no_file_is_created(vehicle, tmp_path):
    results = vehicle.collect_results()
    assert " ".join(results) == "software engines camera focus exposure spots trigger GNSS clock calibration disk speed"
    for name in ("camera", "focus", "exposure", "spots", "GNSS", "clock", "disk"):
        assert results[name]["state"] == "go"
    max_speed_km_h = 60 * 0.9 * 384 * vehicle.scene.mm_per_px * 3.6e-3
    assert int(results["speed"]["found"].split()[2]) == pytest.approx(max_speed_km_h - 0.5, abs=0.7)
    assert vehicle.run_doctor().stdout.endswith("\nGO\n")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["rig.yaml", "vehicle.yaml"]


@pytest.mark.parametrize(
    ("inject_fault", "check_name", "expected_message"),
    [
        (lambda vehicle: setattr(vehicle, "camera_connected", False), "camera", "sends no frames"),
        (lambda vehicle: vehicle.config.pop("camera"), "camera", "no camera is configured"),
        (lambda vehicle: setattr(vehicle, "scene", render_road(blur_px=3)), "focus", "blurred by"),
        (lambda vehicle: setattr(vehicle, "scene", render_road(laser_count=2)), "spots", "2 of the 3"),
        (lambda vehicle: vehicle.rig["lasers"].update(spacings_mm=[51, 49, 100]), "spots", "drift"),
        (lambda vehicle: vehicle.config.pop("rig"), "calibration", "no scale"),
        (lambda vehicle: vehicle.rig.update(image_size_px=[1280, 1024]), "calibration", "480x384"),
        (lambda vehicle: vehicle.config["pins"].update(wheel="GPIO7"), "calibration", "per pulse"),
        (lambda vehicle: vehicle.config["gnss"].update(port=str(vehicle.directory / "tty")), "GNSS", "could not open"),
        (lambda vehicle: vehicle.config["store"].update(mount="."), "disk", "nothing is mounted"),
        (lambda vehicle: vehicle.config["store"].update(low_gb=1e9, stop_gb=1e9), "disk", "survey stops"),
        (lambda vehicle: vehicle.config["store"].update(path="rig.yaml/store"), "disk", "cannot be written"),
        (lambda vehicle: vehicle.config["trigger"].update(rate_hz=2), "speed", "frame rate"),
        (lambda vehicle: vehicle.config.update(required_speed_km_h=80), "speed", "required_speed_km_h is 80"),
        (lambda vehicle: vehicle.config["pins"].update(lasers="PZ.99"), "spots", "PZ.99 does not exist"),
        (lambda vehicle: setattr(vehicle, "capabilities", CameraCapabilities(tone="linear")), "calibration", "tone"),
    ],
)
def test_each_fault_fails_exactly_one_check(vehicle, inject_fault, check_name, expected_message):
    inject_fault(vehicle)
    results = vehicle.collect_results()
    assert get_failed_names(results) == {check_name}
    assert expected_message in results[check_name]["found"]


@pytest.mark.parametrize(("required_exposure_us", "expected_message"), [(1e6, "too dark"), (0.1, "too bright")])
def test_illumination_outside_exposure_range_fails(vehicle, required_exposure_us, expected_message):
    vehicle.required_exposure_us = required_exposure_us
    result = vehicle.collect_results()["exposure"]
    assert result["state"] == "no-go"
    assert expected_message in result["found"]


def test_low_illumination_limits_speed(vehicle):
    vehicle.required_exposure_us = 3000  # 378 µs at 18 dB, with a blur limit of 1 mm.
    assert vehicle.collect_results()["speed"]["found"].startswith("up to 9 km/h on cracked road, set by light")
    vehicle.capabilities = CameraCapabilities(max_gain_db=12)
    assert vehicle.collect_results()["speed"]["found"].startswith("up to 4 km/h on cracked road, set by light")


def test_open_interlock_prevents_laser_activation(vehicle):
    vehicle.hood_closed = False
    results = vehicle.collect_results()
    assert get_failed_names(results) == {"spots"}
    assert "interlock" in results["spots"]["found"]
    assert not vehicle.lasers_were_requested


def test_devices_are_not_opened_while_daemon_runs(vehicle, monkeypatch):
    monkeypatch.setattr(runner, "is_daemon_running", lambda store_path: True)
    assert "systemctl stop" in vehicle.collect_results()["camera"]["fix"]
    assert vehicle.panel is None


def test_self_test_loads_rig_but_opens_no_device(vehicle):
    assert vehicle.run_doctor("--self-test").exit_code == 0
    assert vehicle.panel is None
    vehicle.rig["version"] = 99
    process = vehicle.run_doctor("--self-test")
    assert process.exit_code == 2
    assert "version 99" in process.stderr


def test_shadowed_system_opencv_is_reported(vehicle, monkeypatch, tmp_path):
    (tmp_path / "dist-packages/cv2").mkdir(parents=True)
    monkeypatch.syspath_prepend(tmp_path / "dist-packages")
    monkeypatch.setattr(cv2, "getBuildInformation", lambda: "GStreamer:   NO")
    assert vehicle.collect_results()["software"]["state"] == "warning"
    vehicle.config["camera"]["device"] = "nvarguscamerasrc ! appsink"
    process = vehicle.run_doctor("--self-test")
    assert process.exit_code == 1
    assert "pip uninstall" in process.stdout


@pytest.mark.parametrize(("overlap_fraction", "expected_state"), [(0.1, "warning"), (-0.1, "no-go")])
def test_each_of_several_cameras_is_checked(vehicle, overlap_fraction, expected_state):
    """The overlap is a warning here because the fake cameras have no trigger."""
    single_speed_message = vehicle.collect_results()["speed"]["found"]
    width_m = 480 * vehicle.scene.mm_per_px / 1e3
    del vehicle.config["camera"]
    vehicle.config["cameras"] = [
        {"name": "left", "driver": "opencv", "device": "0", "rig": vehicle.config.pop("rig")},
        {"name": "right", "driver": "opencv", "device": "1", "offset_right_m": (1 - overlap_fraction) * width_m},
    ]
    results = vehicle.collect_results()
    assert get_failed_names(results) <= {"overlap"}
    assert results["overlap"]["state"] == expected_state
    assert int(re.search(r"(\d+) mm", results["overlap"]["found"])[1]) == pytest.approx(100 * width_m, abs=1)
    assert "three spots" in results["spots left"]["found"]
    assert "adjacent camera" in results["spots right"]["found"]
    processing_speeds_km_h = [
        int(re.search(r"processing (\d+)", message)[1])
        for message in (single_speed_message, results["speed left"]["found"])
    ]
    assert processing_speeds_km_h[1] == pytest.approx(processing_speeds_km_h[0] / 2, abs=1)
