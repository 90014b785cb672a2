"""A rendered recording into which a test injects faults, and its expected survey result."""

import csv
import threading
import time
from dataclasses import replace
from unittest.mock import patch

import cv2
import numpy as np
import pytest
from loguru import logger

from calibration.rig import resolve_rig
from crackgauge_core.simulation.scenarios import create_test_drives
from crackgauge_core.simulation.scoring import score_survey
from edge.config import Config
from edge.daemon.alarm import select_panel_signal
from edge.daemon.observers import FrameCallback, create_default_observers
from edge.daemon.replay import replay_recording
from edge.daemon.snapshots import CaptureStatus
from edge.store.reader import Store
from tests.support.fake_segmenter import ThresholdSegmenter

DRIVE = replace(create_test_drives()["meridian"], origin=(7.43, 46.95))
LASER_RIG = resolve_rig(None, DRIVE.laser_spacing_mm, None)
REVERSING_SPEEDS = ((0, 4), (1.05, 4), (1.25, -4), (2.15, -4), (2.35, 4), (3.45, 4))
HAIR_PX = np.array([(400, 60), (430, 110), (480, 140), (500, 200), (560, 230)])


class EditableRecording:
    def __init__(self, directory):
        self.directory = directory
        self.store_path = directory.with_name("store")
        self.image_paths = sorted(directory.glob("frames/*"))
        self.warnings = []
        self.has_activated_buzzer = False

    def edit_distances(self, transform):
        """`transform` maps the array of distance_m to a new one, or to None to remove the column."""
        table_path = self.directory / "frames.csv"
        header, *rows = csv.reader(table_path.read_text().splitlines())
        distances_m = transform(np.array([float(row[2]) for row in rows]))
        if distances_m is None:
            lines = [row[:2] for row in (header, *rows)]
        else:
            lines = [header, *([*row[:2], f"{value:.7f}"] for row, value in zip(rows, distances_m, strict=True))]
        table_path.write_text("".join(",".join(cells) + "\n" for cells in lines))

    def edit_images(self, transform):
        for index, path in enumerate(self.image_paths):
            cv2.imwrite(str(path), transform(cv2.imread(str(path), cv2.IMREAD_GRAYSCALE), index))

    def remove_gnss(self):
        (self.directory / "track.nmea").unlink()

    def replay_survey(self, rig=LASER_RIG, segmenter=None, stop_event=None):
        """Return the cracks and the gaps."""
        config = Config.model_validate({"store": {"path": self.store_path}})
        handler_id = logger.add(self.warnings.append, level="WARNING", format="{message}")
        try:
            stop_event = stop_event or threading.Event()
            with patch("edge.daemon.replay.create_default_observers", self._create_observers):
                replay_recording(self.directory, config, rig, segmenter or ThresholdSegmenter(), stop_event)
        finally:
            logger.remove(handler_id)
        store = Store(self.store_path)
        (survey,) = store.surveys()
        return list(store.cracks(survey)), store.gaps(survey)

    def _create_observers(self, setup, publisher, limits):
        """Append an observer that evaluates the control panel of a moving vehicle after each frame."""

        def record_panel_signal():
            signal = select_panel_signal(CaptureStatus(wheel_speed_m_s=4.0), publisher.get_status(), time.monotonic())
            self.has_activated_buzzer |= signal == "missing"

        return [*create_default_observers(setup, publisher, limits), FrameCallback(record_panel_signal)]

    def has_warning(self, text):
        return any(text in warning for warning in self.warnings)


def assert_matches_ground_truth(cracks, gaps):
    """Compare chainages, which also exist without GNSS."""
    expected_cracks = list(DRIVE.compute_ground_truth())
    assert [crack.type for crack in cracks] == [expected.type for expected in expected_cracks]
    assert [crack.chainage_m for crack in cracks] == pytest.approx([0.62, 2.2, 3.86], abs=0.06)
    for crack, expected in zip(cracks, expected_cracks, strict=True):
        assert crack.length_mm == pytest.approx(expected.length_mm, rel=0.06)
        assert crack.width_mean_mm == pytest.approx(expected.width_mean_mm, rel=0.1)
    assert gaps == []
    if cracks[0].lon is not None:
        assert score_survey(expected_cracks, cracks).passed


def draw_object(image, points_px):
    return cv2.polylines(image, [points_px.astype(np.int32)], False, 20, 3, cv2.LINE_AA)


def to_unsigned_distances(distances_m):
    return np.cumsum(np.abs(np.diff(distances_m, prepend=0)))
