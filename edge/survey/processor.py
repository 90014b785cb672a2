"""Processing of georeferenced frames into a stored survey. `run`, `demo` and `reprocess` all use this module."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from importlib.metadata import version

import numpy as np
from loguru import logger

from crackgauge_core.imaging.image_io import decode_image
from crackgauge_core.parallel import map_in_order
from edge.cameras import CameraSetup, MountedCamera, encode_camera_setup, list_cameras
from edge.imagery.patch import FramePlacement
from edge.store.records import FramePose, Gap, Progress, RetainedFrame, RoadTile, SurveyMetadata, TrackPoint
from edge.store.writer import EditionWriter
from edge.survey.camera_state import CameraState
from edge.survey.checkpoint import SurveyState, decode_checkpoint, encode_checkpoint
from edge.survey.clusters import CrackCluster
from edge.survey.detections import create_untracked_clusters, list_frame_detections
from edge.survey.frame_analysis import FrameAnalysis, FrameMapper, ImageDecoder, analyze_frame
from edge.survey.frames import Frame
from edge.survey.lookahead import iter_with_lookahead
from edge.survey.odometry.direction import rotate_thumbnail
from edge.survey.segment_records import create_segment_records
from edge.survey.segments import exceeds_max_extent, pop_final_segments
from edge.survey.trigger_coverage import TriggerCoverage, compute_covered_width_m
from edge.survey.trigger_frames import FramePreparer
from edge.survey.trigger_odometry import Trigger, locate_triggers
from edge.survey.views import CameraView, MountPose
from engines.segmentation import Segmenter

LOOKAHEAD_TRIGGER_COUNT = 6  # Later frames supply a neighboring scale and the overlap with the next frame.
COMMIT_INTERVAL_S = 1.0
# Dense cracking makes the checkpoint large. The interval grows in proportion above this size, which bounds its cost.
MAX_CHECKPOINT_BYTES_PER_INTERVAL = 2 << 20
MAX_UNCOMMITTED_BYTES = 32 << 20
TRACK_POINT_SPACING_M = 2.0
PENDING_FRAMES_PER_WORKER = 8  # The workers continue with these while a commit waits for the disk.

_map_in_threads: FrameMapper = partial(map_in_order, pending_per_worker=PENDING_FRAMES_PER_WORKER)


class SurveyCallbacks:
    """The caller's decisions and notifications. The defaults retain no frames and never stop the survey."""

    def should_retain_frame(self, has_cracks: bool) -> bool:
        """Return whether to store the current frame's full image."""
        return False

    def should_store_road_image(self) -> bool:
        """Return whether to store the current frame's part of the continuous road image."""
        return True

    def should_stop(self) -> bool:
        """Return True to commit and leave the survey unfinished, so that it can be resumed."""
        return False

    def on_frame(self, analysis: FrameAnalysis) -> None:
        """Called for each frame, in order."""

    def on_gap(self, gap: Gap) -> None:
        """Called for each gap, once its end is known."""

    def on_commit(self, progress: Progress) -> None:
        """Called after each commit. The frames that `progress` includes will not be read again."""


