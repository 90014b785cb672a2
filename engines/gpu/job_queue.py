"""The queue of inference jobs for one CUDA stream, which merges the tiles of different frames into one batch."""

import threading
from concurrent.futures import Future
from dataclasses import dataclass, field

import numpy as np

from engines.gpu.engine_profiles import MAX_BATCH_SIZE
from engines.runtime import Windows


@dataclass(frozen=True, eq=False)
class Job:
    network_name: str
    inputs: Windows | np.ndarray  # Spans for the width network, otherwise windows; at most the engine's batch size.
    future: Future[np.ndarray] = field(default_factory=Future)


class JobQueue:
    def __init__(self) -> None:
        self._jobs: list[Job] = []
        self._is_closed = False
        self._condition = threading.Condition()

    def add_jobs(self, jobs: list[Job]) -> None:
        with self._condition:
            self._jobs += jobs
            self._condition.notify()

    def close(self) -> None:
        with self._condition:
            self._is_closed = True
            self._condition.notify()

    def take_batch(self) -> list[Job]:
        """Wait for a job, and return it with any queued jobs that fit in its batch. The result is empty after `close`.

        It never waits to fill a batch: jobs accumulate only while the GPU is busy.
        """
        with self._condition:
            self._condition.wait_for(lambda: self._jobs or self._is_closed)
            batch = self._jobs[:1]
            if batch and batch[0].network_name == "cbunet":
                for job in self._jobs[1:]:
                    tile_count = sum(len(item.inputs) for item in (*batch, job))
                    if job.network_name == "cbunet" and tile_count <= MAX_BATCH_SIZE:
                        batch.append(job)
            self._jobs = [job for job in self._jobs if job not in batch]
            return batch
