"""Automatic exposure control with an upper limit on motion blur."""

import math

import numpy as np

from edge.config import CameraConfig
from edge.devices.protocols import Camera

MIN_EXPOSURE_US = 5.0
MAX_EXPOSURE_US = 20_000.0
INITIAL_EXPOSURE_US = 500.0
MIN_ASSUMED_SPEED_M_S = 1.0  # A stationary vehicle can start to move before the next frame.
SETTLING_FRAME_COUNT = 3  # Frames already in the camera's queue have the previous settings.
METERING_STRIDE_PX = 32
MAX_CORRECTION_FACTOR = 4.0
CORRECTION_EXPONENT = 0.7  # Below 1, to damp the control loop.
BLUR_LIMIT_FRACTION = 0.9  # Leaves a margin for the deadband and for acceleration.
EXPOSURE_DEADBAND_FRACTION = 0.05
GAIN_DEADBAND_DB = 0.4


class AutoExposure:
    """Holds the median intensity at `config.target_level`, using exposure time first and then gain."""

    def __init__(self, camera: Camera, config: CameraConfig, mm_per_px: float | None = None) -> None:
        """`mm_per_px` is the nominal scale, which sets the default limit on motion blur."""
        self._camera = camera
        self._config = config
        self._max_blur_mm = config.get_max_blur_mm(mm_per_px)
        self._max_gain_db = min(config.max_gain_db, camera.capabilities.max_gain_db)
        self.equivalent_exposure_us = INITIAL_EXPOSURE_US  # The exposure time that reaches the target at 0 dB.
        self._applied_exposure_us = 0.0
        self._applied_gain_db = 0.0
        self._settling_frame_count = 0
        self._apply_settings(speed_m_s=0.0)

    def update_exposure(self, pixels: np.ndarray, speed_m_s: float) -> None:
        """Update the camera's settings from the latest 8-bit frame and the vehicle's speed."""
        self._settling_frame_count -= 1
        if self._settling_frame_count <= 0:
            median_intensity = float(np.median(pixels[::METERING_STRIDE_PX, ::METERING_STRIDE_PX]))
            correction = self._config.target_level / max(median_intensity, 1.0)
            correction = min(max(correction, 1 / MAX_CORRECTION_FACTOR), MAX_CORRECTION_FACTOR)
            self.equivalent_exposure_us *= correction**CORRECTION_EXPONENT
        self._apply_settings(speed_m_s)

    def _apply_settings(self, speed_m_s: float) -> None:
        """Split the equivalent exposure into exposure time and gain; send them if either is outside its deadband."""
        blur_limit_us = 1e3 * self._max_blur_mm / max(speed_m_s, MIN_ASSUMED_SPEED_M_S)
        max_exposure_us = min(MAX_EXPOSURE_US, blur_limit_us)
        max_equivalent_us = max_exposure_us * 10 ** (self._max_gain_db / 20)
        self.equivalent_exposure_us = min(max(self.equivalent_exposure_us, MIN_EXPOSURE_US), max_equivalent_us)

        exposure_us = min(self.equivalent_exposure_us, BLUR_LIMIT_FRACTION * max_exposure_us)
        gain_db = min(20 * math.log10(self.equivalent_exposure_us / exposure_us), self._max_gain_db)
        exposure_changed = abs(exposure_us - self._applied_exposure_us) > EXPOSURE_DEADBAND_FRACTION * exposure_us
        gain_changed = abs(gain_db - self._applied_gain_db) > GAIN_DEADBAND_DB
        if exposure_changed or gain_changed:
            self._camera.set_exposure(exposure_us, gain_db)
            self._applied_exposure_us = exposure_us
            self._applied_gain_db = gain_db
            self._settling_frame_count = SETTLING_FRAME_COUNT
