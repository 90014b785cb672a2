import numpy as np
import pytest

from edge.devices.camera_clock import CameraClock


@pytest.mark.parametrize("ns_per_tick", [1, 1.0001, 8, 10, 1000])
def test_timestamps_exclude_delays_for_any_tick_length(ns_per_tick):
    rng = np.random.default_rng(0)
    intervals_ns = rng.uniform(30e6, 60e6, 10_000)
    intervals_ns[5000] = 3600e9  # The vehicle is parked.
    times_ns = 5e9 + intervals_ns.cumsum()
    arrivals_ns = times_ns + rng.exponential(0.5e6, len(times_ns))
    arrivals_ns[[100, 5010, 7000]] += 1e9  # The reader stalls, and the following frames queue.
    arrivals_ns = np.maximum.accumulate(arrivals_ns)
    clock = CameraClock()
    host_times_ns = [
        clock.convert_to_host_ns(round(time_ns / ns_per_tick) + 12345, round(arrival_ns))
        for time_ns, arrival_ns in zip(times_ns, arrivals_ns, strict=True)
    ]
    assert (np.diff(host_times_ns) > 0).all()
    errors_ns = np.abs(host_times_ns - times_ns)
    assert errors_ns.max() < 5e6


def test_camera_without_clock_gets_arrival_times():
    clock = CameraClock()
    assert [clock.convert_to_host_ns(0, arrival_ns) for arrival_ns in (10, 25, 31)] == [10, 25, 31]
