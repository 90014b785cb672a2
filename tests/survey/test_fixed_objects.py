"""Road cracks, parts of which can recur at the same pixels. `test_image_faults` covers a hair and a cable."""

import numpy as np
import pytest

from crackgauge_core.simulation.scenarios import create_crack_network, create_linear_crack
from edge.measure.crack import Crack
from edge.survey.fixed_objects import FixedObjectFilter
from edge.survey.frame_analysis import FrameAnalysis

FRAME_SHAPE = (512, 640)  # at 1 mm/px
LARGE_FRAME_SHAPE = (2048, 2448)  # at 0.55 mm/px
FRAME_COUNT = 5


def create_analysis(network, chainage_mm):
    polylines = [polyline + np.array([FRAME_SHAPE[1] / 2, -chainage_mm, 0]) for polyline in network.polylines]
    polylines = [polyline[(polyline[:, 1] >= 0) & (polyline[:, 1] < FRAME_SHAPE[0])] for polyline in polylines]
    crack = Crack(tuple(polyline for polyline in polylines if len(polyline) > 4), 1.0, 0.0, False)
    return FrameAnalysis(None, image_shape=FRAME_SHAPE, cracks=((crack, None),))


def filter_first_frame(crack_type, step_mm):
    """Return the fraction of the polylines that is removed, and the warning."""
    network = create_crack_network(crack_type, (-0.3, 0), (6, 22), 0.1, 4)
    analysis, *lookahead = (create_analysis(network, index * step_mm) for index in range(FRAME_COUNT))
    object_filter = FixedObjectFilter()
    result = object_filter.filter_frame(analysis, lookahead, "up")
    retained_count = sum(len(crack.polylines) for crack, _ in result.cracks)
    return 1 - retained_count / len(analysis.cracks[0][0].polylines), object_filter.format_warning()


@pytest.mark.parametrize("crack_type", ["alligator", "block"])
def test_network_whose_cell_size_divides_step_is_retained(crack_type):
    assert filter_first_frame(crack_type, step_mm=400) == (0, None)


def test_network_fixed_in_image_is_reported():
    removed_fraction, warning = filter_first_frame("alligator", step_mm=0)
    assert removed_fraction > 0.75
    assert "clean the lens" in warning


def survey_longitudinal_crack(seed, extra_polylines=()):
    """Split the crack in each frame as junctions do, into long and short polylines. Return the filter's warning."""
    (polyline_px,) = np.array(create_linear_crack((0.6, 0), (0.6, 12), 4, 0.1, seed).polylines) / 0.55
    rng = np.random.default_rng(seed)
    analyses = []
    for index in range(13):
        points_px = polyline_px - (0, 1536 * index, 0)
        points_px = points_px[(points_px[:, 1] >= 0) & (points_px[:, 1] < LARGE_FRAME_SHAPE[0])]
        starts = np.arange(20, len(points_px) - 60, 60)
        polylines = np.split(points_px, np.column_stack([starts, starts + rng.integers(2, 30, len(starts))]).ravel())
        cracks = tuple((Crack(tuple(group), 1.0, 0.0, False), None) for group in (polylines, extra_polylines) if group)
        analyses.append(FrameAnalysis(None, image_shape=LARGE_FRAME_SHAPE, cracks=cracks))
    object_filter = FixedObjectFilter()
    for index, analysis in enumerate(analyses):
        object_filter.filter_frame(analysis, analyses[index + 1 : index + 7], "up")
    return object_filter.format_warning()


@pytest.mark.parametrize("seed", range(3))
def test_short_polylines_of_longitudinal_crack_are_not_reported(seed):
    assert survey_longitudinal_crack(seed) is None


def test_short_fixed_object_is_reported():
    assert "x=300, y=520" in survey_longitudinal_crack(0, [np.linspace((300, 500, 5), (300, 540, 5), 20)])
