"""A picklable segmenter that loads its runtime on first use in each process."""

import threading
from dataclasses import dataclass, field
from functools import lru_cache
from importlib.metadata import version

import numpy as np

from crackgauge_core.errors import SetupError
from engines.factory import open_runtime
from engines.model import Model
from engines.neural_segmenter import NeuralSegmenter
from engines.segmentation import SegmentationResult, Segmenter

_load_lock = threading.Lock()


@dataclass(frozen=True)
class LazySegmenter:
    """Only the weights are pickled, so each Dask worker uses the runtime that its machine has."""

    model: Model | None  # None selects the classical method
    software_version: str = field(default_factory=lambda: version("crackgauge"))

    @property
    def name(self) -> str:
        return self._get_segmenter().name

    def segment_image(self, gray_image: np.ndarray, mm_per_px: float | None = None) -> SegmentationResult:
        """Segment a uint8 image of shape (rows, columns)."""
        return self._get_segmenter().segment_image(gray_image, mm_per_px)

    def _get_segmenter(self) -> Segmenter:
        with _load_lock:
            return _load_segmenter(self)


@lru_cache(maxsize=2)
def _load_segmenter(lazy_segmenter: LazySegmenter) -> Segmenter:
    worker_version = version("crackgauge")
    if worker_version != lazy_segmenter.software_version:
        raise SetupError(
            f"a worker has crackgauge {worker_version}, and the client has {lazy_segmenter.software_version}; "
            "install the same version on all machines"
        )
    if lazy_segmenter.model:
        return NeuralSegmenter(open_runtime(lazy_segmenter.model))
    from engines.classical import ClassicalSegmenter

    return ClassicalSegmenter()
