"""The only module that imports OpenVINO, so that its telemetry is disabled on every code path."""

import sys
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import openvino

FLOAT32_CONFIG = {"INFERENCE_PRECISION_HINT": "f32"}  # The default is bfloat16 on CPUs that support it.


def import_openvino() -> ModuleType:
    """Import OpenVINO without its optional model converter, whose import sends a telemetry event."""
    sys.modules.setdefault("openvino.tools.ovc", None)  # type: ignore[arg-type]
    import openvino

    return openvino


def compile_float32(network: bytes) -> "openvino.CompiledModel":
    """Compile the ONNX `network` unmodified, for inputs of any shape."""
    core = import_openvino().Core()
    return core.compile_model(core.read_model(network), "CPU", FLOAT32_CONFIG)
