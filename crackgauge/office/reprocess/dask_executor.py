"""Analyze frames on Dask workers and return the analyses in frame order.

Workers are stateless and never access the store, so the loss of any worker is recoverable.
"""

import logging
import pickle
import secrets
import ssl
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import dask.config
import distributed
from loguru import logger

from crackgauge_core.errors import InputError, SetupError
from crackgauge_core.process import limit_library_threads
from edge.survey.frame_analysis import FrameAnalysis, FrameMapper
from edge.survey.frames import Frame

MAX_BATCH_FRAMES = 8  # amortizes the scheduler's overhead per task
MAX_BATCH_BYTES = 4 << 20
PENDING_BATCHES_PER_THREAD = 3  # bounds memory by the size of the cluster, not of the store
THREAD_COUNT_REFRESH_BATCHES = 16
RESULT_POLL_INTERVAL_S = 10.0
NO_WORKER_TIMEOUT_S = 300.0
_LOCAL_CLUSTER_CONFIG: dict[str, list[str]] = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
}

_unpickle_cached = lru_cache(maxsize=2)(pickle.loads)


class EofTolerantSecurity(distributed.Security):
    """TLS settings that treat an unexpected EOF as a normal close.

    OpenSSL 3 sends an alert to a disconnected peer. Python can attribute the resulting broken pipe to another
    connection, which disconnects a healthy worker. Dask messages are length-prefixed, so truncation is still detected.
    Dask has no public hook for this option, so pyproject.toml bounds its version and a test covers the override.
    """

    def _get_tls_context(self, *args: Any) -> ssl.SSLContext:
        context = super()._get_tls_context(*args)
        context.options |= getattr(ssl, "OP_IGNORE_UNEXPECTED_EOF", 0)  # defined only with OpenSSL 3
        return context


class ClusterUnavailableError(InputError):
    def __init__(self, reason: str) -> None:
        super().__init__(f"{reason}. Run the same command again to resume")


@contextmanager
def open_cluster(scheduler_address: str | None, process_count: int) -> Iterator[FrameMapper]:
    """Connect to `scheduler_address`, or start `process_count` local workers on loopback with temporary TLS keys."""
    with ExitStack() as stack:
        if scheduler_address:
            client = _connect_to_scheduler(scheduler_address)
        else:
            stack.enter_context(dask.config.set(_LOCAL_CLUSTER_CONFIG))
            cluster = distributed.LocalCluster(
                n_workers=process_count,
                threads_per_worker=1,
                host="127.0.0.1",
                security=EofTolerantSecurity.temporary(),
                dashboard_address="127.0.0.1:0",  # Dask always opens this port; without routes it serves nothing.
                scheduler_kwargs={"dashboard": False},
                silence_logs=logging.ERROR,
            )
            client = distributed.Client(stack.enter_context(cluster), set_as_default=False)
        yield partial(_map_frames, stack.enter_context(client))


def _connect_to_scheduler(address: str) -> distributed.Client:
    try:
        return distributed.Client(address, set_as_default=False)
    except (ValueError, TypeError) as error:
        raise SetupError(f"--scheduler must be an address such as tcp://10.0.0.5:8786 ({error})") from None
    except OSError:
        raise ClusterUnavailableError(f"no Dask scheduler responds at {address}") from None


def _map_frames(
    client: distributed.Client, frame_analyzer: Callable[[Frame], FrameAnalysis], frames: Iterable[Frame]
) -> Iterator[FrameAnalysis]:
    pending_batches: deque[tuple[list[Frame], distributed.Future]] = deque()
    try:
        # Pickling here keeps Dask from traversing the arguments for nested tasks. The analyzer is a task result,
        # not scattered data, so Dask recomputes it if the worker that holds it is lost.
        analyzer_future = client.submit(bytes, pickle.dumps(frame_analyzer), pure=False)
        key_prefix = f"analyze-{secrets.token_hex(8)}"
        for index, batch in enumerate(_split_into_batches(frames)):
            if index % THREAD_COUNT_REFRESH_BATCHES == 0:
                max_pending_count = PENDING_BATCHES_PER_THREAD * max(1, sum(client.nthreads().values()))
            future = client.submit(_analyze_batch, analyzer_future, pickle.dumps(batch), key=(key_prefix, index))
            pending_batches.append((batch, future))
            while len(pending_batches) > max_pending_count:
                yield from _collect_batch(client, *pending_batches.popleft())
        while pending_batches:
            yield from _collect_batch(client, *pending_batches.popleft())
    except distributed.KilledWorker:
        raise ClusterUnavailableError("workers crash repeatedly on the same frames; check their memory") from None
    except ModuleNotFoundError as error:
        raise SetupError(f"the cluster lacks {error.name}; install crackgauge[office] on all its machines") from None
    except (CancelledError, OSError, distributed.client.ClosedClientError):
        raise ClusterUnavailableError("the connection to the scheduler was lost") from None


def _split_into_batches(frames: Iterable[Frame]) -> Iterator[list[Frame]]:
    batch: list[Frame] = []
    size_bytes = 0
    for frame in frames:
        batch.append(frame)
        size_bytes += len(frame.load_image()) if frame.load_image else 0
        if len(batch) == MAX_BATCH_FRAMES or size_bytes >= MAX_BATCH_BYTES:
            yield batch
            batch = []
            size_bytes = 0
    if batch:
        yield batch


def _analyze_batch(pickled_analyzer: bytes, pickled_frames: bytes) -> list[FrameAnalysis]:
    """Runs on a worker. The encoded images are removed from the result, because the client already has them."""
    limit_library_threads()  # The BLAS thread count changes the summation order, and so the results.
    analyses = map(_unpickle_cached(pickled_analyzer), pickle.loads(pickled_frames))
    return [replace(analysis, frame=Frame(analysis.frame.pose), encoded_image=b"") for analysis in analyses]


def _collect_batch(
    client: distributed.Client, batch: list[Frame], future: distributed.Future
) -> Iterator[FrameAnalysis]:
    """Yield the analyses of `batch`, with their encoded images restored."""
    for frame, analysis in zip(batch, _wait_for_result(client, future), strict=True):
        yield replace(
            analysis,
            frame=frame,
            encoded_image=frame.load_image() if frame.load_image and not analysis.read_error else b"",
        )


def _wait_for_result(client: distributed.Client, future: distributed.Future) -> list[FrameAnalysis]:
    deadline_s = None  # set while the cluster has no workers
    while True:
        try:
            return future.result(timeout=min(RESULT_POLL_INTERVAL_S, NO_WORKER_TIMEOUT_S))
        except distributed.TimeoutError:
            if client.nthreads():
                deadline_s = None
            elif deadline_s is None:
                logger.warning("the scheduler has no workers; waiting for one")
                deadline_s = time.monotonic() + NO_WORKER_TIMEOUT_S
            elif time.monotonic() > deadline_s:
                raise ClusterUnavailableError(f"the scheduler had no workers for {NO_WORKER_TIMEOUT_S:.0f} s") from None
