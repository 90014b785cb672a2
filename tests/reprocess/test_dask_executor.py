import json
import os
import socket
import ssl
import subprocess
import sys
import time
from contextlib import ExitStack

import distributed
import psutil
import pytest
from dask import config

from crackgauge.office.reprocess import dask_executor
from crackgauge.office.reprocess.lazy_segmenter import LazySegmenter
from crackgauge_core.errors import SetupError
from tests.support.store_snapshot import read_results, read_survey

LOOPBACK_ARGS = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@pytest.fixture
def start_cluster(tmp_path):
    """Yield a function that starts a scheduler and workers, and returns the address and the processes by name."""
    with ExitStack() as stack:

        def start_process(module, *args):
            command = [sys.executable, "-m", f"distributed.cli.{module}", *LOOPBACK_ARGS, *args]
            process = stack.enter_context(subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            return process

        def start_scheduler_and_workers(worker_count):
            scheduler_file_args = ["--scheduler-file", "scheduler.json"]
            processes = {"scheduler": start_process("dask_scheduler", "--port", "0", *scheduler_file_args)}
            for name in (f"worker{index}" for index in range(worker_count)):
                processes[name] = start_process(
                    "dask_worker", "--no-nanny", "--nthreads", "1", "--name", name, *scheduler_file_args
                )
            scheduler_path = tmp_path / "scheduler.json"
            while not (scheduler_path.exists() and scheduler_path.read_text().rstrip().endswith("}")):
                assert processes["scheduler"].poll() is None
                time.sleep(0.1)
            address = json.loads(scheduler_path.read_text())["address"]
            if worker_count:
                with distributed.Client(address) as client:
                    client.wait_for_workers(worker_count, timeout=300)
            return address, processes

        yield start_scheduler_and_workers


def test_killed_worker_does_not_change_results(cli, start_cluster, store, get_replayed_store, monkeypatch):
    address, processes = start_cluster(2)
    wait_for_result = dask_executor._wait_for_result
    awaited_keys = []
    killed_names = []

    def kill_busy_worker(client, future):
        awaited_keys.append(future.key)
        busy_workers = [worker for worker, tasks in client.processing().items() if tasks]
        if len(awaited_keys) > 2 and busy_workers and not killed_names:
            killed_names.append(client.scheduler_info()["workers"][busy_workers[0]]["name"])
            processes[killed_names[0]].kill()
        return wait_for_result(client, future)

    monkeypatch.setattr(dask_executor, "MAX_BATCH_FRAMES", 1)
    monkeypatch.setattr(dask_executor, "_wait_for_result", kill_busy_worker)
    assert cli("reprocess", "--store", store, "--scheduler", address, "--force").exit_code == 0
    assert killed_names
    assert read_survey(store).results.heading.source == "reprocess"
    assert read_results(store) == read_results(get_replayed_store("all"))


def test_local_cluster_uses_loopback_tls_and_shuts_down(cli, store, get_replayed_store, monkeypatch):
    wait_for_result = dask_executor._wait_for_result
    hosts = set()
    worker_pids = set()
    schemes = set()

    def inspect_cluster(client, future):
        worker_pids.update(client.run(os.getpid).values())
        schemes.add(client.scheduler.address.split(":")[0])
        for process in map(psutil.Process, (os.getpid(), *worker_pids)):
            hosts.update(
                connection.laddr.ip
                for connection in process.net_connections()
                if connection.status == psutil.CONN_LISTEN
            )
        return wait_for_result(client, future)

    monkeypatch.setattr(dask_executor, "_wait_for_result", inspect_cluster)
    assert cli("reprocess", "--store", store, "--workers", 2, "--force").exit_code == 0
    assert (hosts, schemes, len(worker_pids)) == ({"127.0.0.1"}, {"tls"}, 2)
    assert not any(map(psutil.pid_exists, worker_pids))
    assert len(read_survey(store).editions) == 2
    assert read_results(store) == read_results(get_replayed_store("all"))


def test_missing_workers_and_lost_scheduler_are_reported(cli, start_cluster, store, monkeypatch):
    address, processes = start_cluster(0)
    args = ("reprocess", "--store", store, "--scheduler", address, "--force")
    wait_for_result = dask_executor._wait_for_result
    monkeypatch.setattr(dask_executor, "NO_WORKER_TIMEOUT_S", 0.1)
    result = cli(*args)
    assert result.exit_code == 1
    assert "no workers" in result.stderr

    monkeypatch.setattr(dask_executor, "NO_WORKER_TIMEOUT_S", 300)
    monkeypatch.setattr(
        dask_executor, "_wait_for_result", lambda *args: processes["scheduler"].kill() or wait_for_result(*args)
    )
    with config.set({"distributed.comm.timeouts.connect": "3s"}):
        result = cli(*args)
    assert result.exit_code == 1
    assert "scheduler was lost" in result.stderr
    assert len(read_survey(store).editions) == 1


def test_tls_contexts_ignore_unexpected_eof():
    security = dask_executor.EofTolerantSecurity.temporary()
    for arguments in (security.get_connection_args("client"), security.get_listen_args("worker")):
        assert arguments["ssl_context"].options & ssl.OP_IGNORE_UNEXPECTED_EOF


def test_unreachable_scheduler_is_reported(cli, store):
    with socket.socket() as unused_socket, config.set({"distributed.comm.timeouts.connect": "0.1s"}):
        unused_socket.bind(("127.0.0.1", 0))
        result = cli(
            "reprocess", "--store", store, "--force", "--scheduler", f"127.0.0.1:{unused_socket.getsockname()[1]}"
        )
    assert result.exit_code == 1
    assert "no Dask scheduler responds" in result.stderr


def test_worker_version_mismatch_is_rejected():
    with pytest.raises(SetupError, match="install the same"):
        _ = LazySegmenter(None, "0.0.0").name
