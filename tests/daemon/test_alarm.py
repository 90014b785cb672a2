import pytest

from edge.daemon.alarm import SURVEY_STALLED, get_alarm_reason, select_panel_signal, should_enable_lasers
from edge.daemon.snapshots import CaptureStatus, SurveyStatus

NOW_S = 100.0
MOVING = CaptureStatus(wheel_speed_m_s=5.0)
STATIONARY = CaptureStatus(wheel_speed_m_s=0.0)
HEALTHY = SurveyStatus()
STALLED = SurveyStatus(heartbeat_deadline_s=NOW_S - 1)
NO_LASER_SCALE = SurveyStatus(has_no_laser_scale=True)


@pytest.mark.parametrize(
    ("capture_status", "survey_status", "expected_reason", "expected_signal"),
    [
        (MOVING, HEALTHY, None, "surveying"),
        (CaptureStatus(gap_reason="paused", has_gnss_outage=True), STALLED, "paused", "paused"),
        (CaptureStatus(gap_reason="camera lost"), STALLED, "camera lost", "missing"),
        (STATIONARY, STALLED, SURVEY_STALLED, "missing"),
        (MOVING, SurveyStatus(alarm_reason="too dark", alarm_until_s=NOW_S + 1), "too dark", "missing"),
        (MOVING, SurveyStatus(alarm_reason="too dark", alarm_until_s=NOW_S), None, "surveying"),
        (MOVING, NO_LASER_SCALE, None, "missing"),
        (STATIONARY, NO_LASER_SCALE, None, "surveying"),
        (CaptureStatus(has_gnss_outage=True), HEALTHY, None, "missing"),
        (CaptureStatus(has_gnss_outage=True, is_view_stationary=True), HEALTHY, None, "surveying"),
    ],
)
def test_alarm_reason_and_panel_signal(capture_status, survey_status, expected_reason, expected_signal):
    assert get_alarm_reason(capture_status, survey_status, NOW_S) == expected_reason
    assert select_panel_signal(capture_status, survey_status, NOW_S) == expected_signal


@pytest.mark.parametrize(
    ("capture_status", "expected_enabled"),
    [
        (MOVING, True),
        (STATIONARY, False),
        (CaptureStatus(), False),
        (CaptureStatus(gnss_speed_m_s=5.0), True),
        (CaptureStatus(wheel_speed_m_s=0.0, gnss_speed_m_s=5.0), False),
        (CaptureStatus(wheel_speed_m_s=5.0, is_suspended=True), False),
    ],
)
def test_should_enable_lasers(capture_status, expected_enabled):
    assert should_enable_lasers(capture_status) == expected_enabled
