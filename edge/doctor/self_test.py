"""Measures the accuracy and throughput of the full pipeline on synthetic scenes."""

import time
from dataclasses import dataclass
from functools import partial
from itertools import repeat
from pathlib import Path

import cv2
import numpy as np

from calibration.rig import resolve_rig
from crackgauge_core.errors import SetupError
from crackgauge_core.parallel import get_worker_count, map_in_order
from crackgauge_core.simulation.scene import LASER_SPACING_MM, Scene, render_alligator_image, render_scene
from edge.cameras import list_cameras
from edge.doctor.check_result import CheckResult
from edge.measure.polylines import measure_polylines
from edge.store.records import FramePose
from edge.survey.frame_analysis import FrameAnalysis, analyze_frame
from edge.survey.frames import Frame
from engines.factory import open_runtime
from engines.model import Model
from engines.neural_segmenter import NeuralSegmenter
from engines.segmentation import Segmenter

SCENE_SEED = 1
CRACK_WIDTH_PX = 10.0
MAX_RELATIVE_ERRORS = {"scale": 0.02, "width": 0.1, "length": 0.2}
FRAMES_PER_WORKER = 8
REBUILD_REMEDY = "run `crackgauge engines build --force`. If that fails, restore the previous version or weights"


@dataclass(frozen=True)
class Throughput:
    """Measured rates of encoding, decoding and analyzing frames."""

    cracked_pixels_per_s: float  # With a crack across every frame.
    worst_pixels_per_s: float  # With alligator cracking over all of every frame.

    def scale_by(self, fraction: float) -> "Throughput":
        return Throughput(fraction * self.cracked_pixels_per_s, fraction * self.worst_pixels_per_s)


def _compute_relative_errors(analysis: FrameAnalysis, scene: Scene) -> dict[str, float]:
    """Return the error of each quantity in `MAX_RELATIVE_ERRORS`; 1.0 for a quantity that was not measured."""
    assert scene.crack
    errors = dict.fromkeys(MAX_RELATIVE_ERRORS, 1.0)
    if analysis.scale_estimate and (scale := analysis.scale_estimate.scale):
        errors["scale"] = abs(scale.mm_per_px / scene.mm_per_px - 1)
    if analysis.cracks:
        measured_size = measure_polylines([polyline for crack, _ in analysis.cracks for polyline in crack.polylines])
        expected_size = measure_polylines([np.column_stack([scene.crack.centerline_px, scene.crack.width_px])])
        errors["width"] = abs(measured_size.width_mean / expected_size.width_mean - 1)
        errors["length"] = abs(measured_size.length / expected_size.length - 1)
    return errors


def _time_pipeline(image: np.ndarray, segmenter: Segmenter, frame_count: int) -> tuple[list[FrameAnalysis], float]:
    """Return the analyses of `frame_count` copies of `image`, and the rate in frames per second."""
    cameras = list_cameras(resolve_rig(None, LASER_SPACING_MM, None))
    # A frame with a backlog ahead of it is encoded to the spool, and decoded from there.
    frame = Frame(FramePose(0, 0, 0.0), load_image=lambda: cv2.imencode(".jpg", image)[1].tobytes())
    process_frame = partial(analyze_frame, cameras=cameras, segmenter=segmenter)
    process_frame(frame)  # Warm-up, excluded from the timing.
    start_time_s = time.perf_counter()
    analyses = list(map_in_order(process_frame, repeat(frame, frame_count)))
    return analyses, frame_count / (time.perf_counter() - start_time_s)


def run_self_test(
    weights_path: Path | None, frames_per_worker: int = FRAMES_PER_WORKER
) -> tuple[CheckResult, Throughput | None]:
    """Return the engines check and, if it passes, the throughput. A `weights_path` of None selects the default."""
    scene = render_scene(SCENE_SEED, width_px=CRACK_WIDTH_PX, color=None)
    frame_count = frames_per_worker * get_worker_count()
    try:
        segmenter = NeuralSegmenter(open_runtime(Model.read(weights_path)))
        analyses, cracked_rate_hz = _time_pipeline(scene.image, segmenter, frame_count)
        worst_image = render_alligator_image(SCENE_SEED, scene.image.shape[:2])
        _, worst_rate_hz = _time_pipeline(worst_image, segmenter, max(frame_count // 4, get_worker_count()))
    except SetupError as error:
        return CheckResult("engines", "no-go", str(error), REBUILD_REMEDY), None

    frame_errors = [_compute_relative_errors(analysis, scene) for analysis in analyses]
    max_errors = {name: max(errors[name] for errors in frame_errors) for name in MAX_RELATIVE_ERRORS}
    message = f"{segmenter.runtime.name}, weights {segmenter.runtime.weights_id}; errors on a synthetic crack: "
    message += ", ".join(f"{name} {error:.1%}" for name, error in max_errors.items())
    if not all(max_errors[name] <= limit for name, limit in MAX_RELATIVE_ERRORS.items()):
        return CheckResult("engines", "no-go", message, REBUILD_REMEDY), None
    height_px, width_px = scene.image.shape
    pixel_count = height_px * width_px
    message += f"; at {width_px}x{height_px}, {cracked_rate_hz:.1f} frames per second with a crack"
    message += f" and {worst_rate_hz:.1f} with alligator cracking"
    throughput = Throughput(cracked_rate_hz * pixel_count, min(worst_rate_hz, cracked_rate_hz) * pixel_count)
    return CheckResult("engines", "go", message), throughput
