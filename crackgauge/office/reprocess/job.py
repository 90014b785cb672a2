"""Select the surveys to reprocess and their calibrations, and report a result for each."""

from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from calibration.rig import Rig, resolve_rig
from crackgauge.office.reprocess.dask_executor import ClusterUnavailableError, open_cluster
from crackgauge.office.reprocess.edition import (
    check_frames_available,
    find_resumable_edition,
    write_edition,
)
from crackgauge.office.reprocess.lazy_segmenter import LazySegmenter
from crackgauge_core.errors import InputError, SetupError
from crackgauge_core.fileio.state_database import DatabaseLockedError, StateDatabase, open_state_database
from crackgauge_core.parallel import get_worker_count, map_in_order
from edge.cameras import CameraSetup, decode_camera_setup, list_cameras
from edge.store.reader import Store, Survey
from edge.survey.frame_analysis import FrameMapper
from edge.survey.processor import add_provenance
from engines.model import Model


@dataclass(frozen=True)
class ReprocessResult:
    """The field names are the keys of `reprocess --json`."""

    survey: str
    status: str  # done, skipped or failed
    detail: str


@dataclass(frozen=True)
class _Reprocessor:
    store: Store
    state_database: StateDatabase
    segmenter: LazySegmenter
    get_frame_mapper: Callable[[], FrameMapper]  # starts the cluster on the first call
    rig_override: Rig | None
    camera_name: str | None  # to which `rig_override` applies, in a survey with several cameras
    overrides_scale_only: bool
    force: bool

    def reprocess_survey(self, survey: Survey) -> ReprocessResult:
        drive_progress = survey.drive.progress
        if not drive_progress.finished:
            return ReprocessResult(survey.id, "skipped", "its drive is unfinished or not fully synchronized")
        setup = self._resolve_setup(survey)
        metadata = add_provenance(replace(survey.drive.heading, source="reprocess"), setup, self.segmenter)
        resumed_name = find_resumable_edition(self.store, survey, metadata, self.state_database)
        previous_edition = survey.results
        is_up_to_date = (
            previous_edition.is_complete and replace(previous_edition.heading, source="reprocess") == metadata
        )
        if is_up_to_date and not (self.force or resumed_name):
            detail = "it already has these weights, this calibration and this version"
            return ReprocessResult(survey.id, "skipped", detail)
        check_frames_available(self.store, survey)
        if not drive_progress.retained_count:
            return ReprocessResult(survey.id, "skipped", "it has no cracks and no retained frames")
        frame_mapper = self.get_frame_mapper()
        progress = write_edition(
            self.store, survey, metadata, setup, self.segmenter, frame_mapper, self.state_database, resumed_name
        )
        detail = (
            f"{progress.crack_count} cracks ({previous_edition.progress.crack_count} before) "
            f"in {progress.frame_count} retained frames of {drive_progress.frame_count}"
        )
        return ReprocessResult(survey.id, "done", detail)

    def _resolve_setup(self, survey: Survey) -> CameraSetup:
        setup = _read_setup(survey)
        if isinstance(setup, Rig):
            return self._resolve_rig(setup)
        camera_names = [camera.name for camera in setup]
        if self.rig_override and self.camera_name not in camera_names:
            raise InputError(
                f"a calibration applies to one camera; pass --camera with one of {', '.join(camera_names)}"
            )
        return tuple(
            camera.model_copy(update={"rig": self._resolve_rig(camera.rig)})
            if camera.name == self.camera_name
            else camera
            for camera in setup
        )

    def _resolve_rig(self, stored_rig: Rig) -> Rig:
        override = self.rig_override
        if override is None:
            return stored_rig
        if self.overrides_scale_only:
            return stored_rig.copy_with(lasers=override.lasers, mm_per_px=override.mm_per_px)
        if (stored_rig.lasers or stored_rig.mm_per_px) and not (override.lasers or override.mm_per_px):
            raise InputError("--rig has neither lasers nor mm_per_px, so the survey would lose its scale")
        return override


def reprocess_store(
    store: Path | str,
    *,
    weights: Path | None = None,
    method: str = "neural",
    rig: Path | None = None,
    laser_spacing_mm: float | None = None,
    mm_per_px: float | None = None,
    surveys: Collection[str] = (),
    vehicle: str | None = None,
    camera: str | None = None,
    scheduler: str | None = None,
    workers: int | None = None,
    force: bool = False,
) -> Iterator[ReprocessResult]:
    """Yield a result as each survey completes. A survey that fails keeps its results, and the others continue.

    The parameters are the command's options.
    """
    if scheduler and workers:
        raise SetupError("--scheduler and --workers are mutually exclusive: a cluster has its own workers")
    if weights and method != "neural":
        raise SetupError(f"--weights requires --method neural, not {method}")
    segmenter = LazySegmenter(Model.read(weights) if method == "neural" else None)
    has_scale_option = any(option is not None for option in (rig, laser_spacing_mm, mm_per_px))
    rig_override = resolve_rig(rig, laser_spacing_mm, mm_per_px) if has_scale_option else None
    reader = Store(store)
    process_count = workers or get_worker_count()
    with ExitStack() as stack:
        try:
            state_database = stack.enter_context(open_state_database(reader.root, "reprocess"))
        except DatabaseLockedError:
            raise InputError(f"another reprocess is running on {reader.root}; wait until it finishes") from None
        selected_surveys = _select_surveys(reader, surveys, vehicle, camera)
        if rig_override:
            _check_single_camera(selected_surveys)

        @cache
        def get_frame_mapper() -> FrameMapper:
            if scheduler or process_count > 1:
                return stack.enter_context(open_cluster(scheduler, process_count))
            return map_in_order

        reprocessor = _Reprocessor(
            reader,
            state_database,
            segmenter,
            get_frame_mapper,
            rig_override,
            camera_name=camera,
            overrides_scale_only=rig is None,
            force=force,
        )
        for survey in selected_surveys:
            try:
                yield reprocessor.reprocess_survey(survey)
            except ClusterUnavailableError:
                raise
            except InputError as error:
                yield ReprocessResult(survey.id, "failed", str(error))


def _read_setup(survey: Survey) -> CameraSetup:
    return decode_camera_setup(survey.results.heading.rig, survey.results.heading.cameras)


def _select_surveys(store: Store, survey_ids: Collection[str], vehicle: str | None, camera: str | None) -> list[Survey]:
    surveys = store.surveys()
    if unknown_ids := set(survey_ids) - {survey.id for survey in surveys}:
        raise SetupError(f"{store.root} has no survey {', '.join(sorted(unknown_ids))}; `crackgauge status` lists them")
    selected_surveys = [
        survey
        for survey in surveys
        if (not survey_ids or survey.id in survey_ids)
        and vehicle in (None, survey.drive.heading.vehicle)
        and camera in (None, survey.drive.heading.camera, *(mount.name for mount in list_cameras(_read_setup(survey))))
    ]
    if not selected_surveys:
        raise InputError(f"{store.root} has no surveys{' that match --vehicle and --camera' if surveys else ''}")
    return selected_surveys


def _check_single_camera(surveys: list[Survey]) -> None:
    cameras = {f"{survey.drive.heading.vehicle or '?'}/{survey.drive.heading.camera or '?'}" for survey in surveys}
    if len(cameras) > 1:
        raise SetupError(
            f"a calibration applies to one camera, and these surveys are from {', '.join(sorted(cameras))}; "
            "select one with --vehicle, --camera or --survey"
        )
