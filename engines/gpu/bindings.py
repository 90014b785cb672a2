"""The installed TensorRT bindings, and the logger that captures their error messages."""

import importlib
import threading
from typing import TYPE_CHECKING

from loguru import logger

from crackgauge_core.errors import SetupError
from engines.gpu import find_tensorrt_package

if TYPE_CHECKING:
    import tensorrt as trt
else:
    trt = importlib.import_module(find_tensorrt_package() or "tensorrt")

__all__ = ["TENSORRT_LOGGER", "convert_dims", "is_rtx_library", "trt"]


def is_rtx_library() -> bool:
    return trt.__name__ == "tensorrt_rtx"


def convert_dims(dims: "trt.Dims") -> tuple[int, ...]:
    """Convert a TensorRT shape to a tuple. Dynamic axes are -1."""
    return tuple(dims[axis] for axis in range(len(dims)))


class _TensorRtLogger(trt.ILogger):
    """TensorRT calls return None or False on failure, and report the reason only to the logger."""

    def __init__(self) -> None:
        trt.ILogger.__init__(self)
        self._thread_state = threading.local()

    def log(self, severity: trt.ILogger.Severity, msg: str) -> None:
        if severity in (trt.ILogger.Severity.INTERNAL_ERROR, trt.ILogger.Severity.ERROR):
            self._thread_state.last_error = msg
            logger.error("TensorRT: {}", msg)  # An error on one of TensorRT's own threads has no caller to raise it.
        elif severity == trt.ILogger.Severity.WARNING:
            logger.warning("TensorRT: {}", msg)

    def create_error(self, action: str) -> SetupError:
        """Return an exception for the failed `action`, and consume the last error that this thread logged."""
        reason = vars(self._thread_state).pop("last_error", "no error message")
        return SetupError(f"TensorRT could not {action}: {reason}")


TENSORRT_LOGGER = _TensorRtLogger()  # TensorRT uses the first logger that it receives until the process exits.
