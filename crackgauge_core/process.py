"""Process-wide settings: thread counts, the allocator, the garbage collector and warning filters.

NumPy and OpenCV are imported inside the functions, because `configure_process` must run before OpenBLAS is loaded.
"""

import atexit
import gc
import os
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

DEFERRED_GC_THRESHOLD = 100_000
MMAP_THRESHOLD_BYTES = 16 << 20


def configure_process(*, fast_exit: bool = False, defer_gc: bool = False) -> None:
    """Apply the settings of the command-line process. Library entry points must not call this.

    Args:
        fast_exit: Skip garbage collection at exit, which is 10% of the time to measure one image.
        defer_gc: Collect garbage less often, which saves 10% of the time to load a large store.
    """
    # Frames are processed in parallel, so additional BLAS threads would only busy-wait.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # These Pillow warnings do not name the file. `image_io` raises an InputError for each affected image.
    warnings.filterwarnings("ignore", message=r"Image size \(\d+ pixels\) exceeds limit")
    warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.TiffImagePlugin")
    if fast_exit:
        atexit.register(gc.freeze)
    if defer_gc:
        gc.set_threshold(DEFERRED_GC_THRESHOLD)


@contextmanager
def pause_garbage_collection() -> Iterator[None]:
    """Use around large imports. Their objects are never collected, which saves 5% of the time to measure one image."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def limit_library_threads() -> ExitStack:
    """Limit OpenCV and BLAS to one thread each, which also fixes the order of floating-point summation.

    The limit applies immediately. Use the result as a context manager to restore the previous thread counts.
    """
    import cv2
    from threadpoolctl import threadpool_limits

    restore_stack = ExitStack()
    restore_stack.callback(cv2.setNumThreads, cv2.getNumThreads())
    cv2.setNumThreads(1)
    restore_stack.callback(threadpool_limits(1, "blas").restore_original_limits)
    return restore_stack


def raise_mmap_threshold() -> None:
    """Make glibc reuse frame-sized buffers, which saves the 10% of frame time that page faults would take.

    Freeing a memory-mapped block raises the dynamic M_MMAP_THRESHOLD to that block's size; see mallopt(3).
    """
    import numpy as np

    np.empty(MMAP_THRESHOLD_BYTES, np.uint8)
