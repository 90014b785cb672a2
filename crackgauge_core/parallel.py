"""An order-preserving parallel map with bounded memory."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from crackgauge_core.process import limit_library_threads, raise_mmap_threshold

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_WORKER_COUNT = 8  # The GIL limits throughput above 8 threads.
DEFAULT_PENDING_PER_WORKER = 3


def get_worker_count() -> int:
    """Return the number of CPU cores that this process may use, at most `MAX_WORKER_COUNT`."""
    core_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(core_count, MAX_WORKER_COUNT)


def map_in_order(
    function: Callable[[Item], Result], items: Iterable[Item], pending_per_worker: int = DEFAULT_PENDING_PER_WORKER
) -> Iterator[Result]:
    """Yield `function(item)` in input order, using one thread per core.

    At most `pending_per_worker` items per thread are prefetched. OpenCV and BLAS are single-threaded until the
    iterator is exhausted or closed, because the worker threads already occupy every core.
    """
    raise_mmap_threshold()
    worker_count = get_worker_count()
    max_pending_count = pending_per_worker * worker_count
    pending: deque[Future[Result]] = deque()
    with limit_library_threads():
        executor = ThreadPoolExecutor(worker_count)
        try:
            for item in items:
                pending.append(executor.submit(function, item))
                while pending and (len(pending) > max_pending_count or pending[0].done()):
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            executor.shutdown(cancel_futures=True)
