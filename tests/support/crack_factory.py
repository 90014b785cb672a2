"""Synthetic polylines and observations for unit tests of the survey geometry, in millimeters."""

import numpy as np

from calibration.scale import Scale
from crackgauge_core.imaging.polyline import resample_polyline
from edge.store.records import FramePose
from edge.survey.clusters import CrackObservation
from edge.survey.frame_analysis import CrackCrop

UNIT_SCALE = Scale(1.0, "lasers", 0.0)


def create_polyline(*vertices, width=2.0, spacing=10):
    """Return evenly spaced (right, ahead, width) points along `vertices`."""
    return resample_polyline(np.array([(right, ahead, width) for right, ahead in vertices], float), spacing)


def create_grid(column_count, row_count, cell_size):
    """Return the polylines of a square grid."""
    width = column_count * cell_size
    height = row_count * cell_size
    rows = [create_polyline((0, y), (width, y)) for y in range(0, height + 1, cell_size)]
    columns = [create_polyline((x, 0), (x, height)) for x in range(0, width + 1, cell_size)]
    return rows + columns


def create_observation(pose=None, scale=UNIT_SCALE):
    return CrackObservation(pose or FramePose(0, 0, 0.0), scale, 0.9, 0.25, False, CrackCrop(b"\xff\xd8", b"\x00", 1))
