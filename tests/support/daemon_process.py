"""Runs `crackgauge` as a process on a long simulated drive, with the real GPIO code over a fake kernel.

Usage: python -m tests.support.daemon_process GPIO_STATE_DIRECTORY COMMAND [OPTION...]
"""

import signal
import sys
from dataclasses import replace
from functools import partial

import gpiod

from crackgauge.cli import main
from crackgauge_core.simulation.drive import SimulatedDrive
from edge import device_factory
from edge.daemon import runner
from edge.playback import Playback, create_playback_devices, create_simulated_timeline
from tests.support.fake_gpio import FakeGpioKernel
from tests.support.fake_segmenter import ThresholdSegmenter

# Ten minutes at 4 m/s, with small frames that render quickly.
LONG_DRIVE = SimulatedDrive(
    speeds=((0, 4), (600, 4)), shape=(256, 128), mm_per_px=4, laser_spacing_mm=160, step_m=0.8, fix_hz=1
)


def create_test_devices(config):
    playback_devices = create_playback_devices(Playback(create_simulated_timeline(LONG_DRIVE), speed_factor=2))
    return replace(playback_devices, open_panel=partial(device_factory.open_panel, config))


if __name__ == "__main__":
    signal.signal(signal.SIGHUP, signal.SIG_DFL)  # Under nohup, the process inherits SIG_IGN.
    gpiod.request_lines = FakeGpioKernel(sys.argv.pop(1)).request_lines
    runner.open_segmenter = lambda weights_path: ThresholdSegmenter()
    device_factory.create_devices = create_test_devices
    main()
