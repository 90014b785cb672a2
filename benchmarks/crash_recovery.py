"""Kill replays with SIGKILL at random times. Each resumed replay must give the results of an uninterrupted one.

python -m benchmarks.crash_recovery [--kills 100]
"""

import tempfile
from dataclasses import replace
from pathlib import Path

import click

from crackgauge_core.simulation.scenarios import create_test_drives
from tests.support.crash_injection import verify_crash_recovery


@click.command(help=__doc__)
@click.option("--kills", "kill_count", default=100)
def main(kill_count: int) -> None:
    drive = replace(create_test_drives()["bounce"], dropped_frames=(8,))
    with tempfile.TemporaryDirectory() as directory:
        recording_path = drive.write_recording(Path(directory, "recording"))
        replay_count = verify_crash_recovery(recording_path, Path(directory), kill_count)
    print(f"{kill_count} kills in {replay_count} replays: each result equals the uninterrupted replay")


if __name__ == "__main__":
    main()