class _SurveyProcessor:
    """Applies analyzed triggers, in order, to the survey state and writes the resulting records."""

    def __init__(
        self, cameras: Sequence[MountedCamera], state: SurveyState, writer: EditionWriter, callbacks: SurveyCallbacks
    ) -> None:
        self._writer = writer
        self._callbacks = callbacks
        self._state = state
        self._preparer = FramePreparer(cameras, state.cameras)
        self._coverage = TriggerCoverage(cameras, state.coverage, state.cameras)
        # Reprocessing writes only cracks. The track, gaps, road image and frames remain in the original edition.
        self._is_reprocessing = writer.metadata.source == "reprocess"
        self._last_commit_time_s = time.monotonic()
        self._uncommitted_bytes = 0
        self._has_changes = False  # Stays False while the vehicle is stationary, so that nothing is written.

    def process_trigger(self, trigger: Trigger, lookahead: Sequence[Trigger]) -> None:
        state = self._state
        # The reference frame also changes while reversing.
        self._has_changes |= trigger.lead.state.reference is not state.cameras[trigger.lead_index].odometry.reference
        state.lead_camera_index = trigger.lead_index
        trigger = self._preparer.remove_fixed_objects(trigger, lookahead)
        self._coverage.record_unusable_frames(trigger)
        is_redundant = trigger.is_measured and not self._process_measured_trigger(trigger, lookahead)

        analyses = [trigger.frames[index].analysis for index in trigger.event_indices]
        warnings = self._preparer.collect_warnings(trigger)
        # Reprocessing needs every frame of a trigger, for the poses and scales that their overlaps give.
        has_cracks = not is_redundant and any(analysis.cracks for analysis in analyses)
        for analysis in analyses:
            is_required = bool(analysis.encoded_image) and not is_redundant
            self._account_for_frame(replace(analysis, warnings=warnings), is_required, has_cracks)

        pose = analyses[-1].frame.pose
        self._has_changes |= state.last_pose is not None and pose.chainage_m != state.last_pose.chainage_m
        state.last_pose = pose
        if state.last_track_point_m is None or pose.chainage_m >= state.last_track_point_m + TRACK_POINT_SPACING_M:
            self._write_track_point(pose)
        interval_count = max(1.0, len(self._writer.checkpoint) / MAX_CHECKPOINT_BYTES_PER_INTERVAL)
        is_commit_due = time.monotonic() - self._last_commit_time_s > interval_count * COMMIT_INTERVAL_S
        if is_commit_due or self._uncommitted_bytes > MAX_UNCOMMITTED_BYTES:
            self.commit()

    def finish_survey(self) -> None:
        state = self._state
        self._write_segments(state.tracker.pop_all_clusters())
        self._write_gaps(self._coverage.pop_trailing_gaps())
        self._write_tiles(state.stitcher.pop_remaining_tiles())
        if state.last_pose and state.last_pose.chainage_m > (state.last_track_point_m or 0.0):
            self._write_track_point(state.last_pose)
        self._has_changes |= bool(self._writer.checkpoint) or self._is_reprocessing
        self.commit(finished=True)

    def commit(self, finished: bool = False) -> None:
        coverage = self._state.coverage
        progress = replace(
            self._state.progress,
            finished=finished,
            from_m=coverage.start_m,
            to_m=coverage.end_m,
            width_m=coverage.mean_width_m,
        )
        if self._has_changes:
            self._writer.commit(progress, b"" if finished else encode_checkpoint(self._state))
        elif self._writer.checkpoint:
            self._writer.seal_parts(force=False)
        self._last_commit_time_s = time.monotonic()
        self._uncommitted_bytes = 0
        self._has_changes = False
        self._callbacks.on_commit(progress)

    def _account_for_frame(self, analysis: FrameAnalysis, is_required: bool, has_cracks: bool) -> None:
        """Notify the callbacks, retain the image if they request it, and advance the progress."""
        frame = analysis.frame
        self._callbacks.on_frame(analysis)
        if analysis.read_error:
            location = f"frame {frame.pose.frame_index} at chainage {frame.pose.chainage_m:.2f} m"
            logger.warning(f"{location} is lost: {analysis.read_error}")
        is_retained = is_required and not self._is_reprocessing and self._callbacks.should_retain_frame(has_cracks)
        if is_retained:
            self._writer.add_records(
                RetainedFrame(**vars(frame.pose), image_bytes=analysis.encoded_image, camera_index=frame.camera_index)
            )
            self._uncommitted_bytes += len(analysis.encoded_image)
        self._has_changes |= bool(analysis.encoded_image)
        self._state.progress = _advance_progress(self._state.progress, analysis, is_required, is_retained)

    def _process_measured_trigger(self, trigger: Trigger, lookahead: Sequence[Trigger]) -> bool:
        """Update the coverage and the tracker. Return False if the adjacent triggers make this one redundant."""
        state = self._state
        pose = trigger.lead.analysis.frame.pose
        views, motion = self._preparer.create_views(trigger, lookahead)
        if not views or not trigger.lead.has_distance:
            self._write_untracked_cracks(trigger, views)
            self._write_gaps(self._coverage.record_untracked_frames(trigger, lookahead))
            return True
        if not trigger.lead.is_continuous:
            self._write_segments(state.tracker.pop_all_clusters())
        frames = list_frame_detections(pose.chainage_m, views, lookahead)
        if trigger.lead.is_continuous and self._coverage.is_redundant(pose.chainage_m, views, lookahead):
            state.tracker.add_trigger(pose, [replace(frame, detections=()) for frame in frames], motion)
            return False
        state.last_frame_width_m = compute_covered_width_m(views)
        self._write_gaps(self._coverage.record_views(trigger, views, lookahead))
        for view in views:
            self._write_imagery(view, trigger)

        state.tracker.add_trigger(pose, frames, motion)
        self._write_segments(state.tracker.pop_finished_clusters())
        camera_chainage_mm = 1e3 * pose.chainage_m + min(view.footprint.near_mm for view in views)
        for cluster in state.tracker.clusters.values():
            if exceeds_max_extent(cluster, camera_chainage_mm):
                self._write_segments([cluster], camera_chainage_mm)
        return True

    def _write_untracked_cracks(self, trigger: Trigger, views: Sequence[CameraView]) -> None:
        """Store each crack of each frame separately. Without a scale or odometry, the frame overlap is unknown."""
        self._write_segments(self._state.tracker.pop_all_clusters())
        for view in views:
            self._write_segments(create_untracked_clusters(view.analysis, view.rig, view.scale, view.mount))
        for located_frame in () if views else trigger.frames:
            self._write_segments(
                create_untracked_clusters(located_frame.analysis, located_frame.rig, None, MountPose())
            )

    def _write_segments(self, clusters: Iterable[CrackCluster], camera_chainage_mm: float = np.inf) -> None:
        for cluster in clusters:
            for segment in pop_final_segments(cluster, self._state.allocate_crack_number, camera_chainage_mm):
                row_id = self._state.allocate_row_id()
                self._writer.add_records(*create_segment_records(segment, row_id, self._writer.metadata.survey))

    def _write_imagery(self, view: CameraView, trigger: Trigger) -> None:
        if view.analysis.thumbnail and not self._is_reprocessing:
            quarter_turn_count = trigger.frames[view.camera_index].state.quarter_turn_count
            thumbnail = rotate_thumbnail(view.analysis.thumbnail, quarter_turn_count)
            mount = view.mount
            chainage_m = trigger.chainage_m + mount.ahead_mm / 1e3
            placement = FramePlacement(chainage_m, view.scale.mm_per_px, mount.right_mm / 1e3, mount.yaw_rad)
            tiles, markings = self._state.stitcher.add_frame(
                thumbnail, placement, view.camera_index, len(trigger.frames)
            )
            self._writer.add_records(*markings)
            self._write_tiles(tiles)

    def _write_tiles(self, tiles: list[RoadTile]) -> None:
        if tiles and self._callbacks.should_store_road_image():
            self._writer.add_records(*tiles)

    def _write_gaps(self, gaps: list[Gap]) -> None:
        if self._is_reprocessing:
            return
        for gap in gaps:
            self._writer.add_records(gap)
            self._callbacks.on_gap(gap)

    def _write_track_point(self, pose: FramePose) -> None:
        self._state.last_track_point_m = pose.chainage_m
        if not self._is_reprocessing:
            width_m = self._state.last_frame_width_m
            self._writer.add_records(TrackPoint(pose.chainage_m, pose.time_ns, pose.lon, pose.lat, width_m))


