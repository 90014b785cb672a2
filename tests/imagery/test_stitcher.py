import cv2
import numpy as np
import pytest

from calibration.rig import Rig
from calibration.scale import Scale, ScaleEstimate
from crackgauge_core.imaging.pyramid import GrayPyramid
from edge.imagery.lighting import ROAD_INTENSITY, equalize_lighting
from edge.imagery.patch import FramePlacement
from edge.imagery.stitcher import RoadStitcher
from edge.imagery.thumbnail import create_thumbnail
from edge.store.road_image import NO_DATA, RoadWindow
from tests.support.road_image_factory import write_road_image

LANE_MM_PER_PX = 2.5  # nha12d states no scale; this makes its lanes about 3.6 m wide.
LANE_FRAME_SPACING_M = 665 * LANE_MM_PER_PX / 1e3
ROAD = cv2.resize(np.random.default_rng(0).integers(80, 156, (160, 50), np.uint8), (400, 1280))  # 2 mm per pixel


def add_image(stitcher, image, chainage_m, mm_per_px, rig=None, **placement):
    thumbnail = create_thumbnail(GrayPyramid(image), rig or Rig(), ScaleEstimate(Scale(mm_per_px, "given", 0)))
    return stitcher.add_frame(thumbnail, FramePlacement(chainage_m, mm_per_px, **placement))


def stitch_images(root, images, chainages_m, mm_per_px, **options):
    stitcher = RoadStitcher()
    tiles = [
        tile
        for image, chainage_m in zip(images, chainages_m, strict=True)
        for tile in add_image(stitcher, image, chainage_m, mm_per_px, **options)[0]
    ]
    return write_road_image(root, tiles + stitcher.pop_remaining_tiles())


def crop_frame(chainage_m, right_px=0):
    bottom_row = len(ROAD) - round(500 * chainage_m) + 128
    return ROAD[bottom_row - 256 : bottom_row, 40 + right_px : 360 + right_px]


def compute_correlation(first_image, second_image):
    return np.corrcoef(first_image.ravel(), second_image.ravel())[0, 1]


@pytest.mark.parametrize(("shadow_gain", "tolerance"), [(1, 0.04), (0.7, 0.12)])
def test_lighting_is_even_despite_exposure_vignetting_and_shadow(shadow_gain, tolerance):
    y, x = np.mgrid[-1:1:256j, -1:1:320j]
    illumination = 0.7 * (1 - 0.25 * (x**2 + y**2)) * np.where(x > 0.3, shadow_gain, 1)
    equalized = equalize_lighting((crop_frame(1) * illumination).astype(np.uint8))
    ratios = equalized / equalize_lighting(crop_frame(1))
    assert equalized.mean() == pytest.approx(ROAD_INTENSITY, abs=3)
    block_means = cv2.resize(ratios, (5, 4), interpolation=cv2.INTER_AREA)
    assert block_means == pytest.approx(1, abs=tolerance)


@pytest.mark.parametrize(("travel", "quarter_turns"), [("up", 0), ("left", 1), ("down", 2), ("right", 3)])
@pytest.mark.parametrize("spacing_m", [0.1, 0.4])
def test_image_reproduces_the_road(tmp_path, travel, quarter_turns, spacing_m):
    chainages_m = np.arange(0.4, 2.05, spacing_m)
    images = [np.ascontiguousarray(np.rot90(crop_frame(chainage_m), quarter_turns)) for chainage_m in chainages_m]
    image = stitch_images(tmp_path, images, chainages_m, 2.0, rig=Rig(travel=travel))
    assert compute_correlation(image.render(RoadWindow(0.2, 2.2, -0.3, 0.3), 2), ROAD[180:1180, 50:350]) > 0.97


def test_yaw_and_lateral_offset_are_applied(tmp_path):
    rotation = cv2.getRotationMatrix2D((199.5, 779.5), 3, 1)  # A clockwise camera yaw rotates the image back.
    frame = cv2.warpAffine(ROAD, rotation, ROAD.shape[::-1])[652:908, 40:360]
    image = stitch_images(tmp_path, [frame], [1.0], 2.0, right_m=1.0, yaw_rad=np.radians(3))
    assert compute_correlation(image.render(RoadWindow(0.8, 1.2, 0.72, 1.28), 2), ROAD[680:880, 60:340]) > 0.97


def test_seam_absorbs_odometry_and_steering_errors(tmp_path):
    image = stitch_images(tmp_path, [crop_frame(0.8), crop_frame(1.22, right_px=8)], [0.8, 1.2], 2.0)
    seam = image.render(RoadWindow(0.97, 1.03, -0.25, 0.25), 2)
    assert compute_correlation(seam, ROAD[760:790, 79:329]) > 0.9


def test_road_between_disjoint_frames_is_no_data(tmp_path):
    image = stitch_images(tmp_path, [crop_frame(0.4), crop_frame(1.2)], [0.4, 1.2], 2.0)
    empty_rows = np.flatnonzero(image.render(RoadWindow(0.2, 1.4, -0.1, 0.1), 2)[:, 0] == NO_DATA)
    assert (empty_rows[0], empty_rows[-1]) == pytest.approx((228, 371), abs=1)


def test_consecutive_real_frames_stitch_without_a_step(data, tmp_path):
    paths = [data / f"cracks/nha12d/train/images/CPVD_0{frame_number}.jpg" for frame_number in range(5, 10)]
    images = [
        cv2.convertScaleAbs(cv2.imread(str(path), 0), alpha=1 - index % 2 * 0.3) for index, path in enumerate(paths)
    ]
    image = stitch_images(tmp_path, images, LANE_FRAME_SPACING_M * np.arange(5), LANE_MM_PER_PX)
    pixels = image.render(RoadWindow(0, 4 * LANE_FRAME_SPACING_M, -2.3, 2.3), 6)
    # The longitudinal joint is displaced by about 15 px between the overlapping parts of two frames.
    joint_columns = np.delete(cv2.blur(pixels[:, 650:], (1, 9)).argmin(axis=1), np.s_[350:430])  # without a repair
    assert np.percentile(np.abs(joint_columns[30:] - joint_columns[:-30]), 99) <= 2
    band_intensities = cv2.resize(pixels[:, 100:600], (1, 20), interpolation=cv2.INTER_AREA).ravel().astype(int)
    assert np.abs(np.diff(band_intensities)).max() <= 3


def test_real_lane_markings_are_detected(data):
    """Every frame shows a left line. Those listed show no right dash."""
    without_right_dash = {"CPVD_02", "CPVD_03", "CPVD_05", "CPVD_06"}
    for path in sorted((data / "cracks/nha12d/train/images").iterdir()):
        _, markings = add_image(RoadStitcher(), cv2.imread(str(path)), 0, LANE_MM_PER_PX)
        left_markings = [marking for marking in markings if -2.35 < marking.right_m < -1.7]
        right_markings = [marking for marking in markings if 1.3 < marking.right_m < 2]
        assert left_markings, path.name
        assert bool(right_markings) == (path.stem not in without_right_dash), path.name
        assert len(left_markings) + len(right_markings) == len(markings), path.name
