"""Distances and times of simulated photos, from noisy positions and the steps between overlapping images."""

import numpy as np
import pytest

from crackgauge_core.geodesy import WGS84
from edge.importer.clip import SECOND_NS, Clip, Geotag, ImageStep
from edge.importer.photo_distances import fit_geotag_distances_m, refine_whole_second_times
from edge.importer.timestamps import spread_whole_seconds
from edge.importer.track_sources import create_geotag_track

START_NS = 1_800_000_000 * SECOND_NS
MAX_OVERLAPPING_STEP_M = 0.7
BEND_RADIUS_M = 60


def to_times_ns(times_s):
    return START_NS + np.round(times_s * SECOND_NS).astype(np.int64)


def create_track(times_s, distances_m, noise_m, seed=0):
    """Follow a circular bend, with a normal noise of `noise_m` in each coordinate."""
    errors_m = np.random.default_rng(seed).normal(0, noise_m, (len(times_s), 2)) @ [1, 1j]
    positions_m = BEND_RADIUS_M * np.exp(1j * distances_m / BEND_RADIUS_M) + errors_m
    coordinates = (WGS84.fwd(0.1, 52.0, np.angle(position_m, deg=True), abs(position_m)) for position_m in positions_m)
    return create_geotag_track(to_times_ns(times_s), [Geotag(lon, lat, None) for lon, lat, _ in coordinates])


def create_clip(times_ns, distances_m, uncertainty_s=0.0):
    steps = [
        ImageStep(index, index + 1, 500 * step_m)
        for index, step_m in enumerate(np.diff(distances_m))
        if step_m < MAX_OVERLAPPING_STEP_M
    ]
    return Clip("photos", [""] * len(times_ns), times_ns, True, frame_uncertainty_s=uncertainty_s, steps=steps)


def fit_distances_m(times_s, distances_m, noise_m, seed):
    times_ns = to_times_ns(times_s)
    track = create_track(times_s, distances_m, noise_m, seed)
    return fit_geotag_distances_m(create_clip(times_ns, distances_m), times_ns, track)


@pytest.mark.parametrize("noise_m", [0.3, 1.0, 2.0])
@pytest.mark.parametrize(("interval_s", "speed_m_s"), [(0.2, 2.0), (1.0, 1.4), (1.0, 10.0)])
def test_noise_does_not_lengthen_a_drive_with_a_stop(noise_m, interval_s, speed_m_s):
    times_s = interval_s * np.arange(300)
    distances_m = np.cumsum(interval_s * np.interp(np.arange(300), [100, 110, 150, 160], [1, 0, 0, 1]) * speed_m_s)
    distances_m -= distances_m[0]
    for seed in range(3):
        assert fit_distances_m(times_s, distances_m, noise_m, seed)[-1] == pytest.approx(distances_m[-1], rel=0.05)


def test_exact_geotags_are_retained_at_uneven_intervals():
    rng = np.random.default_rng(0)
    times_s, distances_m = np.cumsum(rng.uniform(0.2, 2, (2, 50)), axis=1)
    assert fit_distances_m(times_s, distances_m, 0.0, 0) == pytest.approx(distances_m - distances_m[0], abs=0.02)


@pytest.mark.parametrize("seed", range(5))
def test_step_over_missing_photo_follows_the_adjacent_speed(seed):
    times_s = np.delete(0.2 * np.arange(60), 30)
    assert np.diff(fit_distances_m(times_s, 2 * times_s, 1.0, seed))[29] == pytest.approx(0.8, abs=0.12)


@pytest.mark.parametrize("photo_count", [1, 2, 3])
def test_few_photos_get_their_geotag_distances(photo_count):
    times_s = np.arange(photo_count, dtype=float)
    assert fit_distances_m(times_s, 2 * times_s, 0.0, 0) == pytest.approx(2 * times_s, abs=0.01)


@pytest.mark.parametrize("seed", range(5))
def test_image_steps_refine_whole_second_times(seed):
    speed_m_s = 1.5
    times_s = np.cumsum(np.random.default_rng(seed).uniform(0.05, 0.45, 120))
    spread_ns, uncertainty_s = spread_whole_seconds(to_times_ns(np.floor(times_s)))
    track_times_s = np.arange(-2.0, 40)
    track = create_track(track_times_s, speed_m_s * track_times_s, 0.0)
    refined_ns = refine_whole_second_times(create_clip(spread_ns, speed_m_s * times_s, uncertainty_s), spread_ns, track)
    errors_m = speed_m_s * (refined_ns - to_times_ns(times_s)) / SECOND_NS
    assert np.abs(errors_m).max() < 0.2
