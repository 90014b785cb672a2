import os
import re
import subprocess
import time
from itertools import count
from urllib.request import urlopen

import pytest
from botocore.loaders import create_loader

from edge.sync.job import sync_store
from edge.sync.s3_backend import CHUNK_BYTES
from tests.support.store_factory import write_survey
from tests.sync.proxy import Proxy

ACCESS_KEY_ID = "TESTKEY7Q2"
SECRET_ACCESS_KEY = "test-secret-4f9a"
_prefix_indices = count()
_loader = create_loader()  # so that the S3 service model is parsed once


@pytest.fixture(autouse=True)
def isolate_aws_environment(monkeypatch, tmp_path):
    """Ignore the developer's AWS and proxy settings, so that tests connect only to loopback."""
    for name in list(os.environ):
        if name != "AWS_EC2_METADATA_DISABLED" and (name.startswith("AWS_") or name.upper().endswith("_PROXY")):
            monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / name))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")


@pytest.fixture(scope="session")
def s3_server(program, tmp_path_factory):
    """Start rclone's S3 server. Yield its port, the directory of the bucket `fleet`, and its control URL."""
    server_directory = tmp_path_factory.mktemp("s3")
    (server_directory / "data/fleet").mkdir(parents=True)
    credentials = f"{ACCESS_KEY_ID},{SECRET_ACCESS_KEY}"
    args = f"serve s3 data --addr 127.0.0.1:0 --auth-key {credentials} --config none.conf --rc --rc-addr 127.0.0.1:0"
    log_path = server_directory / "log"
    with (
        log_path.open("w") as file,
        subprocess.Popen([program("rclone"), *args.split()], cwd=server_directory, stderr=file) as rclone,
    ):
        try:
            while not (port_match := re.search(r"s3 server on .http://127.0.0.1:(\d+)/", log_path.read_text())):
                assert rclone.poll() is None, log_path.read_text()
                time.sleep(0.05)
            control_url = re.search(r"remote control on .?(http://127.0.0.1:\d+/)", log_path.read_text())[1]
            yield int(port_match[1]), server_directory / "data/fleet", control_url
        finally:
            rclone.kill()


@pytest.fixture
def s3(s3_server, monkeypatch, isolate_aws_environment, clock):
    """An empty prefix behind a proxy. Retry delays are recorded by the fake clock."""
    port, bucket_directory, control_url = s3_server
    prefix = f"north/{next(_prefix_indices)}"
    monkeypatch.setattr("botocore.session.create_loader", lambda *_: _loader)
    with Proxy(port) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.url)
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", ACCESS_KEY_ID)
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET_ACCESS_KEY)
        proxy.store_url = f"s3://fleet/{prefix}"
        proxy.directory = bucket_directory / prefix
        proxy.retry_delays_s = clock.sleep_durations_s
        proxy.clear_server_cache = lambda: urlopen(f"{control_url}vfs/forget", b"").close()
        yield proxy


@pytest.fixture
def store(tmp_path):
    write_survey(tmp_path / "store")
    return tmp_path / "store"


@pytest.fixture
def large_store(tmp_path, monkeypatch):
    """A store whose frames part takes three chunks, with the chunk size reduced to a tenth."""
    monkeypatch.setattr("edge.sync.s3_backend.CHUNK_BYTES", CHUNK_BYTES // 10)
    write_survey(tmp_path / "store", frame_size_bytes=1_100_000)
    return tmp_path / "store"


class FakeClock:
    """Advances only in `sleep`."""

    def __init__(self):
        self.now_s = 0.0
        self.date = "2030-01-01"
        self.sleep_durations_s = []

    def monotonic(self):
        return self.now_s

    def gmtime(self):
        return time.strptime(self.date, "%Y-%m-%d")

    def sleep(self, duration_s):
        self.sleep_durations_s.append(duration_s)
        self.now_s += duration_s


@pytest.fixture
def clock(monkeypatch):
    """Replaces the default clock, so that it also applies to calls through the CLI."""
    fake_clock = FakeClock()
    monkeypatch.setitem(sync_store.__kwdefaults__, "clock", fake_clock)
    return fake_clock
