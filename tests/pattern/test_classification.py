import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import crackgauge
from crackgauge_core.crack_types import CRACK_TYPES
from crackgauge_core.imaging.image_io import write_image
from crackgauge_core.simulation.crack_patterns import generate_pattern
from edge.measure.classification import classify_crack
from edge.measure.pattern_fit import extract_polylines_mm
from tests.support.crack_factory import create_grid, create_polyline


@pytest.mark.parametrize("crack_type", CRACK_TYPES)
def test_accuracy_on_held_out_synthetic_cracks(crack_type):
    patterns = [generate_pattern(seed, crack_type, (400, 400)) for seed in range(5000, 5020)]
    predicted_types = [classify_crack(extract_polylines_mm(pattern), in_mm=True).type for pattern in patterns]
    assert predicted_types.count(crack_type) >= 19


@given(st.floats(-40, 40), st.floats(1e-3, 1e5), st.floats(-1e6, 1e6), st.booleans())
def test_straight_crack_is_classified_by_nearest_axis(angle_deg, length, offset, in_mm):
    direction = np.array([np.cos(np.radians(angle_deg)), np.sin(np.radians(angle_deg)), 0])
    polyline = np.array([offset, offset, 1]) + np.outer([0, length], direction)
    assert classify_crack([polyline], in_mm).type == "transverse"
    assert classify_crack([polyline[:, [1, 0, 2]]], in_mm).type == "longitudinal"


@pytest.mark.parametrize(
    ("column_count", "row_count", "cell_size_mm", "expected_type"),
    [(3, 4, 900, "block"), (2, 2, 1500, "block"), (6, 5, 120, "alligator"), (3, 300, 150, "alligator")],
)
def test_grid_has_correct_outline_area_and_fragment_size(column_count, row_count, cell_size_mm, expected_type):
    pattern = classify_crack(create_grid(column_count, row_count, cell_size_mm), in_mm=True)
    assert pattern.type == expected_type
    assert pattern.area == pytest.approx(column_count * row_count * cell_size_mm**2, rel=0.04)
    assert pattern.fragment_size == pytest.approx(cell_size_mm, rel=0.04)
    expected_corner_mm = (column_count * cell_size_mm, row_count * cell_size_mm)
    np.testing.assert_allclose(pattern.outline.max(axis=0), expected_corner_mm, atol=0.25 * cell_size_mm)


def test_area_of_concave_network_excludes_isolated_branch():
    branch = create_polyline((1200, 100), (2500, 100))
    pattern = classify_crack([*create_grid(12, 3, 100), *create_grid(3, 12, 100), branch], in_mm=True)
    assert pattern.area == pytest.approx(63 * 100**2, rel=0.05)


@pytest.mark.parametrize("crack_type", ["block", "alligator"])
def test_area_and_fragment_size_of_synthetic_networks(crack_type):
    for seed in range(5000, 5005):
        network = generate_pattern(seed, crack_type, complete=True)
        cell_areas_mm2 = [cv2.contourArea(cell.astype(np.float32)) * network.mm_per_px**2 for cell in network.cells_px]
        pattern = classify_crack(extract_polylines_mm(network), in_mm=True)
        assert pattern.area == pytest.approx(sum(cell_areas_mm2), rel=0.2)
        assert pattern.fragment_size == pytest.approx(np.sqrt(np.median(cell_areas_mm2)), rel=0.15)


def test_small_loops_along_linear_crack_are_not_a_network():
    loops = [create_polyline((0, y), (40, y + 40), (0, y + 80)) for y in range(200, 9000, 600)]
    pattern = classify_crack([create_polyline((0, 0), (0, 10_000)), *loops], in_mm=True)
    assert pattern.type == "longitudinal"
    assert pattern.area is None


def test_small_loop_does_not_determine_fragment_size_of_open_network():
    branches = [create_polyline((x, -900), (x, 900)) for x in range(0, 2400, 200)]
    loop = create_polyline((0, 60), (60, 60), (60, 0))
    pattern = classify_crack([create_polyline((0, 0), (2200, 0)), *branches, loop], in_mm=True)
    assert pattern.fragment_size is None or pattern.fragment_size > 150


def test_zero_length_crack_has_linear_type():
    assert classify_crack([np.ones((2, 3))] * 3, in_mm=True).type in ("transverse", "longitudinal")


@pytest.mark.parametrize(("travel_direction", "expected_type"), [("up", "transverse"), ("left", "longitudinal")])
def test_type_depends_on_travel_direction(tmp_path, travel_direction, expected_type):
    mask = generate_pattern(5000, "transverse", (200, 300)).render_mask((200, 300))
    write_image(tmp_path / "road.png", 150 - mask // 2)
    write_image(tmp_path / "masks" / "road.png", mask)
    (tmp_path / "rig.yaml").write_text(f"travel: {travel_direction}\n")
    (result,) = crackgauge.measure(tmp_path / "road.png", use_masks=tmp_path / "masks", rig=tmp_path / "rig.yaml")
    assert result.cracks[0].type == expected_type
