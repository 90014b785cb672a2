from dataclasses import replace

import cv2
import numpy as np
import pytest

from edge.store.road_image import NO_DATA, RoadWindow
from tests.support.road_image_factory import create_road_tiles, write_road_image

TEXTURE = cv2.resize(np.random.default_rng(0).integers(40, 220, (125, 10), np.uint8), (160, 2000))


def test_render_reproduces_the_image_across_tiles_and_parts(tmp_path):
    tiles = create_road_tiles(TEXTURE, -1.0, -0.4, 5)
    image = write_road_image(tmp_path, tiles[:2], tiles[1:])  # A crash can store a tile twice.
    assert image.bounds == pytest.approx(RoadWindow(-1.0, 9.0, -0.4, 0.4))
    assert image.mm_per_px == 5
    assert cv2.absdiff(image.render(image.bounds, 5), TEXTURE).mean() < 1.5
    assert cv2.absdiff(image.render(RoadWindow(2.5, 3.5, 0, 0.2), 5), TEXTURE[1100:1300, 80:120]).mean() < 1.5


@pytest.mark.parametrize("mm_per_px", [2, 7, 20, 100])
def test_render_leaves_no_row_empty_at_any_scale(tmp_path, mm_per_px):
    image = write_road_image(tmp_path, create_road_tiles(TEXTURE, 0, 0, 5))
    rendered_image = image.render(RoadWindow(0, 9.8, 0, 0.7), mm_per_px)
    expected = cv2.resize(TEXTURE[40:, :140], rendered_image.shape[::-1], interpolation=cv2.INTER_AREA)
    assert rendered_image.min() > NO_DATA
    assert cv2.absdiff(rendered_image, expected).mean() < 5


def test_only_uncovered_pixels_are_no_data(tmp_path):
    image = write_road_image(tmp_path, create_road_tiles(np.zeros((100, 100), np.uint8), 1, 0, 10))
    is_covered = image.render(RoadWindow(0, 3, -1, 2), 10) != NO_DATA
    assert is_covered[100:200, 100:200].all()
    assert is_covered.sum() == 100 * 100


def test_adjacent_cameras_are_blended(tmp_path):
    left_tiles = create_road_tiles(np.full((40, 200), 100, np.uint8), 0, -0.97, 5, camera_index=0)
    right_tiles = create_road_tiles(np.full((40, 200), 160, np.uint8), 0, -0.03, 5, camera_index=1)
    row = write_road_image(tmp_path, left_tiles + right_tiles).render(RoadWindow(0, 0.2, -0.9, 0.9), 5)[0].astype(int)
    assert (row[0], row[-1]) == (100, 160)
    assert np.abs(np.diff(row)).max() < 12


def test_damaged_tile_is_skipped(tmp_path):
    first_tile, *other_tiles = create_road_tiles(TEXTURE, 0, 0, 5)
    rendered_image = write_road_image(tmp_path, [replace(first_tile, jpeg=b"x"), *other_tiles]).render(
        RoadWindow(0, 10, 0, 0.8), 100
    )
    assert (rendered_image[60:] == NO_DATA).all()
    assert (rendered_image[:60] != NO_DATA).all()


def test_survey_without_tiles_has_no_bounds(tmp_path):
    image = write_road_image(tmp_path, [])
    assert (image.bounds, image.mm_per_px) == (None, None)
