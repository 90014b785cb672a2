"""The calibration steps. Each takes a rig and input data, and returns a `CalibrationResult` without writing files."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from calibration.fitting.charuco import BoardDetection, detect_board
from calibration.fitting.lasers import (
    LaserFit,
    LaserObservation,
    detect_spot_pattern,
    fit_scale_to_spacings,
    fit_spacings,
    mask_outside_window,
)
from calibration.fitting.lens import compute_rms_residual_px, fit_lens, get_residual_limit_px
from calibration.fitting.plots import plot_lasers, plot_lens, plot_residuals
from calibration.fitting.wheel import WheelFit
from calibration.lens import ImageShape, Lens, compute_pixel_sizes, create_sample_points, rectify_points
from calibration.rig import Lasers, Rig
from calibration.spots.geometry import compute_distances
from calibration.width_response import WidthFeatures, fit_width_response
from crackgauge_core.errors import InputError, SetupError, prefix_errors

MAX_VALIDATION_RESIDUAL_RATIO = 2  # to the residual limit of a lens fit, for images that were not part of that fit
MIN_RESOLVABLE_TILT_DEG = 2.5
WIDTH_ERROR_TOLERANCE_PX = 1.0  # The cross-validated width error must be within this or the relative tolerance.
WIDTH_ERROR_RELATIVE_TOLERANCE = 0.25
MAX_WIDTH_RATIO = 2  # Uncorrected widths that exceed both this ratio and the bias indicate a wrong scale or unit.
MAX_WIDTH_BIAS_PX = 3
MIN_ROAD_SCALE_RATIO = 0.97  # to the largest mm/px of all images; the board of a smaller one is raised
KNOWN_SCALE_METHOD = "known scale"  # a value of `records.lasers.method` in the rig file


class ImageSource(Protocol):
    """An image that is read on each use, so that memory use is independent of the image count."""

    @property
    def name(self) -> str: ...

    def load_image(self) -> np.ndarray: ...


@dataclass(frozen=True)
class CalibrationResult:
    """The result of one calibration step."""

    rig: Rig
    report_lines: list[str]
    plot: np.ndarray | None  # a BGR image


@dataclass(frozen=True)
class WidthSample:
    """The measured features of a crack or printed line of known width."""

    group: str  # Samples of one group share a cross-validation fold.
    features: WidthFeatures
    true_width_px: float


def detect_boards(rig: Rig, sources: Iterable[ImageSource], ruler_mm: float | None) -> list[BoardDetection]:
    """Detect the target in every image. An `InputError` names the image that failed."""
    boards = []
    for source in sources:
        image = source.load_image()
        with prefix_errors(source.name):
            rig.validate_image_size(image.shape)
            boards.append(detect_board(image, ruler_mm))
    return boards


def resolve_lens(rig: Rig, boards: Sequence[BoardDetection]) -> Lens:
    """Return the rig's lens after validating it against `boards`. If it has none, fit one to the area they cover."""
    if rig.lens is None:
        return fit_lens(boards).lens
    if not _is_lens_consistent(rig.lens, boards):
        raise InputError(
            f"the RMS residual of the board's corners is {compute_rms_residual_px(boards, rig.lens):.1f} px with the "
            "rig's lens; make the board flat and parallel to the road or, if the camera has moved, run "
            "`crackgauge calibrate lens` again"
        )
    return rig.lens


def validate_view(rig: Rig, image: np.ndarray, requires_board: bool, fixture: str | None) -> None:
    """Raise `InputError` if `image` lacks the required target, or the laser pattern of `fixture` if that is set."""
    rig.validate_image_size(image.shape)
    board = detect_board(image, None) if requires_board else None
    if fixture:
        lens = resolve_lens(rig, [board]) if board else rig.lens
        detect_spot_pattern(mask_outside_window(image, board, lens) if board else image, fixture, rig.tone, lens)


def _is_lens_consistent(lens: Lens | None, boards: Sequence[BoardDetection]) -> bool:
    limit_px = MAX_VALIDATION_RESIDUAL_RATIO * get_residual_limit_px(boards[0].shape)
    return compute_rms_residual_px(boards, lens) <= limit_px


def _ensure_image_size(rig: Rig, source: ImageSource) -> Rig:
    """Return `rig`, with `image_size_px` from `source` if it was unset."""
    return rig if rig.image_size_px else rig.copy_with(image_size_px=source.load_image().shape[1::-1])


