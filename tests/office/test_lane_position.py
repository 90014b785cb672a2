import numpy as np
import pytest

from crackgauge.office.lane_position import LANE_SOURCES, fit_lane

CHAINAGES_M = np.arange(0, 200, 0.9)
IS_DASH = CHAINAGES_M % 12 < 3


def get_true_center_m(chainage_m):
    return 0.3 * np.sin(chainage_m * 2 * np.pi / 50)


def create_markings(offset_m, is_visible=True):
    """Return the markings of a line at `offset_m` from the lane's center, with 5 mm of noise."""
    right_offsets_m = (
        get_true_center_m(CHAINAGES_M) + offset_m + np.random.default_rng(0).normal(0, 0.005, len(CHAINAGES_M))
    )
    markings = np.column_stack([CHAINAGES_M, right_offsets_m, np.ones_like(right_offsets_m)])
    return markings[np.broadcast_to(is_visible, len(markings))]


def list_sources(lane, chainages_m):
    return [LANE_SOURCES[index] for index in lane.get_source_indices(np.array(chainages_m))]


LAYOUTS = {
    "solid": [(-1.85, True), (1.85, True)],
    "dashed": [(-1.85, IS_DASH), (1.85, IS_DASH)],
    "one side at a time": [(-1.85, get_true_center_m(CHAINAGES_M) > 0), (1.85, get_true_center_m(CHAINAGES_M) < 0)],
    "double line and arrow": [(-2.15, True), (-1.85, True), (1.85, IS_DASH), (0.0, IS_DASH)],
    "false detections": [(-1.85, True), (1.85, True), (1.4, np.arange(len(CHAINAGES_M)) % 31 == 5)],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_center_is_within_50_mm_under_wander(layout):
    lane = fit_lane(np.concatenate([create_markings(*line) for line in LAYOUTS[layout]]), default_width_m=3.5)
    chainages_m = np.arange(1, 194, 0.37)
    assert lane.get_center_m(chainages_m) == pytest.approx(get_true_center_m(chainages_m), abs=0.05)
    assert lane.get_width_m(chainages_m) == pytest.approx(3.7, abs=0.05)
    assert set(list_sources(lane, chainages_m)) == {"markings"}


def test_one_marking_uses_the_default_width():
    lane = fit_lane(create_markings(-1.85), default_width_m=3.7)
    assert lane.get_center_m(CHAINAGES_M) == pytest.approx(get_true_center_m(CHAINAGES_M), abs=0.02)
    assert list_sources(lane, [100]) == ["one marking"]


def test_unmarked_road_uses_the_vehicle_center_line():
    is_marked = (CHAINAGES_M < 60) | (CHAINAGES_M > 120)
    lane = fit_lane(np.concatenate([create_markings(side_m, is_marked) for side_m in (-1.85, 1.85)]), 3.5)
    assert list_sources(lane, [-10, 30, 65, 115, 150, 210]) == [
        "vehicle",
        "markings",
        "vehicle",
        "vehicle",
        "markings",
        "vehicle",
    ]
    assert lane.get_center_m(np.array([-10, 65, 115, 210])).tolist() == [0, 0, 0, 0]


@pytest.mark.parametrize("markings", [np.empty((0, 3)), np.array([[5, 1.8, 0.5]])])
def test_survey_without_a_line_uses_the_vehicle_center_line(markings):
    offsets_m, sources = fit_lane(markings, 3.5).locate_boxes(np.array([4.0]), np.array([6.0]), np.array([0.4]))
    assert (offsets_m.tolist(), LANE_SOURCES[sources[0]]) == ([0.4], "vehicle")


def test_lane_change_is_not_interpolated():
    shifts_m = np.interp(CHAINAGES_M, [90, 110], [0, -3.7])
    lines = [create_markings(offset_m) + np.outer(shifts_m, [0, 1, 0]) for offset_m in (-1.85, 1.85, 5.55)]
    markings = np.concatenate(lines)
    lane = fit_lane(markings[np.abs(markings[:, 1]) < 2.2], 3.5)
    assert list_sources(lane, [80, 100, 120]) == ["markings", "vehicle", "markings"]
