"""Checks of the GNSS receiver and the system clock."""

import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from datetime import datetime, timezone

from crackgauge_core.errors import InputError
from edge.devices.device_set import DeviceSet
from edge.devices.gnss import PPS_UNCERTAINTY_S, GnssReceiver
from edge.devices.nmea import Fix
from edge.doctor.check_result import CheckResult

GNSS_TIMEOUT_S = 6.0
PORT_READ_TIMEOUT_S = 0.2
REQUIRED_FIX_COUNT = 3
MAX_POSITION_UNCERTAINTY_M = 15.0
MAX_CLOCK_ERROR_S = 60
MIN_VALID_TIME = datetime(2026, 1, 1, tzinfo=timezone.utc)  # An earlier system time means that the clock is not set.
CLOCK_REMEDY = "connect a network, or run `sudo date -u -s 'YYYY-MM-DD hh:mm'`; install a clock battery"
RECEPTION_REMEDY = "move under open sky, check the antenna, and wait a minute"
GPIO_REMEDY = "check the line names with `gpioinfo`, and that the user is in group gpio"


@dataclass
class _GnssSample:
    """The data received during the check."""

    byte_count: int = 0
    sentence_count: int = 0
    fixes: list[Fix] = field(default_factory=list)


def _sample_gnss(devices: DeviceSet, timeout_s: float) -> _GnssSample:
    """Read until `REQUIRED_FIX_COUNT` fixes have arrived, synchronized to PPS if configured, or until `timeout_s`."""
    assert devices.open_gnss_port
    assert devices.gnss_config
    receiver = GnssReceiver(devices.gnss_config)
    sample = _GnssSample()
    with ExitStack() as stack:
        port = stack.enter_context(closing(devices.open_gnss_port()))
        pps_input = stack.enter_context(closing(devices.open_pps())) if devices.open_pps else None
        deadline_s = time.monotonic() + timeout_s
        while time.monotonic() < deadline_s:
            arrival_ns, chunk = port.read(PORT_READ_TIMEOUT_S)
            receiver.add_pps_events(pps_input.read(0) if pps_input else ())
            sentences, fixes = receiver.feed(arrival_ns, chunk)
            sample.byte_count += len(chunk)
            sample.sentence_count += len(sentences)
            sample.fixes += fixes
            if len(sample.fixes) >= REQUIRED_FIX_COUNT and (not pps_input or _is_pps_synchronized(sample.fixes[-1])):
                break
    return sample


def _is_pps_synchronized(fix: Fix) -> bool:
    return fix.timestamp_uncertainty_s <= PPS_UNCERTAINTY_S


def check_gnss(devices: DeviceSet, timeout_s: float = GNSS_TIMEOUT_S) -> tuple[CheckResult, Fix | None]:
    """Return the result and the latest fix, if any."""
    if not (devices.open_gnss_port and devices.gnss_config):
        message = "no receiver is configured, so cracks will have no position"
        return CheckResult("GNSS", "warning", message, "connect a receiver, and set gnss.port"), None
    try:
        sample = _sample_gnss(devices, timeout_s)
    except (InputError, OSError) as error:
        remedy = "check the receiver's cable, gnss.port, and that the user is in group dialout"
        return CheckResult("GNSS", "no-go", str(error), remedy), None
    if not sample.byte_count:
        message = f"{devices.gnss_config.port} sends no data"
        return CheckResult("GNSS", "no-go", message, "check the receiver's power, and gnss.port"), None
    if not sample.sentence_count:
        message = f"{devices.gnss_config.port} sends no NMEA at {devices.gnss_config.baud} baud"
        return CheckResult("GNSS", "no-go", message, "correct gnss.baud, or enable the receiver's NMEA output"), None
    if not sample.fixes:
        return CheckResult("GNSS", "no-go", "the receiver sends NMEA, but has no fix", RECEPTION_REMEDY), None
    fix = sample.fixes[-1]
    message = f"{fix.quality} fix at {fix.lat:.5f}, {fix.lon:.5f}, within {fix.uncertainty_m:.2f} m"
    if devices.open_pps and not _is_pps_synchronized(fix):
        return CheckResult("GNSS", "warning", f"{message}, but no pulse per second", "check the wire to pins.pps"), fix
    if fix.uncertainty_m > MAX_POSITION_UNCERTAINTY_M:
        return CheckResult("GNSS", "warning", message, RECEPTION_REMEDY), fix
    return CheckResult("GNSS", "go", message), fix


def check_clock(fix: Fix | None, monotonic_ns: int, get_unix_time_s: Callable[[], float] = time.time) -> CheckResult:
    """Compare the system clock with GNSS time. `monotonic_ns` is the current time on the fix's timestamp clock."""
    system_time = datetime.fromtimestamp(get_unix_time_s(), timezone.utc)
    message = f"{system_time:%Y-%m-%d %H:%M} UTC"
    if not (fix and fix.has_date):
        if system_time < MIN_VALID_TIME:
            return CheckResult("clock", "no-go", f"{message}, and there is no GNSS date to correct it", CLOCK_REMEDY)
        return CheckResult("clock", "go", f"{message}, with no GNSS date to compare")
    error_s = system_time.timestamp() - (fix.time_ns + monotonic_ns - fix.timestamp_ns) / 1e9
    if abs(error_s) > MAX_CLOCK_ERROR_S:
        message += f" differs by {error_s:+.0f} s from GNSS; surveys use GNSS time, but S3 rejects a skewed clock"
        return CheckResult("clock", "warning", message, CLOCK_REMEDY)
    return CheckResult("clock", "go", f"{message}, within {abs(error_s):.1f} s of GNSS")
