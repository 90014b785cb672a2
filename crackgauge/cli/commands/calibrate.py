"""`crackgauge calibrate`: one subcommand for each calibration step."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from crackgauge.cli import calibrate_cameras, options

if TYPE_CHECKING:
    from calibration.fitting.procedures import CalibrationResult
    from calibration.rig import Rig
    from edge.calibrate.acquisition import LazyImage

TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
GNSS_DISTANCE_M = 1000


class _PositiveFloat(click.ParamType):
    name = "number"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        number = click.FLOAT.convert(value, param, ctx)
        return number if 0 < number < math.inf else self.fail(f"{value} is not greater than 0", param, ctx)


def _resolve_rig_path(ctx: click.Context, param: click.Parameter, rig_path: Path | None) -> Path:
    """Default to the configuration's rig file, which is the one that the daemon reads."""
    from edge.config import DEFAULT_CONFIG_PATH, read_config

    config_path = ctx.params["config_path"]
    if rig_path is None and (config_path or DEFAULT_CONFIG_PATH.exists()):
        config = read_config(config_path)
        if "camera_name" in ctx.params:
            config = config.select_camera(ctx.params["camera_name"])
        rig_path = config.rig or next((camera.rig for camera in config.cameras if camera.rig), None)
    if rig_path is None:
        raise click.MissingParameter(ctx=ctx, param=param)
    return rig_path


POSITIVE_FLOAT = _PositiveFloat()
images_argument = click.argument("input_paths", metavar="[IMAGE]...", nargs=-1, type=options.ANY_PATH)
rig_option = click.option(
    "--rig",
    "rig_path",
    type=options.FILE,
    callback=_resolve_rig_path,
    help="Created if missing.  [default: the configuration's rig file]",
)
config_option = click.option(
    "--config",
    "config_path",
    type=options.EXISTING_FILE,
    is_eager=True,
    help="The vehicle's configuration, for its devices and rig.",
)
camera_option = click.option(
    "--camera",
    "camera_name",
    is_eager=True,
    metavar="NAME",
    help="One of the configuration's cameras, if it has several.",
)
live_option = click.option(
    "--live", "view_count", type=click.IntRange(1, 30), metavar="VIEWS", help="Capture this many views from the camera."
)
ruler_option = click.option(
    "--ruler-mm", type=POSITIVE_FLOAT, metavar="MM", help="The printed ruler's measured length, if not the nominal one."
)
tone_option = click.option(
    "--tone", type=click.Choice(["srgb", "linear"]), help="The camera's tone curve; saved in the rig file."
)


def _prompt_user(instruction: str) -> None:
    click.prompt(f"{instruction}, then press Enter", default="", show_default=False, prompt_suffix=" ", err=True)


def _acquire_images(
    input_paths: tuple[Path, ...],
    view_count: int | None,
    config_path: Path | None,
    camera_name: str | None,
    rig: "Rig",
    requires_board: bool = True,
    fixture: str | None = None,
) -> "tuple[list[LazyImage], str | None]":
    """Return the images and, with --live, the camera's tone curve. The last three parameters validate live views."""
    from edge.calibrate.acquisition import capture_calibration_images, list_calibration_images
    from edge.config import read_config

    if bool(input_paths) == bool(view_count):
        raise click.UsageError("pass either images or --live")
    if not view_count:
        return list_calibration_images(input_paths), None
    config = read_config(config_path).select_camera(camera_name)
    return capture_calibration_images(config, rig, view_count, requires_board, fixture, _prompt_user)


def _apply_camera_tone(rig: "Rig", camera_tone: str | None, tone_option: str | None) -> "Rig":
    """--tone takes precedence, and so does the tone curve to which a width response was fitted."""
    return rig.copy_with(tone=camera_tone) if camera_tone and not (tone_option or rig.width) else rig


def _load_rig(rig_path: Path, tone: str | None = None) -> "Rig":
    from calibration.rig import load_rig_or_default

    return load_rig_or_default(rig_path).copy_with(**({"tone": tone} if tone else {}))


def _save_and_print_result(result: "CalibrationResult", rig_path: Path, step_name: str) -> None:
    from edge.calibrate.acquisition import save_calibration_result

    click.echo("\n".join(save_calibration_result(result, rig_path, step_name)))


