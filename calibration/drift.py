"""Detection of laser spots that have moved since calibration."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from calibration.lens import ImageShape, get_half_diagonal_px, rectify_points
from calibration.points import compute_lengths
from calibration.rig import Rig
from calibration.scale import ScaleEstimate
from calibration.spots.geometry import SPOT_COUNT, compute_distances, compute_median_disagreement, compute_pair_scales

WINDOW_FRAME_COUNT = 60  # enough frames to average out road roughness
MIN_FRAME_COUNT = 20
CHECK_INTERVAL_FRAMES = 10
MAX_DISAGREEMENT = 0.01  # An outer spot that moves by this fraction of a spacing causes half that error in scale.
MAX_SHIFT_FRACTION = 0.1  # of the image's half diagonal


@dataclass(frozen=True)
class DriftResult:
    """A detected difference between the observed and the calibrated spot pattern."""

    description: str
    remedy: str = "check the mounts, then run `crackgauge calibrate lasers`"


class DriftMonitor:
    """Checks a sliding window of frames for drift. Not thread-safe."""

    def __init__(self, rig: Rig) -> None:
        self._rig = rig
        self._recent_spots_px: deque[list[tuple[float, float]]] = deque(maxlen=WINDOW_FRAME_COUNT)
        self._frame_count = 0
        self._drift: DriftResult | None = None

    def observe_frame(self, estimate: ScaleEstimate, shape: ImageShape) -> str | None:
        """Add one frame's spots. Return a warning message while the latest check shows drift, otherwise None."""
        if self._rig.lasers and len(estimate.spots) == SPOT_COUNT:
            self._recent_spots_px.append([(spot.x, spot.y) for spot in estimate.spots])
            self._frame_count += 1
            if self._frame_count >= MIN_FRAME_COUNT and self._frame_count % CHECK_INTERVAL_FRAMES == 0:
                self._drift = detect_drift(np.array(self._recent_spots_px), shape, self._rig)
        return f"{self._drift.description}; {self._drift.remedy}" if self._drift else None


def detect_drift(spots_px: np.ndarray, shape: ImageShape, rig: Rig) -> DriftResult | None:
    """Compare the median spot pattern with the calibration. Return None if they agree.

    `spots_px` holds spot centers in image coordinates, shape (frame_count, 3, 2). `rig` must have lasers.
    """
    assert rig.lasers
    rectified_spots = rectify_points(spots_px, shape, rig.lens)
    pair_scales = compute_pair_scales(compute_distances(rectified_spots), rig)
    disagreement = compute_median_disagreement(pair_scales)
    if disagreement > MAX_DISAGREEMENT:
        return DriftResult(
            f"the laser spots have drifted: their distances are {disagreement:.1%} out of proportion to "
            "lasers.spacings_mm"
        )
    if not (rig.lasers.spots_px and rig.mm_per_px):
        return None
    # A change of height moves the spots radially about the image center, so rescale them to the calibrated height.
    rescaled_spots = rectified_spots * pair_scales.mean(1)[:, None, None] / rig.mm_per_px
    calibrated_spots = rectify_points(np.array(rig.lasers.spots_px), shape, rig.lens)
    shift_px = float(np.median(compute_lengths(rescaled_spots - calibrated_spots).max(1)))
    if shift_px > MAX_SHIFT_FRACTION * get_half_diagonal_px(shape):
        return DriftResult(f"the laser spots have drifted {shift_px:.0f} px from their calibrated positions")
    return None
