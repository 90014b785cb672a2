"""The control panel's outputs, as pure functions of the status snapshots."""

from edge.daemon.snapshots import MIN_MOVING_SPEED_M_S, PAUSED, CaptureStatus, SurveyStatus
from edge.devices.control_panel import IndicatorState

SURVEY_STALLED = "the survey is stalled: no results are being written"


def get_alarm_reason(capture_status: CaptureStatus, survey_status: SurveyStatus, now_s: float) -> str | None:
    """Return why road is not being surveyed at `now_s`, a `time.monotonic` value, or None if it is."""
    if capture_status.gap_reason:
        return capture_status.gap_reason
    if survey_status.is_stalled(now_s):
        return SURVEY_STALLED
    return survey_status.alarm_reason if now_s < survey_status.alarm_until_s else None


def select_panel_signal(capture_status: CaptureStatus, survey_status: SurveyStatus, now_s: float) -> IndicatorState:
    """Return the state of the lamp and buzzer at `now_s`, a `time.monotonic` value."""
    alarm_reason = get_alarm_reason(capture_status, survey_status, now_s)
    if alarm_reason == PAUSED:
        return "paused"
    # Road without a position or a laser scale must be driven again, so it raises the same alarm as a gap.
    is_degraded = capture_status.has_gnss_outage or survey_status.has_no_laser_scale or survey_status.has_sensor_fault
    return "missing" if alarm_reason or (is_degraded and capture_status.is_moving) else "surveying"


def should_enable_lasers(capture_status: CaptureStatus) -> bool:
    """The lasers require a measured speed: they stay off when the speed is unknown."""
    return not capture_status.is_suspended and (capture_status.speed_m_s or 0.0) > MIN_MOVING_SPEED_M_S
