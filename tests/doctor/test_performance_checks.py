from dataclasses import replace

import pytest

from calibration.rig import Rig
from edge.config import Config
from edge.devices.protocols import CameraCapabilities
from edge.doctor.performance_checks import CameraProperties, check_speed
from edge.doctor.self_test import Throughput
from edge.doctor.system_checks import DiskCapacity

CAMERA = CameraProperties((1000, 2000), 0.5, 500_000, capabilities=CameraCapabilities(max_frame_rate_hz=70))
DISK = DiskCapacity(write_bytes_per_s=1e9, writes_per_frame=2, bytes_until_low=90e9, reserve_bytes=4.5e9)
DIVIDED_WHEEL = {"source": "wheel", "pin": "PY.00"}


def create_config(trigger, **fields):
    return Config(camera={"driver": "aravis", "device": "a"}, trigger=trigger, pins={"wheel": "PN.01"}, **fields)


@pytest.mark.parametrize(
    ("trigger", "rig_fields", "pixels_per_s", "disk_bytes_per_s", "expected_state", "expected_km_h", "resource"),
    [
        ({"rate_hz": 30}, {}, 2e8, 1e9, "go", 48, "frame rate"),
        ({"rate_hz": 30}, {"travel": "left"}, 2e8, 1e9, "go", 97, "frame rate"),
        ({"rate_hz": 60}, {}, 1e8, 1e9, "warning", 64, "processing"),
        ({"rate_hz": 30}, {}, 2e8, 1e7, "no-go", 12, "disk"),
        ({"source": "wheel"}, {"wheel": {"mm_per_pulse": 240}}, 1e9, 1e9, "go", 60, "camera link"),
        (DIVIDED_WHEEL, {"wheel": {"mm_per_pulse": 0.6}}, 1e9, 1e9, "no-go", 10, "wheel encoder"),
    ],
)
def test_lowest_limit_sets_speed(
    trigger, rig_fields, pixels_per_s, disk_bytes_per_s, expected_state, expected_km_h, resource
):
    disk = replace(DISK, write_bytes_per_s=disk_bytes_per_s)
    throughput = Throughput(pixels_per_s, pixels_per_s)
    result = check_speed(create_config(trigger), Rig(**rig_fields), CAMERA, throughput, disk)
    assert result.state == expected_state
    assert f"up to {expected_km_h} km/h on cracked road, set by {resource}" in result.message


def test_wheel_pulses_further_apart_than_a_frame_fail():
    rig = Rig(wheel={"mm_per_pulse": 600})
    result = check_speed(create_config({"source": "wheel"}), rig, CAMERA, Throughput(1e9, 1e9), DISK)
    assert result.state == "no-go"
    assert "covers only 500 mm" in result.message


@pytest.mark.parametrize(
    ("keep_frames", "worst_pixels_per_s", "bytes_until_low", "expected_state", "expected_message"),
    [
        # 30 frames a second arrive, 0.45 m apart and 0.5 MB each, and 10 are processed.
        ("none", 25e6, 90e9, "go", "absorbs 127 km"),  # 94.5 GB at 10 MB/s
        ("cracked", 25e6, 90e9, "go", "absorbs 87 km"),  # 90 GB at 15 MB/s, then 4.5 GB at 10 MB/s
        ("cracked", 1e6, 0, "warning", "absorbs 4 km"),
        ("cracked", 1e8, 0, "go", "no backlog"),
    ],
)
def test_spool_distance(keep_frames, worst_pixels_per_s, bytes_until_low, expected_state, expected_message):
    config = create_config({"rate_hz": 30}, store={"keep_frames": keep_frames})
    disk = replace(DISK, bytes_until_low=bytes_until_low)
    result = check_speed(config, Rig(), CAMERA, Throughput(2e8, worst_pixels_per_s), disk)
    assert result.state == expected_state
    assert expected_message in result.message
