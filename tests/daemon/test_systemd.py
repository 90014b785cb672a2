"""The daemon as a process: the systemd unit, sd_notify and signals."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from edge.daemon.status import get_status
from tests.support.fake_gpio import FakeGpioKernel, wait_until

UNIT_PATH = Path(__file__).parents[2] / "systemd" / "crackgauge.service"
LASER_LINE = 0
INTERLOCK_LINE = 1
CONFIG = "store: {path: store}\ncamera: {driver: simulated}\npins: {lasers: 'gpiochip0:0', interlock: 'gpiochip0:1'}"
TIMEOUT_S = 120


class ServiceHarness:
    """Starts daemon processes, and receives their sd_notify messages."""

    def __init__(self, directory, notify_socket):
        self.store_path = directory / "store"
        self.config_path = directory / "config.yaml"
        self.config_path.write_text(CONFIG)
        self.command = [sys.executable, "-m", "tests.support.daemon_process", directory]
        self.command += ["run", "--config", self.config_path]
        self.processes = []
        self._notify_socket = notify_socket
        self._kernel = FakeGpioKernel(directory)
        self._kernel.set_level(LASER_LINE, 0)
        self._kernel.set_level(INTERLOCK_LINE, 0)

    def are_lasers_on(self):
        return self._kernel.get_level(LASER_LINE)

    def start_daemon(self):
        """Return the process once it is ready, resets the watchdog, and has committed to its survey."""
        environment = {**os.environ, "NOTIFY_SOCKET": self._notify_socket.getsockname()}
        self.processes.append(subprocess.Popen([*self.command, "--laser-spacing-mm", "160"], env=environment))
        for expected_message in (b"READY=1", b"WATCHDOG=1"):
            while expected_message not in self._notify_socket.recv(1024):
                pass
        wait_until(lambda: self.are_lasers_on() and len(get_status(self.store_path)["surveys"]) == len(self.processes))
        return self.processes[-1]


@pytest.fixture
def service(tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notify_socket:
        notify_socket.bind(str(tmp_path / "notify"))
        notify_socket.settimeout(TIMEOUT_S)
        harness = ServiceHarness(tmp_path, notify_socket)
        yield harness
        for process in harness.processes:
            process.kill()
            process.wait()


def test_second_daemon_exits_without_affecting_the_first(service):
    first_process = service.start_daemon()
    second_process = subprocess.run([*service.command, "--mm-per-px", "4"], capture_output=True, text=True)
    assert second_process.returncode == 2
    assert "already running" in second_process.stderr
    assert service.are_lasers_on()

    first_process.send_signal(signal.SIGHUP)
    assert first_process.wait(TIMEOUT_S) == 0
    assert not service.are_lasers_on()
    assert [summary["finished"] for summary in get_status(service.store_path)["surveys"]] == [True]


def test_restart_after_sigkill_finishes_interrupted_survey(service):
    killed_process = service.start_daemon()
    killed_process.kill()
    killed_process.wait()

    # The unit's ExecStopPost must work even if the rest of the configuration is invalid.
    service.config_path.write_text(f"{CONFIG}\ngnss: {{unknown_key: 1}}")
    subprocess.run([*service.command, "--lasers-off"], check=True)
    service.config_path.write_text(CONFIG)
    assert not service.are_lasers_on()
    assert not get_status(service.store_path)["running"]

    (events_path,) = service.store_path.glob("spool/*/events.jsonl")
    frame_records = [json.loads(line) for line in events_path.read_text().splitlines() if '"at"' in line]
    with events_path.open("ab") as events_file:
        events_file.write(b'{"shot":[99\0\0\0')  # A write truncated by a power failure.
    restarted_process = service.start_daemon()
    restarted_process.send_signal(signal.SIGTERM)
    assert restarted_process.wait(TIMEOUT_S) == 0
    assert not service.are_lasers_on()

    status = get_status(service.store_path)
    assert all(summary["finished"] for summary in status["surveys"])
    assert status["unmeasured_bytes"] == 0
    assert not list(service.store_path.glob("surveys/*/*open*"))
    (interrupted_summary,) = [summary for summary in status["surveys"] if summary["id"] == events_path.parent.name]
    assert interrupted_summary["frames"] == len(frame_records)
    _, _, last_frame_distance_m = frame_records[-1]["shot"]
    half_frame_length_m = 0.51
    last_gap = interrupted_summary["gaps"][-1]
    assert last_gap["reason"] == "power cut or crash"
    assert last_gap["from_m"] == pytest.approx(last_frame_distance_m + half_frame_length_m, abs=0.05)


def test_unit_file_is_valid(program, tmp_path):
    unit_text = UNIT_PATH.read_text()
    copy_pattern = r"^ExecStartPre=/bin/cp -f /etc/crackgauge/crackgauge.yaml (/run/crackgauge/\S+)$"
    config_copy_path = re.search(copy_pattern, unit_text, re.MULTILINE)[1]
    assert re.search(rf"^ExecStopPost=\S+ run --lasers-off --config {config_copy_path}$", unit_text, re.MULTILINE)
    assert "\nUser=crackgauge\n" in unit_text
    assert "\nRuntimeDirectory=crackgauge\n" in unit_text
    test_unit_path = tmp_path / UNIT_PATH.name
    test_unit_path.write_text(re.sub(r"=/opt/\S+", f"={sys.executable}", unit_text))
    command = [program("systemd-analyze"), "verify", "--recursive-errors=no", test_unit_path]
    process = subprocess.run(command, capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (0, "")
