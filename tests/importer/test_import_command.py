import copy
import json
import shutil
from datetime import timedelta

import numpy as np
import pytest
from loguru import logger

from crackgauge_core.geodesy import compute_distance_m
from crackgauge_core.imaging.image_io import read_image
from crackgauge_core.simulation.scoring import GroundTruthCrack, score_survey
from edge.config import SurveyConfig
from edge.survey.georeferencing import georeference_frames
from edge.survey.recording import Recording
from engines.factory import open_segmenter
from tests.support.fake_segmenter import ThresholdSegmenter
from tests.support.media_factory import (
    RecordingMedia,
    create_exif,
    create_road_strip,
    write_gpx,
    write_photo,
    write_video,
)
from tests.support.simulated_survey import replay_into_store

ZONE_AND_CLOCK_ERROR_S = 2 * 3600 + 37


@pytest.fixture
def run_import(cli, tmp_path):
    """A function that imports, checks the exit status, and returns the recording or None, and standard error."""

    def run(*args, exit_code=0):
        output_directory = tmp_path / "recording"
        shutil.rmtree(output_directory, ignore_errors=True)
        result = cli("import", *args, "--out", output_directory)
        assert result.exit_code == exit_code, result.stderr
        assert not list(tmp_path.glob(".*"))
        return Recording(output_directory) if output_directory.exists() else None, result.stderr

    return run


@pytest.fixture
def gpx_path(media, tmp_path):
    return media.write_gpx(tmp_path / "track.gpx")


def list_frames(recording):
    return list(georeference_frames(recording.iter_events(), SurveyConfig()))


def measure_position_error_m(recording, expected_positions):
    poses = [frame.pose for frame in list_frames(recording)]
    pairs = zip(poses, expected_positions, strict=True)
    return max(compute_distance_m(pose.lon, pose.lat, *position) for pose, position in pairs)


def measure_start_error_s(recording, media):
    return abs(recording.timestamps_ns[0] / 1e9 - media.times[0].timestamp())


def read_frames(recording):
    return [read_image(recording.directory / name) for name in recording.image_names]


@pytest.mark.parametrize("kind", ["photos", "video"])
def test_shared_drive_gives_its_four_cracks(run_import, data, tmp_path, kind):
    media = RecordingMedia(data / "drive")
    if kind == "photos":
        recording, _ = run_import(media.write_photos(tmp_path / "photos"))
    else:
        recording, _ = run_import(media.write_video(tmp_path / "a.mp4"), "--track", media.write_gpx(tmp_path / "a.gpx"))
    store = replay_into_store(recording.directory, tmp_path / "store", 50, open_segmenter())
    truth = [GroundTruthCrack(**crack) for crack in json.loads((data / "drive/truth.json").read_text())["cracks"]]
    cracks = sorted(store.cracks(store.surveys()[0]), key=lambda crack: -crack.length_mm)
    score = score_survey(truth, cracks[:4])
    assert score.extra_count == 0
    assert score.position_error_m < 0.3
    # The background asphalt has a dark mark of 54 mm, which is reported as a crack at some compression levels.
    assert sum(crack.length_mm for crack in cracks[4:]) < 60


def test_constant_rate_video_is_aligned_with_a_1_hz_track(run_import, data, tmp_path):
    media = RecordingMedia(data / "drive")
    times_s = [(time - media.times[0]).total_seconds() for time in media.times]
    timed_images = [(index / 30, media.images[np.searchsorted(times_s, (index + 0.5) / 30) - 1]) for index in range(93)]
    video_path = write_video(tmp_path / "a.mp4", timed_images, {"creation_time": "2026-06-30T23:59:59Z"})
    track_path = write_gpx(tmp_path / "a.gpx", media.track_points[3::5])
    recording, _ = run_import(video_path, "--track", track_path)
    assert len(recording.image_names) == len(media.images)
    assert measure_start_error_s(recording, media) < 0.15


@pytest.mark.parametrize("has_fraction", [True, False])
def test_geotagged_photos_retain_position_order_and_bytes(run_import, media, tmp_path, has_fraction):
    directory = media.write_photos(tmp_path / "photos", has_fraction=has_fraction)
    recording, _ = run_import(directory)
    assert measure_position_error_m(recording, media.positions) < 0.01
    assert (recording.directory / recording.image_names[9]).read_bytes() == (directory / "IMG_10.jpg").read_bytes()


def test_coarse_geotags_give_length_and_gap_without_wheel_fault(run_import, media, tmp_path):
    coarse_media = copy.copy(media)
    coarse_media.positions = np.random.default_rng(0).normal(media.positions, 1e-5).tolist()
    directory = coarse_media.write_photos(tmp_path / "photos")
    for number in range(11, 15):
        (directory / f"IMG_{number}.jpg").unlink()
    recording, _ = run_import(directory)
    warnings = []
    handler_id = logger.add(warnings.append, level="WARNING", format="{message}")
    try:
        store = replay_into_store(recording.directory, tmp_path / "store", 160, ThresholdSegmenter())
    finally:
        logger.remove(handler_id)
    assert not any("wheel" in warning for warning in warnings)
    (gap,) = store.gaps(store.surveys()[0])
    assert (gap.from_m, gap.to_m) == pytest.approx((3.66, 4.39), abs=0.3)
    assert recording.distances_m[-1] == pytest.approx(0.35 * (len(media.images) - 1), abs=2)  # twice the noise


