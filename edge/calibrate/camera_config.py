"""The output of `calibrate cameras`: the poses as configuration values, printed and saved."""

import math
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from ruamel.yaml import YAML

from crackgauge_core.fileio.atomic import replace_atomically, write_atomically
from edge.calibrate.camera_poses import CameraPose

MAX_LINE_LENGTH = 4096  # Keeps long lines of the file as they are.


def _get_config_values(pose: CameraPose) -> dict[str, float]:
    return {
        "offset_right_m": round(pose.mount.right_mm / 1e3, 4),
        "offset_ahead_m": round(pose.mount.ahead_mm / 1e3, 4),
        "yaw_deg": round(math.degrees(pose.mount.yaw_rad), 2),
    }


def format_camera_poses(poses: Sequence[CameraPose]) -> Iterator[str]:
    """Yield the lines of a `cameras` section."""
    yield "cameras:"
    for pose in poses:
        values = ", ".join(f"{key}: {value:g}" for key, value in _get_config_values(pose).items())
        comment = f"{pose.match_count} frames, spread {pose.spread_mm:.1f} mm" if pose.match_count else "the reference"
        yield f"  - {{name: {pose.name}, {values}}}  # {comment}"


def save_camera_poses(config_path: Path, names: Sequence[str], poses: Sequence[CameraPose]) -> None:
    """Update the file's `cameras`, whose names are `names`. Keep its comments, and back it up as `<name>.previous`."""
    path = config_path.resolve()  # Replace a symlink's target, not the symlink.
    content = path.read_bytes()
    yaml = YAML()
    yaml.preserve_quotes = True
    yaml.width = MAX_LINE_LENGTH
    yaml.indent(mapping=2, sequence=4, offset=2)
    document = yaml.load(content)
    for pose in poses:
        document["cameras"][names.index(pose.name)].update(_get_config_values(pose))
    write_atomically(path.with_name(f"{path.name}.previous"), content)
    with replace_atomically(path) as temporary_path:
        yaml.dump(document, temporary_path)
        shutil.copymode(path, temporary_path)
