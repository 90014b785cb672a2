import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from calibration.rig import Lasers, Rig
from calibration.spots.geometry import (
    compute_distances,
    compute_height_ratio,
    compute_pair_scales,
    match_spot_order,
    predict_third_spot,
)


@pytest.mark.parametrize(("side_lengths", "expected_ratio"), [((50, 50, 100), 0), ((3, 5, 4), 0.48), ((1, 1, 2.01), 0)])
def test_compute_height_ratio(side_lengths, expected_ratio):
    assert compute_height_ratio(np.array(side_lengths)) == pytest.approx(expected_ratio)


def test_compute_pair_scales_corrects_divergence():
    rig = Rig(mm_per_px=0.2, lasers=Lasers(spacings_mm=(50, 50, 100), spread_px=(20, 20, 40)))
    spacings_at_new_height_mm = np.array([51, 51, 102])
    assert compute_pair_scales(spacings_at_new_height_mm / 0.25, rig) == pytest.approx([0.25] * 3)


@pytest.mark.parametrize(
    ("reference_spots", "expected_order"),
    [
        (None, [0, 2, 1]),
        (np.array([[0, 0], [45, 0], [100, 0]]), [1, 2, 0]),
        (np.array([[0, 0], [0, 45], [0, 100]]), [0, 2, 1]),
    ],
    ids=["no reference", "aligned reference", "rotated reference"],
)
def test_match_spot_order_prefers_reference_over_spacings(reference_spots, expected_order):
    rig = Rig(lasers=Lasers(spacings_mm=(45, 55, 100)))
    spots = np.array([[100.0, 0], [0, 0], [55, 0]])
    assert match_spot_order(spots, rig, reference_spots).tolist() == expected_order


@given(st.floats(-2, 3), st.floats(0.2, 2), st.permutations(range(3)))
def test_predict_third_spot_includes_true_position(x, y, order):
    spots_mm = np.array([[0, 0], [1, 0], [x, y]])
    spots_px = (spots_mm @ np.array([[80, 30], [-30, 80]]) + 200)[list(order)]
    predicted_px = predict_third_spot(spots_px[:2], tuple(compute_distances(spots_mm)))
    assert np.linalg.norm(predicted_px - spots_px[2], axis=1).min() < 0.01 * np.linalg.norm(spots_px[1] - spots_px[0])