def _print_gnss_progress(distance_m: float) -> None:
    click.echo(f"\r{distance_m:.0f} of {GNSS_DISTANCE_M} m ", err=True, nl=False)


@click.group("calibrate")
def command() -> None:
    """Calibrate a camera, its lasers and the wheel into a rig file.

    In order: target, lens, lasers, width, wheel, cameras. Each can also be used alone.
    """


command.add_command(calibrate_cameras.command)


@command.command("target")
@click.option("--out", "output_path", type=options.FILE, default="crackgauge-target.pdf", show_default=True)
@click.option(
    "--paper",
    "paper_size",
    type=click.Choice(["a4", "letter", "a3", "a2", "a1", "a0"], case_sensitive=False),
    default="a4",
    show_default=True,
)
def target_command(output_path: Path, paper_size: str) -> None:
    """Write the printable calibration target as a PDF."""
    from calibration.fitting.target import render_target_pdf
    from crackgauge_core.fileio.atomic import write_atomically

    if output_path.suffix.lower() != ".pdf":
        raise click.UsageError(f"--out must end in .pdf, but is {output_path}")
    write_atomically(output_path, render_target_pdf(paper_size))
    click.echo(
        f"Saved {output_path}. Print it at 100% on matt paper, check its ruler, and glue each page to a flat plate."
    )
    click.echo("Next: `crackgauge calibrate lens`, with images of page 1.")


@command.command("lens")
@images_argument
@rig_option
@live_option
@config_option
@camera_option
def lens_command(
    input_paths: tuple[Path, ...],
    rig_path: Path,
    view_count: int | None,
    config_path: Path | None,
    camera_name: str | None,
) -> None:
    """Calibrate lens distortion and camera tilt.

    From images of the target's page 1, flat on the road, which together cover every corner of the frame.
    """
    from calibration.fitting.procedures import calibrate_lens

    rig = _load_rig(rig_path)
    images, _ = _acquire_images(input_paths, view_count, config_path, camera_name, rig)
    _save_and_print_result(calibrate_lens(rig, images), rig_path, "lens")


@command.command("lasers")
@images_argument
@rig_option
@click.option(
    "--mm-per-px",
    type=POSITIVE_FLOAT,
    multiple=True,
    metavar="MM",
    help="The images' known scale, instead of the target: once, or once for each image.",
)
@click.option(
    "--spacings-mm",
    type=POSITIVE_FLOAT,
    nargs=3,
    metavar="D12 D23 D13",
    help="From a caliper, instead of the target; spot 1 is the leftmost. Images are then optional.",
)
@click.option(
    "--fixture", type=click.Choice(["dots", "lines"]), help="The projected pattern. [default: as in the rig, or dots]"
)
@click.option("--height-mm", type=POSITIVE_FLOAT, metavar="MM", help="Camera height, to report divergence in degrees.")
@ruler_option
@tone_option
@live_option
@config_option
@camera_option
def lasers_command(
    input_paths: tuple[Path, ...],
    rig_path: Path,
    mm_per_px: tuple[float, ...],
    spacings_mm: tuple[float, float, float] | None,
    fixture: str | None,
    height_mm: float | None,
    ruler_mm: float | None,
    tone: str | None,
    view_count: int | None,
    config_path: Path | None,
    camera_name: str | None,
) -> None:
    """Calibrate the spacings of the three lasers.

    From images of the spots in the grey window of the target's page 2. In some images the target lies on the road.
    Further images, with the target raised by a tenth of the camera's height, also give the beams' divergence.
    """
    from calibration.fitting.procedures import calibrate_lasers
    from edge.calibrate.caliper import create_caliper_lasers

    if mm_per_px and spacings_mm:
        raise click.UsageError("pass only one of --mm-per-px and --spacings-mm")
    rig = _load_rig(rig_path, tone)
    fixture = fixture or (rig.lasers.fixture if rig.lasers else "dots")
    caliper_lasers = create_caliper_lasers(spacings_mm, fixture) if spacings_mm else None
    needs_images = bool(input_paths or view_count) or caliper_lasers is None
    images: list[LazyImage] = []
    if needs_images:
        requires_board = not (mm_per_px or spacings_mm)
        images, camera_tone = _acquire_images(
            input_paths, view_count, config_path, camera_name, rig, requires_board, fixture
        )
        rig = _apply_camera_tone(rig, camera_tone, tone)
    result = calibrate_lasers(
        rig, images, fixture, mm_per_px=mm_per_px, caliper=caliper_lasers, ruler_mm=ruler_mm, height_mm=height_mm
    )
    _save_and_print_result(result, rig_path, "lasers")


