from dataclasses import replace

import pytest

from crackgauge_core.simulation.scoring import GroundTruthCrack, score_survey

CRACK = GroundTruthCrack("transverse", length_mm=500, width_mean_mm=5, lon=0, lat=0)


def test_exact_survey_passes():
    assert score_survey([CRACK], [CRACK]).passed


@pytest.mark.parametrize(
    ("measured_cracks", "field", "expected_value"),
    [
        ([], "extra_count", -1),
        ([CRACK, CRACK], "extra_count", 1),
        ([replace(CRACK, type="block")], "misclassified_count", 1),
        ([replace(CRACK, lon=1e-5)], "position_error_m", 1.1132),
        ([replace(CRACK, length_mm=400)], "length_error", 0.2),
        ([replace(CRACK, width_mean_mm=5.5)], "width_error", 0.1),
        ([replace(CRACK, width_mean_mm=None)], "width_error", 1),
    ],
)
def test_each_error_fails_survey(measured_cracks, field, expected_value):
    score = score_survey([CRACK], measured_cracks)
    assert getattr(score, field) == pytest.approx(expected_value, abs=1e-4)
    assert not score.passed