@pytest.mark.parametrize("position", [(-122.4, 37.8), (151.2, -33.9), (179.99999, 0.5)])
def test_slow_photos_get_position_and_heading_in_each_hemisphere(run_import, media, tmp_path, position):
    positions = [((position[0] + 1e-5 * index + 180) % 360 - 180, position[1]) for index in range(4)]
    for index, photo_position in enumerate(positions):
        exif = create_exif(media.times[0] + timedelta(seconds=20 * index), photo_position)
        write_photo(tmp_path / f"photos/{index}.jpg", media.images[4 * index], exif)
    recording, _ = run_import(tmp_path / "photos")
    frames = list_frames(recording)
    assert measure_position_error_m(recording, positions) < 0.01
    assert all(frame.load_image for frame in frames)
    assert [frame.pose.heading_deg for frame in frames] == pytest.approx([90] * 4, abs=0.1)


def test_stale_geotags_are_interpolated(run_import, media, tmp_path):
    positions = [(0.1, 52 + 4e-6 * index) for index in range(9)]
    for index in range(9):
        exif = create_exif(media.times[0] + timedelta(seconds=index / 4), positions[index // 4 * 4])
        write_photo(tmp_path / f"photos/{index}.jpg", media.images[index], exif)
    assert measure_position_error_m(run_import(tmp_path / "photos")[0], positions) < 0.01


@pytest.mark.parametrize("suffix", [".jpg", ".heic"])
def test_minority_orientation_is_overridden(run_import, media, tmp_path, suffix):
    image = media.images[0][:128]
    for index, orientation in enumerate((6, 6, 1, 3)):
        exif = create_exif(media.times[index], media.positions[index], orientation=orientation)
        write_photo(tmp_path / f"photos/{index}{suffix}", image, exif)
    recording, _ = run_import(tmp_path / "photos")
    assert measure_position_error_m(recording, media.positions[:4]) < 0.01
    for frame in read_frames(recording):
        assert np.abs(np.atleast_3d(frame)[..., 0] - np.rot90(image, -1).astype(float)).mean() < 3


def test_unusable_photos_are_reported_and_others_imported(run_import, media, tmp_path):
    directory = media.write_photos(tmp_path / "photos")
    (directory / "IMG_3.jpg").write_bytes((directory / "IMG_3.jpg").read_bytes()[:3000])
    (directory / "empty.heic").touch()
    shutil.copy(directory / "IMG_1.jpg", directory / "IMG_1 (copy).jpg")
    (directory / "IMG_1.mov").touch()  # The video of a Live Photo.
    write_photo(directory / "untagged.jpg", media.images[0], create_exif(media.times[0]))
    write_photo(directory / "undated.jpg", media.images[0], create_exif(None, media.positions[0]))
    write_photo(directory / "small.jpg", media.images[0][:99], create_exif(media.times[0], media.positions[0]))
    recording, stderr = run_import(directory, exit_code=1)
    assert len(recording.image_names) == len(media.images) - 1
    reasons = {"IMG_3": "truncated", "empty": "not a complete", "untagged": "no geotag", "undated": "no capture time"}
    for stem, reason in (reasons | {"small": "256x99"}).items():
        assert any(f"{stem}." in line and reason in line for line in stderr.splitlines())
    assert "5 of the files" in stderr


@pytest.mark.parametrize(
    ("exif_options", "args"),
    [({"zone": "+05:30"}, []), ({}, ["--time-zone", "Asia/Kolkata"]), ({}, ["--time-offset-s", -19800])],
)
def test_geotagged_local_time_is_converted(run_import, media, tmp_path, exif_options, args):
    recording, _ = run_import(media.write_photos(tmp_path / "photos", clock_error_s=19800, **exif_options), *args)
    assert measure_start_error_s(recording, media) < 0.002


def test_zone_is_derived_from_gps_time(run_import, media, tmp_path):
    directory = media.write_photos(tmp_path / "photos", clock_error_s=-7 * 3600, gps_time=media.times[0])
    assert measure_start_error_s(run_import(directory)[0], media) < 0.002


@pytest.mark.parametrize("clock_error_s", [0, ZONE_AND_CLOCK_ERROR_S, -10 * 365 * 86_400])
def test_motion_corrects_photo_clock(run_import, media, gpx_path, tmp_path, clock_error_s):
    directory = media.write_photos(tmp_path / "photos", clock_error_s=clock_error_s, has_geotags=False)
    assert measure_position_error_m(run_import(directory, "--track", gpx_path)[0], media.positions) < 0.1


@pytest.mark.parametrize("args", [[], ["--time-offset-s", -ZONE_AND_CLOCK_ERROR_S]])
def test_motion_corrects_video_clock(run_import, media, gpx_path, tmp_path, args):
    video_path = media.write_video(tmp_path / "a.mp4", ZONE_AND_CLOCK_ERROR_S + 0.7)
    assert measure_start_error_s(run_import(video_path, "--track", gpx_path, *args)[0], media) < 0.05


@pytest.fixture
def sparse_photos(media, tmp_path):
    """Three photos that do not overlap, from a camera whose clock is two hours ahead of UTC."""
    for index in (0, 8, 16):
        exif = create_exif(media.times[index] + timedelta(hours=2))
        write_photo(tmp_path / f"photos/{index}.jpg", media.images[index], exif)
    return tmp_path / "photos"


def test_only_fitting_zone_is_used(run_import, media, sparse_photos, gpx_path):
    recording, _ = run_import(sparse_photos, "--track", gpx_path)
    assert measure_position_error_m(recording, media.positions[:17:8]) < 0.02


def test_ambiguous_zone_requires_option(run_import, media, sparse_photos, tmp_path):
    points = [(media.times[0] + timedelta(minutes=index), 0.1, 52 + index / 1e3) for index in range(-5, 70)]
    track_path = write_gpx(tmp_path / "long.gpx", points)
    recording, stderr = run_import(sparse_photos, "--track", track_path, exit_code=1)
    assert recording is None
    assert "UTC+01:00, UTC+02:00" in stderr
    recording, _ = run_import(sparse_photos, "--track", track_path, "--time-zone", "+2")
    assert measure_start_error_s(recording, media) < 0.002


def test_time_outside_track_is_rejected(run_import, sparse_photos, gpx_path):
    recording, stderr = run_import(sparse_photos, "--track", gpx_path, "--time-zone", "UTC", exit_code=1)
    assert recording is None
    assert "--time-offset-s -7201" in stderr


def test_constant_speed_leaves_clock_unchanged_and_widens_uncertainty(run_import, media, tmp_path):
    crop_road = create_road_strip((128, 128))
    start_time = media.times[0].replace(microsecond=0)
    timed_images = [(index / 10, crop_road(40 * index)) for index in range(30)]
    video_path = write_video(tmp_path / "a.mp4", timed_images, {"creation_time": f"{start_time:%Y-%m-%dT%H:%M:%SZ}"})
    points = [(start_time + timedelta(seconds=index), 0.1, 52 + 1e-4 * index) for index in range(-20, 20)]
    recording, _ = run_import(video_path, "--track", write_gpx(tmp_path / "a.gpx", points))
    assert recording.timestamps_ns[0] == start_time.timestamp() * 1e9
    assert list_frames(recording)[0].pose.position_uncertainty_m > 11


def test_video_omits_redundant_frames_and_applies_rotation(run_import, gpx_path, tmp_path):
    crop_road = create_road_strip((160, 128))
    distances_px = [0] * 10 + list(range(0, 200, 10))
    timed_images = [(index / 10, np.rot90(crop_road(distance_px))) for index, distance_px in enumerate(distances_px)]
    video_path = write_video(tmp_path / "a.mp4", timed_images, {}, rotation_deg=-90)
    assert "no creation time" in run_import(video_path, "--track", gpx_path, exit_code=1)[1]
    recording, _ = run_import(video_path, "--track", gpx_path, "--time-offset-s", 0)
    for frame, distance_px in zip(read_frames(recording), (0, 40, 80, 120, 160, 190), strict=True):
        assert np.abs(frame[..., 0] - crop_road(distance_px).astype(float)).mean() < 3


def test_truncated_video_retains_its_frames(run_import, media, gpx_path, tmp_path):
    video_path = media.write_video(tmp_path / "a.mp4")
    video_path.write_bytes(video_path.read_bytes()[: video_path.stat().st_size // 2])
    recording, stderr = run_import(video_path, "--track", gpx_path, exit_code=1)
    assert "a.mp4: the video" in stderr
    assert 5 < len(recording.image_names) < len(media.images)


def test_playlist_with_video_suffix_is_not_followed(run_import, media, gpx_path, tmp_path):
    media.write_video(tmp_path / "a.mp4")
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile a.mp4\n")
    assert "unreadable" in run_import(tmp_path / "list.mp4", "--track", gpx_path, exit_code=1)[1]


def test_invalid_calls_change_nothing(cli, run_import, media, sparse_photos, gpx_path, tmp_path):
    video_path = media.write_video(tmp_path / "a.mp4")
    assert "needs --track" in run_import(video_path, exit_code=2)[1]
    assert "separately" in run_import(video_path, sparse_photos, "--track", gpx_path, exit_code=2)[1]
    assert "--time-zone 'Mars'" in run_import(sparse_photos, "--time-zone", "Mars", exit_code=2)[1]
    assert "--time-offset-s" in run_import(sparse_photos, "--time-offset-s", "nan", exit_code=2)[1]
    assert cli("import", video_path, "--track", gpx_path, "--out", sparse_photos).exit_code == 2
    assert len(list(sparse_photos.iterdir())) == 3
