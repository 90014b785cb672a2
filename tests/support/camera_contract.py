"""Contract test for `Camera`. Run as a module in a network namespace, it tests Aravis's fake GigE camera."""

import gc
import socket
from contextlib import closing

import numpy as np
import pytest

from crackgauge_core.errors import InputError
from edge.config import CameraConfig, TriggerConfig
from edge.devices.genicam_camera import GenicamCamera
from tests.support.fake_gpio import wait_until


def assert_camera_contract(camera, shape, send_trigger=lambda: None, disconnect=lambda: None):
    """Assert that `camera` returns ordered frames of `shape`, and raises `InputError` after `disconnect`."""
    with closing(camera):
        camera.set_exposure(1e9, -5)
        camera.set_exposure(800, 0)
        frames = [wait_until(lambda: send_trigger() or camera.grab_frame(1)) for _ in range(4)]
        assert {(frame.pixels.dtype.name, frame.pixels.shape[:2]) for frame in frames} == {("uint8", shape)}
        assert (np.diff([(frame.timestamp_ns, frame.frame_id) for frame in frames], axis=0) > 0).all()
        assert not np.shares_memory(frames[0].pixels, frames[1].pixels)
        disconnect()
        with pytest.raises(InputError):
            wait_until(lambda: camera.grab_frame(0.1) and False)


def main():
    import gi

    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    gi.require_version("Aravis", "0.8")
    from gi.repository import Aravis

    config = CameraConfig(driver="aravis", device="127.0.0.1", trigger_line="Software", size_px=(160, 128))
    for source in ("wheel", "free"):  # The second iteration reconnects the same camera.
        fake_cameras = [Aravis.GvFakeCamera.new("127.0.0.1", "crackgauge")]
        camera = GenicamCamera(config, TriggerConfig(source=source, rate_hz=20))
        camera.set_exposure(1234, 3)
        assert camera.aravis_camera.get_exposure_time() == 1234
        if source == "wheel":
            assert camera.grab_frame(0.5) is None, "expected no frame without a trigger"

        def send_trigger(camera=camera, source=source):
            if source == "wheel":
                camera.aravis_camera.software_trigger()

        def disconnect(fake_cameras=fake_cameras):
            fake_cameras.clear()
            gc.collect()

        assert_camera_contract(camera, (128, 160), send_trigger, disconnect)
        with pytest.raises(InputError, match=r"127\.0\.0\.1"):
            GenicamCamera(config, TriggerConfig())
    print("passed")


if __name__ == "__main__":
    main()
