"""Two cameras of 1000 x 1000 px at 1 mm/px. Their overlap is from -25 to 25 mm, and the right one shows a joint."""

import numpy as np
import pytest

from calibration.rig import Rig
from calibration.scale import Scale
from edge.survey.crack_tracker import CrackDetection
from edge.survey.frame_analysis import FrameAnalysis
from edge.survey.seam_joints import remove_seam_joints
from edge.survey.views import CameraView, MountPose
from engines.segmentation import Joint
from tests.support.crack_factory import create_polyline

CROSSING_JOINT_PX = ((0, 499.5), (999, 399.5))  # from (-25, 0) to (975, 100) mm
CONTINUATION_MM = ((-25, 0), (-825, -80))


def create_view(right_mm, joints=()):
    analysis = FrameAnalysis(None, image_shape=(1000, 1000), joints=joints)
    return CameraView(analysis, Rig(), Scale(1.0, "lasers", 0.0), MountPose(right_mm))


@pytest.mark.parametrize(
    ("joint_ends_px", "vertices_mm", "is_removed"),
    [
        pytest.param(CROSSING_JOINT_PX, CONTINUATION_MM, True, id="continuation"),
        pytest.param(CROSSING_JOINT_PX, ((-25, 30), (-825, -50)), False, id="parallel crack"),
        pytest.param(CROSSING_JOINT_PX, ((-25, 0), (-400, 0), (-825, -80)), False, id="crack from the joint's end"),
        pytest.param(CROSSING_JOINT_PX, ((-425, -40), (-445, -42)), False, id="short part of a crossing crack"),
        pytest.param(((200, 479.5), (999, 399.5)), CONTINUATION_MM, False, id="joint that ends before the seam"),
        pytest.param(((10, 0), (10, 450)), ((-15, 0), (-15, -400)), False, id="joint along the seam"),
    ],
)
def test_only_the_continuation_of_a_joint_is_removed(joint_ends_px, vertices_mm, is_removed):
    views = [create_view(-475), create_view(475, (Joint(np.linspace(*joint_ends_px, 60), 6),))]
    detections = [CrackDetection([create_polyline(*vertices_mm, spacing=2)], None)]
    assert len(remove_seam_joints(detections, views[0], views)) == (0 if is_removed else 1)
