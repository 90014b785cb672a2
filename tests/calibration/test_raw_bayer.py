import cv2
import numpy as np
import pytest

from calibration.rig import resolve_rig
from calibration.scale import estimate_scale
from crackgauge_core.imaging.image_io import decode_image
from crackgauge_core.simulation import laser_spots
from crackgauge_core.simulation.scene import LASER_SPACING_MM, render_scene


def create_mosaic(image, pattern, channel_gains):
    mosaic = np.empty(image.shape[:2], np.uint8)
    for site_index, channel in enumerate(map("BGR".index, pattern)):
        site = np.s_[site_index // 2 :: 2, site_index % 2 :: 2]
        mosaic[site] = channel_gains[channel] * image[site][..., channel]
    return mosaic


@pytest.mark.parametrize("pattern", ["RGGB", "GRBG", "GBRG", "BGGR"])
@pytest.mark.parametrize("channel_gains", [(1, 1, 1), (0.7, 1, 0.8)])
@pytest.mark.parametrize("color", [laser_spots.RED, laser_spots.GREEN])
def test_mosaic_saved_as_grayscale_has_scale(pattern, channel_gains, color):
    scene = render_scene(2, shape=(256, 768), has_crack=False, color=color)
    content = cv2.imencode(".png", create_mosaic(scene.image, pattern, channel_gains))[1].tobytes()
    scale = estimate_scale(decode_image(content), resolve_rig(None, LASER_SPACING_MM, None)).scale
    assert scale.mm_per_px == pytest.approx(scene.mm_per_px, rel=0.01)


def test_monochrome_images_are_unchanged():
    noise = np.random.default_rng(0).integers(0, 256, (512, 512), np.uint8)
    diagonal_line = 255 * np.eye(64, dtype=np.uint8)
    for image in (render_scene(2, shape=(256, 768), color=None).image, noise, diagonal_line):
        assert np.array_equal(decode_image(cv2.imencode(".png", image)[1].tobytes()), image)
