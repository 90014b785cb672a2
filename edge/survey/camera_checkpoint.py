"""The mapping of `CameraState` to `edge.survey.checkpoint_schema`."""

from edge.survey import checkpoint_schema as schema
from edge.survey.array_encoding import decode_array, encode_array
from edge.survey.camera_alignment import CameraAlignment
from edge.survey.camera_state import CameraState
from edge.survey.coverage import CoverageTracker, ReasonChange
from edge.survey.fixed_objects import FixedObject, FixedObjectFilter
from edge.survey.odometry.checkpoint import decode_odometry, encode_odometry
from edge.survey.scale_interpolation import ScaleSample
from edge.survey.views import MountPose


def encode_camera(state: CameraState) -> schema.CameraJson:
    mount = state.alignment.mount
    return {
        "odometry": encode_odometry(state.odometry),
        "chainage_offset_m": state.chainage_offset_m,
        "fixed_objects": _encode_fixed_objects(state.fixed_objects),
        "scale": state.last_laser_scale,
        "mm_per_px": state.last_mm_per_px,
        "mount": (mount.right_mm, mount.ahead_mm, mount.yaw_rad) if mount else None,
        "scale_ratio": state.alignment.scale_ratio,
        "unmatched_count": state.alignment.unmatched_count,
        "coverage": encode_coverage(state.coverage),
        "strip_m": state.strip_m,
    }


def decode_camera(document: schema.CameraJson) -> CameraState:
    mount = MountPose(*document["mount"]) if document["mount"] else None
    return CameraState(
        odometry=decode_odometry(document["odometry"]),
        chainage_offset_m=document["chainage_offset_m"],
        fixed_objects=_decode_fixed_objects(document["fixed_objects"]),
        last_laser_scale=ScaleSample(*document["scale"]) if document["scale"] else None,
        last_mm_per_px=document["mm_per_px"],
        alignment=CameraAlignment(mount, document["scale_ratio"], document["unmatched_count"]),
        coverage=decode_coverage(document["coverage"]),
        strip_m=document["strip_m"],
    )


def encode_coverage(coverage: CoverageTracker) -> schema.CoverageJson:
    return {
        "from_m": coverage.start_m,
        "to_m": coverage.end_m,
        "centre_m": coverage.last_center_m,
        "step_m": coverage.frame_spacing_m,
        "half_m": coverage.half_frame_length_m,
        "reached_m": coverage.traveled_m,
        "causes": list(coverage.pending_reasons),
        "width_sum_m": coverage.width_sum_m,
        "widths": coverage.width_count,
    }


def decode_coverage(document: schema.CoverageJson) -> CoverageTracker:
    return CoverageTracker(
        start_m=document["from_m"],
        end_m=document["to_m"],
        last_center_m=document["centre_m"],
        frame_spacing_m=document["step_m"],
        half_frame_length_m=document["half_m"],
        traveled_m=document["reached_m"],
        pending_reasons=[ReasonChange(*change) for change in document["causes"]],
        width_sum_m=document["width_sum_m"],
        width_count=document["widths"],
    )


def _encode_fixed_objects(object_filter: FixedObjectFilter) -> schema.FixedObjectsJson:
    return {
        "history_px": [encode_array(points_px) for points_px in object_filter.history_px],
        "known_objects": [(encode_array(points_px), age) for points_px, age in object_filter.known_objects],
    }


def _decode_fixed_objects(document: schema.FixedObjectsJson) -> FixedObjectFilter:
    return FixedObjectFilter(
        history_px=[decode_array(points_px) for points_px in document["history_px"]],
        known_objects=[FixedObject(decode_array(points_px), age) for points_px, age in document["known_objects"]],
    )
