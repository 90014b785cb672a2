from pathlib import Path

import numpy as np
import pytest

from edge.importer.clip import SECOND_NS
from edge.importer.videos import Video, group_chapters, probe_video
from tests.support.media_factory import write_video

NOON_NS = 1_782_907_200 * SECOND_NS  # 2026-07-01 12:00:00 UTC


@pytest.mark.parametrize(
    ("metadata", "expected_start_s", "has_zone"),
    [
        ({}, 0, False),
        ({"com.android.version": "15"}, -2, True),
        ({"com.apple.quicktime.creationdate": "2026-07-01T05:59:00-0600"}, -60, True),
    ],
)
def test_probe_video_reads_each_vendors_start_time(tmp_path, metadata, expected_start_s, has_zone):
    timed_images = [(index / 30, np.zeros((16, 16), np.uint8)) for index in range(60)]
    path = write_video(tmp_path / "a.mp4", timed_images, metadata | {"creation_time": "2026-07-01T12:00:00Z"})
    video = probe_video(path)
    assert (video.start_ns - NOON_NS) / SECOND_NS == pytest.approx(expected_start_s, abs=0.05)
    assert video.has_zone == has_zone


def test_group_chapters_joins_equal_and_consecutive_times():
    starts_s = {"a1": 0, "a2": 0, "b1": 500, "b2": 561, "c": 700}
    videos = [
        Video(Path(name), NOON_NS + start_s * SECOND_NS, False, 60 * SECOND_NS, (16, 16))
        for name, start_s in starts_s.items()
    ]
    groups = [[video.path.name for video in group] for group in group_chapters(videos[::-1])]
    assert groups == [["a1", "a2"], ["b1", "b2"], ["c"]]
