"""Checks of the software installation and the store's disk."""

import os
import re
import shutil
import sys
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from crackgauge_core.errors import SetupError
from edge.config import CameraConfig, StoreConfig
from edge.devices.genicam_camera import load_aravis
from edge.devices.opencv_camera import is_gstreamer_pipeline
from edge.doctor.check_result import CheckResult
from edge.store.disk_space import compute_disk_thresholds

WRITE_TEST_BYTES = 16 << 20
REDEPLOY_REMEDY = "run deploy.sh again"


@dataclass(frozen=True)
class DiskCapacity:
    write_bytes_per_s: float
    writes_per_frame: int  # To the spool and, if frames are retained, to the store.
    bytes_until_low: float
    reserve_bytes: float  # Between `store.low_gb` and `store.stop_gb`.

    def scale_by(self, fraction: float) -> "DiskCapacity":
        return replace(
            self,
            write_bytes_per_s=fraction * self.write_bytes_per_s,
            bytes_until_low=fraction * self.bytes_until_low,
            reserve_bytes=fraction * self.reserve_bytes,
        )


def _read_aravis_version() -> str:
    """Return the version in the loaded library's file name, because the Python bindings do not expose it."""
    match = re.search(r"libaravis-0\.8\.so\.([\d.]+)", Path("/proc/self/maps").read_text())
    return match[1] if match else "0.8"


def _find_shadowed_opencv() -> Path | None:
    """Return the path of a system OpenCV package that the imported one shadows."""
    imported_path = Path(cv2.__file__).resolve()
    system_directories = (Path(directory) for directory in sys.path if "dist-packages" in directory)
    candidates = (path.resolve() for directory in system_directories for path in directory.glob("cv2*"))
    return next((path for path in candidates if not imported_path.is_relative_to(path)), None)


def check_software(camera: CameraConfig | None) -> CheckResult:
    """Check the camera driver's libraries. This opens no device, so it can run concurrently with the daemon."""
    message = f"Python {sys.version.split()[0]}, NumPy {np.__version__}"
    if camera and camera.driver == "aravis":
        try:
            aravis, _ = load_aravis()
        except SetupError as error:
            remedy = f"sudo apt install python3-gi gir1.2-aravis-0.8, or {REDEPLOY_REMEDY}"
            return CheckResult("software", "no-go", str(error), remedy)
        has_async_usb = hasattr(aravis.Camera, "uv_set_usb_mode")  # This access also loads the library.
        message += f", Aravis {_read_aravis_version()}"
        if not has_async_usb:
            return CheckResult("software", "no-go", f"{message} has no asynchronous USB", "install 0.8.20 or later")
    message += f", OpenCV {cv2.__version__}"
    if re.search(r"GStreamer:\s+YES", cv2.getBuildInformation()):
        return CheckResult("software", "go", f"{message} with GStreamer")
    remedy = f"sudo apt install nvidia-opencv, then {REDEPLOY_REMEDY}"
    if shadowed_path := _find_shadowed_opencv():
        message += f" from pip, which has no GStreamer and shadows {shadowed_path}"
        remedy = f"sudo {sys.executable} -m pip uninstall opencv-python opencv-python-headless"
    if camera and camera.driver == "opencv" and is_gstreamer_pipeline(camera.device or ""):
        return CheckResult("software", "no-go", f"{message}; camera.device requires GStreamer", remedy)
    return (
        CheckResult("software", "warning", message, remedy) if shadowed_path else CheckResult("software", "go", message)
    )


def _measure_write_rate(directory: Path, size_bytes: int) -> float:
    """Return the synchronous write rate in bytes per second, using a temporary file of incompressible data."""
    payload = os.urandom(size_bytes)
    with tempfile.TemporaryFile(dir=directory, buffering=0) as file:
        start_time_s = time.perf_counter()
        file.write(payload)
        os.fsync(file.fileno())
        return size_bytes / (time.perf_counter() - start_time_s)


def check_disk(store: StoreConfig, write_test_bytes: int = WRITE_TEST_BYTES) -> tuple[CheckResult, DiskCapacity | None]:
    """Return the result and, unless it is no-go, the capacity. The store directory is not created."""
    if store.mount and not store.mount.is_mount():
        return CheckResult(
            "disk", "no-go", f"nothing is mounted at {store.mount}", "connect and mount the survey disk"
        ), None
    remedy = "run `crackgauge sync`, or install a larger disk"
    try:
        existing_path = next(path for path in (store.path, *store.path.absolute().parents) if path.exists())
        usage = shutil.disk_usage(existing_path)
        low_bytes, stop_bytes = compute_disk_thresholds(store, usage.total)
        message = f"{usage.free / 1e9:.1f} GB free for {store.path}"
        if usage.free <= stop_bytes:
            message += f", and the survey stops at {round(stop_bytes / 1e9, 2):g} GB"
            return CheckResult("disk", "no-go", message, remedy), None
        bytes_per_s = _measure_write_rate(existing_path, write_test_bytes)
    except OSError as error:
        remedy = "check store.path, and that its disk is writable by the user crackgauge"
        return CheckResult("disk", "no-go", f"{store.path} cannot be written: {error.strerror}", remedy), None
    message += f"; writes {bytes_per_s / 1e6:.0f} MB/s"
    capacity = DiskCapacity(
        write_bytes_per_s=bytes_per_s,
        writes_per_frame=1 if store.keep_frames == "none" else 2,
        bytes_until_low=max(usage.free - low_bytes, 0),
        reserve_bytes=min(usage.free, low_bytes) - stop_bytes,
    )
    if usage.free <= low_bytes:
        return CheckResult("disk", "warning", message, remedy), capacity
    return CheckResult("disk", "go", message), capacity
