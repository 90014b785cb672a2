"""A fake of `gpiod.request_lines`. Line levels are stored in files, so they persist after a process is killed."""

import errno
import time
from collections import Counter, defaultdict, deque
from pathlib import Path

import gpiod
from gpiod.line import Direction, Value


class FakeGpioKernel:
    def __init__(self, directory):
        self.directory = Path(directory)
        self.requested_offsets = set()
        self.pending_events = defaultdict(deque)
        self.edge_counts = Counter()

    def get_level(self, offset):
        """Return 0 or 1. A line that has not been set is pulled up."""
        path = self.directory / f"line{offset}"
        return int(path.read_text()) if path.exists() else 1

    def set_level(self, offset, level):
        temporary_path = self.directory / f"line{offset}.tmp"
        temporary_path.write_text(str(level))
        temporary_path.replace(self.directory / f"line{offset}")

    def emit_pulses(self, offset, count):
        """Queue only the last of `count` edges, to simulate an overflow of the kernel's event buffer."""
        self.edge_counts[offset] += count
        sequence_number = self.edge_counts[offset]
        event = gpiod.EdgeEvent(1, time.monotonic_ns(), offset, sequence_number, sequence_number)
        self.pending_events[offset].append(event)

    def request_lines(self, path, config, consumer, event_buffer_size=None):
        ((offset, settings),) = config.items()
        if offset in self.requested_offsets:
            raise OSError(errno.EBUSY, "Device or resource busy")
        self.requested_offsets.add(offset)
        return _FakeLineRequest(self, offset, settings)


class _FakeLineRequest:
    def __init__(self, kernel, offset, settings):
        self.kernel = kernel
        self.offset = offset
        self.settings = settings

    def __bool__(self):
        return self.offset in self.kernel.requested_offsets

    def reconfigure_lines(self, config):
        self.settings = config[self.offset]
        if self.settings.direction == Direction.OUTPUT:
            self.set_value(self.offset, self.settings.output_value)

    def set_value(self, offset, value):
        if not self or self.settings.direction != Direction.OUTPUT:
            raise PermissionError(errno.EPERM, "Operation not permitted")
        self.kernel.set_level(offset, value.value)

    def get_value(self, offset):
        return Value(self.kernel.get_level(offset))

    def wait_edge_events(self, timeout):
        if not self.kernel.pending_events[self.offset]:
            time.sleep(timeout)
        return bool(self.kernel.pending_events[self.offset])

    def read_edge_events(self, max_events):
        return [self.kernel.pending_events[self.offset].popleft()]

    def release(self):
        self.kernel.requested_offsets.remove(self.offset)


def wait_until(condition, timeout_s=120):
    """Poll `condition` and return its first truthy result."""
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timeout: the condition was false for {timeout_s} s"
        time.sleep(0.02)
    return result