def _advance_progress(progress: Progress, analysis: FrameAnalysis, is_required: bool, is_retained: bool) -> Progress:
    frame = analysis.frame
    has_image = bool(analysis.encoded_image) or frame.is_stationary
    discards_cracked_frame = is_required and bool(analysis.cracks) and not is_retained
    started_ns = frame.pose.time_ns if progress.started_ns is None else progress.started_ns + frame.clock_correction_ns
    return replace(
        progress,
        last_frame=frame.pose.frame_index,
        frame_count=progress.frame_count + int(has_image),
        started_ns=started_ns,
        ended_ns=frame.pose.time_ns,
        retained_count=progress.retained_count + int(is_retained),
        unretained_cracked_count=progress.unretained_cracked_count + int(discards_cracked_frame),
    )


def _process_analyses(
    analyses: Iterable[FrameAnalysis],
    cameras: Sequence[MountedCamera],
    writer: EditionWriter,
    callbacks: SurveyCallbacks,
) -> None:
    state = (
        decode_checkpoint(writer.checkpoint)
        if writer.checkpoint
        else SurveyState(cameras=[CameraState() for _ in cameras])
    )
    processor = _SurveyProcessor(cameras, state, writer, callbacks)
    triggers = locate_triggers(analyses, cameras, state.cameras, state.lead_camera_index)
    for trigger, lookahead in iter_with_lookahead(triggers, LOOKAHEAD_TRIGGER_COUNT):
        processor.process_trigger(trigger, lookahead)
        if lookahead and callbacks.should_stop():
            processor.commit()
            return
    processor.finish_survey()


def add_provenance(metadata: SurveyMetadata, setup: CameraSetup, segmenter: Segmenter) -> SurveyMetadata:
    """Return the survey metadata with the weights, rig and software version that will produce its results."""
    rig_json, cameras_json = encode_camera_setup(setup)
    return replace(metadata, weights=segmenter.name, rig=rig_json, cameras=cameras_json, software=version("crackgauge"))


def process_frames(
    frames: Iterable[Frame],
    setup: CameraSetup,
    segmenter: Segmenter,
    writer: EditionWriter,
    callbacks: SurveyCallbacks | None = None,
    mapper: FrameMapper = _map_in_threads,
    decoder: ImageDecoder = decode_image,
) -> None:
    """Measure `frames` and write the survey, skipping the frames that `writer` has already committed.

    `mapper` applies the per-frame analysis, possibly in parallel, and must yield the results in order.
    """
    cameras = list_cameras(setup)
    if not writer.progress.finished:
        last_committed_index = writer.progress.last_frame
        pending_frames = (frame for frame in frames if frame.pose.frame_index > last_committed_index)
        analyses = mapper(partial(analyze_frame, cameras=cameras, segmenter=segmenter, decoder=decoder), pending_frames)
        _process_analyses(analyses, cameras, writer, callbacks or SurveyCallbacks())
    writer.seal_parts()
