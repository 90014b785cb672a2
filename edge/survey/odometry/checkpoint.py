"""The mapping of `OdometryState` to `edge.survey.checkpoint_schema`."""

from calibration.scale import Scale
from edge.survey import checkpoint_schema as schema
from edge.survey.array_encoding import decode_array, encode_array
from edge.survey.odometry.features import TextureFeatures
from edge.survey.odometry.fusion import OdometryState
from edge.survey.odometry.registration import ImageMotion
from edge.survey.odometry.steps import ReferenceFrame


def encode_odometry(state: OdometryState) -> schema.OdometryJson:
    return {
        "reference": _encode_reference(state.reference) if state.reference else None,
        "reference_chainage_m": state.reference_chainage_m,
        "measured_chainage_m": state.measured_chainage_m,
        "motion": _encode_motion(state.motion_since_measured) if state.motion_since_measured else None,
        "is_reversing": state.is_reversing,
        "quarter_turn_count": state.quarter_turn_count,
        "direction_start_m": state.direction_start_m,
        "speed_m_s": state.speed_m_s,
        "speed_age_s": state.speed_age_s,
        "wheel_factor": state.wheel_factor,
        "verdicts": list(state.verdicts),
        "scale_correction": state.scale_correction,
    }


def decode_odometry(document: schema.OdometryJson) -> OdometryState:
    return OdometryState(
        reference=_decode_reference(document["reference"]) if document["reference"] else None,
        reference_chainage_m=document["reference_chainage_m"],
        measured_chainage_m=document["measured_chainage_m"],
        motion_since_measured=_decode_motion(*document["motion"]) if document["motion"] else None,
        is_reversing=document["is_reversing"],
        quarter_turn_count=document["quarter_turn_count"],
        direction_start_m=document["direction_start_m"],
        speed_m_s=document["speed_m_s"],
        speed_age_s=document["speed_age_s"],
        wheel_factor=document["wheel_factor"],
        verdicts=tuple(document["verdicts"]),
        scale_correction=document.get("scale_correction"),
    )


def _encode_reference(reference: ReferenceFrame) -> schema.ReferenceFrameJson:
    scale = reference.scale
    return {
        "points_px": encode_array(reference.features.points_px),
        "descriptors": encode_array(reference.features.descriptors),
        "downscale_factor": reference.features.downscale_factor,
        "time_ns": reference.time_ns,
        "wheel_distance_m": reference.wheel_distance_m,
        "gnss_distance_m": reference.gnss_distance_m,
        "scale": (scale.mm_per_px, scale.source, scale.uncertainty) if scale else None,
        "recent_checksums": list(reference.recent_checksums),
        "velocity_m_s": (reference.velocity_m_s.real, reference.velocity_m_s.imag),
    }


def _decode_reference(document: schema.ReferenceFrameJson) -> ReferenceFrame:
    return ReferenceFrame(
        features=TextureFeatures(
            decode_array(document["points_px"]), decode_array(document["descriptors"]), document["downscale_factor"]
        ),
        time_ns=document["time_ns"],
        wheel_distance_m=document["wheel_distance_m"],
        gnss_distance_m=document["gnss_distance_m"],
        scale=Scale(*document["scale"]) if document["scale"] else None,
        recent_checksums=tuple(document.get("recent_checksums", ())),
        velocity_m_s=complex(*document.get("velocity_m_s", (0.0, 0.0))),
    )


def _encode_motion(motion: ImageMotion) -> tuple[float, float, float, float]:
    return motion.translation_px.real, motion.translation_px.imag, motion.zoom_rotation.real, motion.zoom_rotation.imag


def _decode_motion(right_px: float, ahead_px: float, zoom_real: float, zoom_imaginary: float) -> ImageMotion:
    return ImageMotion(complex(right_px, ahead_px), complex(zoom_real, zoom_imaginary))
