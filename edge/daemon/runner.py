"""Resolves the options of `run` and `demo`, and starts a live survey or a replay."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

from loguru import logger
from pydantic import BaseModel

from calibration.rig import Rig, resolve_rig
from calibration.width_response import IDENTITY_WIDTH_RESPONSE
from crackgauge_core.errors import SetupError
from edge.config import DEFAULT_CONFIG_PATH, Config, read_config
from edge.daemon.systemd import configure_logging, stop_on_signals
from engines.factory import open_segmenter

DEMO_SPEED_FACTOR = 3.0  # The maximum, relative to real time.
DEMO_SURVEY = {"vehicle": "demo", "camera": "simulated", "route": "Demo Road", "lane": "1", "lane_width_m": 3.7}

ModelT = TypeVar("ModelT", bound=BaseModel)


@dataclass(frozen=True)
class ConfigOverrides:
    """Command-line options that replace configuration values. None leaves the value unchanged."""

    store_path: Path | None = None
    keep_frames: str | None = None
    weights_path: Path | None = None
    route: str | None = None
    lane: str | None = None


def _override_fields(model: ModelT, values: dict[str, object]) -> ModelT:
    return model.model_copy(update={key: value for key, value in values.items() if value is not None})


def resolve_config(config_path: Path | None, overrides: ConfigOverrides, is_replay: bool) -> Config:
    """Read the configuration and apply `overrides`. A replay into an explicit store needs no configuration file."""
    is_config_optional = is_replay and config_path is None
    if is_config_optional and overrides.store_path is None and not DEFAULT_CONFIG_PATH.exists():
        raise SetupError(f"--store is required, because there is no configuration at {DEFAULT_CONFIG_PATH}")
    config = Config() if is_config_optional and overrides.store_path else read_config(config_path)
    store_config = _override_fields(config.store, {"path": overrides.store_path, "keep_frames": overrides.keep_frames})
    if store_config.path != config.store.path:
        # store.mount applies only to the configured store.path.
        store_config = store_config.model_copy(update={"mount": None})
    survey_config = _override_fields(config.survey, {"route": overrides.route, "lane": overrides.lane})
    return _override_fields(config, {"store": store_config, "survey": survey_config, "weights": overrides.weights_path})


def resolve_survey_rig(
    config: Config, rig_path: Path | None, laser_spacing_mm: float | None, mm_per_px: float | None
) -> Rig:
    """Return the rig for the scale option, or the configuration's rig if no scale option is set."""
    if (rig_path, laser_spacing_mm, mm_per_px) == (None, None, None):
        rig_path = config.rig
        if rig_path and not rig_path.exists():
            raise SetupError(f"the rig file {rig_path} does not exist; create it with `crackgauge calibrate`")
    return resolve_rig(rig_path, laser_spacing_mm, mm_per_px)


def run_survey(config: Config, rig: Rig, replay_directory: Path | None, recording_directory: Path | None) -> str:
    """Survey the recording in `replay_directory`, or the live devices if it is None. Return the survey ID."""
    with stop_on_signals() as stop_event:
        if replay_directory:
            from edge.daemon.replay import replay_recording

            return replay_recording(
                replay_directory, config, rig, open_segmenter(config.weights), stop_event, recording_directory
            )
        from edge.daemon.live import run_live
        from edge.device_factory import create_devices

        create_segmenter = partial(open_segmenter, config.weights)
        return run_live(config, rig, create_devices(config), create_segmenter, stop_event, recording_directory)


def run_demo(store_path: Path) -> str:
    """Survey a simulated drive with the live daemon. Return the survey ID."""
    from crackgauge_core.simulation.scenarios import create_demo_drive
    from edge.daemon.live import run_live
    from edge.playback import Playback, create_playback_devices, create_simulated_timeline

    configure_logging()
    drive = create_demo_drive()
    cameras = [{"driver": "simulated", **mount} for mount in drive.list_camera_mounts()]
    config = Config.model_validate({"store": {"path": store_path}, "survey": DEMO_SURVEY, "cameras": cameras})
    rig = resolve_rig(None, drive.laser_spacing_mm, None).copy_with(width=IDENTITY_WIDTH_RESPONSE)
    logger.info(f"surveying {drive.get_chainage(drive.duration_s):.0f} m of simulated road")
    with stop_on_signals() as stop_event:
        device_set = create_playback_devices(Playback(create_simulated_timeline(drive), DEMO_SPEED_FACTOR))
        return run_live(config, rig, device_set, open_segmenter, stop_event)
