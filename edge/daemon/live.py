"""`crackgauge run` on live devices.

Device threads fill queues. The capture thread writes those to the spool and never waits for a result. The survey
thread, which is the caller of `run_live`, processes first the spools of interrupted surveys and then the current one.
"""

import math
import re
import secrets
import socket
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path

from loguru import logger

from calibration.rig import Rig
from crackgauge_core.errors import InputError, SetupError
from crackgauge_core.timestamps import to_utc_datetime
from edge.cameras import CameraSetup, find_mm_per_pulse, list_cameras, load_camera_setup
from edge.config import Config, StoreConfig
from edge.daemon.capture_loop import CaptureLoop
from edge.daemon.limits import DEFAULT_LIMITS, DaemonLimits
from edge.daemon.monitor import FrameRetentionPolicy, SurveyMonitor, create_survey_metadata
from edge.daemon.observers import (
    FrameCallback,
    RecordingObserver,
    SpoolCleaner,
    StatusPublisher,
    create_default_observers,
)
from edge.daemon.pixel_cache import PixelCache
from edge.daemon.preview_publisher import PreviewPublisher, serve_preview
from edge.daemon.spool import Spool, create_spool, list_spools
from edge.daemon.spool_schema import SpoolManifest
from edge.devices.control_panel import ControlPanel
from edge.devices.device_set import DeviceSet
from edge.store.disk_space import DiskSpaceMonitor, lock_store
from edge.store.writer import EditionWriter, seal_abandoned_parts
from edge.survey.georeferencing import georeference_frames
from edge.survey.processor import add_provenance, process_frames
from edge.survey.recording import (
    Recorder,
    RecordingMetadata,
    resolve_recording_directory,
    save_camera_rigs,
)
from engines.segmentation import Segmenter

LIVE_EDITION = "001"
MAX_VEHICLE_SLUG_LENGTH = 24
SURVEY_ID_RANDOM_BYTES = 3


@dataclass(frozen=True)
class _SpoolProcessor:
    """The survey thread's work: processes spools into the store."""

    store_config: StoreConfig
    disk_space: DiskSpaceMonitor
    segmenter: Segmenter
    live_publisher: StatusPublisher
    capture_future: "Future[float]"  # Resolves to the drain deadline, a `time.monotonic` value.
    limits: DaemonLimits
    preview: PreviewPublisher
    pixel_cache: PixelCache

    def process_live_spool(self, spool: Spool) -> None:
        logger.info(f"survey {spool.survey_id} started")
        self._process_spool(spool, self.live_publisher, is_live=True)

    def process_interrupted_spool(self, spool: Spool) -> None:
        """An error is only a warning: the cause of the interruption may recur, and must not stop the live survey."""
        logger.info(f"resuming interrupted survey {spool.survey_id}")
        try:
            # A separate publisher keeps the old survey's gaps from raising the alarm.
            self._process_spool(spool, StatusPublisher(self.limits), is_live=False)
        except Exception as error:
            self._record_heartbeat()
            message = f"the frames in {spool.directory} cannot be measured, and are retained: {error}"
            self.live_publisher.set_warning(spool.survey_id, message)

    def _process_spool(self, spool: Spool, publisher: StatusPublisher, is_live: bool) -> None:
        def is_writer_active() -> bool:
            is_capturing = not self.capture_future.done()
            self._record_heartbeat()
            return is_live and is_capturing

        manifest = spool.read_manifest()
        survey_config = manifest.survey_config
        setup = manifest.camera_setup
        metadata = add_provenance(create_survey_metadata(spool.survey_id, survey_config, "live"), setup, self.segmenter)
        observers = [
            *create_default_observers(setup, publisher, self.limits),
            FrameCallback(self._record_heartbeat),
            # Raises if the store is unmounted. Otherwise a new part would be created beneath the mount point.
            FrameCallback(self.disk_space.get_free_bytes),
            SpoolCleaner(spool),
        ]
        if is_live:
            observers.append(self.preview)
        with ExitStack() as stack:
            writer = stack.enter_context(closing(EditionWriter(self.store_config.path, metadata, LIVE_EDITION)))
            if manifest.recording_directory and manifest.recording_directory.is_dir():
                recorder = _open_recorder(manifest.recording_directory, spool.survey_id, manifest)
                observers.append(RecordingObserver(stack.enter_context(closing(recorder)), publisher))
            retention_policy = FrameRetentionPolicy(self.store_config, self.disk_space, publisher)
            monitor = SurveyMonitor(retention_policy, observers, self._is_drain_deadline_exceeded)
            events = spool.read_events(is_writer_active)
            frames = georeference_frames(events, survey_config, manifest.utc_offset_ns, manifest.has_gnss)
            process_frames(frames, setup, self.segmenter, writer, monitor, decoder=self.pixel_cache.pop_or_decode_image)
        if writer.progress.finished:
            spool.delete_directory()
        else:
            logger.warning(f"survey {spool.survey_id} has unprocessed frames in the spool; the next start resumes it")

    def _record_heartbeat(self) -> None:
        """Re-raise any error of the capture thread first: after a store failure, nothing more may be written."""
        if self.capture_future.done():
            self.capture_future.result()
        self.live_publisher.record_heartbeat()

    def _is_drain_deadline_exceeded(self) -> bool:
        return self.capture_future.done() and time.monotonic() > self.capture_future.result()


