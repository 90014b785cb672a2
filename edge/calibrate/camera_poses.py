"""Estimation of the cameras' mounting poses from the overlaps in a short recording."""

import cmath
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice, pairwise

import numpy as np

from calibration.scale import Scale, estimate_scale
from crackgauge_core.errors import InputError, SetupError
from crackgauge_core.imaging.image_io import decode_image
from crackgauge_core.imaging.pyramid import GrayPyramid
from crackgauge_core.parallel import map_in_order
from edge.cameras import MountedCamera, argsort_cameras_by_offset, has_scale_source
from edge.config import SurveyConfig
from edge.survey.camera_alignment import fit_view
from edge.survey.frame_analysis import FrameAnalysis
from edge.survey.frame_quality import detect_quality_defect
from edge.survey.frames import Frame
from edge.survey.georeferencing import georeference_frames
from edge.survey.odometry.features import extract_features
from edge.survey.odometry.registration import NO_MOTION, register_features
from edge.survey.recording import Recording
from edge.survey.seam_matching import match_seam
from edge.survey.seam_texture import create_seam_texture
from edge.survey.views import CameraView, MountPose

MAX_FRAMES_PER_CAMERA = 100
MIN_MATCH_COUNT = 5
SEARCH_FRACTION = 0.2  # of a frame's longer side: the largest error of a configured offset
MAX_YAW_DEG = 20.0


@dataclass(frozen=True)
class CameraPose:
    """The result for one camera."""

    name: str
    mount: MountPose
    match_count: int = 0  # of the frames that matched the inner neighbor's; 0 for the reference camera
    spread_mm: float = 0.0  # the median distance of those frames' positions from `mount`


def estimate_camera_poses(recording: Recording, cameras: Sequence[MountedCamera]) -> list[CameraPose]:
    """Return the poses in the order of `cameras`.

    The reference camera is the one with a scale that is nearest to the center line. It keeps its configured offsets,
    and its yaw is that of the road's motion in its frames. Every other camera is fitted to its inner neighbor.
    """
    if not has_scale_source(tuple(cameras)):
        raise SetupError("no camera has a scale; calibrate the lasers first, or pass --laser-spacing-mm or --mm-per-px")
    analyses = _analyze_frames(recording, cameras)
    scaled_indices = [index for index, camera in enumerate(cameras) if has_scale_source(camera.rig)]
    reference_index = min(scaled_indices, key=lambda index: abs(cameras[index].offset_right_m))
    reference = cameras[reference_index]
    mount = replace(MountPose.from_config(reference), yaw_rad=_estimate_yaw_rad(reference, analyses[reference_index]))
    poses = {reference_index: CameraPose(reference.name, mount)}
    views = {
        reference_index: [
            CameraView(analysis, reference.rig, scale, mount)
            for analysis in analyses[reference_index]
            if (scale := _get_measured_scale(analysis))
        ]
    }
    order = argsort_cameras_by_offset(cameras)
    position = order.index(reference_index)
    for inner_index, outer_index in [*pairwise(order[position:]), *pairwise(order[position::-1])]:
        camera = cameras[outer_index]
        fitted_views = _fit_to_neighbor(camera, analyses[outer_index], cameras[inner_index], views[inner_index])
        poses[outer_index] = _summarize_views(camera.name, fitted_views)
        views[outer_index] = [replace(view, mount=poses[outer_index].mount) for view in fitted_views]
    return [poses[index] for index in range(len(cameras))]


def _analyze_frames(recording: Recording, cameras: Sequence[MountedCamera]) -> list[list[FrameAnalysis]]:
    """Return each camera's first usable frames, without their cracks."""

    def analyze_texture(frame: Frame) -> FrameAnalysis | None:
        assert frame.load_image
        rig = cameras[frame.camera_index].rig
        try:
            image = decode_image(frame.load_image())
        except InputError:
            return None
        if detect_quality_defect(image, rig.tone):
            return None
        pyramid = GrayPyramid(image)
        return FrameAnalysis(
            frame,
            image_shape=image.shape[:2],
            scale_estimate=estimate_scale(image, rig),
            features=extract_features(pyramid, rig),
            seam_texture=create_seam_texture(pyramid, rig.tone),
        )

    frames = (frame for frame in georeference_frames(recording.iter_events(), SurveyConfig()) if frame.load_image)
    analyses = list(filter(None, map_in_order(analyze_texture, islice(frames, MAX_FRAMES_PER_CAMERA * len(cameras)))))
    return [
        [analysis for analysis in analyses if analysis.frame.camera_index == index] for index in range(len(cameras))
    ]


