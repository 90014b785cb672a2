"""Coverage accounting: every chainage is either inside a usable frame or inside a gap that has a reason."""

from dataclasses import dataclass, field
from typing import NamedTuple

from edge.store.records import Gap
from edge.survey.frames import REASON_LOST_FRAME, REASON_TOO_FAST

MIN_GAP_LENGTH_M = 0.01
MIN_REASON_LENGTH_M = 5.0  # A gap is split where its reason changes, but not into shorter intervals than this.
LOST_FRAME_SPACING_RATIO = 1.6  # A frame spacing this many times the adjacent spacing indicates a lost frame.
END_TOLERANCE_M = 1.0  # The vehicle may travel this far past the last frame without triggering another.
INFERRED_REASONS = (REASON_LOST_FRAME, REASON_TOO_FAST)  # Any directly observed reason replaces these.


class ReasonChange(NamedTuple):
    """The chainage from which a gap reason applies."""

    chainage_m: float
    reason: str


@dataclass
class CoverageTracker:
    """Tracks the chainage covered by one camera. All fields are saved in the checkpoint."""

    start_m: float | None = None
    end_m: float | None = None  # Every chainage from `start_m` to here is covered or in a reported gap.
    last_center_m: float | None = None  # of the last usable frame
    frame_spacing_m: float | None = None  # the last spacing that did not indicate a lost frame
    half_frame_length_m: float = 0.0
    traveled_m: float | None = None  # the furthest chainage recorded without a usable frame
    pending_reasons: list[ReasonChange] = field(default_factory=list)  # since the last usable frame
    width_sum_m: float = 0.0
    width_count: int = 0

    @property
    def mean_width_m(self) -> float | None:
        return self.width_sum_m / self.width_count if self.width_count else None

    def record_unusable_frame(self, chainage_m: float, reason: str | None, was_captured: bool) -> None:
        """Record that no usable frame exists at `chainage_m`.

        If `was_captured`, extend the traveled distance by half a frame length.
        """
        previous_traveled_m = chainage_m if self.traveled_m is None else self.traveled_m
        far_m = chainage_m + self.half_frame_length_m if was_captured else chainage_m
        self.traveled_m = max(far_m, previous_traveled_m)

        last_change = self.pending_reasons[-1] if self.pending_reasons else None
        if reason is None or (last_change and last_change.reason == reason):
            return
        if last_change is None or chainage_m - last_change.chainage_m > MIN_REASON_LENGTH_M:
            self.pending_reasons.append(ReasonChange(chainage_m, reason))
        elif last_change.reason in INFERRED_REASONS:
            self.pending_reasons[-1] = ReasonChange(last_change.chainage_m, reason)

    def record_usable_frame(
        self, center_m: float, near_m: float, far_m: float, width_m: float | None, next_center_m: float | None
    ) -> list[Gap]:
        """Record a frame that covers the chainages from `near_m` to `far_m`, and return the gaps before it."""
        self.half_frame_length_m = (far_m - near_m) / 2
        if self.end_m is None:
            self.start_m = near_m
            if self.pending_reasons:
                self.start_m = min(near_m, self.pending_reasons[0].chainage_m - self.half_frame_length_m)
            self.end_m = self.start_m

        spacing_m = None if self.last_center_m is None else center_m - self.last_center_m
        next_spacing_m = None if next_center_m is None else next_center_m - center_m
        follows_lost_frame = self._indicates_lost_frame(spacing_m, next_spacing_m)
        gaps = self._pop_gaps(
            self.end_m, near_m, default_reason=REASON_LOST_FRAME if follows_lost_frame else REASON_TOO_FAST
        )

        self.end_m = max(self.end_m, far_m)
        self.last_center_m = center_m
        if not (follows_lost_frame and gaps):
            self.frame_spacing_m = spacing_m
        if width_m is not None:
            self.width_sum_m += width_m
            self.width_count += 1
        return gaps

    def pop_trailing_gaps(self) -> list[Gap]:
        """Return the gaps after the last usable frame. Call once, at the end of the survey."""
        if self.traveled_m is None:
            return []
        if self.end_m is None:
            self.start_m = self.pending_reasons[0].chainage_m if self.pending_reasons else min(0.0, self.traveled_m)
            self.start_m -= self.half_frame_length_m
            self.end_m = self.start_m
        tolerance_m = max(END_TOLERANCE_M, 2 * self.half_frame_length_m)
        if not self.pending_reasons and self.traveled_m < self.end_m + tolerance_m:
            return []
        gaps = self._pop_gaps(self.end_m, self.traveled_m, default_reason=REASON_LOST_FRAME)
        self.end_m = max(self.end_m, self.traveled_m)
        return gaps

    def _indicates_lost_frame(self, spacing_m: float | None, next_spacing_m: float | None) -> bool:
        adjacent_spacings_m = [adjacent_m for adjacent_m in (self.frame_spacing_m, next_spacing_m) if adjacent_m]
        if spacing_m is None or not adjacent_spacings_m:
            return True
        return spacing_m > LOST_FRAME_SPACING_RATIO * min(adjacent_spacings_m)

    def _pop_gaps(self, from_m: float, to_m: float, default_reason: str) -> list[Gap]:
        """Divide the interval from `from_m` to `to_m` among the pending reasons, and clear them."""
        changes = self.pending_reasons or [ReasonChange(from_m, default_reason)]
        self.pending_reasons = []
        split_chainages_m = [min(max(change.chainage_m, from_m), to_m) for change in changes[1:]]
        intervals = zip([from_m, *split_chainages_m], [*split_chainages_m, to_m], changes, strict=True)
        return [
            Gap(start_m, end_m, change.reason)
            for start_m, end_m, change in intervals
            if end_m - start_m >= MIN_GAP_LENGTH_M
        ]
