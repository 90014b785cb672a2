import numpy as np
import pytest

from edge.config import CameraConfig
from edge.devices.auto_exposure import AutoExposure
from edge.devices.protocols import CameraCapabilities


class FakeCamera:
    capabilities = CameraCapabilities()

    def set_exposure(self, exposure_us, gain_db):
        self.exposure_us = exposure_us
        self.gain_db = gain_db

    def compute_intensity(self):
        return min(255, 0.6 * self.exposure_us * 10 ** (self.gain_db / 20))


@pytest.mark.parametrize(("speed_m_s", "expects_gain"), [(2, False), (25, True)])
def test_exposure_converges_to_target_within_blur_limit(speed_m_s, expects_gain):
    camera = FakeCamera()
    config = CameraConfig(driver="simulated")
    auto_exposure = AutoExposure(camera, config)
    for _ in range(40):
        auto_exposure.update_exposure(np.full((64, 64), camera.compute_intensity(), np.uint8), speed_m_s)
        assert camera.exposure_us * speed_m_s / 1e3 <= config.get_max_blur_mm(None)
    assert camera.compute_intensity() == pytest.approx(config.target_level, rel=0.08)
    assert (camera.gain_db > 0) == expects_gain


@pytest.mark.parametrize(("max_blur_mm", "mm_per_px", "expected_mm"), [(None, 0.3, 0.3), (None, 2, 1), (2, 0.3, 2)])
def test_default_blur_limit_is_one_pixel(max_blur_mm, mm_per_px, expected_mm):
    camera = FakeCamera()
    auto_exposure = AutoExposure(camera, CameraConfig(driver="simulated", max_blur_mm=max_blur_mm), mm_per_px)
    auto_exposure.update_exposure(np.zeros((64, 64), np.uint8), speed_m_s=20)
    assert camera.exposure_us * 20 / 1e3 == pytest.approx(expected_mm, rel=0.11)
