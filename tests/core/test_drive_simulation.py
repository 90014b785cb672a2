import cv2
import numpy as np
import pytest

from crackgauge_core.simulation.scenarios import create_lane_drive

LANE_DRIVE = create_lane_drive()


@pytest.mark.parametrize(("frame_index", "camera_index"), [(4, 1), (3, 2)], ids=["next frame", "adjacent camera"])
def test_overlapping_frames_show_the_same_texture(frame_index, camera_index):
    position_m = LANE_DRIVE.get_view(3, 1).center_m / 2 + LANE_DRIVE.get_view(frame_index, camera_index).center_m / 2
    patches = []
    for indices in ((3, 1), (frame_index, camera_index)):
        [center_px] = LANE_DRIVE.get_view(*indices).to_pixels(np.array([position_m]))
        patches.append(cv2.getRectSubPix(LANE_DRIVE.render_frame(*indices), (15, 15), center_px.tolist()).ravel())
    assert np.corrcoef(patches)[0, 1] > 0.9


def test_marking_is_displaced_opposite_to_the_wander():
    frame_index = 11  # At 9.9 m, where the vehicle is 0.3 m right of the lane's center.
    is_marking = np.median(LANE_DRIVE.render_frame(frame_index, 2), axis=0) > 180
    view = LANE_DRIVE.get_view(frame_index, 2)
    camera = LANE_DRIVE.cameras[2]
    offset_m = (np.flatnonzero(is_marking).mean() - view.center_px[0]) * view.mm_per_px / 1e3
    assert camera.offset_right_m + camera.error_right_m + offset_m == pytest.approx(3.7 / 2 - 0.3, abs=0.01)