def _generate_survey_id(vehicle_name: str) -> str:
    start_time = f"{to_utc_datetime(time.time_ns()):%Y%m%d-%H%M%S}"
    vehicle_slug = re.sub(r"[^A-Za-z0-9]+", "-", vehicle_name).strip("-")[:MAX_VEHICLE_SLUG_LENGTH]
    return "-".join(filter(None, (start_time, vehicle_slug, secrets.token_hex(SURVEY_ID_RANDOM_BYTES))))


def _open_recorder(directory: Path, survey_id: str, manifest: SpoolManifest) -> Recorder:
    cameras = save_camera_rigs(directory, manifest.camera_setup, manifest.rig)
    return Recorder(directory, RecordingMetadata(id=survey_id, survey=manifest.survey_config, cameras=cameras))


def _create_live_spool(
    config: Config, rig: Rig, setup: CameraSetup, device_set: DeviceSet, recording_directory: Path | None
) -> Spool:
    """Create the spool of a new survey and, if `recording_directory` is set, its empty recording."""
    survey_config = config.survey.model_copy(update={"vehicle": config.survey.vehicle or socket.gethostname()})
    survey_id = _generate_survey_id(survey_config.vehicle)
    if recording_directory:
        recording_directory = resolve_recording_directory(recording_directory, survey_id).absolute()
        logger.info(f"recording to {recording_directory}")
    manifest = SpoolManifest(
        survey_config=survey_config,
        rig=rig,
        has_gnss=device_set.open_gnss_port is not None,
        utc_offset_ns=time.time_ns() - device_set.get_time_ns(),
        recording_directory=recording_directory,
        cameras=() if isinstance(setup, Rig) else setup,
    )
    if recording_directory:
        _open_recorder(recording_directory, survey_id, manifest).close()
    return create_spool(config.store.path, survey_id, manifest)


def _recover_spools(store_path: Path, now_ns: int) -> list[Spool]:
    spools = list_spools(store_path)
    for spool in spools:
        with suppress(OSError):  # Processing the spool reports the error.
            spool.recover_after_crash(now_ns)
    return spools


def _run_capture(capture_loop: CaptureLoop) -> float:
    """Return the drain deadline. There is none when a playback ends by itself: all of its frames are processed."""
    capture_loop.run()
    return time.monotonic() + capture_loop.limits.drain_timeout_s if capture_loop.stop_event.is_set() else math.inf


def _signal_failure(panel: ControlPanel, duration_s: float) -> None:
    panel.lasers_requested = False
    panel.indicator_state = "missing"
    time.sleep(duration_s)


def run_live(
    config: Config,
    rig: Rig,
    device_set: DeviceSet,
    open_segmenter: Callable[[], Segmenter],
    stop_event: threading.Event,
    recording_directory: Path | None = None,
    limits: DaemonLimits = DEFAULT_LIMITS,
) -> str:
    """Survey until `stop_event` is set or a playback ends, and return the survey ID. The lasers are off on exit.

    `rig` applies to each camera that has no rig file of its own.
    """
    setup = load_camera_setup(config.cameras, rig)
    if device_set.open_wheel_encoder and not (device_set.mm_per_pulse or find_mm_per_pulse(rig, setup)):
        raise SetupError("pins.wheel is set, but the rig has no wheel.mm_per_pulse; run `crackgauge calibrate wheel`")
    with ExitStack() as stack:
        try:
            stack.enter_context(lock_store(config.store))
        except (InputError, OSError):
            # SetupError is excluded: it means that another daemon holds the lock and controls the panel.
            with suppress(InputError, OSError), closing(device_set.open_panel()) as panel:
                _signal_failure(panel, limits.alarm_duration_s)
            raise
        panel = stack.enter_context(closing(device_set.open_panel()))
        try:
            disk_space = DiskSpaceMonitor(config.store)
            disk_space.check_capacity()  # If disk space is low, evicts synchronized parts before the spool is created.
            interrupted_spools = _recover_spools(config.store.path, device_set.get_time_ns())
            spool = _create_live_spool(config, rig, setup, device_set, recording_directory)
            publisher = StatusPublisher(limits)
            preview = stack.enter_context(serve_preview(config.store.path, list_cameras(setup)))
            capture_loop = CaptureLoop(
                config, device_set, panel, disk_space, spool, publisher.get_status, stop_event, limits, preview
            )
            _capture_and_survey(capture_loop, publisher, interrupted_spools, open_segmenter)
        except Exception:
            _signal_failure(panel, limits.alarm_duration_s)
            raise
    return spool.survey_id


def _capture_and_survey(
    capture_loop: CaptureLoop,
    publisher: StatusPublisher,
    interrupted_spools: list[Spool],
    open_segmenter: Callable[[], Segmenter],
) -> None:
    """Run `capture_loop` on a new thread, and process the spools on the calling thread."""
    store_config = capture_loop.config.store
    with ThreadPoolExecutor(1, "capture") as executor:
        capture_future = executor.submit(_run_capture, capture_loop)
        try:
            seal_abandoned_parts(store_config.path)
            segmenter = open_segmenter()  # An engine build takes minutes, during which frames queue in the spool.
            processor = _SpoolProcessor(
                store_config,
                capture_loop.disk_space,
                segmenter,
                publisher,
                capture_future,
                capture_loop.limits,
                capture_loop.preview,
                capture_loop.pixel_cache,
            )
            for spool in interrupted_spools:
                processor.process_interrupted_spool(spool)
            processor.process_live_spool(capture_loop.spool)
        finally:
            capture_loop.stop_event.set()
    capture_future.result()
