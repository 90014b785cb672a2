from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from edge.daemon.limits import DaemonLimits
from edge.daemon.observers import StatusPublisher


@pytest.fixture
def publisher():
    return StatusPublisher(DaemonLimits(), Mock(return_value=100.0))


def test_heartbeat_replaces_startup_timeout_with_stall_timeout(publisher):
    assert publisher.get_status().heartbeat_deadline_s == 1900
    publisher.record_heartbeat()
    assert publisher.get_status().heartbeat_deadline_s == 130


def test_updating_warnings_does_not_modify_earlier_snapshot(publisher):
    publisher.set_warning("disk", "low disk")
    earlier_status = publisher.get_status()
    publisher.set_warning("drift", "drift detected")
    publisher.set_warning("disk", None)
    assert earlier_status.warnings == ("low disk",)
    assert publisher.get_status().warnings == ("drift detected",)


def test_gap_starts_alarm_unless_paused(publisher):
    publisher.on_gap(SimpleNamespace(reason="paused"))
    assert publisher.get_status().alarm_reason is None
    publisher.on_gap(SimpleNamespace(reason="too fast"))
    status = publisher.get_status()
    assert (status.alarm_reason, status.alarm_until_s) == ("too fast", 102)
