"""Print the CPU milliseconds per image that `crackgauge.measure` spends outside the networks.

python benchmarks/host_time.py IMAGE_DIRECTORY LASER_SPACING_MM

It imports only the public API, so that it can time any version of crackgauge that is on PYTHONPATH.
"""

import sys
import time
from pathlib import Path

import crackgauge

REPEAT_COUNT = 3


def main():
    image_paths = sorted(Path(sys.argv[1]).iterdir())
    laser_spacing_mm = float(sys.argv[2])
    crackgauge.measure(image_paths[:2], laser_spacing_mm=laser_spacing_mm)

    import openvino  # after crackgauge, which disables its telemetry

    inference_times_s = []
    infer = openvino.InferRequest.infer

    def time_inference(*args, **kwargs):
        start_s = time.thread_time()
        outputs = infer(*args, **kwargs)
        inference_times_s.append(time.thread_time() - start_s)
        return outputs

    def measure_host_time(paths):
        inference_times_s.clear()
        start_s = time.process_time()
        crackgauge.measure(paths, laser_spacing_mm=laser_spacing_mm)
        return time.process_time() - start_s - sum(inference_times_s)

    openvino.InferRequest.infer = time_inference
    # The difference of two runs removes the time that compiling the networks takes.
    short_time_s = min(measure_host_time(image_paths) for _ in range(REPEAT_COUNT))
    long_time_s = min(measure_host_time(3 * image_paths) for _ in range(REPEAT_COUNT))
    print(1e3 * (long_time_s - short_time_s) / (2 * len(image_paths)))


if __name__ == "__main__":
    main()