def calibrate_lens(rig: Rig, sources: Sequence[ImageSource]) -> CalibrationResult:
    """Fit distortion and tilt to images of the target's page 1, which together must cover the frame."""
    rig = _ensure_image_size(rig, sources[0])
    boards = detect_boards(rig, sources, None)
    shape = boards[0].shape
    fit = fit_lens(boards)
    if fit.uncovered_point_px is not None:
        x, y = fit.uncovered_point_px
        raise InputError(
            f"the board covers too little of the frame; add images of page 1 near x {x:.0f}, y {y:.0f} px, "
            "and in every other corner"
        )
    pixel_sizes = compute_pixel_sizes(create_sample_points(shape), shape, fit.lens)
    tilt_deg = np.degrees(np.arccos(2 / (1 + np.hypot(*fit.lens.stretch)) - 1))
    tilt_text = f"{tilt_deg:.0f}" if tilt_deg > MIN_RESOLVABLE_TILT_DEG else "under 3"
    report_lines = [
        f"Tilt: {tilt_text} degrees.",
        f"Pixel size relative to the image center: {pixel_sizes.min() - 1:+.1%} to {pixel_sizes.max() - 1:+.1%}; "
        f"corrected to within {fit.uncertainty:.2%}.",
        f"Residual: {fit.residual_px:.2f} px on {sum(len(board.corners_px) for board in boards)} corners.",
    ]
    rig = _replace_lens(rig, fit.lens, shape).copy_with_record("lens", "board", fit.residual_px, "px")
    return CalibrationResult(rig, report_lines, plot_lens(sources[0].load_image(), boards, fit.lens))


def _replace_lens(rig: Rig, lens: Lens, shape: ImageShape) -> Rig:
    """Set `lens`, and recompute whichever of the laser spacings and nominal scale was derived with the old lens."""
    if not (rig.lasers and rig.lasers.spots_px and rig.mm_per_px):
        return rig.copy_with(lens=lens)
    spots_px = np.array(rig.lasers.spots_px)
    distances_px = compute_distances(rectify_points(spots_px, shape, lens))
    if "lasers" in rig.records and rig.records["lasers"].method == KNOWN_SCALE_METHOD:
        old_distances_px = compute_distances(rectify_points(spots_px, shape, rig.lens))
        spacings_mm = rig.lasers.spacings_mm * distances_px / old_distances_px
        return rig.copy_with(lens=lens, lasers={**dict(rig.lasers), "spacings_mm": spacings_mm.round(3).tolist()})
    return rig.copy_with(lens=lens, mm_per_px=float(f"{np.mean(rig.lasers.spacings_mm / distances_px):.6g}"))


def calibrate_lasers(
    rig: Rig,
    sources: Sequence[ImageSource],
    fixture: str,
    *,
    mm_per_px: Sequence[float] = (),
    caliper: Lasers | None = None,
    ruler_mm: float | None = None,
    height_mm: float | None = None,
) -> CalibrationResult:
    """Calibrate the laser spacings and the nominal scale.

    The length reference is `caliper` (measured spacings; `sources` may then be empty), or `mm_per_px` (one scale, or
    one per image), or otherwise the target's page 2. `height_mm` is used only to report divergence in degrees.
    """
    if len(mm_per_px) not in (0, 1, len(sources)):
        raise SetupError(f"specify --mm-per-px once, or once for each of the {len(sources)} images")
    if caliper and not sources:
        rig = rig.copy_with(lasers=caliper).copy_with_record("lasers", "caliper")
        return CalibrationResult(rig, [_format_spacings(caliper)], None)
    rig = _ensure_image_size(rig, sources[0])
    boards = [] if caliper or mm_per_px else detect_boards(rig, sources, ruler_mm)
    if boards:
        method = "board"
        lens: Lens | None = resolve_lens(rig, boards)
        scales = [board.compute_mm_per_px(lens) for board in boards]
    else:
        method = "caliper" if caliper else KNOWN_SCALE_METHOD
        lens = rig.lens
        scales = np.resize(mm_per_px or np.nan, len(sources)).tolist()

    observations = []
    for index, source in enumerate(sources):
        image = source.load_image()
        with prefix_errors(source.name):
            rig.validate_image_size(image.shape)
            if boards:
                image = mask_outside_window(image, boards[index], lens)
            spots_px = detect_spot_pattern(image, fixture, rig.tone, lens)
        rectified_spots = rectify_points(spots_px, image.shape[:2], lens)
        observations.append(LaserObservation(source.name, spots_px, rectified_spots, scales[index]))

    # The first observation sets the nominal scale, so it must be one of the board on the road, not a raised one.
    if boards:
        road_index = next(index for index, scale in enumerate(scales) if scale > MIN_ROAD_SCALE_RATIO * max(scales))
        observations.insert(0, observations.pop(road_index))
        sources = [sources[road_index], *sources[:road_index], *sources[road_index + 1 :]]
    fit = fit_scale_to_spacings(observations, caliper) if caliper else fit_spacings(observations, fixture)
    rig = rig.copy_with(lasers=fit.lasers, mm_per_px=fit.mm_per_px)
    rig = rig.copy_with_record("lasers", method, fit.residual_mm, "mm")
    report_lines = [_format_spacings(fit.lasers), f"Nominal scale: {fit.mm_per_px:.5g} mm/px."]
    if boards and rig.lens is None and not _is_lens_consistent(None, boards):
        # The spacings were measured with this correction, so they produce a wrong scale without it.
        rig = rig.copy_with(lens=lens)
        report_lines.append("The image is distorted or tilted. It is corrected in the area that the board covers.")
    if not caliper:
        report_lines.append(_format_divergence(fit, height_mm))
    if len(sources) > 1:
        report_lines.append(f"Residual: {fit.residual_mm:.3f} mm on {len(sources)} images.")
    plot = plot_lasers(sources[0].load_image(), np.array(fit.lasers.spots_px), fit.lasers.spacings_mm)
    return CalibrationResult(rig, report_lines, plot)