@command.command("width")
@click.argument("input_paths", metavar="READINGS.csv|IMAGE...", nargs=-1, type=options.ANY_PATH)
@rig_option
@click.option(
    "--use-masks",
    "mask_directory",
    type=options.EXISTING_DIRECTORY,
    help="Read the masks <stem>.png from here instead of running the networks.",
)
@click.option("--mm-per-px", type=POSITIVE_FLOAT, metavar="MM", help="The images' scale, if the rig has none.")
@options.weights_option
@ruler_option
@tone_option
@live_option
@config_option
@camera_option
def width_command(
    input_paths: tuple[Path, ...],
    rig_path: Path,
    mask_directory: Path | None,
    mm_per_px: float | None,
    weights_path: Path | None,
    ruler_mm: float | None,
    tone: str | None,
    view_count: int | None,
    config_path: Path | None,
    camera_name: str | None,
) -> None:
    """Calibrate the effect of the camera's blur and tone curve on widths.

    From a table with the columns image and width_mm, for cracks measured with a gauge; or from images of the target's
    page 3.
    """
    from calibration.fitting.procedures import calibrate_width
    from edge.calibrate.width_samples import collect_board_samples, collect_gauge_samples

    rig = _load_rig(rig_path, tone)
    if len(input_paths) == 1 and input_paths[0].suffix.lower() in TABLE_SUFFIXES:
        samples = collect_gauge_samples(input_paths[0], rig, mm_per_px, mask_directory, weights_path)
        method = "gauge"
    elif mask_directory or mm_per_px:
        raise click.UsageError("--use-masks and --mm-per-px require one table of readings, whose name ends in .csv")
    else:
        images, camera_tone = _acquire_images(input_paths, view_count, config_path, camera_name, rig)
        rig = _apply_camera_tone(rig, camera_tone, tone)
        samples = collect_board_samples(images, rig, ruler_mm)
        method = "board"
    _save_and_print_result(calibrate_width(rig, samples, method), rig_path, "width")


@command.command("wheel")
@rig_option
@click.option("--length-m", type=POSITIVE_FLOAT, metavar="M", help="The distance between two marks on a straight road.")
@click.option(
    "--pulses",
    "pulse_counts",
    type=click.IntRange(0),
    multiple=True,
    help="The pulse count over that length; once for each run. Without it, pulses are counted as you drive.",
)
@click.option(
    "--runs", "run_count", type=click.IntRange(1, 20), default=2, show_default=True, help="Runs between the marks."
)
@click.option("--gnss", "use_gnss", is_flag=True, help="Take the length from GNSS, over 1 km of straight road.")
@config_option
def wheel_command(
    rig_path: Path,
    length_m: float | None,
    pulse_counts: tuple[int, ...],
    run_count: int,
    use_gnss: bool,
    config_path: Path | None,
) -> None:
    """Calibrate the distance per pulse of the wheel encoder."""
    from calibration.fitting.procedures import calibrate_wheel
    from calibration.fitting.wheel import fit_wheel_runs
    from edge.calibrate.acquisition import measure_wheel_runs, measure_wheel_with_gnss

    if use_gnss == bool(length_m) or (use_gnss and pulse_counts):
        raise click.UsageError("pass either --length-m, with or without --pulses, or --gnss")
    rig = _load_rig(rig_path)
    if length_m and pulse_counts:
        wheel_fit = fit_wheel_runs(length_m, pulse_counts)
    elif length_m:
        wheel_fit = measure_wheel_runs(config_path, length_m, run_count, _prompt_user)
    else:
        click.echo("Drive a straight, level road under open sky. Press Ctrl+C to stop early.", err=True)
        wheel_fit = measure_wheel_with_gnss(config_path, GNSS_DISTANCE_M, _print_gnss_progress)
    _save_and_print_result(calibrate_wheel(rig, wheel_fit, "gnss" if use_gnss else "known length"), rig_path, "wheel")
