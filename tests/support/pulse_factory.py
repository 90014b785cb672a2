"""Fills pulse buffers without a device thread."""

from types import SimpleNamespace

from edge.daemon.pulse_buffer import PulseBuffer
from edge.devices.protocols import PulseEvent

MS_NS = 10**6


def feed_pulses(pulse_buffer, times_ms, counts=None):
    """Read one batch of pulses from a newly opened line. `counts` defaults to 1, 2, 3 and so on."""
    counts = counts or range(1, len(times_ms) + 1)
    pulses = [PulseEvent(time_ms * MS_NS, count) for time_ms, count in zip(times_ms, counts, strict=True)]
    pulse_buffer.create_reader(SimpleNamespace(read=lambda timeout_s: pulses))()


def create_pulse_buffer(times_ms, counts=None):
    pulse_buffer = PulseBuffer(lambda: 0)
    feed_pulses(pulse_buffer, times_ms, counts)
    return pulse_buffer