def _format_values(values: Iterable[float], format_spec: str) -> str:
    return ", ".join(format(value, format_spec) for value in values)


def _format_spacings(lasers: Lasers) -> str:
    return f"Spacings from 1 to 2, 2 to 3 and 1 to 3: {_format_values(lasers.spacings_mm, '.2f')} mm."


def _format_divergence(fit: LaserFit, height_mm: float | None) -> str:
    if not fit.lasers.spread_px:
        return "One height only, so the beams are assumed parallel. Add images 10% nearer to measure divergence."
    divergences_mm = np.array(fit.lasers.spread_px) * fit.mm_per_px  # the change in spacing over the full height
    angles = f", or {_format_values(np.degrees(divergences_mm / height_mm), '+.2f')} degrees" if height_mm else ""
    return f"Divergence, corrected: {_format_values(divergences_mm / 10, '+.2f')} mm for 10% more height{angles}."


def calibrate_width(rig: Rig, samples: Sequence[WidthSample], method: str) -> CalibrationResult:
    """Fit the width response. Raise `InputError` if the reference widths are inconsistent with the images."""
    true_widths_px = np.array([sample.true_width_px for sample in samples])
    features = [sample.features for sample in samples]
    response, corrected_px = fit_width_response(features, true_widths_px.tolist(), [sample.group for sample in samples])
    uncorrected_px = np.array(features)[:, 0]
    uncorrected_errors_px = uncorrected_px - true_widths_px
    corrected_errors_px = corrected_px - true_widths_px
    uncorrected_mae_px = float(np.abs(uncorrected_errors_px).mean())
    corrected_mae_px = float(np.abs(corrected_errors_px).mean())

    is_wide = true_widths_px >= np.median(true_widths_px)
    width_ratio = float(np.median(uncorrected_px[is_wide] / true_widths_px[is_wide]))
    has_plausible_ratio = 1 / MAX_WIDTH_RATIO < width_ratio < MAX_WIDTH_RATIO
    has_scale_error = not has_plausible_ratio and abs(np.median(uncorrected_errors_px)) > MAX_WIDTH_BIAS_PX
    tolerance_px = max(WIDTH_ERROR_TOLERANCE_PX, WIDTH_ERROR_RELATIVE_TOLERANCE * true_widths_px.mean())
    if corrected_mae_px > tolerance_px or has_scale_error:
        raise InputError(
            f"the reference widths are inconsistent with the images: they differ by {uncorrected_mae_px:.1f} px, and "
            f"by {corrected_mae_px:.1f} px after the fit; check the scale, that width_mm is in mm, and that each row "
            "names the correct image"
        )
    report_lines = [
        f"{len(samples)} samples, from {true_widths_px.min():.1f} to {true_widths_px.max():.1f} px wide.",
        f"Mean error: {uncorrected_mae_px:.2f} px uncorrected, {corrected_mae_px:.2f} px corrected (cross-validated).",
    ]
    series = {"uncorrected": uncorrected_errors_px, "cross-validated": corrected_errors_px}
    plot = plot_residuals(true_widths_px, series, "true width, px", "error, px")
    rig = rig.copy_with(width=response).copy_with_record("width", method, corrected_mae_px, "px")
    return CalibrationResult(rig, report_lines, plot)


def calibrate_wheel(rig: Rig, fit: WheelFit, method: str) -> CalibrationResult:
    """Store the distance per pulse of `fit` in the rig."""
    rig = rig.copy_with(wheel={"mm_per_pulse": float(f"{fit.mm_per_pulse:.6g}")})
    rig = rig.copy_with_record("wheel", method, 100 * fit.relative_residuals.std(), "%")
    summary = f"{fit.mm_per_pulse:.5g} mm per pulse, to within {fit.uncertainty:.2%}, over {fit.lengths_m.sum():.0f} m."
    series = {"run or segment": 100 * fit.relative_residuals}
    return CalibrationResult(
        rig, [summary], plot_residuals(fit.lengths_m.cumsum(), series, "distance, m", "residual, %")
    )


def describe_next_step(rig: Rig) -> str:
    """Return an instruction for the first calibration step that `rig` lacks."""
    for step, is_missing, instruction in (
        ("lens", "lens" not in rig.records, "with images of the target's page 1"),
        ("lasers", not rig.lasers, "with images of the spots on page 2"),
        ("width", not rig.width, "with images of page 3, or gauge measurements"),
        ("wheel", not rig.wheel, "if the vehicle has a wheel encoder; then `crackgauge doctor`"),
    ):
        if is_missing:
            return f"Next: `crackgauge calibrate {step}`, {instruction}."
    return "Next: `crackgauge doctor`."
