from pathlib import Path

import click

from crackgauge.cli import options


@click.command("run")
@click.option(
    "--config",
    "config_path",
    type=options.FILE,
    help="The vehicle's configuration.  [default: /etc/crackgauge/crackgauge.yaml]",
)
@click.option(
    "--replay", "replay_directory", type=options.EXISTING_DIRECTORY, help="Survey this recording, not the devices."
)
@click.option("--record", "recording_directory", type=options.DIRECTORY, help="Also save a recording, for --replay.")
@click.option("--store", "store_path", type=options.DIRECTORY, help="Overrides store.path in the configuration.")
@options.add_scale_options
@options.weights_option
@click.option("--keep-frames", type=click.Choice(["cracked", "all", "none"]), help="[default: cracked]")
@click.option("--route", help="The route name of this survey.")
@click.option("--lane", help="The lane name of this survey.")
@click.option("--lasers-off", is_flag=True, help="Only switch the lasers off, as the service does after any exit.")
def command(
    config_path: Path | None,
    replay_directory: Path | None,
    recording_directory: Path | None,
    store_path: Path | None,
    rig_path: Path | None,
    laser_spacing_mm: float | None,
    mm_per_px: float | None,
    weights_path: Path | None,
    keep_frames: str | None,
    route: str | None,
    lane: str | None,
    lasers_off: bool,
) -> None:
    """Survey the road with the vehicle's devices, or replay a recording."""
    if lasers_off:
        from edge.device_factory import switch_lasers_off

        switch_lasers_off(config_path)
        return

    from crackgauge.cli.status_text import format_survey
    from edge.daemon.runner import ConfigOverrides, resolve_config, resolve_survey_rig, run_survey
    from edge.daemon.systemd import configure_logging

    configure_logging()
    overrides = ConfigOverrides(
        store_path=store_path, keep_frames=keep_frames, weights_path=weights_path, route=route, lane=lane
    )
    config = resolve_config(config_path, overrides, is_replay=replay_directory is not None)
    rig = resolve_survey_rig(config, rig_path, laser_spacing_mm, mm_per_px)
    survey_id = run_survey(config, rig, replay_directory, recording_directory)
    click.echo(format_survey(config.store.path, survey_id))
