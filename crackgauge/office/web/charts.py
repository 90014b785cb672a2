"""Chart geometry in SVG coordinates (x right, y down). The templates generate the markup."""

import math
from dataclasses import dataclass

import numpy as np
import shapely

from crackgauge.office.ticks import round_up_to_tick
from crackgauge.office.web.formatting import UnitFormatter

HORIZONTAL_MARGINS = (44, 16)  # (left, right)
VERTICAL_MARGIN = 22
MIN_X_TICK_SPACING = 55
MAX_Y_INTERVAL_COUNT = 4
MAX_STRIP_BAR_COUNT = 110
MIN_LENGTH_FOR_KM_LABELS_M = 2000
SEVERITY_COLOR_RAMP_RGB = np.array([(158, 198, 232), (66, 130, 194), (20, 48, 92)])
UNGRADED_COLOR = "#b4bac2"


def format_svg_path(points: np.ndarray, decimals: int = 1) -> str:
    """Return SVG path data for a polyline of shape (point_count, 2)."""
    return "M" + " ".join(f"{x:.{decimals}f},{y:.{decimals}f}" for x, y in points.tolist())


def format_simplified_path(polylines: list[np.ndarray], tolerance: float) -> str:
    """Return SVG path data with integer coordinates, for polylines of shape (point_count, 2)."""
    lines = shapely.simplify(
        [shapely.linestrings(polyline) for polyline in polylines], tolerance, preserve_topology=False
    )
    return "".join(format_svg_path(shapely.get_coordinates(line), decimals=0) for line in lines)


@dataclass(frozen=True)
class Axes:
    """Maps data values to SVG coordinates. The y axis runs from 0 to the first tick at or above `y_max`."""

    width: int
    height: int
    x_min: float
    x_max: float
    y_max: float
    x_factor: float = 1  # Converts data values to the unit of the labels, as does `y_factor`.
    y_factor: float = 1

    left = HORIZONTAL_MARGINS[0]
    top = VERTICAL_MARGIN

    @property
    def right(self) -> int:
        return self.width - HORIZONTAL_MARGINS[1]

    @property
    def bottom(self) -> int:
        return self.height - VERTICAL_MARGIN

    @property
    def _y_step(self) -> float:
        return round_up_to_tick((self.y_max or 1) * self.y_factor / MAX_Y_INTERVAL_COUNT) / self.y_factor

    @property
    def _y_limit(self) -> float:
        return math.ceil((self.y_max or 1) / self._y_step) * self._y_step

    def project_x(self, value: np.ndarray | float) -> np.ndarray:
        return np.asarray(np.interp(value, (self.x_min, self.x_max), (self.left, self.right))).round(1)

    def project_y(self, value: np.ndarray | float) -> np.ndarray:
        return np.asarray(np.interp(value, (0, self._y_limit), (self.bottom, self.top))).round(1)

    @property
    def x_ticks(self) -> list[tuple[np.ndarray, str]]:
        """The (SVG coordinate, label) of each tick."""
        min_step = (self.x_max - self.x_min) * MIN_X_TICK_SPACING / self.width
        step = round_up_to_tick(min_step * self.x_factor) / self.x_factor
        values = np.arange(math.ceil(self.x_min / step), math.floor(self.x_max / step + 1e-9) + 1) * step
        return [(self.project_x(value), f"{value * self.x_factor:,.10g}") for value in values]

    @property
    def y_ticks(self) -> list[tuple[np.ndarray, str]]:
        values = np.arange(round(self._y_limit / self._y_step) + 1) * self._y_step
        return [(self.project_y(value), f"{value * self.y_factor:,.10g}") for value in values]


def build_stacked_bar_paths(axes: Axes, x_starts: np.ndarray, x_ends: np.ndarray, heights: np.ndarray) -> list[str]:
    """Return SVG path data for each series. `heights` has shape (bar_count, series_count)."""
    lefts = axes.project_x(x_starts) + 0.5
    rights = axes.project_x(x_ends) - 0.5
    boundaries = axes.project_y(np.column_stack([np.zeros(len(heights)), heights.cumsum(axis=1)]))
    return [
        "".join(
            f"M{lefts[index]:.1f},{bottoms[index]}V{tops[index]}H{rights[index]:.1f}V{bottoms[index]}Z"
            for index in np.flatnonzero(series_heights)
        )
        for series_heights, bottoms, tops in zip(heights.T, boundaries.T[:-1], boundaries.T[1:], strict=True)
    ]


def create_strip_axes(size: tuple[int, int], extent: np.ndarray, max_length_m: float, units: str) -> tuple[Axes, str]:
    """Return axes of crack length by chainage over the interval set `extent`, and the symbol of the chainage unit."""
    formatter = UnitFormatter(units)
    from_m, to_m = extent[[0, -1], [0, 1]].tolist()
    unit = formatter.long_unit if to_m - from_m >= MIN_LENGTH_FOR_KM_LABELS_M else formatter.get_unit("chainage_m")
    return Axes(*size, from_m, to_m, max_length_m, unit.factor, formatter.get_unit("crack_m").factor), unit.symbol


def compute_bar_length_m(extent: np.ndarray, units: str) -> float:
    return UnitFormatter(units).round_up_distance((extent[-1, 1] - extent[0, 0]) / MAX_STRIP_BAR_COUNT)


def create_severity_colors(severity_count: int) -> list[str]:
    """Return hex colors by ascending severity, then `UNGRADED_COLOR`. They remain distinct in grayscale print."""
    positions = np.linspace(0, 2, severity_count) if severity_count > 1 else np.ones(1)
    channels = [np.interp(positions, range(3), channel) for channel in SEVERITY_COLOR_RAMP_RGB.T]
    colors_rgb = np.column_stack(channels).round().astype(int)
    return [*(f"#{bytes(rgb).hex()}" for rgb in colors_rgb.tolist()), UNGRADED_COLOR]
