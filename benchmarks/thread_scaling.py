"""The work rate of two threads against one, with the networks' outputs replayed: python -m benchmarks.thread_scaling

With the networks on a GPU, this ratio shows whether the host code scales to all of a Jetson's cores.
"""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.periodic_drive import write_jpeg
from benchmarks.speed import render_alligator_frame
from calibration.rig import resolve_rig
from crackgauge.office.grading import load_standard
from crackgauge.office.image_results import build_image_result
from crackgauge_core.imaging.image_io import read_image
from crackgauge_core.process import limit_library_threads, raise_mmap_threshold
from crackgauge_core.simulation.scene import LASER_SPACING_MM, render_scene
from edge.measure.pipeline import measure_frame
from engines.factory import open_runtime
from engines.model import Model
from engines.neural_segmenter import NeuralSegmenter

REPEAT_COUNT = 5


class ReplayingRuntime:
    """Runs each network once for each distinct input, which it identifies by a few values."""

    def __init__(self, runtime):
        self._runtime = runtime
        self._outputs = {}
        self.weights_id = runtime.weights_id
        self.max_window_px = runtime.max_window_px

    def _replay_call(self, method, key, inputs):
        if key not in self._outputs:
            self._outputs[key] = method(inputs)
        return self._outputs[key]

    def _replay_windows(self, method, windows):
        key = (method.__name__, windows.shape, windows.corners_px.tobytes(), windows.image.pixels[0].tobytes())
        return self._replay_call(method, key, windows)

    def detect_cracks(self, views):
        return self._replay_windows(self._runtime.detect_cracks, views)

    def segment_windows(self, windows):
        return self._replay_windows(self._runtime.segment_windows, windows)

    def estimate_widths(self, features):
        return self._replay_call(self._runtime.estimate_widths, (features.shape, features[0, 0].tobytes()), features)


def print_scaling(title, image_paths, segmenter):
    rig = resolve_rig(None, LASER_SPACING_MM, None)
    standard = load_standard(None)

    def measure_image(path):
        return build_image_result(path.name, measure_frame(read_image(path), rig, segmenter), rig, standard)

    def measure_frame_rate(thread_count):
        start_s = time.monotonic()
        with ThreadPoolExecutor(thread_count) as executor:
            list(executor.map(measure_image, image_paths))
        return len(image_paths) / (time.monotonic() - start_s)

    measure_frame_rate(1)
    rates = np.median([(measure_frame_rate(1), measure_frame_rate(2)) for _ in range(REPEAT_COUNT)], axis=0)
    print(f"{title}: {rates[0]:.1f} and {rates[1]:.1f} frames/s, {rates[1] / rates[0]:.2f}x", flush=True)


def main():
    segmenter = NeuralSegmenter(ReplayingRuntime(open_runtime(Model.read())))
    raise_mmap_threshold()
    with tempfile.TemporaryDirectory() as name, limit_library_threads():
        directory = Path(name)
        scenes = [render_scene(seed, has_crack=seed < 4).image for seed in range(8)]
        paths = [write_jpeg(directory / f"{index}.jpg", image) for index, image in enumerate(scenes)]
        print_scaling("One in five cracked", 12 * [paths[0], *paths[4:]], segmenter)
        print_scaling("All cracked", 12 * paths[:4], segmenter)
        print_scaling(
            "Dense alligator", 10 * [write_jpeg(directory / "dense.jpg", render_alligator_frame(0))], segmenter
        )


if __name__ == "__main__":
    main()
