"""Samples of known width for `crackgauge calibrate width`, from gauge measurements or the target's printed lines."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from calibration.fitting.charuco import BoardDetection
from calibration.fitting.procedures import ImageSource, WidthSample, detect_boards, resolve_lens
from calibration.fitting.target import LINE_WIDTHS_MM, LINE_X_MM, LINE_Y_RANGE_MM
from calibration.lens import Lens
from calibration.points import as_complex, create_grid
from calibration.rig import Rig
from crackgauge_core.errors import InputError, SetupError, prefix_errors
from crackgauge_core.fileio.csv_reader import CsvRow, read_csv_rows
from crackgauge_core.imaging.color import to_gray, to_srgb
from crackgauge_core.imaging.file_names import generate_output_names
from crackgauge_core.imaging.image_io import read_image, read_mask
from crackgauge_core.parallel import map_in_order
from edge.measure.extraction import measure_cracks
from edge.measure.pipeline import measure_frame
from edge.measure.polylines import measure_polylines
from engines.segmentation import SegmentationResult, Segmenter, UserMaskSegmenter

MAX_ROW_COUNT = 20_000
MAX_WIDTH_MM = 200

LINE_POINT_COUNT = 9
LINE_END_MARGIN_MM = 3
BACKGROUND_OFFSET_MM = 5  # from a printed line to the blank paper next to it
BORDER_MARGIN_PX = 5
MAX_BACKGROUND_INTENSITY = 250
MAX_LINE_INTENSITY_RATIO = 0.93  # to the background
MIN_MASK_THICKNESS_PX = 3


@dataclass(frozen=True)
class _GaugeMeasurement:
    row: CsvRow
    image_path: Path
    width_mm: float


def collect_gauge_samples(
    table_path: Path, rig: Rig, mm_per_px: float | None, mask_directory: Path | None, weights_path: Path | None
) -> list[WidthSample]:
    """Create one sample per table row, whose `width_mm` is the mean width of the longest crack in its `image`."""
    if not (mm_per_px or rig.mm_per_px or rig.lasers):
        raise SetupError("the images have no scale; specify --mm-per-px, or run `crackgauge calibrate lasers` first")
    # With an explicit scale the images may be crops, to which the rig's image size and lens do not apply.
    uncorrected_rig = Rig(mm_per_px=mm_per_px, tone=rig.tone) if mm_per_px else rig.copy_with(width=None)
    measurements = _read_gauge_table(table_path)
    neural_segmenter = None if mask_directory else _load_segmenter(weights_path)

    def create_sample(measurement_and_stem: tuple[_GaugeMeasurement, str]) -> WidthSample:
        measurement, mask_stem = measurement_and_stem
        with prefix_errors(measurement.row.location):
            image = read_image(measurement.image_path)
            segmenter = neural_segmenter
            if mask_directory:
                segmenter = UserMaskSegmenter(read_mask(mask_directory / f"{mask_stem}.png", image.shape))
            assert segmenter
            return _measure_gauge_sample(measurement, image, uncorrected_rig, segmenter)

    mask_stems = generate_output_names([measurement.image_path for measurement in measurements])
    return list(map_in_order(create_sample, zip(measurements, mask_stems, strict=True)))


def _read_gauge_table(table_path: Path) -> list[_GaugeMeasurement]:
    measurements = []
    for row in read_csv_rows(table_path, ("image", "width_mm")):
        width_mm = row.get_number("width_mm")
        if not 0 < width_mm <= MAX_WIDTH_MM:
            raise row.create_error("width_mm", f"but it must be greater than 0 and at most {MAX_WIDTH_MM}")
        measurements.append(_GaugeMeasurement(row, _resolve_image_path(row, table_path), width_mm))
        if len(measurements) > MAX_ROW_COUNT:
            raise InputError(f"{table_path} exceeds the limit of {MAX_ROW_COUNT} rows; use a subset")
    if not measurements:
        raise InputError(f"{table_path} has no data rows; add one for each image")
    return measurements


def _resolve_image_path(row: CsvRow, table_path: Path) -> Path:
    """Resolve the `image` column relative to the table's directory, or otherwise to the working directory."""
    relative_path = Path(row.get_text("image").replace("\\", "/"))
    for path in (table_path.parent / relative_path, relative_path):
        if path.is_file():
            return path
    raise row.create_error("image", f"and there is no such file in {table_path.absolute().parent}")


