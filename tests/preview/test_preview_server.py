import base64
import time
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from calibration.rig import Rig
from crackgauge_core.errors import SetupError
from crackgauge_core.imaging.image_io import decode_image
from crackgauge_core.simulation.drive import SimulatedDrive
from edge.cameras import MountedCamera
from edge.config import Config, PreviewConfig
from edge.daemon.camera_reader import LatestFrame
from edge.daemon.health import Health
from edge.daemon.preview_channel import STATUS_TOPIC, StatusMessage, request_message
from edge.daemon.preview_publisher import serve_preview
from edge.daemon.snapshots import format_gap_reasons
from edge.devices.protocols import CameraCapabilities
from edge.preview import session
from edge.preview.driver_view import create_driver_view
from edge.preview.server import create_app, validate_access

TOKEN = "0123456789abcdef"
CAMERAS = [MountedCamera(name=name, rig=Rig(mm_per_px=2)) for name in ("left", "right")]


@pytest.fixture(scope="module")
def road_image():
    return SimulatedDrive(speeds=((0, 1), (1, 1)), shape=(384, 384), mm_per_px=1).render_frame(0)


@pytest.fixture
def config(tmp_path):
    cameras = [{"name": "left", "driver": "simulated"}, {"name": "right", "driver": "simulated", "offset_right_m": 1}]
    return Config(store={"path": tmp_path}, cameras=cameras, trigger={"rate_hz": 10})


def publish_state(publisher, images, speed_m_s=0.0, alarm_reason=None, indicator_state="surveying"):
    frames = [LatestFrame(image, time.monotonic(), 100.0, CameraCapabilities()) for image in images]
    publisher.attach_readers([SimpleNamespace(latest_frame=frame) for frame in frames])
    health = Health(
        survey_id="a", alarm_reason=alarm_reason, speed_m_s=speed_m_s, fix_quality="gps", devices={}, warnings=[]
    )
    publisher.publish_health(health, indicator_state)


def test_each_camera_has_its_own_image_and_aids(config, road_image, monkeypatch):
    monkeypatch.setattr(session, "PARKED_LIVE_INTERVAL_S", 0)
    client = create_app(config).test_client()

    def get_states(view):
        return [check["state"] for check in view["checks"]]

    with serve_preview(config.store.path, CAMERAS) as publisher:
        blurred = cv2.cvtColor(cv2.GaussianBlur(road_image, (0, 0), 3), cv2.COLOR_GRAY2BGR)
        publish_state(publisher, [road_image, blurred])
        assert client.get("/state").json["camera_names"] == ["left", "right"]
        left, right = (client.get("/live", query_string={"camera": name}).json for name in ("left", "right"))
        assert (get_states(left), get_states(right)) == (["go", "go"], ["no-go", "go"])
        assert decode_image(base64.b64decode(left["image"].partition(",")[2])).shape == (384, 384, 3)

        publish_state(publisher, [road_image // 8, np.full_like(road_image, 255)])
        assert "too dark" in client.get("/live?camera=left").json["checks"][1]["message"]
        assert "too bright" in client.get("/live?camera=right").json["checks"][1]["message"]
        assert client.get("/live?camera=other").json == client.get("/measured?camera=left").json == {}
        assert client.get("/live?camera=left&region=9").status_code == 400


@pytest.mark.parametrize(
    ("state", "age_s", "expected_state", "expected_speed_level"),
    [
        ({"speed_m_s": 5}, 0, "Surveying", "good"),
        ({"speed_m_s": 6.5}, 0, "Surveying", "warning"),
        ({"speed_m_s": 7.5, "alarm_reason": "too fast"}, 0, "Missing road", "alarm"),
        ({"alarm_reason": "paused"}, 0, "Paused", "good"),
        ({"indicator_state": "missing"}, 0, "Check the vehicle", "good"),
        ({}, 5, "Not responding", "idle"),
    ],
)
def test_driver_view(config, road_image, state, age_s, expected_state, expected_speed_level):
    """Frames of 768 mm, with 10% overlap at 10 Hz, allow 6.9 m/s."""
    with serve_preview(config.store.path, CAMERAS) as publisher:
        publish_state(publisher, [road_image, road_image], **state)
        status, _ = request_message(config.store.path, STATUS_TOPIC, StatusMessage)
    view = create_driver_view(config, status, status.timestamp_s + age_s)
    assert (view.state.value, view.speed.level) == (expected_state, expected_speed_level)
    assert view.speed.detail == ("" if age_s else "top speed 24, set by frame rate")


@pytest.mark.parametrize(
    ("reasons_by_device", "expected_remedy"),
    [
        ({"camera": "frozen camera"}, "Stop, and reconnect the camera."),
        ({"camera left": None, "camera disk full": "camera starting"}, "Wait."),
        ({"camera left": "camera starting", "camera right": "no frames"}, "check the camera and its trigger."),
    ],
)
def test_remedy_depends_only_on_gap_reasons(config, road_image, reasons_by_device, expected_remedy):
    with serve_preview(config.store.path, CAMERAS) as publisher:
        publish_state(publisher, [road_image, road_image], alarm_reason=format_gap_reasons(reasons_by_device))
        status, _ = request_message(config.store.path, STATUS_TOPIC, StatusMessage)
    assert create_driver_view(config, status, status.timestamp_s).state.detail.endswith(expected_remedy)


def test_token_is_required_for_every_path(config):
    client = create_app(config.model_copy(update={"preview": PreviewConfig(token=TOKEN)})).test_client()
    for path in ("/", "/state", "/live", "/static/preview.js"):
        assert client.get(path).status_code == client.get(f"/{TOKEN[:-1]}0{path}").status_code == 403
        with client.get(f"/{TOKEN}{path}") as response:
            assert response.status_code == 200
    assert client.post(f"/{TOKEN}/state").status_code == 405


def test_without_token_only_loopback_host_names_are_served(config):
    client = create_app(config).test_client()
    assert client.get("/state", headers={"Host": "127.0.0.1:8750"}).status_code == 200
    assert client.get("/state", headers={"Host": "preview.invalid"}).status_code == 403


@pytest.mark.parametrize(
    ("values", "message"),
    [({"host": "0.0.0.0"}, "needs preview.token"), ({"token": "short"}, "at least 16"), ({"host": "van"}, "not an IP")],
)
def test_unsafe_access_is_rejected(values, message):
    validate_access(PreviewConfig())
    with pytest.raises(SetupError, match=message):
        validate_access(PreviewConfig(**values))
