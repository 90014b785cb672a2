"""The cameras of one survey, each with its mounting pose and its loaded rig."""

from collections.abc import Sequence

from loguru import logger
from pydantic import TypeAdapter

from calibration.rig import Rig
from crackgauge_core.errors import SetupError
from crackgauge_core.fileio.yaml_config import read_settings
from edge.config import CameraEntry, CameraMount


class MountedCamera(CameraMount):
    """The field names are keys in a spool's manifest and in a survey's metadata."""

    name: str = ""  # Empty only if the survey has a single camera.
    rig: Rig


CameraSetup = Rig | tuple[MountedCamera, ...]  # A rig alone is a single camera at the vehicle's reference point.

_CAMERAS_ADAPTER = TypeAdapter(tuple[MountedCamera, ...])


def list_cameras(setup: CameraSetup) -> tuple[MountedCamera, ...]:
    return (MountedCamera(rig=setup),) if isinstance(setup, Rig) else setup


def argsort_cameras_by_offset(cameras: Sequence[CameraMount]) -> list[int]:
    """Return the indices of `cameras` in order of their lateral offsets."""
    return sorted(range(len(cameras)), key=lambda index: cameras[index].offset_right_m)


def load_camera_setup(entries: Sequence[CameraEntry], default_rig: Rig) -> CameraSetup:
    """Read the rig file of each entry. `default_rig` applies to an entry that has none, and if `entries` is empty."""
    cameras = []
    for entry in entries:
        if entry.rig and not entry.rig.exists():
            raise SetupError(
                f"the rig file {entry.rig} of camera {entry.name} does not exist; create it with `crackgauge calibrate`"
            )
        rig = read_settings(Rig, entry.rig) if entry.rig else default_rig
        cameras.append(MountedCamera(**entry.model_dump(include=set(CameraMount.model_fields)), rig=rig))
    setup = tuple(cameras) or default_rig
    if not has_scale_source(setup):
        logger.warning(
            "no scale is set, so sizes are in pixels, and a crack is stored once for each frame that contains it; "
            "pass --rig, --laser-spacing-mm or --mm-per-px"
        )
    if entries and all(entry.rig for entry in entries) and has_scale_source(default_rig):
        logger.warning("each camera has its own rig file, so the scale of the option or the top-level rig is not used")
    return setup


def has_scale_source(setup: CameraSetup) -> bool:
    """Return whether any camera has lasers or a fixed scale. The other cameras derive their scale from it."""
    return any(camera.rig.lasers or camera.rig.mm_per_px for camera in list_cameras(setup))


def find_mm_per_pulse(default_rig: Rig, setup: CameraSetup) -> float | None:
    """Return the wheel calibration of the first rig that has one."""
    rigs = [default_rig, *(camera.rig for camera in list_cameras(setup))]
    return next((rig.wheel.mm_per_pulse for rig in rigs if rig.wheel), None)


def encode_camera_setup(setup: CameraSetup) -> tuple[str, str]:
    """Return the `rig` and `cameras` values of a survey's metadata."""
    if isinstance(setup, Rig):
        return setup.model_dump_json(exclude_none=True), "[]"
    return setup[0].rig.model_dump_json(exclude_none=True), _CAMERAS_ADAPTER.dump_json(
        setup, exclude_none=True
    ).decode()


def decode_camera_setup(rig_json: str, cameras_json: str) -> CameraSetup:
    """Invert `encode_camera_setup`."""
    return _CAMERAS_ADAPTER.validate_json(cameras_json) or Rig.model_validate_json(rig_json)
