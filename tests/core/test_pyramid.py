import numpy as np
import pytest

from crackgauge_core.imaging.pyramid import GrayPyramid


@pytest.mark.parametrize("downscale_factor", [1, 2, 3, 4, 6, 8, 10])
def test_level_is_mean_of_complete_squares(downscale_factor):
    image = np.random.default_rng(0).integers(0, 256, (67, 91), np.uint8)
    row_count, column_count = (length // downscale_factor for length in image.shape)
    cropped_image = image[: row_count * downscale_factor, : column_count * downscale_factor]
    expected_image = cropped_image.reshape(row_count, downscale_factor, column_count, downscale_factor).mean((1, 3))
    np.testing.assert_allclose(GrayPyramid(image).get_level(downscale_factor), expected_image, atol=1.5)
