"""Laser spacings that were measured with a caliper instead of with the printed target."""

from calibration.rig import Lasers
from crackgauge_core.fileio.yaml_config import validate_settings

CALIPER_RELATIVE_UNCERTAINTY = 0.004


def create_caliper_lasers(spacings_mm: tuple[float, float, float], fixture: str) -> Lasers:
    """`spacings_mm` is (D12, D23, D13), with spot 1 leftmost. Raises `SetupError` if the values are invalid."""
    values = {"spacings_mm": spacings_mm, "fixture": fixture, "uncertainty": CALIPER_RELATIVE_UNCERTAINTY}
    return validate_settings(Lasers, values, "--spacings-mm")
