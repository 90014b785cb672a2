"""The disk cache of TensorRT engines. Engines are cached only after they pass the parity check."""

import hashlib
import io
import os
import re
import zipfile
from pathlib import Path

import pycuda.driver as cuda
from loguru import logger

from crackgauge_core.errors import SetupError
from crackgauge_core.fileio.atomic import write_atomically
from engines.gpu.bindings import trt
from engines.gpu.cuda_context import activate_cuda_context
from engines.gpu.engine_builder import BUILDER_VERSION, SerializedEngines, build_engines
from engines.gpu.engine_profiles import ENGINE_PROFILES
from engines.gpu.tensorrt_runtime import TensorRtRuntime
from engines.model import Model


def _get_cache_path(model: Model) -> Path:
    """Return a path that encodes everything that the engines depend on, so that stale engines are never loaded."""
    with activate_cuda_context():
        device = cuda.Device(0)
        major, minor = device.compute_capability()
        gpu_name = re.sub(r"\W+", "-", f"{device.name()}-sm{major}{minor}")
    settings_hash = hashlib.sha256(repr((BUILDER_VERSION, ENGINE_PROFILES)).encode()).hexdigest()[:6]
    cache_home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    file_name = f"{model.id}-{settings_hash}-{trt.__name__}{trt.__version__}-{gpu_name}.zip"
    return cache_home / "crackgauge" / "engines" / file_name


def _read_engines(path: Path) -> SerializedEngines:
    """Read a cache file. The ZIP checksums detect corruption, which TensorRT does not."""
    try:
        with zipfile.ZipFile(path) as archive:
            return {name: archive.read(name) for name in ENGINE_PROFILES}
    except Exception as error:  # Corrupt ZIP headers raise many exception types.
        raise SetupError(f"{path} is damaged: {error}") from None


def _write_engines(path: Path, engines: SerializedEngines) -> None:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, serialized_engine in engines.items():
            archive.writestr(name, serialized_engine)
    write_atomically(path, buffer.getvalue())


def _verify_runtime(runtime: TensorRtRuntime, model: Model) -> str:
    """Return a summary of the parity check. If it fails, close `runtime` and raise SetupError."""
    from engines.parity_check import check_parity

    parity = check_parity(runtime, model)
    if not parity.passed:
        runtime.close()
        raise SetupError(f"the TensorRT engines do not match the model: {parity}")
    return str(parity)


def _rebuild_engines(model: Model) -> TensorRtRuntime:
    logger.info("Building the TensorRT engines for weights {}. This takes several minutes, and is cached", model.id)
    with activate_cuda_context():
        engines = build_engines(model)
    runtime = TensorRtRuntime(model.id, engines)
    _verify_runtime(runtime, model)
    try:
        _write_engines(_get_cache_path(model), engines)
    except OSError as error:  # The engines are valid, so the survey can continue.
        logger.error("The engines could not be saved, so the next start rebuilds them: {}", error)
    return runtime


def open_engines(model: Model) -> TensorRtRuntime:
    """Load the cached engines of `model`. Rebuild them if they are missing or cannot be loaded."""
    cache_path = _get_cache_path(model)
    if cache_path.exists():
        try:
            return TensorRtRuntime(model.id, _read_engines(cache_path))
        except SetupError as error:
            logger.warning("The cached engines cannot be loaded: {}", error)
    return _rebuild_engines(model)


def prepare_engines(model: Model, force: bool) -> str:
    """Ensure that the cache has verified engines for `model`, and return a summary. `force` always rebuilds them."""
    runtime = _rebuild_engines(model) if force else open_engines(model)
    runtime.close()
    cache_path = _get_cache_path(model)
    if not cache_path.exists():
        raise SetupError(
            f"the engines could not be saved in {cache_path.parent}; free disk space, or set XDG_CACHE_HOME"
        )
    cached_runtime = TensorRtRuntime(model.id, _read_engines(cache_path))
    parity_summary = _verify_runtime(cached_runtime, model)
    cached_runtime.close()
    return f"{cached_runtime.name}, weights {model.id}: {parity_summary}\n{cache_path}"
