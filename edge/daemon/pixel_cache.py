"""The pixels of the most recently encoded frames, so that a survey without a backlog decodes no JPEG."""

import threading
from collections import deque

import numpy as np

from crackgauge_core.imaging.bayer import demosaic_if_raw
from crackgauge_core.imaging.color import GRAYSCALE_NDIM
from crackgauge_core.imaging.image_io import decode_image

# A frame waits up to 1.3 s for the spool's flush and the next fix of a 1 Hz receiver. This covers 150 Mpx/s of gray.
DEFAULT_CAPACITY_BYTES = 256 << 20


class PixelCache:
    """Maps a JPEG to the image that it encodes. Thread-safe. Above `capacity_bytes`, the oldest entries are evicted."""

    def __init__(self, capacity_bytes: int = DEFAULT_CAPACITY_BYTES) -> None:
        self._capacity_bytes = capacity_bytes
        self._size_bytes = 0
        self._entries: deque[tuple[bytes, np.ndarray]] = deque()  # A frozen camera's entries have equal JPEGs.
        self._lock = threading.Lock()

    def add_image(self, jpeg: bytes, image: np.ndarray) -> None:
        with self._lock:
            self._entries.append((jpeg, image))
            self._size_bytes += len(jpeg) + image.nbytes
            while self._size_bytes > self._capacity_bytes:
                self._pop_entry(0)

    def pop_or_decode_image(self, jpeg: bytes) -> np.ndarray:
        """Equivalent to `decode_image`, except that a cached image has no compression error."""
        with self._lock:
            index = next((index for index, entry in enumerate(self._entries) if entry[0] == jpeg), None)
            image = None if index is None else self._pop_entry(index)
        if image is None:
            return decode_image(jpeg)
        # Numba would compile its kernels again for a read-only array.
        image = np.require(image, requirements=["C", "W"])
        return demosaic_if_raw(image, search_patches=False) if image.ndim == GRAYSCALE_NDIM else image

    def _pop_entry(self, index: int) -> np.ndarray:
        jpeg, image = self._entries[index]
        del self._entries[index]
        self._size_bytes -= len(jpeg) + image.nbytes
        return image
