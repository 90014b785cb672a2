"""Export of road images as georeferenced rasters: one GeoPackage layer for each survey, in its UTM zone.

Map positions are complex numbers, east + 1j * north, in meters.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
from pyproj import Transformer
from scipy.interpolate import PchipInterpolator
from tqdm import tqdm

from crackgauge.office.export.tile_pyramid import TILE_SIZE_PX, WGS84_EPSG_CODE, TilePyramid, initialize_geopackage
from crackgauge.office.inventory import Inventory
from crackgauge.office.roads import intervals
from crackgauge.office.survey_data import SurveyData
from crackgauge_core.errors import InputError
from crackgauge_core.fileio.atomic import replace_atomically
from edge.store.road_image import RoadImage, RoadWindow

CHUNK_LENGTH_TILES = 16
CHUNK_MARGIN_TILES = 2  # over a tile's diagonal, so that a chunk completes every tile that it touches
LATERAL_MARGIN_FRACTION = 0.05  # of the image's width, which varies with the camera's height
DIRECTION_BASELINE_M = 4.0
PROJECTION_ITERATION_COUNT = 6
NODE_SPACING_PX = 32  # Road coordinates are computed at this spacing, and interpolated between.


class _VehiclePath:
    """A smooth curve through one part of a track, which has rows of (chainage_m, lon, lat)."""

    def __init__(self, vertices: np.ndarray, transformer: Transformer) -> None:
        self.from_m, self.to_m = vertices[[0, -1], 0].tolist()
        self.vertices_m = np.column_stack(transformer.transform(vertices[:, 1], vertices[:, 2]))
        self._spline = PchipInterpolator(vertices[:, 0], self.vertices_m)

    def _get_position(self, chainage_m: np.ndarray) -> np.ndarray:
        return self._spline(np.clip(chainage_m, self.from_m, self.to_m)) @ np.array([1, 1j])

    def _get_direction(self, chainage_m: np.ndarray) -> np.ndarray:
        behind_m = np.clip(chainage_m, self.from_m, self.to_m) - DIRECTION_BASELINE_M / 2
        return np.exp(1j * np.angle(self._get_position(behind_m + DIRECTION_BASELINE_M) - self._get_position(behind_m)))

    def road_to_map(self, chainage_m: np.ndarray, right_m: np.ndarray) -> np.ndarray:
        return self._get_position(chainage_m) - 1j * right_m * self._get_direction(chainage_m)

    def map_to_road(self, positions_m: np.ndarray, initial_chainage_m: float) -> tuple[np.ndarray, np.ndarray]:
        """Return (chainage_m, right_m) of positions near `initial_chainage_m`, by fixed-point iteration."""
        chainage_m = np.full(positions_m.shape, initial_chainage_m)
        for _ in range(PROJECTION_ITERATION_COUNT):
            ahead_left_m = (positions_m - self._get_position(chainage_m)) / self._get_direction(chainage_m)
            chainage_m = np.clip(chainage_m, self.from_m, self.to_m) + ahead_left_m.real
        return chainage_m, -ahead_left_m.imag


def export_road_images(inventory: Inventory, output_path: Path) -> tuple[int, list[str]]:
    """Write the selected roads. Return the layer count, and the IDs of the surveys that have no positioned image."""
    if output_path.with_name(f"{output_path.name}-wal").exists():  # SQLite would replay that log into the new file.
        raise InputError(f"{output_path} is open in a GIS program; close it there, or export to another path")
    passes = [road_pass for road in inventory.roads for road_pass in road.passes]
    skipped_ids = []
    try:
        with replace_atomically(output_path) as temporary_path, closing(sqlite3.connect(temporary_path)) as connection:
            initialize_geopackage(connection)
            for survey_data in inventory.surveys:
                bounds_m = [(item.from_m, item.to_m) for item in passes if item.survey_data is survey_data]
                if not _write_layer(connection, survey_data, intervals.merge_intervals(np.array(bounds_m))):
                    skipped_ids.append(survey_data.survey.id)
            if len(skipped_ids) == len(inventory.surveys):
                raise InputError(
                    "no selected survey has a road image with a position in this store. An image needs a scale and "
                    "GNSS during the drive; `crackgauge sync` transfers it as the part kind `imagery`"
                )
            connection.commit()
    except sqlite3.OperationalError as error:
        raise InputError(f"cannot write {output_path}: {error}") from error
    return len(inventory.surveys) - len(skipped_ids), skipped_ids


def _write_layer(connection: sqlite3.Connection, survey_data: SurveyData, selected_m: np.ndarray) -> bool:
    """Write the interval set `selected_m` of survey chainage. Return False if it has no image or no position."""
    image = RoadImage(survey_data.store, survey_data.survey)
    track_parts = survey_data.track.parts
    if image.bounds is None or image.mm_per_px is None or not track_parts:
        return False
    epsg_code = _get_utm_epsg_code(*track_parts[0][0, 1:])
    transformer = Transformer.from_crs(WGS84_EPSG_CODE, epsg_code, always_xy=True)
    paths = [_VehiclePath(vertices, transformer) for vertices in track_parts]
    from_m, to_m, left_m, right_m = image.bounds
    margin_m = LATERAL_MARGIN_FRACTION * (right_m - left_m)
    radius_m = max(-left_m, right_m) + 2 * margin_m
    vertices_m = np.concatenate([path.vertices_m for path in paths])
    bounds_m = np.concatenate([vertices_m.min(axis=0) - radius_m, vertices_m.max(axis=0) + radius_m])
    pyramid = TilePyramid(connection, f"road_{survey_data.survey.id}", epsg_code, bounds_m, image.mm_per_px / 1e3)

    for path in paths:
        available_m = np.array([[max(from_m, path.from_m), min(to_m, path.to_m)]])
        if available_m[0, 0] < available_m[0, 1]:
            for start_m, end_m in intervals.intersect_intervals(selected_m, available_m).tolist():
                _paint_window(pyramid, image, path, RoadWindow(start_m, end_m, left_m - margin_m, right_m + margin_m))
    pyramid.build_overviews()
    return True


def _get_utm_epsg_code(lon: float, lat: float) -> int:
    return (32601 if lat >= 0 else 32701) + int((lon + 180) % 360 // 6)


def _paint_window(pyramid: TilePyramid, image: RoadImage, path: _VehiclePath, window: RoadWindow) -> None:
    pixel_size_m = pyramid.tile_size_m / TILE_SIZE_PX
    chunk_length_m = CHUNK_LENGTH_TILES * pyramid.tile_size_m
    margin_m = CHUNK_MARGIN_TILES * pyramid.tile_size_m
    painted_tiles: dict[tuple[int, int], float] = {}
    chunk_starts_m = np.arange(window.from_m, window.to_m, chunk_length_m).tolist()
    for from_m in tqdm(chunk_starts_m, "road image", leave=False, disable=None):
        to_m = min(from_m + chunk_length_m, window.to_m)
        source = window._replace(from_m=max(from_m - margin_m, window.from_m), to_m=min(to_m + margin_m, window.to_m))
        pixels = image.render(source, 1e3 * pixel_size_m)
        tiles = dict(_list_tiles(pyramid, path, window._replace(from_m=from_m, to_m=to_m)))
        for column, row in sorted(tiles.keys() - painted_tiles.keys()):
            chainage_m, right_m = _compute_tile_coordinates(pyramid, path, column, row, tiles[column, row])
            x = (right_m - source.left_m) / pixel_size_m - 0.5
            y = (source.to_m - chainage_m) / pixel_size_m - 0.5
            pyramid.paint_tile(column, row, _sample_image(pixels, x, y))
        painted_tiles = tiles


def _list_tiles(
    pyramid: TilePyramid, path: _VehiclePath, window: RoadWindow
) -> Iterator[tuple[tuple[int, int], float]]:
    """Yield the (column, row) of each tile that `window` touches, with a chainage in it. Tiles repeat."""
    spacing_m = pyramid.tile_size_m / 8
    chainages_m = np.linspace(window.from_m, window.to_m, int((window.to_m - window.from_m) / spacing_m) + 2)
    right_offsets_m = np.linspace(window.left_m, window.right_m, int((window.right_m - window.left_m) / spacing_m) + 2)
    chainages_m, right_offsets_m = (grid.ravel() for grid in np.meshgrid(chainages_m, right_offsets_m))
    offsets = (path.road_to_map(chainages_m, right_offsets_m) - pyramid.origin_m) / pyramid.tile_size_m
    for offset, chainage_m in zip(offsets.tolist(), chainages_m.tolist(), strict=True):
        yield (int(offset.real), int(-offset.imag)), chainage_m


def _compute_tile_coordinates(
    pyramid: TilePyramid, path: _VehiclePath, column: int, row: int, initial_chainage_m: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the chainage and the lateral offset of each pixel of a tile."""
    nodes = (np.arange(-1, TILE_SIZE_PX // NODE_SPACING_PX + 1) + 0.5) * NODE_SPACING_PX / TILE_SIZE_PX
    positions_m = pyramid.origin_m + pyramid.tile_size_m * (column + nodes - 1j * (row + nodes[:, None]))
    chainage_m, right_m = (
        cv2.resize(grid, None, fx=NODE_SPACING_PX, fy=NODE_SPACING_PX)[NODE_SPACING_PX:, NODE_SPACING_PX:]
        for grid in path.map_to_road(positions_m, initial_chainage_m)
    )
    return chainage_m[:TILE_SIZE_PX, :TILE_SIZE_PX], right_m[:TILE_SIZE_PX, :TILE_SIZE_PX]


def _sample_image(pixels: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Use the nearest pixel, which never mixes the road with the no-data value."""
    return cv2.remap(pixels, x.astype(np.float32), y.astype(np.float32), cv2.INTER_NEAREST)
