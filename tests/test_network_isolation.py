"""No command opens an external connection by default. strace also traces libraries, threads and child processes."""

import os
import re
import shutil
import signal
import subprocess
import sys
import urllib.request
from ipaddress import ip_address

import cv2
import numpy as np
import pytest

from crackgauge_core.simulation.drive import SimulatedDrive
from crackgauge_core.simulation.scenarios import create_linear_crack

_ADDRESS_PATTERN = re.compile(r'sin6?_port=htons\((\d+)\).*?(?:inet_addr\(|inet_pton\(AF_INET6, )"(.+?)"')


def find_external_addresses(trace):
    """Return the non-loopback addresses in `trace`, and any DNS server, since a local one forwards queries."""
    return [
        (host, port)
        for port, host in _ADDRESS_PATTERN.findall(trace)
        if port == "53" or not ip_address(host).is_loopback
    ]


@pytest.fixture(scope="module")
def input_directory(cli, tmp_path_factory):
    """A directory with a recording of one crack, its store, and one labeled image."""
    directory = tmp_path_factory.mktemp("inputs")
    SimulatedDrive(
        speeds=((0, 4), (0.4, 4)), cracks=[create_linear_crack((-0.25, 0.9), (0.25, 0.93), 8)]
    ).write_recording(directory / "recording")
    args = ["--store", directory / "store", "--mm-per-px", 1, "--keep-frames", "all"]
    assert cli("run", "--replay", directory / "recording", *args).exit_code == 0
    mask = cv2.line(np.zeros((256, 256), np.uint8), (20, 100), (230, 140), 255, 6)
    for subdirectory, image in (("images", 140 - mask // 2), ("masks", mask)):
        (directory / "labeled" / subdirectory).mkdir(parents=True)
        cv2.imwrite(str(directory / "labeled" / subdirectory / "a.png"), image)
    return directory


@pytest.fixture
def start_traced_command(program, input_directory, tmp_path):
    """Return a function that starts a crackgauge command under strace, which logs to `tmp_path / "trace"`."""
    strace = [program("strace"), "-f", "--seccomp-bpf", "-qq", "-o", "trace", "-s", "0"]
    strace += ["-e", "trace=bind,connect,sendto,sendmsg,sendmmsg"]
    shutil.copytree(input_directory, tmp_path, dirs_exist_ok=True)
    # Simulate a first run: telemetry libraries disable themselves under CI and cache consent in the home directory.
    environment = {name: value for name, value in os.environ.items() if name != "CI" and "proxy" not in name.lower()}

    def start_command(command_line, allow_connect=False):
        # Make connect() fail, so that a regression cannot send any data.
        fault_injection = [] if allow_connect else ["-e", "inject=connect:error=ENETUNREACH"]
        return subprocess.Popen(
            [*strace, *fault_injection, sys.executable, "-m", "crackgauge", *command_line.split()],
            cwd=tmp_path,
            env=environment | {"HOME": str(tmp_path)},
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    return start_command


def test_find_external_addresses():
    trace = """
        connect(3, {sa_family=AF_INET, sin_port=htons(443), sin_addr=inet_addr("192.0.2.1")}, 16) = -1
        connect(3, {sa_family=AF_INET, sin_port=htons(53), sin_addr=inet_addr("127.0.0.53")}, 16) = 0
        connect(3, {sa_family=AF_INET, sin_port=htons(8786), sin_addr=inet_addr("127.0.0.1")}, 16) = 0
        bind(3, {sa_family=AF_INET6, sin6_port=htons(0), inet_pton(AF_INET6, "::", &sin6_addr)}, 28) = 0
        bind(3, {sa_family=AF_INET6, sin6_port=htons(0), inet_pton(AF_INET6, "::1", &sin6_addr)}, 28) = 0
    """
    assert find_external_addresses(trace) == [("192.0.2.1", "443"), ("127.0.0.53", "53"), ("::", "0")]


@pytest.mark.parametrize(
    "command_line",
    [
        "measure labeled/images --overlays overlays",
        "run --replay recording --store new --mm-per-px 1",
        "status --store store",
        "export --store store --out a.gpkg",
        "export --store store --out a.xlsx",
        "report --store store --out a.html",
        "sync --store store --to archive",
        "engines evaluate labeled",
        "calibrate target",
        "doctor --self-test",
    ],
)
def test_command_opens_no_external_connection(start_traced_command, tmp_path, command_line):
    with start_traced_command(command_line) as process:
        output = process.stdout.read()
    assert find_external_addresses((tmp_path / "trace").read_text()) == []
    assert process.returncode == 0, output


def test_reprocess_with_local_workers_uses_only_loopback(start_traced_command, tmp_path):
    with start_traced_command("reprocess --store store --workers 2 --force", allow_connect=True) as process:
        output = process.stdout.read()
    trace = (tmp_path / "trace").read_text()
    assert find_external_addresses(trace) == []
    assert "done" in output
    assert _ADDRESS_PATTERN.search(trace)


def test_review_uses_only_loopback(start_traced_command, tmp_path):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with start_traced_command("review --store store --no-browser") as process:
        try:
            address = process.stdout.readline().strip()
            pages = [opener.open(address + page).read() for page in ("", "cracks")]
        finally:
            os.killpg(process.pid, signal.SIGTERM)
    trace = (tmp_path / "trace").read_text()
    assert find_external_addresses(trace) == []
    assert all(b"</html>" in page for page in pages)
    assert _ADDRESS_PATTERN.search(trace)
