import numpy as np
import pytest

from engines.classical.pyramid import LevelResult, iterate_pyramid, remove_adjacent_cracks, remove_duplicates


def create_line_result(length_px, intensity):
    mask = np.zeros((20, 120), np.uint8)
    mask[10, :length_px] = 1
    return LevelResult(200 * mask, intensity * mask)


@pytest.mark.parametrize(
    ("shape", "expected_shapes"), [((19, 500), []), ((39, 500), [(39, 500)]), ((41, 501), [(41, 501), (20, 250)])]
)
def test_iterate_pyramid_stops_at_the_minimum_side(shape, expected_shapes):
    assert [image.shape for image in iterate_pyramid(np.zeros(shape, np.uint8))] == expected_shapes


@pytest.mark.parametrize(
    ("finer_length_px", "finer_intensity", "expected_length_px"),
    [
        pytest.param(100, 30, 0, id="duplicate"),
        pytest.param(90, 30, 0, id="short extension"),
        pytest.param(70, 30, 31, id="long extension"),
        pytest.param(40, 30, 100, id="mostly uncovered"),
        pytest.param(100, 10, 100, id="higher intensity at the coarser level"),
    ],
)
def test_remove_duplicates_retains_new_cracks(finer_length_px, finer_intensity, expected_length_px):
    probability = remove_duplicates(create_line_result(100, 30), create_line_result(finer_length_px, finer_intensity))
    assert np.count_nonzero(probability) == expected_length_px


@pytest.mark.parametrize(("crack_row", "expected_length_px"), [(51, 0), (60, 100)])
def test_remove_adjacent_cracks_drops_entire_components(crack_row, expected_length_px):
    probability = np.zeros((83, 481), np.uint8)
    probability[crack_row, :20] = 200
    level_probability = remove_adjacent_cracks(create_line_result(100, 30).probability, probability, pyramid_level=2)
    assert np.count_nonzero(level_probability) == expected_length_px