def _get_measured_scale(analysis: FrameAnalysis) -> Scale | None:
    scale = analysis.scale_estimate.scale if analysis.scale_estimate else None
    return scale if scale and scale.source != "nominal" else None


def _estimate_yaw_rad(camera: MountedCamera, analyses: Sequence[FrameAnalysis]) -> float:
    """Return the configured yaw if consecutive frames do not overlap."""
    features = [analysis.features for analysis in analyses if analysis.features]
    motions = [
        register_features(previous_features, current_features)
        for previous_features, current_features in pairwise(features)
    ]
    steps_px = [motion.step_px for motion in motions if motion and motion != NO_MOTION]
    if len(steps_px) < MIN_MATCH_COUNT:
        return math.radians(camera.yaw_deg)
    yaw_rad = cmath.phase(sum(steps_px) / 1j)
    if abs(yaw_rad) > math.radians(MAX_YAW_DEG):
        raise InputError(
            f"in camera {camera.name} the road moves {abs(math.degrees(yaw_rad)):.0f}° from the rig's direction of "
            "travel; correct travel in its rig file"
        )
    return yaw_rad


def _fit_to_neighbor(
    camera: MountedCamera,
    analyses: Sequence[FrameAnalysis],
    neighbor: MountedCamera,
    neighbor_views: Sequence[CameraView],
) -> list[CameraView]:
    """Return the frames of `camera` that match a frame of `neighbor`, each with its fitted pose and scale."""
    configured_mount = MountPose.from_config(camera)
    chainages_mm = np.array([1e3 * analysis.frame.pose.chainage_m for analysis in analyses])
    fitted_views = []
    for neighbor_view in neighbor_views if analyses else ():
        # If one camera is mounted ahead of the other, the frames that show the same road are from different triggers.
        steps_mm = chainages_mm - 1e3 * neighbor_view.analysis.frame.pose.chainage_m
        index = int(np.abs(steps_mm + configured_mount.ahead_mm - neighbor_view.mount.ahead_mm).argmin())
        fixed_view = replace(neighbor_view, mount=_translate_mount(neighbor_view.mount, -float(steps_mm[index])))
        measured_scale = _get_measured_scale(analyses[index])
        view = CameraView(analyses[index], camera.rig, measured_scale or fixed_view.scale, configured_mount)
        is_right = camera.offset_right_m > neighbor.offset_right_m
        match = (
            match_seam(fixed_view, view, SEARCH_FRACTION) if is_right else match_seam(view, fixed_view, SEARCH_FRACTION)
        )
        if match:
            points_px, fixed_points_px = (match.right_points_px, match.left_points_px)[:: 1 if is_right else -1]
            fits_scale = measured_scale is None or measured_scale.source != "lasers"
            fitted_views.append(fit_view(view, points_px, fixed_view.pixel_to_vehicle(fixed_points_px), fits_scale))
    if len(fitted_views) < MIN_MATCH_COUNT:
        raise InputError(
            f"the cameras {neighbor.name} and {camera.name} show common road in {len(fitted_views)} frames, and "
            f"{MIN_MATCH_COUNT} are required; check that they overlap, and that offset_right_m and offset_ahead_m "
            f"are accurate to {SEARCH_FRACTION:.0%} of a frame"
        )
    return fitted_views


def _translate_mount(mount: MountPose, distance_mm: float) -> MountPose:
    return replace(mount, ahead_mm=mount.ahead_mm + distance_mm)


def _summarize_views(name: str, views: Sequence[CameraView]) -> CameraPose:
    samples = np.array([(view.mount.right_mm, view.mount.ahead_mm, view.mount.yaw_rad) for view in views])
    medians = np.median(samples, axis=0)
    spread_mm = float(np.median(np.hypot(*(samples - medians)[:, :2].T)))
    return CameraPose(name, MountPose(*medians.tolist()), len(views), spread_mm)
