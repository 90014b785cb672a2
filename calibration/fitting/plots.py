"""Diagnostic plots of calibration results, as BGR images."""

from collections.abc import Sequence

import cv2
import numpy as np

from calibration.fitting.charuco import BoardDetection
from calibration.lens import Lens, compute_pixel_sizes, create_sample_points
from crackgauge_core.imaging.canvas import ScaledCanvas

Color = tuple[int, int, int]  # BGR
Point = tuple[float, float] | np.ndarray

CANVAS_SIDE_PX = 1280
RESIDUAL_MAGNIFICATION = 50
YELLOW = (0, 220, 255)
GREEN = (60, 200, 60)
BLUE = (200, 110, 30)
GRAY = (200, 200, 200)
BLACK = (0, 0, 0)
WHITE = (255, 255, 255)

_FONT = cv2.FONT_HERSHEY_SIMPLEX
_FONT_SCALE = 0.6
_CHART_HEIGHT_PX = 720
_CHART_ORIGIN_PX = (100, 350)
_CHART_X_EXTENT_PX = 1140
_CHART_Y_EXTENT_PX = 290  # above and below the origin
_MAX_DECIMAL_TICK = 100  # An x axis up to this value is labeled with one decimal.


class _Canvas(ScaledCanvas):
    """A resized copy of an image. Points are in the original's image coordinates; sizes are in canvas pixels."""

    def __init__(self, image: np.ndarray) -> None:
        super().__init__(image, CANVAS_SIDE_PX / max(image.shape[:2]))

    def draw_line(self, start: Point, end: Point, color: Color) -> None:
        cv2.line(self.image, self.to_canvas_point(*start), self.to_canvas_point(*end), color, 1, cv2.LINE_AA)

    def draw_circle(self, center: Point, radius_px: int, color: Color) -> None:
        cv2.circle(self.image, self.to_canvas_point(*center), radius_px, color, 2, cv2.LINE_AA)

    def draw_label(self, center: Point, text: str, y_offset_px: int = 0, color: Color = YELLOW) -> None:
        """Draw `text` on a contrasting background, clamped to the canvas."""
        (width, height), _ = cv2.getTextSize(text, _FONT, _FONT_SCALE, 1)
        center_x, center_y = self.to_canvas_point(*center)
        left = min(max(center_x - width // 2, 4), self.image.shape[1] - width - 4)
        baseline = min(max(center_y + y_offset_px + height // 2, height + 4), self.image.shape[0] - 6)
        background = WHITE if color == BLACK else BLACK
        cv2.rectangle(self.image, (left - 4, baseline - height - 4), (left + width + 4, baseline + 6), background, -1)
        cv2.putText(self.image, text, (left, baseline), _FONT, _FONT_SCALE, color, 1, cv2.LINE_AA)


def plot_lasers(image: np.ndarray, spots_px: np.ndarray, spacings_mm: Sequence[float]) -> np.ndarray:
    """Annotate `image` with the numbered spots, shape (3, 2) in image coordinates, and their spacings."""
    canvas = _Canvas(image)
    index_pairs = ((0, 1), (1, 2), (0, 2))
    label_offsets_px = (-22, -22, 60)
    for (start, end), spacing_mm, y_offset_px in zip(index_pairs, spacings_mm, label_offsets_px, strict=True):
        canvas.draw_line(spots_px[start], spots_px[end], YELLOW)
        midpoint_px = (spots_px[start] + spots_px[end]) / 2
        canvas.draw_label(midpoint_px, f"{start + 1} to {end + 1}: {spacing_mm:.2f} mm", y_offset_px)
    for spot_number, spot_px in enumerate(spots_px, 1):
        canvas.draw_circle(spot_px, 22, GREEN)
        canvas.draw_label(spot_px, str(spot_number), y_offset_px=-42)
    return canvas.image


def plot_lens(image: np.ndarray, boards: Sequence[BoardDetection], lens: Lens) -> np.ndarray:
    """Annotate `image` with each corner's magnified residual, and with the relative pixel size at nine points."""
    canvas = _Canvas(image // 2)
    for board in boards:
        for corner_px, residual_px in zip(board.corners_px, board.compute_residuals_px(lens), strict=True):
            canvas.draw_circle(corner_px, 3, GREEN)
            canvas.draw_line(corner_px, corner_px + RESIDUAL_MAGNIFICATION * residual_px, WHITE)
    shape = boards[0].shape
    points_px = create_sample_points(shape, grid_size=3)
    pixel_sizes = np.sqrt(compute_pixel_sizes(points_px, shape, lens).prod(0))
    for point_px, pixel_size in zip(points_px, pixel_sizes, strict=True):
        canvas.draw_label(point_px, f"{pixel_size - 1:+.1%}")
    return canvas.image


def plot_residuals(x_values: np.ndarray, series: dict[str, np.ndarray], x_title: str, y_title: str) -> np.ndarray:
    """Draw a scatter plot of up to two named `series` against positive `x_values`, with y = 0 at the center."""
    canvas = _Canvas(np.full((_CHART_HEIGHT_PX, CANVAS_SIDE_PX), 255, np.uint8))
    max_x = 1.05 * x_values.max()
    max_y = 1.1 * max(float(np.abs(list(series.values())).max()), 0.1)
    origin_x, origin_y = _CHART_ORIGIN_PX

    def data_to_pixel(x: float, y: float) -> Point:
        return origin_x + _CHART_X_EXTENT_PX * x / max_x, origin_y - _CHART_Y_EXTENT_PX * y / max_y

    for y_tick in np.linspace(-1, 1, 5) * max_y:
        start_px = data_to_pixel(0, y_tick)
        canvas.draw_line(start_px, data_to_pixel(max_x, y_tick), GRAY if y_tick else BLACK)
        canvas.draw_label((origin_x - 45, start_px[1]), f"{y_tick:+.2f}", color=BLACK)
    for x_tick in np.linspace(0, max_x, 6):
        tick_label = f"{x_tick:.4g}" if max_x > _MAX_DECIMAL_TICK else f"{x_tick:.1f}"
        canvas.draw_label(data_to_pixel(x_tick, -max_y), tick_label, y_offset_px=20, color=BLACK)
    canvas.draw_label((670, 700), x_title, color=BLACK)
    canvas.draw_label((0, 25), y_title, color=BLACK)
    for index, ((name, y_values), color) in enumerate(zip(series.items(), (BLUE, GREEN), strict=False)):
        legend_x = 620 + 300 * index
        canvas.draw_circle((legend_x, 25), 4, color)
        canvas.draw_label((legend_x + 130, 25), name, color=BLACK)
        for x, y in zip(x_values.tolist(), y_values.tolist(), strict=True):
            canvas.draw_circle(data_to_pixel(x, y), 3, color)
    return canvas.image
