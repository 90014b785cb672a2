from types import SimpleNamespace

import pytest

from edge.config import GnssConfig
from edge.devices.device_set import DeviceSet
from edge.devices.nmea import Fix
from edge.doctor.positioning_checks import check_clock, check_gnss

GNSS_TIME_S = 1_800_000_000
FIX = Fix(0, GNSS_TIME_S * 10**9, 11.0, 48.0, "gps", 4.0)


@pytest.mark.parametrize(
    ("chunk", "expected_message"),
    [(b"", "no data"), (b"\xf8\x80\x00", "baud"), (b"$GPGGA,,,,,,0,00,,,,,,,*66\r\n", "no fix")],
)
def test_gnss_check_reports_reason_for_missing_fix(chunk, expected_message):
    port = SimpleNamespace(read=lambda timeout_s: (0, chunk), close=lambda: None)
    devices = DeviceSet(None, None, open_gnss_port=lambda: port, gnss_config=GnssConfig(port="fake"))
    result, fix = check_gnss(devices, timeout_s=0.5)
    assert result.state == "no-go"
    assert expected_message in result.message
    assert fix is None


@pytest.mark.parametrize(
    ("fix", "system_time_s", "expected_state"),
    [
        (FIX, GNSS_TIME_S + 1, "go"),
        (FIX, GNSS_TIME_S + 3600, "warning"),
        (FIX, 30, "warning"),
        (None, GNSS_TIME_S, "go"),
        (None, 30, "no-go"),
    ],
)
def test_incorrect_clock_fails_only_without_gnss_date(fix, system_time_s, expected_state):
    assert check_clock(fix, 0, get_unix_time_s=lambda: system_time_s).state == expected_state
