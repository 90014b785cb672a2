"""Gain in decibels on a GenICam camera. Aravis writes decibels to `GainRaw` without converting them."""

import math
from dataclasses import dataclass
from typing import Any, Protocol

# Basler's GigE cameras define GainRaw by sensor family. The family is identified by the feature's range.
BASLER_PYTHON_UNITY_GAIN = 136  # 20 log10(GainRaw / 136) dB
BASLER_CMV_MAX_GAIN = 512  # 20 log10(GainRaw / 32) dB
BASLER_SONY_CMOS_MAX_GAINS = (240, 360)
BASLER_SONY_CMOS_STEP_DB = 0.1
BASLER_CCD_MAX_GAINS = (850, 1023)
BASLER_CCD_STEP_DB = 0.0359


class GainControl(Protocol):
    @property
    def max_gain_db(self) -> float: ...

    def set_gain(self, camera: Any, gain_db: float) -> None:
        """Set the gain of an `Aravis.Camera`, clamped to its range."""


@dataclass(frozen=True)
class _DecibelGain:
    feature_name: str
    min_gain_db: float
    max_gain_db: float

    def set_gain(self, camera: Any, gain_db: float) -> None:
        camera.set_float(self.feature_name, min(max(gain_db, self.min_gain_db), self.max_gain_db))


@dataclass(frozen=True)
class _RawGain:
    """0 dB is `min_value`."""

    min_value: int
    max_value: int
    step_db: float | None  # None if the value is proportional to the amplification.

    @property
    def max_gain_db(self) -> float:
        if self.step_db is None:
            return 20 * math.log10(self.max_value / self.min_value)
        return self.step_db * (self.max_value - self.min_value)

    def set_gain(self, camera: Any, gain_db: float) -> None:
        gain_db = min(max(gain_db, 0), self.max_gain_db)
        if self.step_db is None:
            value = self.min_value * 10 ** (gain_db / 20)
        else:
            value = self.min_value + gain_db / self.step_db
        camera.set_integer("GainRaw", round(value))


def create_gain_control(camera: Any) -> GainControl | None:
    """Return the gain control of an `Aravis.Camera`, or None if it has no gain with a known unit."""
    for feature_name in ("Gain", "GainAbs"):
        if camera.is_feature_available(feature_name):
            node = camera.get_device().get_feature(feature_name)
            if node.get_node_name() in ("Float", "FloatReg", "Converter"):
                return _DecibelGain(feature_name, *camera.get_float_bounds(feature_name))
    if not camera.is_feature_available("GainRaw"):
        return None
    min_value, max_value = map(round, camera.get_gain_bounds())
    vendor_name = camera.get_vendor_name()
    if vendor_name.startswith(("Allied Vision", "Prosilica")):
        return _RawGain(min_value, max_value, step_db=1.0)
    if vendor_name != "Basler":
        return None
    if min_value == BASLER_PYTHON_UNITY_GAIN or (min_value > 0 and max_value == BASLER_CMV_MAX_GAIN):
        return _RawGain(min_value, max_value, step_db=None)
    if max_value in BASLER_SONY_CMOS_MAX_GAINS:
        return _RawGain(min_value, max_value, BASLER_SONY_CMOS_STEP_DB)
    return _RawGain(min_value, max_value, BASLER_CCD_STEP_DB) if max_value in BASLER_CCD_MAX_GAINS else None
