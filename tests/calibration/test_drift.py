import numpy as np
import pytest

from calibration.drift import MIN_FRAME_COUNT, WINDOW_FRAME_COUNT, DriftMonitor, detect_drift
from calibration.lens import get_image_center
from calibration.rig import Lasers, Rig
from calibration.scale import ScaleEstimate, Spot

SHAPE = (1024, 1280)
SPOTS_PX = np.array([(390, 300), (640, 300), (890, 300)])
RIG = Rig(mm_per_px=0.2, lasers=Lasers(spacings_mm=(50, 50, 100), spots_px=SPOTS_PX.tolist()))


def simulate_spots(offsets_px):
    """Return spot centers, shape (frame_count, 3, 2), with noise and a camera height that varies by 10%."""
    rng = np.random.default_rng(0)
    center_px = get_image_center(SHAPE)
    height_ratios = rng.uniform(0.9, 1.1, (WINDOW_FRAME_COUNT, 1, 1))
    noise_px = rng.normal(0, 1.5, (WINDOW_FRAME_COUNT, 3, 2))
    return center_px + (SPOTS_PX + offsets_px - center_px) / height_ratios + noise_px


def test_height_variation_is_not_drift():
    assert detect_drift(simulate_spots((0, 0)), SHAPE, RIG) is None


@pytest.mark.parametrize(
    ("offsets_px", "expected_text"), [([(0, 0), (0, 0), (5, 0)], "proportion"), ((0, 150), "px from")]
)
def test_displaced_spots_are_drift(offsets_px, expected_text):
    result = detect_drift(simulate_spots(offsets_px), SHAPE, RIG)
    assert expected_text in result.description
    assert "calibrate lasers" in result.remedy


def test_monitor_warns_after_minimum_frame_count_and_recovers():
    monitor = DriftMonitor(RIG)
    messages = [
        monitor.observe_frame(ScaleEstimate(None, tuple(Spot(x, y, 9) for x, y in spots_px)), SHAPE)
        for spots_px in np.concatenate([simulate_spots((0, 150)), simulate_spots((0, 0))])
    ]
    assert not any(messages[: MIN_FRAME_COUNT - 1])
    assert all(messages[MIN_FRAME_COUNT - 1 : WINDOW_FRAME_COUNT])
    assert messages[-1] is None
