"""Distance and speed from the wheel encoder, with GNSS as the fallback when the encoder fails."""

from edge.daemon.pulse_buffer import PulseBuffer

SPEED_WINDOW_NS = 10**9
MAX_DISTANCE_WITHOUT_PULSE_M = 20.0  # By GNSS. Beyond it the encoder counts as failed.
DISTANCE_DECIMALS = 5


class Odometer:
    """Distance and speed are None on a vehicle without a wheel encoder."""

    def __init__(self, wheel_pulses: PulseBuffer | None, mm_per_pulse: float) -> None:
        self._wheel_pulses = wheel_pulses
        self._m_per_pulse = mm_per_pulse / 1e3
        self._distance_without_pulse_m = 0.0  # By GNSS, since the latest pulse.
        self._gnss_correction_m = 0.0  # The total distance traveled while the encoder had failed.

    @property
    def has_encoder_failed(self) -> bool:
        return self._distance_without_pulse_m > MAX_DISTANCE_WITHOUT_PULSE_M

    def get_distance_m(self, timestamp_ns: int) -> float | None:
        """Return the distance from the start of the survey at `timestamp_ns`."""
        if self._wheel_pulses is None:
            return None
        wheel_distance_m = self._wheel_pulses.interpolate_count(timestamp_ns) * self._m_per_pulse
        return round(wheel_distance_m + self._gnss_correction_m, DISTANCE_DECIMALS)

    def get_speed_m_s(self, timestamp_ns: int) -> float | None:
        """Return the mean speed over the `SPEED_WINDOW_NS` before `timestamp_ns`."""
        if self._wheel_pulses is None:
            return None
        start_count = self._wheel_pulses.interpolate_count(timestamp_ns - SPEED_WINDOW_NS)
        pulse_count = self._wheel_pulses.interpolate_count(timestamp_ns) - start_count
        return pulse_count * self._m_per_pulse / (SPEED_WINDOW_NS / 1e9)

    def compare_with_gnss(self, start_ns: int, end_ns: int, gnss_speed_m_s: float) -> None:
        """Update `has_encoder_failed` for one interval, and add the GNSS distance while the encoder has failed.

        A failed encoder sends no pulses, so only GNSS distinguishes it from a stationary vehicle.
        """
        if self._wheel_pulses is None:
            return
        has_pulses = self._wheel_pulses.interpolate_count(end_ns) > self._wheel_pulses.interpolate_count(start_ns)
        if has_pulses or not gnss_speed_m_s:
            self._distance_without_pulse_m = 0.0
            return
        had_failed = self.has_encoder_failed
        step_m = gnss_speed_m_s * (end_ns - start_ns) / 1e9
        self._distance_without_pulse_m += step_m
        if self.has_encoder_failed:
            self._gnss_correction_m += step_m if had_failed else self._distance_without_pulse_m
