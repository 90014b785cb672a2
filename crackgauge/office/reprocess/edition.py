"""Write or resume the reprocessed edition of one survey."""

from collections.abc import Iterator
from contextlib import closing

from tqdm import tqdm

from crackgauge_core.errors import InputError
from crackgauge_core.fileio.state_database import StateDatabase
from edge.cameras import CameraSetup, decode_camera_setup, list_cameras
from edge.store.reader import Store, Survey
from edge.store.records import Progress, SurveyMetadata
from edge.store.writer import EditionWriter, create_edition_name
from edge.survey.frame_analysis import FrameAnalysis, FrameMapper
from edge.survey.frames import Frame
from edge.survey.processor import SurveyCallbacks, process_frames
from engines.segmentation import Segmenter

STARTED_TOPIC = "begun"  # in the state database: survey id to the name of its unfinished edition


class _ProgressObserver(SurveyCallbacks):
    """Advances the progress bar, and aborts the edition at the first unreadable frame."""

    def __init__(self, progress_bar: tqdm) -> None:
        self._progress_bar = progress_bar

    def on_frame(self, analysis: FrameAnalysis) -> None:
        if analysis.read_error:
            raise InputError(f"frame {analysis.frame.pose.frame_index} cannot be read: {analysis.read_error}")
        self._progress_bar.update()


def check_frames_available(store: Store, survey: Survey) -> None:
    """A new edition replaces all results, so the road in a missing frame would be reported as free of cracks."""
    progress = survey.drive.progress
    if progress.unretained_cracked_count:
        raise InputError(
            f"{progress.unretained_cracked_count} frames with cracks were not retained (store.keep_frames)"
        )
    available_count = store.count_retained_frames(survey)
    if available_count < progress.retained_count:
        raise InputError(
            f"only {available_count} of its {progress.retained_count} retained frames are in this store; "
            "sync the others first"
        )


def find_resumable_edition(
    store: Store, survey: Survey, metadata: SurveyMetadata, state_database: StateDatabase
) -> str | None:
    """Return the name of the unfinished edition if it matches `metadata`. Seal one that does not match.

    Only an edition that was started in this store qualifies. Otherwise two copies of a store could write different
    parts under one edition name.
    """
    started_name = state_database.get_value(STARTED_TOPIC, survey.id)
    edition = next((edition for edition in survey.editions if edition.name == started_name), None)
    if edition is None:
        return None
    if edition.heading == metadata and edition.is_complete and edition.name > survey.results.name:
        return edition.name
    with closing(EditionWriter(store.root, edition.heading, edition.name)) as writer:
        writer.seal_parts()
    state_database.delete_value(STARTED_TOPIC, survey.id)
    return None


def write_edition(
    store: Store,
    survey: Survey,
    metadata: SurveyMetadata,
    setup: CameraSetup,
    segmenter: Segmenter,
    frame_mapper: FrameMapper,
    state_database: StateDatabase,
    resumed_name: str | None,
) -> Progress:
    """Resume the edition `resumed_name`, or start a new one if it is None. Return the final progress."""
    edition_name = resumed_name or create_edition_name(store.root, survey.id)
    state_database.set_value(STARTED_TOPIC, survey.id, edition_name)
    with (
        closing(EditionWriter(store.root, metadata, edition_name)) as writer,
        tqdm(
            desc=survey.id,
            total=survey.drive.progress.retained_count,
            initial=writer.progress.frame_count,
            unit="frame",
            leave=False,
            disable=None,
        ) as progress_bar,
    ):
        frames = _read_frames(store, survey, setup, writer.progress.last_frame)
        process_frames(frames, setup, segmenter, writer, _ProgressObserver(progress_bar), frame_mapper)
    state_database.delete_value(STARTED_TOPIC, survey.id)
    return writer.progress


def _list_scale_settings(setup: CameraSetup) -> list[tuple[object, float | None]]:
    return [(camera.rig.lasers, camera.rig.mm_per_px) for camera in list_cameras(setup)]


def _read_frames(store: Store, survey: Survey, setup: CameraSetup, after_index: int) -> Iterator[Frame]:
    drive_setup = decode_camera_setup(survey.drive.heading.rig, survey.drive.heading.cameras)
    is_recalibrated = _list_scale_settings(setup) != _list_scale_settings(drive_setup)
    for stored_frame in store.read_verified_frames(survey, after_index):
        yield Frame.from_stored_frame(stored_frame, is_recalibrated)
    check_frames_available(store, survey)  # A running daemon may have evicted frames since the first check.
