from dataclasses import replace

import numpy as np
import pytest

from crackgauge_core.geodesy import compute_distance_m
from crackgauge_core.simulation.drive import SimulatedDrive
from edge.config import SurveyConfig
from edge.devices.nmea import Fix, FixAssembler, SentenceExtractor
from edge.survey.frames import CaptureEvent, Frame
from edge.survey.georeferencing import georeference_frames


def georeference_drive(drive: SimulatedDrive, has_wheel=True, frame_interval_s=0.37) -> tuple[list[Frame], np.ndarray]:
    """Return the frames of a simulated drive, and their position errors in meters (NaN without a position)."""
    assembler = FixAssembler(0)
    start_ns = round(drive.start_time.timestamp() * 1e9)
    fixes: list[Fix] = [
        fix
        for _, nmea in drive.generate_nmea_epochs()
        for sentence in SentenceExtractor().feed(nmea)
        for fix in assembler.feed(sentence)
    ]
    timed_events = [(fix.time_ns - start_ns, replace(fix, timestamp_ns=fix.time_ns - start_ns)) for fix in fixes]
    frame_times_s = np.arange(0, drive.duration_s, frame_interval_s)
    for frame_index, time_s in enumerate(frame_times_s):
        event = CaptureEvent(
            frame_index, round(time_s * 1e9), float(drive.get_chainage(time_s)) if has_wheel else None, bytes
        )
        timed_events.append((event.timestamp_ns, event))
    timed_events.sort(key=lambda timed_event: timed_event[0])
    frames = list(georeference_frames([event for _, event in timed_events], SurveyConfig()))
    assert [frame.pose.frame_index for frame in frames] == list(range(len(frame_times_s)))

    errors_m = np.full(len(frames), np.nan)
    for index, frame in enumerate(frames):
        if frame.pose.lon is not None:
            true_position = drive.to_lon_lat(drive.get_ground_position(0, drive.get_chainage(frame_times_s[index])))
            errors_m[index] = compute_distance_m(frame.pose.lon, frame.pose.lat, *true_position)
    return frames, errors_m


def test_curve_is_interpolated_between_1_hz_fixes():
    drive = SimulatedDrive(speeds=((0, 30), (10, 15)), curvatures=((0, 1 / 150),), fix_hz=1)
    frames, errors_m = georeference_drive(drive, has_wheel=False)
    assert errors_m.max() < 0.05
    assert frames[-1].pose.chainage_m == pytest.approx(224.85, abs=0.1)


def test_outage_with_curve_and_stop_uses_wheel_distance():
    speeds = ((0, 20), (20, 20), (30, 0), (50, 0), (60, 20), (80, 20))
    frames, errors_m = georeference_drive(
        SimulatedDrive(speeds=speeds, curvatures=((0, 1 / 2000),), gnss_outage_m=(100, 900), fix_hz=1)
    )
    assert errors_m.max() < 2
    assert (errors_m <= [frame.pose.position_uncertainty_m for frame in frames]).all()
    assert frames[len(frames) // 2].pose.fix == "dead reckoning"


def test_frames_have_no_position_past_max_outage():
    drive = SimulatedDrive(speeds=((0, 10), (400, 10)), gnss_outage_m=(100, 3900), fix_hz=0.5)
    frames, errors_m = georeference_drive(drive, frame_interval_s=1.9)
    chainages_m = [frame.pose.chainage_m for frame in frames if frame.pose.lon is None]
    assert (min(chainages_m), max(chainages_m)) == pytest.approx((160, 3890), abs=25)
    assert np.nanmax(errors_m) < 0.1


def test_drift_of_stationary_receiver_adds_no_distance():
    frames, _ = georeference_drive(SimulatedDrive(speeds=((0, 0), (60, 0)), gnss_noise_m=2), has_wheel=False)
    assert sum(not frame.is_stationary for frame in frames) == 1
