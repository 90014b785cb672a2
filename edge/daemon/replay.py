"""`crackgauge run --replay`: surveys a recording into the store at full processing speed."""

import shutil
import threading
from contextlib import closing, suppress
from pathlib import Path

from loguru import logger
from tqdm import tqdm

from calibration.rig import Rig
from crackgauge_core.errors import InputError
from edge.cameras import CameraSetup, load_camera_setup
from edge.config import Config, SurveyConfig
from edge.daemon.health import delete_health
from edge.daemon.limits import DEFAULT_LIMITS
from edge.daemon.monitor import FrameRetentionPolicy, SurveyMonitor, create_survey_metadata
from edge.daemon.observers import StatusPublisher, create_default_observers
from edge.daemon.replay_edition import select_edition
from edge.daemon.replay_identity import resolve_survey_id
from edge.store.disk_space import DiskSpaceMonitor, lock_store
from edge.store.records import FramePose
from edge.store.writer import EditionWriter, seal_abandoned_parts
from edge.survey.georeferencing import georeference_frames
from edge.survey.processor import add_provenance, process_frames
from edge.survey.recording import Recorder, Recording, resolve_recording_directory, save_camera_rigs
from engines.segmentation import Segmenter


def _copy_recording(
    recording: Recording, survey_config: SurveyConfig, setup: CameraSetup, default_rig: Rig, requested_directory: Path
) -> None:
    output_directory = resolve_recording_directory(requested_directory, recording.id)
    if output_directory.resolve() == recording.directory.resolve():
        return
    cameras = save_camera_rigs(output_directory, setup, default_rig)
    metadata = recording.metadata.model_copy(update={"survey": survey_config, "cameras": cameras})
    with closing(Recorder(output_directory, metadata)) as recorder:
        for event in recording.iter_capture_events():
            assert event.load_image
            pose = FramePose(event.frame_index, event.timestamp_ns, event.distance_m or 0, event.distance_m is not None)
            with suppress(InputError):  # An unreadable frame is omitted from the copy.
                recorder.add_frame(pose, event.load_image(), event.camera_index)
    if recording.track_path.exists():
        shutil.copyfile(recording.track_path, output_directory / "track.nmea")


def _create_monitor(config: Config, setup: CameraSetup, stop_event: threading.Event) -> SurveyMonitor:
    disk_space = DiskSpaceMonitor(config.store)
    publisher = StatusPublisher(DEFAULT_LIMITS)
    return SurveyMonitor(
        FrameRetentionPolicy(config.store, disk_space, publisher),
        create_default_observers(setup, publisher, DEFAULT_LIMITS),
        is_stop_requested=lambda: stop_event.is_set() or disk_space.check_capacity() == "full",
    )


def replay_recording(
    input_directory: Path,
    config: Config,
    rig: Rig,
    segmenter: Segmenter,
    stop_event: threading.Event,
    copy_directory: Path | None = None,
) -> str:
    """Survey the recording in `input_directory` and return the survey ID. A repeated call resumes; it is idempotent."""
    recording = Recording(input_directory)
    store_path = config.store.path
    recording.metadata = recording.metadata.model_copy(update={"id": resolve_survey_id(store_path, recording)})
    # The recording's own metadata has the antenna offsets of the vehicle that captured it.
    survey_config = recording.metadata.survey or config.survey
    setup = load_camera_setup(recording.list_camera_entries(config.cameras), rig)
    if copy_directory:
        _copy_recording(recording, survey_config, setup, rig, copy_directory)
    recording.warn_if_no_fix()
    with lock_store(config.store):
        delete_health(store_path)
        seal_abandoned_parts(store_path)
        edition_name = select_edition(store_path, recording, setup, survey_config)
        if edition_name is None:
            logger.info(f"the store {store_path} already contains all results of {input_directory}")
            return recording.id
        monitor = _create_monitor(config, setup, stop_event)
        metadata = add_provenance(create_survey_metadata(recording.id, survey_config, "replay"), setup, segmenter)
        frames = georeference_frames(recording.iter_events(), survey_config)
        with (
            closing(EditionWriter(store_path, metadata, edition_name)) as writer,
            tqdm(frames, total=len(recording.image_names), unit=" frames", disable=None, leave=False) as progress_bar,
        ):
            process_frames(progress_bar, setup, segmenter, writer, monitor)
        if not writer.progress.finished:
            if not stop_event.is_set():
                raise InputError(f"the disk of {store_path} is full; sync or free space, then replay again to resume")
            logger.warning("the replay was interrupted; replay again to resume")
    return recording.id
