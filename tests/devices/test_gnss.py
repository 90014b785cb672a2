import json
import os
import threading
from contextlib import closing
from datetime import datetime

import numpy as np
import pytest

from crackgauge_core.simulation.drive import SimulatedDrive
from edge.config import GnssConfig
from edge.devices.gnss import GnssReceiver, SerialPort
from edge.devices.nmea import DAY_NS
from edge.devices.protocols import PulseEvent
from tests.support.fake_gpio import wait_until

END_MARKER = b"\r\n$GPGGA,,,,,,0,00,,,,,,,*66\r\nEND"  # The sentence ends the last epoch.
GPS_WEEK_ROLLOVER_NS = 1024 * 7 * DAY_NS


def read_fixes_through_pty(nmea_log):
    master_fd, slave_fd = os.openpty()
    config = GnssConfig(port=os.ttyname(slave_fd))
    receiver = GnssReceiver(config)
    fixes = []
    last_bytes = b""
    with closing(SerialPort(config)) as port, os.fdopen(master_fd, "wb") as master, os.fdopen(slave_fd, "rb"):

        def send_log():
            master.write(nmea_log + END_MARKER)
            master.flush()

        def read_chunk():
            arrival_ns, chunk = port.read(1)
            return (arrival_ns, chunk) if chunk else None

        sender_thread = threading.Thread(target=send_log)
        sender_thread.start()
        while last_bytes != END_MARKER:
            arrival_ns, chunk = wait_until(read_chunk)
            fixes += receiver.feed(arrival_ns, chunk)[1]
            last_bytes = (last_bytes + chunk)[-len(END_MARKER) :]
        sender_thread.join()
    return fixes


def test_fixes_match_gpsd_on_real_logs(data):
    log_paths = sorted((data / "nmea/gpsd").glob("*.log"))
    assert len(log_paths) >= 12
    for log_path in log_paths:
        fixes = read_fixes_through_pty(log_path.read_bytes())
        if log_path.stem == "garmin-geko201":  # Simulator mode: gpsd reports the positions, but they are not fixes.
            assert not fixes
            continue
        lines = log_path.with_suffix(".log.chk").read_bytes().splitlines()
        reports = [json.loads(line) for line in lines if line.startswith(b'{"class":"TPV"')]
        reports = [report for report in reports if report["mode"] > 1 and "lat" in report]
        expected_positions = np.array([(report["lon"], report["lat"]) for report in reports]).reshape(-1, 2)
        actual_positions = np.array([(fix.lon, fix.lat) for fix in fixes]).reshape(-1, 2)
        # For this receiver, gpsd reads binary messages that have more digits than the NMEA sentences.
        tolerance_deg = 2e-7 if log_path.stem == "quectel-l76k-dual" else 2e-9
        match_matrix = np.abs(actual_positions[:, None] - expected_positions).max(axis=2) < tolerance_deg
        assert match_matrix.any(axis=0).all(), log_path.name
        assert np.count_nonzero(~match_matrix.any(axis=1)) <= 2, log_path.name  # gpsd omits truncated epochs.
        for report, match_mask in zip(reports, match_matrix.T, strict=True):
            if "time" not in report or "speed" not in report:
                continue
            time_ns = round(datetime.fromisoformat(report["time"].replace("Z", "+00:00")).timestamp() * 1e3) * 10**6
            candidates = [fixes[index] for index in np.flatnonzero(match_mask)]
            # gpsd shifts some dates by multiples of the GPS week rollover period.
            matching_fixes = [fix for fix in candidates if (fix.time_ns - time_ns) % GPS_WEEK_ROLLOVER_NS == 0]
            assert matching_fixes, (log_path.name, report)
            if log_path.stem != "beidou-gb":  # gpsd reports 6.3 m/s where the RMC sentence has 0.07 knots.
                assert matching_fixes[0].speed_m_s == pytest.approx(report["speed"], abs=0.03), (log_path.name, report)


def test_fix_times_increase_across_midnight(data):
    fixes = read_fixes_through_pty((data / "nmea/long_drive.nmea").read_bytes())
    assert len(fixes) > 1000
    assert len({fix.time_ns // DAY_NS for fix in fixes}) > 1
    assert (np.diff([fix.time_ns for fix in fixes]) > 0).all()
    assert 3.6 * max(fix.speed_m_s or 0 for fix in fixes) == pytest.approx(108, abs=1)


@pytest.mark.parametrize(("has_pps", "error_s", "uncertainty_s"), [(True, 0.0, 0.001), (False, 0.08, 0.1)])
def test_fixes_are_timestamped_on_host_clock(has_pps, error_s, uncertainty_s):
    host_offset_s = 50
    latency_s = 0.18
    receiver = GnssReceiver(GnssConfig(port=""))
    rng = np.random.default_rng(0)
    epochs = list(SimulatedDrive(latency_s=latency_s).generate_nmea_epochs())
    fixes = []
    for index, (time_s, sentences) in enumerate(epochs):
        if has_pps and time_s == round(time_s):
            receiver.add_pps_events([PulseEvent(round((host_offset_s + time_s) * 1e9), index)])
        jitter_s = rng.uniform(0, 0.015) if index % 4 else 0
        fixes += receiver.feed(round((host_offset_s + time_s + latency_s + jitter_s) * 1e9), sentences)[1]
    expected_times_s = [host_offset_s + time_s + error_s for time_s, _ in epochs[:-1]]
    assert [fix.timestamp_ns / 1e9 for fix in fixes] == pytest.approx(expected_times_s, abs=1e-6)
    assert {fix.timestamp_uncertainty_s for fix in fixes} == {uncertainty_s}
