"""`crackgauge calibrate cameras`."""

from pathlib import Path

import click

from crackgauge.cli import options


@click.command("cameras")
@click.argument("recording_directory", metavar="RECORDING", type=options.EXISTING_DIRECTORY)
@click.option(
    "--config",
    "config_path",
    type=options.EXISTING_FILE,
    help="The configuration to update.  [default: the installed one, if it lists these cameras]",
)
@options.add_scale_options
def command(
    recording_directory: Path,
    config_path: Path | None,
    rig_path: Path | None,
    laser_spacing_mm: float | None,
    mm_per_px: float | None,
) -> None:
    """Calibrate the mounting poses of several cameras.

    From the overlaps in a `run --record` of about 100 m of straight road. Without a configuration, the poses are only
    printed.
    """
    from crackgauge_core.errors import SetupError
    from edge.calibrate.camera_config import format_camera_poses, save_camera_poses
    from edge.calibrate.camera_poses import estimate_camera_poses
    from edge.cameras import list_cameras, load_camera_setup
    from edge.config import DEFAULT_CONFIG_PATH, Config, read_config
    from edge.daemon.runner import resolve_survey_rig
    from edge.survey.recording import Recording

    recording = Recording(recording_directory)
    config = read_config(config_path) if config_path or DEFAULT_CONFIG_PATH.exists() else Config()
    recorded_names = [camera.name for camera in recording.metadata.cameras]
    configured_names = [camera.name for camera in config.cameras]
    is_same_vehicle = sorted(recorded_names) == sorted(configured_names)
    if len(recorded_names) <= 1:
        raise SetupError(f"{recording_directory} is a recording of one camera; record a drive with all cameras")
    if config_path and not is_same_vehicle:
        raise SetupError(f"{config_path} must list the recording's cameras, which are {', '.join(recorded_names)}")

    default_rig = resolve_survey_rig(config, rig_path, laser_spacing_mm, mm_per_px)
    setup = load_camera_setup(recording.list_camera_entries(config.cameras), default_rig)
    poses = estimate_camera_poses(recording, list_cameras(setup))
    click.echo("\n".join(format_camera_poses(poses)))
    if is_same_vehicle:
        save_camera_poses(config_path or DEFAULT_CONFIG_PATH, configured_names, poses)
        click.echo(f"Saved {config_path or DEFAULT_CONFIG_PATH}.", err=True)
