"""Rendering of measurements over their source image."""

import cv2
import numpy as np

from crackgauge.office.image_results import ImageResult
from crackgauge.office.ticks import round_up_to_tick
from crackgauge_core.imaging.canvas import ScaledCanvas
from edge.measure.pipeline import Measurement

MAX_SIDE_PX = 2560  # A larger image is downscaled.
WHITE = (255, 255, 255)
BLACK = (0, 0, 0)
CYAN = (255, 255, 0)
_WIDTH_COLORMAP = cv2.applyColorMap(np.linspace(40, 235, 64).astype(np.uint8)[None], cv2.COLORMAP_TURBO)[0]
# The ends of the logarithmic color scale. They are fixed, so that a color means the same width in every image.
_WIDTH_RANGE_BY_UNIT = {"mm": (0.5, 50.0), "px": (1.0, 100.0)}
_TEXT_PADDING_PX = 3
_LABEL_OFFSET_PX = 6
_MIN_SPOT_RADIUS_PX = 6
_MIN_SCALE_BAR_DIVISOR = 12  # The scale bar spans at least the image width divided by this.


class _Canvas(ScaledCanvas):
    """A BGR copy of the image, downscaled to at most `MAX_SIDE_PX`."""

    def __init__(self, image: np.ndarray) -> None:
        super().__init__(image, min(1.0, MAX_SIDE_PX / max(image.shape)))
        self.line_height_px = max(12, max(self.image.shape[:2]) // 60)
        self.thickness_px = max(1, self.line_height_px // 10)

    def draw_label(self, text: str, x: int, y: int) -> None:
        """Draw white text on black with its lower left corner at canvas point (x, y), shifted to fit."""
        font = (cv2.FONT_HERSHEY_SIMPLEX, self.line_height_px / 34)
        (text_width_px, _), _ = cv2.getTextSize(text, *font, 1)
        box_width_px = text_width_px + 2 * _TEXT_PADDING_PX
        x = max(0, min(x, self.image.shape[1] - box_width_px))
        y = max(self.line_height_px, y)
        cv2.rectangle(self.image, (x, y - self.line_height_px), (x + box_width_px, y), BLACK, cv2.FILLED)
        cv2.putText(
            self.image, text, (x + _TEXT_PADDING_PX, y - self.line_height_px // 4), *font, WHITE, 1, cv2.LINE_AA
        )


def draw_overlay(image: np.ndarray, measurement: Measurement, result: ImageResult) -> np.ndarray:
    """Return a BGR image with the detector's boxes, the laser spots, center lines colored by width, and legends."""
    canvas = _Canvas(image)
    units_per_px = result.mm_per_px or 1.0
    unit = "mm" if result.mm_per_px else "px"
    _draw_boxes(canvas, measurement)
    _draw_spots(canvas, measurement)
    if result.cracks:
        _draw_center_lines(canvas, measurement, units_per_px, unit)
        _draw_crack_labels(canvas, measurement, result, unit)
    _draw_scale_bar(canvas, units_per_px, unit)
    if result.cracks:
        _draw_color_bar(canvas, unit)
    return canvas.image


def get_width_colors(widths: np.ndarray, unit: str) -> np.ndarray:
    """Return the BGR color of each width in `unit`, which is "mm" or "px"."""
    lower_limits = np.geomspace(*_WIDTH_RANGE_BY_UNIT[unit], len(_WIDTH_COLORMAP), endpoint=False)
    return _WIDTH_COLORMAP[np.searchsorted(lower_limits[1:], widths)]


def _draw_boxes(canvas: _Canvas, measurement: Measurement) -> None:
    for box in measurement.segmentation.boxes:
        top_left = canvas.to_canvas_point(*box.bounds[:2])
        cv2.rectangle(canvas.image, top_left, canvas.to_canvas_point(*box.bounds[2:]), WHITE, 1)
        canvas.draw_label(f"{box.confidence:.2f}", *top_left)


def _draw_spots(canvas: _Canvas, measurement: Measurement) -> None:
    for spot in measurement.scale_estimate.spots:
        center = canvas.to_canvas_point(spot.x, spot.y)
        radius_px = max(_MIN_SPOT_RADIUS_PX, round(spot.radius_px * canvas.scale_factor))
        cv2.circle(canvas.image, center, radius_px, CYAN, canvas.thickness_px, cv2.LINE_AA)
        cv2.drawMarker(canvas.image, center, BLACK, cv2.MARKER_CROSS, markerSize=7)


def _draw_center_lines(canvas: _Canvas, measurement: Measurement, units_per_px: float, unit: str) -> None:
    for crack in measurement.cracks:
        for polyline in crack.polylines:
            colors = get_width_colors(polyline[1:, 2] * units_per_px, unit).tolist()
            points = [canvas.to_canvas_point(x, y) for x, y, _ in polyline.tolist()]
            for start, end, color in zip(points, points[1:], colors, strict=False):
                cv2.line(canvas.image, start, end, color, canvas.thickness_px, cv2.LINE_AA)


def _draw_crack_labels(canvas: _Canvas, measurement: Measurement, result: ImageResult, unit: str) -> None:
    for crack_number, (crack, crack_result) in enumerate(zip(measurement.cracks, result.cracks, strict=True), 1):
        longest_polyline = max(crack.polylines, key=len)
        x, y, width_px = longest_polyline[len(longest_polyline) // 2]
        text = (
            f"{crack_number} {crack_result.type} {crack_result.width_mean_mm or crack_result.width_mean_px:.2f} {unit}"
        )
        canvas.draw_label(
            text, *canvas.to_canvas_point(x + width_px + _LABEL_OFFSET_PX, y - width_px - _LABEL_OFFSET_PX)
        )


def _draw_scale_bar(canvas: _Canvas, units_per_px: float, unit: str) -> None:
    row_count, column_count = canvas.image.shape[:2]
    margin_px = canvas.line_height_px
    bar_length = round_up_to_tick(column_count / canvas.scale_factor * units_per_px / _MIN_SCALE_BAR_DIVISOR)
    top = row_count - margin_px
    bottom_right = (margin_px + round(bar_length / units_per_px * canvas.scale_factor), top + margin_px // 3)
    cv2.rectangle(canvas.image, (margin_px, top), bottom_right, WHITE, cv2.FILLED)
    cv2.rectangle(canvas.image, (margin_px, top), bottom_right, BLACK, 1)
    canvas.draw_label(f"{bar_length:g} {unit}", margin_px, top - 2)


def _draw_color_bar(canvas: _Canvas, unit: str) -> None:
    row_count, column_count = canvas.image.shape[:2]
    margin_px = canvas.line_height_px
    left = column_count - 12 * margin_px
    right = column_count - margin_px
    top = row_count - margin_px
    color_starts = np.linspace(left, right, len(_WIDTH_COLORMAP), endpoint=False).astype(int).tolist()
    for x, color in zip(color_starts, _WIDTH_COLORMAP.tolist(), strict=True):
        cv2.rectangle(canvas.image, (x, top), (right, top + margin_px // 3), color, cv2.FILLED)
    min_width, midpoint_width, max_width = np.geomspace(*_WIDTH_RANGE_BY_UNIT[unit], 3)
    canvas.draw_label(f"{min_width:g}", left, top - 2)
    canvas.draw_label(f"{midpoint_width:g}", (left + right - margin_px) // 2, top - 2)
    canvas.draw_label(f"{max_width:g} {unit}", right - 2 * margin_px, top - 2)
