import numpy as np
import pytest

from engines.classical.candidates import SEED_EVIDENCE, Candidate, find_candidates, is_marking


@pytest.mark.parametrize(
    ("line_intensity", "lower_flank_intensity", "reject_shadows", "expected"),
    [
        pytest.param(90, 110, False, False, id="low-contrast crack"),
        pytest.param(90, 220, False, True, id="edge of paint"),
        pytest.param(90, 110, True, True, id="shadow of a pole"),
        pytest.param(30, 110, True, False, id="wide crack"),
    ],
)
def test_is_marking_uses_the_intensity_profile(line_intensity, lower_flank_intensity, reject_shadows, expected):
    candidate = Candidate(np.array([(x, y) for x in range(200) for y in (19, 20)], np.int32), evidence=5)
    gray_image = np.full((40, 200), 110, np.uint8)
    gray_image[19:21] = line_intensity
    gray_image[21:] = lower_flank_intensity
    assert is_marking(candidate, gray_image, reject_shadows) == expected


def test_find_candidates_returns_a_line_and_ignores_noise():
    response = np.random.default_rng(0).normal(80, 10, (200, 300)).astype(np.uint8)
    assert find_candidates(response, response.size) == []
    response[100:102, 50:250] = 180
    (seed,) = (
        candidate for candidate in find_candidates(response, response.size) if candidate.evidence > SEED_EVIDENCE
    )
    assert np.count_nonzero(response[seed.pixel_indices] == 180) == 400