def _load_segmenter(weights_path: Path | None) -> Segmenter:
    from engines.factory import open_segmenter

    return open_segmenter(weights_path)


def _measure_gauge_sample(
    measurement: _GaugeMeasurement, image: np.ndarray, rig: Rig, segmenter: Segmenter
) -> WidthSample:
    """Measure the longest crack in `image`, and convert the gauge's width to pixels at that crack's position."""
    image_path = measurement.image_path
    result = measure_frame(image, rig, segmenter)
    scale = result.scale_estimate.scale
    if scale is None or scale.source == "nominal":
        raise InputError(f"{image_path} has no scale: {result.scale_estimate.warnings[0]}")
    if not result.cracks:
        raise InputError(f"no crack was detected in {image_path}; remove the row, or provide masks with --use-masks")
    crack = result.cracks[0]
    assert crack.width_features
    measured_width_px = measure_polylines(crack.polylines).width_mean
    measured_width_mm = measure_polylines(crack.project_to_road(result.shape, rig, scale.mm_per_px)).width_mean
    return WidthSample(
        str(image_path), crack.width_features, measurement.width_mm * measured_width_px / measured_width_mm
    )


def collect_board_samples(sources: Sequence[ImageSource], rig: Rig, ruler_mm: float | None) -> list[WidthSample]:
    """Create one sample for each fully visible line in each image of the target's page 3."""
    boards = detect_boards(rig, sources, ruler_mm)
    lens = resolve_lens(rig, boards)
    uncorrected_rig = rig.copy_with(width=None)
    samples = []
    for source, board in zip(sources, boards, strict=True):
        gray_image = to_srgb(to_gray(source.load_image()), rig.tone)
        with prefix_errors(source.name):
            image_samples = [
                sample
                for line_index in range(len(LINE_WIDTHS_MM))
                if (sample := _measure_printed_line(gray_image, line_index, board, lens, uncorrected_rig))
            ]
            if len(image_samples) < len(LINE_WIDTHS_MM) / 2:
                raise InputError(
                    f"only {len(image_samples)} of the {len(LINE_WIDTHS_MM)} lines are visible; use the target's page 3"
                )
        samples += image_samples
    return samples


def _measure_printed_line(
    gray_image: np.ndarray, line_index: int, board: BoardDetection, lens: Lens, rig: Rig
) -> WidthSample | None:
    """Measure one line of page 3 as if it were a crack. Return None if it is not fully visible."""
    x_mm = LINE_X_MM[line_index]
    top_mm, bottom_mm = LINE_Y_RANGE_MM
    y_values_mm = np.linspace(top_mm + LINE_END_MARGIN_MM, bottom_mm - LINE_END_MARGIN_MM, LINE_POINT_COUNT)
    points_px = board.board_to_pixel(create_grid(np.array([x_mm, x_mm + BACKGROUND_OFFSET_MM]), y_values_mm), lens)
    max_point_px = np.array(gray_image.shape[::-1]) - 1 - BORDER_MARGIN_PX
    if (points_px < BORDER_MARGIN_PX).any() or (points_px > max_point_px).any():
        return None

    columns, rows = points_px.round().astype(int).T
    line_intensity, background_intensity = np.median(gray_image[rows, columns], axis=1)
    if background_intensity > MAX_BACKGROUND_INTENSITY:
        raise InputError(f"the paper is overexposed at intensity {background_intensity:.0f}; shorten the exposure")
    if line_intensity > MAX_LINE_INTENSITY_RATIO * background_intensity:
        return None

    # The known offset to the background points, projected onto the line's normal, is the local scale.
    line_points, background_points = as_complex(points_px).T
    center_index = LINE_POINT_COUNT // 2
    tangent = line_points[center_index + 1] - line_points[center_index - 1]
    background_offset = background_points[center_index] - line_points[center_index]
    normal_offset_px = abs((background_offset / tangent).imag) * abs(tangent)
    width_mm = LINE_WIDTHS_MM[line_index]
    true_width_px = float(width_mm / BACKGROUND_OFFSET_MM * normal_offset_px)

    mask = np.zeros_like(gray_image)
    polyline_px = points_px[:, 0].round().astype(np.int32)
    cv2.polylines(mask, [polyline_px], False, (255,), max(MIN_MASK_THICKNESS_PX, round(true_width_px)))
    crack = measure_cracks(gray_image, SegmentationResult(mask), (), rig)[0]
    assert crack.width_features
    return WidthSample(f"{width_mm} mm", crack.width_features, true_width_px)
