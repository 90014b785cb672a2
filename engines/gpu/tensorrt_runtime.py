"""The TensorRT runtime. It has two worker threads, so that one transfers data while the other computes."""

import itertools
import threading
import traceback
import weakref
from collections.abc import Sequence
from concurrent.futures import Future, wait
from typing import Any

import numpy as np

from crackgauge_core.errors import SetupError
from engines.gpu.bindings import is_rtx_library, trt
from engines.gpu.cuda_context import activate_cuda_context
from engines.gpu.engine_builder import SerializedEngines
from engines.gpu.engine_profiles import ENGINE_PROFILES
from engines.gpu.job_queue import Job, JobQueue
from engines.gpu.stream_worker import StreamWorker
from engines.runtime import TILE_PX, NetworkImage, Windows

STREAM_COUNT = 2
DEFAULT_TIMEOUT_S = 120  # A job takes milliseconds, and loading the engines takes seconds.
JOIN_TIMEOUT_S = 10


def _propagate_error(future: Future[Any], error: Exception) -> None:
    """Fail `future`. The tracebacks' frames are cleared first, because only this thread may free their GPU objects."""
    chained_error: BaseException | None = error
    while chained_error is not None:
        traceback.clear_frames(chained_error.__traceback__)
        chained_error = chained_error.__context__
    future.set_exception(error)


def _process_batch(worker: StreamWorker, jobs: list[Job]) -> None:
    try:
        for job, outputs in zip(jobs, worker.run_batch(jobs), strict=True):
            job.future.set_result(outputs)
    except Exception as error:
        for job in jobs:
            _propagate_error(job.future, error)


def _process_jobs(worker: StreamWorker, startup_future: Future[None], job_queue: JobQueue) -> None:
    startup_future.set_result(None)
    while jobs := job_queue.take_batch():
        _process_batch(worker, jobs)
        jobs.clear()  # A job keeps its image resident.


def _run_worker_thread(engines: SerializedEngines, startup_future: Future[None], job_queue: JobQueue) -> None:
    try:
        with activate_cuda_context():
            # No variable refers to the worker here, so it is freed while the context is still current.
            _process_jobs(StreamWorker(engines), startup_future, job_queue)
    except Exception as error:
        if not startup_future.done():
            _propagate_error(startup_future, error)


def _stop_threads(threads: list[threading.Thread], job_queues: list[JobQueue]) -> None:
    for job_queue in job_queues:
        job_queue.close()
    for thread in threads:
        if thread is not threading.current_thread():  # The garbage collector can call this on any thread.
            thread.join(JOIN_TIMEOUT_S)


class TensorRtRuntime:
    """Implements `engines.runtime.Runtime`. `close()` stops the worker threads and frees the GPU memory."""

    max_window_px = TILE_PX  # The engine has one window shape, so that any tiles can share a batch.

    def __init__(self, weights_id: str, engines: SerializedEngines) -> None:
        library_name = "TensorRT for RTX" if is_rtx_library() else "TensorRT"
        self.name = f"{library_name} {trt.__version__} FP16"
        self.weights_id = weights_id
        self.timeout_s: float = DEFAULT_TIMEOUT_S
        job_queues = [JobQueue() for _ in range(STREAM_COUNT)]
        self._queue_cycle = itertools.cycle(job_queues)
        self._queues_by_image: weakref.WeakKeyDictionary[NetworkImage, JobQueue] = weakref.WeakKeyDictionary()
        self._lock = threading.Lock()
        startup_futures: list[Future[None]] = [Future() for _ in range(STREAM_COUNT)]
        threads = [
            threading.Thread(target=_run_worker_thread, args=(engines, future, job_queue), name="gpu", daemon=True)
            for future, job_queue in zip(startup_futures, job_queues, strict=True)
        ]
        for thread in threads:
            thread.start()
        # The finalizer also runs at exit. pycuda aborts a process that exits with a context still pushed.
        self.close = weakref.finalize(self, _stop_threads, threads, job_queues)
        try:
            self._wait_for_results(startup_futures)
        except BaseException:
            self.close()
            raise

    def _wait_for_results(self, futures: Sequence[Future[Any]]) -> list[Any]:
        if wait(futures, self.timeout_s).not_done:
            raise SetupError(f"the GPU did not respond within the timeout of {self.timeout_s} s; restart the computer")
        return [future.result() for future in futures]

    def _select_queue(self, inputs: Windows | np.ndarray) -> JobQueue:
        """The streams alternate, except that all windows of an image go to the stream that has uploaded it."""
        with self._lock:
            if isinstance(inputs, np.ndarray):
                return next(self._queue_cycle)
            if inputs.image not in self._queues_by_image:
                self._queues_by_image[inputs.image] = next(self._queue_cycle)
            return self._queues_by_image[inputs.image]

    def _run_network(self, network_name: str, inputs: Windows | np.ndarray) -> np.ndarray:
        """Split `inputs` into jobs of at most the engine's batch size, and concatenate their outputs."""
        if not self.close.alive:
            raise SetupError("the TensorRT runtime is closed")
        batch_size = ENGINE_PROFILES[network_name].max_batch_size
        jobs = [Job(network_name, inputs[start : start + batch_size]) for start in range(0, len(inputs), batch_size)]
        self._select_queue(inputs).add_jobs(jobs)
        outputs = self._wait_for_results([job.future for job in jobs])
        return outputs[0] if len(outputs) == 1 else np.concatenate(outputs)

    def detect_cracks(self, views: Windows) -> np.ndarray:
        return self._run_network("cfsse", views)

    def segment_windows(self, windows: Windows) -> np.ndarray:
        return self._run_network("cbunet", windows)[:, 0]

    def estimate_widths(self, features: np.ndarray) -> np.ndarray:
        return self._run_network("width", features)
