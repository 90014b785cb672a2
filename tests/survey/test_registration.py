"""Frame registration on rendered asphalt, and on consecutive real frames."""

import cmath
import shutil
import threading
from itertools import pairwise

import cv2
import numpy as np
import pytest

from calibration.rig import Rig
from crackgauge_core.imaging.color import linear_to_srgb
from crackgauge_core.imaging.pyramid import GrayPyramid
from crackgauge_core.simulation.asphalt import render_asphalt
from edge.config import Config
from edge.daemon.replay import replay_recording
from edge.store.reader import Store
from edge.survey.odometry.features import extract_features
from edge.survey.odometry.registration import NO_MOTION, ImageMotion, register_features
from engines.factory import open_segmenter
from engines.segmentation import SegmentationResult
from tests.support.feature_matching import NHA12D_SEQUENCES, estimate_reference_step_px

COLUMN_COUNT = 640
ROW_COUNT = 512
TEXTURE_SIZE_PX = 1500


@pytest.fixture(scope="module")
def asphalt():
    return linear_to_srgb(render_asphalt(np.random.default_rng(0), (TEXTURE_SIZE_PX, TEXTURE_SIZE_PX), 9))


def render_view(asphalt, motion):
    x_px, y_px = np.meshgrid(
        np.arange(COLUMN_COUNT) - (COLUMN_COUNT - 1) / 2, (ROW_COUNT - 1) / 2 - np.arange(ROW_COUNT)
    )
    road_px = (motion.zoom_rotation * (x_px + 1j * y_px) + motion.translation_px).conj() + TEXTURE_SIZE_PX * (
        0.5 + 0.5j
    )
    return cv2.remap(asphalt, road_px.real.astype(np.float32), road_px.imag.astype(np.float32), cv2.INTER_CUBIC)


def register_images(previous_image, image):
    previous_features = extract_features(GrayPyramid(previous_image), Rig())
    return register_features(previous_features, extract_features(GrayPyramid(image), Rig()))


@pytest.mark.parametrize("seed", range(10))
def test_motion_in_any_direction_is_accurate_to_half_a_pixel(asphalt, seed):
    rng = np.random.default_rng(seed)
    translation_px = cmath.rect(rng.uniform(10, 380), rng.uniform(0, 2 * np.pi))
    expected = ImageMotion(translation_px, cmath.rect(rng.uniform(0.94, 1.06), rng.uniform(-0.05, 0.05)))
    darker_image = cv2.convertScaleAbs(render_view(asphalt, expected), alpha=0.85)
    motion = register_images(render_view(asphalt, NO_MOTION), darker_image)
    assert motion.step_px == pytest.approx(expected.step_px, abs=0.5)
    assert motion.zoom_rotation == pytest.approx(expected.zoom_rotation, abs=0.002)


def test_unchanged_view_has_no_motion(asphalt):
    image = render_view(asphalt, NO_MOTION)
    noisy_image = cv2.add(image, np.random.default_rng(0).integers(0, 12, image.shape, np.uint8))
    assert register_images(image, noisy_image) == NO_MOTION


def test_frames_without_overlap_or_texture_do_not_register(asphalt):
    assert register_images(*(render_view(asphalt, ImageMotion(offset_px)) for offset_px in (-300j, 300j))) is None
    for shape in ((ROW_COUNT, COLUMN_COUNT), (3, 5)):
        assert register_images(np.full(shape, 90, np.uint8), np.full(shape, 90, np.uint8)) is None


def read_nha12d_file(data, relative_path):
    return cv2.imread(str(data / "cracks/nha12d/train" / relative_path), cv2.IMREAD_GRAYSCALE)


@pytest.mark.parametrize("names", [pair for sequence in NHA12D_SEQUENCES for pair in pairwise(sequence)], ids="-".join)
def test_real_step_is_within_three_pixels_of_feature_matching(data, names):
    images = [read_nha12d_file(data, f"images/{name}.jpg") for name in names]
    assert register_images(*images).step_px.imag == pytest.approx(estimate_reference_step_px(*images), abs=3)


class LabelSegmenter:
    """Returns the label mask of the most similar image."""

    name = "labels"

    def __init__(self, images, masks):
        self._images = images
        self._masks = masks

    def segment_image(self, gray_image, mm_per_px=None):
        differences = [cv2.norm(gray_image, image, cv2.NORM_L1) for image in self._images]
        return SegmentationResult(np.where(self._masks[np.argmin(differences)], 255, 0).astype(np.uint8))


def replay_real_frames(data, tmp_path, segmenter, has_wheel):
    """Replay CPVD_05 to 09, and return the store, the survey and its cracks in chainage order."""
    recording_path = tmp_path / "recording"
    recording_path.mkdir()
    lines = ["file,time_utc,distance_m"]
    for index, name in enumerate(NHA12D_SEQUENCES[1]):
        shutil.copy(data / f"cracks/nha12d/train/images/{name}.jpg", recording_path)
        lines.append(f"{name}.jpg,2026-05-12T09:30:00.{index}Z,{1.22 * index if has_wheel else ''}")
    (recording_path / "frames.csv").write_text("\n".join(lines))
    config = Config.model_validate({"store": {"path": tmp_path / "store"}})
    replay_recording(recording_path, config, Rig(mm_per_px=2), segmenter, threading.Event())
    store = Store(tmp_path / "store")
    (survey,) = store.surveys()
    return store, survey, sorted(store.cracks(survey), key=lambda crack: crack.from_m)


def test_the_shipped_model_reports_the_real_crack_once_and_no_joint(data, tmp_path):
    _, _, cracks = replay_real_frames(data, tmp_path, open_segmenter(), has_wheel=True)
    # On the right are a longitudinal joint of 6.9 m, and a patch in it whose unlabeled, open rim is 0.3 m long.
    assert sum(crack.length_mm for crack in cracks if crack.offset_m > 0) < 500
    cracks = [crack for crack in cracks if crack.offset_m < 0]
    assert [crack.type for crack in cracks] == ["longitudinal"] * 3
    assert sum(crack.to_m - crack.from_m for crack in cracks) == pytest.approx(6.6, rel=0.05)
    assert sum(crack.length_mm for crack in cracks) / 1e3 < 1.2 * 6.6


@pytest.mark.parametrize("has_wheel", [True, False])
def test_real_frames_give_each_labeled_crack_once(data, tmp_path, has_wheel):
    segmenter = LabelSegmenter(
        [read_nha12d_file(data, f"images/{name}.jpg") for name in NHA12D_SEQUENCES[1]],
        [read_nha12d_file(data, f"masks/{name}.png") for name in NHA12D_SEQUENCES[1]],
    )
    store, survey, cracks = replay_real_frames(data, tmp_path, segmenter, has_wheel)
    # The labels have one longitudinal crack in each of three slabs. The joints are at row 428 of the first frame and
    # at row 146 of the third, which is 0.23 m and 3.23 m.
    assert [crack.type for crack in cracks] == ["longitudinal"] * 3
    expected_intervals_m = [(-0.64, 0.23), (0.23, 3.23), (3.23, 5.96)]
    np.testing.assert_allclose([(crack.from_m, crack.to_m) for crack in cracks], expected_intervals_m, atol=0.1)
    for crack in cracks:
        assert 1 <= crack.length_mm / 1e3 / (crack.to_m - crack.from_m) < 1.2
    assert store.gaps(survey) == []
