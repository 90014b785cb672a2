from contextlib import ExitStack, closing

import pytest

from crackgauge_core.errors import InputError
from edge.config import CameraConfig, TriggerConfig
from edge.devices.genicam_camera import GenicamCamera, compute_frame_id_increment, load_aravis
from tests.support.fake_gpio import wait_until
from tests.support.genicam_profiles import PROFILES, create_genicam_xml

ALLIED_VISION = "Allied Vision Technologies"


@pytest.fixture
def open_camera(tmp_path, monkeypatch):
    """Open the driver on an in-process device, which uses no network."""
    pytest.importorskip("gi", reason="needs PyGObject")
    aravis, _ = load_aravis()
    monkeypatch.setattr(aravis.Camera, "new", lambda name: aravis.Camera.new_with_device(aravis.FakeDevice.new(name)))

    def open_profile(vendor_name, source="wheel", overrides=None, **config_fields):
        (tmp_path / "camera.xml").write_text(create_genicam_xml(vendor_name, **overrides or {}))
        aravis.set_fake_camera_genicam_filename(str(tmp_path / "camera.xml"))
        config = CameraConfig(driver="aravis", device="fake", size_px=(160, 128), **config_fields)
        return stack.enter_context(closing(GenicamCamera(config, TriggerConfig(source=source, rate_hz=20))))

    with ExitStack() as stack:
        yield open_profile


def read_features(camera, names):
    device = camera.aravis_camera.get_device()
    return {name: device.get_feature(name).get_value_as_string() for name in names}


@pytest.mark.parametrize(
    ("vendor_name", "strobe_line", "expected_features", "expected_tone"),
    [
        ("Basler", "Line3", {"TriggerSource": "Line1", "LineMode": "Output", "LineSource": "ExposureActive"}, "linear"),
        (
            "FLIR",
            "Line1",
            {"TriggerSource": "Line0", "TriggerOverlap": "ReadOut", "LineSource": "ExposureActive"},
            None,
        ),
        (
            "Hikrobot",
            "Line2",
            {
                "TriggerSource": "Line0",
                "AcquisitionBurstFrameCount": "1",
                "LineMode": "Strobe",
                "LineSource": "ExposureStartActive",
                "StrobeEnable": "true",
            },
            "linear",
        ),
        (ALLIED_VISION, "SyncOut2", {"TriggerSource": "Line1", "SyncOutSource": "Exposing"}, "linear"),
    ],
)
def test_trigger_and_strobe_use_vendor_names(open_camera, vendor_name, strobe_line, expected_features, expected_tone):
    camera = open_camera(vendor_name, strobe_line=strobe_line)
    expected_features = expected_features | {"TriggerMode": "On", "AcquisitionMode": "Continuous", "GainAuto": "Off"}
    assert read_features(camera, expected_features) == expected_features
    assert camera.capabilities.tone == expected_tone


@pytest.mark.parametrize("vendor_name", PROFILES)
def test_free_running_camera_delivers_frames(open_camera, vendor_name):
    camera = open_camera(vendor_name, "free")
    camera.set_exposure(40, 6)
    assert (camera.aravis_camera.get_frame_rate(), camera.aravis_camera.get_exposure_time()) == (20, 40)
    assert wait_until(lambda: camera.grab_frame(1)).pixels.shape == (128, 160)


@pytest.mark.parametrize(
    ("vendor_name", "overrides", "expected_value", "expected_max_gain_db"),
    [
        ("Basler", {}, 271, 12),
        ("Basler", {"GainRaw": (36, 512)}, 72, 23),
        ("Basler", {"GainRaw": (0, 240)}, 60, 24),
        ("Basler", {"GainRaw": (300, 850)}, 467, 19.7),
        ("Basler", {"GainRaw": (0, 63)}, 0, 0),  # The unit is unknown, so the gain is neither set nor reported.
        ("Hikrobot", {}, 6, 17),
    ],
)
def test_gain_is_converted_from_decibels(open_camera, vendor_name, overrides, expected_value, expected_max_gain_db):
    camera = open_camera(vendor_name, overrides=overrides)
    camera.set_exposure(100, 6)
    assert camera.aravis_camera.get_gain() == expected_value
    assert camera.capabilities.max_gain_db == pytest.approx(expected_max_gain_db, abs=0.1)


@pytest.mark.parametrize("vendor_name", ["FLIR", "Hikrobot", ALLIED_VISION])
def test_rgb8_selects_its_legacy_name(open_camera, vendor_name):
    assert open_camera(vendor_name, pixel_format="RGB8").aravis_camera.get_string("PixelFormat") == "RGB8Packed"


def test_features_are_set_last(open_camera):
    features = {"TriggerActivation": "FallingEdge", "LineInverter": True, "GainRaw": 200, "TriggerMode": False}
    camera = open_camera("Basler", features=features)
    assert list(read_features(camera, features).values()) == ["FallingEdge", "true", "200", "Off"]


@pytest.mark.parametrize(
    ("vendor_name", "config_fields", "expected_message"),
    [
        ("Hikrobot", {"trigger_line": "Line1"}, "trigger_line .* Software, Line0, Line2"),
        ("FLIR", {"trigger_line": "Line1"}, "trigger_line .* Software, Line0, Line2, Line3"),
        ("Basler", {"strobe_line": "Line1"}, "strobe_line .* offers Input"),
        (ALLIED_VISION, {"strobe_line": "Line2"}, "strobe_line .* offers SyncOut1"),
        ("Basler", {"pixel_format": "RGB8"}, "pixel_format .* offers Mono8, BayerBG8"),
        ("Basler", {"features": {"Gian": 1}}, "features has Gian"),
        ("Basler", {"features": {"LineSource": "Missing"}}, "camera fake: .*Missing"),
    ],
)
def test_unavailable_setting_is_named_with_alternatives(open_camera, vendor_name, config_fields, expected_message):
    with pytest.raises(InputError, match=expected_message):
        open_camera(vendor_name, **config_fields)


@pytest.mark.parametrize(
    ("previous_id", "current_id", "expected"), [(7, 8, 1), (65535, 1, 1), (65534, 2, 3), (2**40, 2**40 + 3, 3)]
)
def test_frame_id_increment_handles_wraparound(previous_id, current_id, expected):
    assert compute_frame_id_increment(previous_id, current_id) == expected
