import cv2
import numpy as np

from calibration.rig import resolve_rig
from calibration.scale import estimate_scale
from crackgauge_core.simulation.asphalt import render_asphalt
from crackgauge_core.simulation.camera import Camera, apply_jpeg_compression
from crackgauge_core.simulation.laser_spots import apply_laser_illumination, render_laser_spots

SHAPE = (160, 400)
CENTERS_PX = np.array([[60.0, 80], [340, 80], [200, 80]])


def count_scales(seeds, has_disc):
    """Count the monochrome frames with a scale. With `has_disc`, a white disc replaces the inner spot."""
    scale_count = 0
    for seed in seeds:
        rng = np.random.default_rng(seed)
        sigma_px = rng.uniform(2.5, 8)
        centers_px = CENTERS_PX[:2] if has_disc else CENTERS_PX
        irradiance = render_laser_spots(rng, SHAPE, centers_px, sigma_px, rng.uniform(12, 50), rng.uniform(0.1, 1))
        intensity = apply_laser_illumination(render_asphalt(rng, SHAPE), irradiance, None)
        if has_disc:
            cv2.circle(intensity, (200, 80), round(2 * sigma_px * rng.uniform(0.7, 1.3)), rng.uniform(0.9, 3), -1)
        image = apply_jpeg_compression(Camera(blur_px=rng.uniform(0.5, 1.3)).capture_image(rng, intensity), 90)
        scale_count += estimate_scale(image, resolve_rig(None, 50, None)).scale is not None
    return scale_count


def test_white_disc_between_two_spots_gives_no_scale():
    assert count_scales(range(1000, 1050), has_disc=True) == 0


def test_three_monochrome_spots_give_a_scale():
    assert count_scales(range(1000, 1050), has_disc=False) >= 43
