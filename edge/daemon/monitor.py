"""Connects the survey processor to a frame retention policy, a stop condition and a list of observers."""

from collections.abc import Callable, Sequence

from edge.config import StoreConfig, SurveyConfig
from edge.daemon.observers import EventObserver, StatusPublisher
from edge.store.disk_space import DiskSpaceMonitor
from edge.store.records import Gap, Progress, SurveyMetadata
from edge.survey.frame_analysis import FrameAnalysis
from edge.survey.processor import SurveyCallbacks

COPIES_PER_FRAME = 2  # Until a checkpoint, a frame is both in SQLite's write-ahead log and in the part.
LOW_DISK_WARNING = (
    "disk space is low, so whole frames are not kept, nor is the road image; run `crackgauge sync` to free space"
)


def create_survey_metadata(survey_id: str, config: SurveyConfig, source: str) -> SurveyMetadata:
    """`source` is "live" or "replay"."""
    return SurveyMetadata(
        survey_id, config.vehicle, config.camera, config.route, config.lane, config.lane_width_m, source=source
    )


class FrameRetentionPolicy(EventObserver):
    """Decides which full frames are stored, from `store.keep_frames` and the free disk space."""

    def __init__(self, config: StoreConfig, disk_space: DiskSpaceMonitor, publisher: StatusPublisher) -> None:
        self._mode = config.keep_frames
        self._disk_space = disk_space
        self._publisher = publisher
        self._frame_size_bytes = 0
        self._uncommitted_bytes = 0

    def on_frame(self, analysis: FrameAnalysis) -> None:
        self._frame_size_bytes = len(analysis.encoded_image)

    def on_commit(self, progress: Progress) -> None:
        self._uncommitted_bytes = 0

    def reserve_frame(self, has_cracks: bool) -> bool:
        """Return whether to store the latest frame, and if so reserve its disk space until the next commit."""
        if self._mode == "none" or (self._mode == "cracked" and not has_cracks):
            return False
        has_space = self.check_disk_space()
        if has_space:
            self._uncommitted_bytes += self._frame_size_bytes
        return has_space

    def check_disk_space(self) -> bool:
        """Return whether the latest frame fits above the low threshold, and publish a warning if it does not."""
        required_bytes = COPIES_PER_FRAME * (self._uncommitted_bytes + self._frame_size_bytes)
        has_space = self._disk_space.check_capacity(required_bytes) == "sufficient"
        self._publisher.set_warning("disk", None if has_space else LOW_DISK_WARNING)
        return has_space


class SurveyMonitor(SurveyCallbacks):
    """Delegates each decision of the survey processor, and dispatches each event to `observers` in order."""

    def __init__(
        self,
        retention_policy: FrameRetentionPolicy,
        observers: Sequence[EventObserver],
        is_stop_requested: Callable[[], bool],
    ) -> None:
        self._retention_policy = retention_policy
        self._observers = [retention_policy, *observers]
        self._is_stop_requested = is_stop_requested

    def should_retain_frame(self, has_cracks: bool) -> bool:
        return self._retention_policy.reserve_frame(has_cracks)

    def should_store_road_image(self) -> bool:
        return self._retention_policy.check_disk_space()

    def should_stop(self) -> bool:
        return self._is_stop_requested()

    def on_frame(self, analysis: FrameAnalysis) -> None:
        for observer in self._observers:
            observer.on_frame(analysis)

    def on_gap(self, gap: Gap) -> None:
        for observer in self._observers:
            observer.on_gap(gap)

    def on_commit(self, progress: Progress) -> None:
        for observer in self._observers:
            observer.on_commit(progress)
