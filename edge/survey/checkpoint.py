"""The state that persists between frames, and its explicit mapping to `edge.survey.checkpoint_schema`."""

import base64
from dataclasses import dataclass, field

import numpy as np
from pydantic import TypeAdapter, ValidationError

from calibration.scale import Scale
from crackgauge_core.errors import InputError
from edge.imagery.patch import RoadPatch
from edge.imagery.stitcher import RoadStitcher
from edge.store.records import FramePose, Progress
from edge.survey import checkpoint_schema as schema
from edge.survey.array_encoding import decode_array, encode_array
from edge.survey.camera_checkpoint import decode_camera, decode_coverage, encode_camera, encode_coverage
from edge.survey.camera_state import CameraState
from edge.survey.clusters import CrackCluster, CrackObservation, TrackedPolyline
from edge.survey.coverage import CoverageTracker
from edge.survey.crack_tracker import CrackTracker, TrackedPoints
from edge.survey.frame_analysis import CrackCrop
from edge.survey.scale_interpolation import ScaleSample

_CHECKPOINT_ADAPTER = TypeAdapter(schema.CheckpointJson)
_UPGRADE_REMEDY = "resume the survey with the version of crackgauge that started it, or a later version"


@dataclass
class SurveyState:
    """Committed together with the results, so that a resumed survey gives the same results as an uninterrupted one."""

    progress: Progress = field(default_factory=Progress)
    coverage: CoverageTracker = field(default_factory=CoverageTracker)
    tracker: CrackTracker = field(default_factory=CrackTracker)
    stitcher: RoadStitcher = field(default_factory=RoadStitcher)
    cameras: list[CameraState] = field(default_factory=lambda: [CameraState()])
    lead_camera_index: int = 0
    last_frame_width_m: float | None = None
    last_pose: FramePose | None = None
    last_track_point_m: float | None = None  # chainage
    last_crack_number: int = 0
    last_row_id: int = 0

    def allocate_crack_number(self) -> int:
        self.last_crack_number += 1
        return self.last_crack_number

    def allocate_row_id(self) -> int:
        self.last_row_id += 1
        return self.last_row_id


def encode_checkpoint(state: SurveyState) -> bytes:
    document: schema.CheckpointJson = {
        "version": schema.CHECKPOINT_VERSION,
        "progress": _encode_progress(state.progress),
        "coverage": encode_coverage(state.coverage),
        "joiner": _encode_tracker(state.tracker),
        "scale": state.cameras[0].last_laser_scale,
        "width_m": state.last_frame_width_m,
        "last": _encode_pose(state.last_pose) if state.last_pose else None,
        "tracked_m": state.last_track_point_m,
        "cracks": state.last_crack_number,
        "rows": state.last_row_id,
        "road_patches": {index: _encode_patch(patch) for index, patch in state.stitcher.pending_patches.items()},
        "cameras": [encode_camera(camera) for camera in state.cameras],
        "lead_camera": state.lead_camera_index,
    }
    return _CHECKPOINT_ADAPTER.dump_json(document)


def decode_checkpoint(checkpoint: bytes) -> SurveyState:
    """Raises InputError if `checkpoint` does not match the schema or has a later version."""
    try:
        document = _CHECKPOINT_ADAPTER.validate_json(checkpoint)
    except ValidationError as error:
        details = error.errors()[0]
        key_path = ".".join(map(str, details["loc"]))
        raise InputError(f"invalid survey checkpoint at {key_path!r}: {details['msg']}; {_UPGRADE_REMEDY}") from None
    if (version := document.get("version", 1)) > schema.CHECKPOINT_VERSION:
        raise InputError(
            f"the survey checkpoint has version {version}, and the latest supported version is "
            f"{schema.CHECKPOINT_VERSION}; {_UPGRADE_REMEDY}"
        )
    version_1_camera = CameraState(last_laser_scale=ScaleSample(*document["scale"]) if document["scale"] else None)
    return SurveyState(
        progress=_decode_progress(document["progress"]),
        coverage=decode_coverage(document["coverage"]),
        tracker=_decode_tracker(document["joiner"]),
        last_frame_width_m=document["width_m"],
        last_pose=_decode_pose(document["last"]) if document["last"] else None,
        last_track_point_m=document["tracked_m"],
        last_crack_number=document["cracks"],
        last_row_id=document["rows"],
        stitcher=RoadStitcher(
            {index: _decode_patch(patch) for index, patch in document.get("road_patches", {}).items()}
        ),
        cameras=[decode_camera(camera) for camera in document.get("cameras", [])] or [version_1_camera],
        lead_camera_index=document.get("lead_camera", 0),
    )


def _encode_progress(progress: Progress) -> schema.ProgressJson:
    return {
        "last_frame": progress.last_frame,
        "frames": progress.frame_count,
        "started_ns": progress.started_ns,
        "ended_ns": progress.ended_ns,
        "from_m": progress.from_m,
        "to_m": progress.to_m,
        "width_m": progress.width_m,
        "finished": progress.finished,
        "cracks": progress.crack_count,
        "kept": progress.retained_count,
        "cracked_not_kept": progress.unretained_cracked_count,
    }


def _decode_progress(document: schema.ProgressJson) -> Progress:
    return Progress(
        last_frame=document["last_frame"],
        frame_count=document["frames"],
        started_ns=document["started_ns"],
        ended_ns=document["ended_ns"],
        from_m=document["from_m"],
        to_m=document["to_m"],
        width_m=document["width_m"],
        finished=document["finished"],
        crack_count=document["cracks"],
        retained_count=document["kept"],
        unretained_cracked_count=document["cracked_not_kept"],
    )


def _encode_pose(pose: FramePose) -> schema.PoseJson:
    return {
        "number": pose.frame_index,
        "time_ns": pose.time_ns,
        "chainage_m": pose.chainage_m,
        "by_wheel": pose.is_from_wheel,
        "lon": pose.lon,
        "lat": pose.lat,
        "heading_deg": pose.heading_deg,
        "fix": pose.fix,
        "position_uncertainty_m": pose.position_uncertainty_m,
    }


def _decode_pose(document: schema.PoseJson) -> FramePose:
    return FramePose(
        frame_index=document["number"],
        time_ns=document["time_ns"],
        chainage_m=document["chainage_m"],
        is_from_wheel=document["by_wheel"],
        lon=document["lon"],
        lat=document["lat"],
        heading_deg=document["heading_deg"],
        fix=document["fix"],
        position_uncertainty_m=document["position_uncertainty_m"],
    )


def _encode_tracker(tracker: CrackTracker) -> schema.TrackerJson:
    return {
        "clusters": {cluster_id: _encode_cluster(cluster) for cluster_id, cluster in tracker.clusters.items()},
        "in_view": _encode_points(tracker.points.frame_points_mm),
        "stored_at": _encode_points(tracker.points.road_points_mm),
        "owners": encode_array(tracker.points.cluster_ids),
        "last": _encode_pose(tracker.previous_pose) if tracker.previous_pose else None,
        "keys": tracker.last_id,
    }


def _decode_tracker(document: schema.TrackerJson) -> CrackTracker:
    return CrackTracker(
        clusters={cluster_id: _decode_cluster(cluster) for cluster_id, cluster in document["clusters"].items()},
        points=TrackedPoints(
            frame_points_mm=_decode_points(document["in_view"]),
            road_points_mm=_decode_points(document["stored_at"]),
            cluster_ids=decode_array(document["owners"]),
        ),
        previous_pose=_decode_pose(document["last"]) if document["last"] else None,
        last_id=document["keys"],
    )


def _encode_cluster(cluster: CrackCluster) -> schema.ClusterJson:
    return {
        "strokes": [_encode_polyline(polyline) for polyline in cluster.polylines],
        "sightings": {key: _encode_observation(observation) for key, observation in cluster.observations.items()},
        "segments": cluster.stored_segment_counts,
    }


def _decode_cluster(document: schema.ClusterJson) -> CrackCluster:
    return CrackCluster(
        polylines=[_decode_polyline(polyline) for polyline in document["strokes"]],
        observations={key: _decode_observation(observation) for key, observation in document["sightings"].items()},
        stored_segment_counts=document["segments"],
    )


def _encode_observation(observation: CrackObservation) -> schema.ObservationJson:
    return {
        "place": _encode_pose(observation.pose),
        "scale": _encode_scale(observation.scale) if observation.scale else None,
        "confidence": observation.confidence,
        "width_uncertainty_px": observation.width_uncertainty_px,
        "below_resolution": observation.below_resolution,
        "filled": observation.is_filled,
        "evidence": _encode_crop(observation.crop),
    }


def _decode_observation(document: schema.ObservationJson) -> CrackObservation:
    return CrackObservation(
        pose=_decode_pose(document["place"]),
        scale=_decode_scale(document["scale"]) if document["scale"] else None,
        confidence=document["confidence"],
        width_uncertainty_px=document["width_uncertainty_px"],
        below_resolution=document["below_resolution"],
        is_filled=document.get("filled", False),
        crop=_decode_crop(document["evidence"]),
    )


def _encode_crop(crop: CrackCrop) -> schema.CropJson:
    return {
        "jpeg": base64.urlsafe_b64encode(crop.jpeg).decode(),
        "packed": base64.urlsafe_b64encode(crop.packed_polylines).decode(),
        "shrink": crop.downscale_factor,
    }


def _decode_crop(document: schema.CropJson) -> CrackCrop:
    return CrackCrop(
        jpeg=base64.urlsafe_b64decode(document["jpeg"]),
        packed_polylines=base64.urlsafe_b64decode(document["packed"]),
        downscale_factor=document["shrink"],
    )


def _encode_scale(scale: Scale) -> schema.ScaleJson:
    return {"mm_per_px": scale.mm_per_px, "source": scale.source, "uncertainty": scale.uncertainty}


def _decode_scale(document: schema.ScaleJson) -> Scale:
    return Scale(mm_per_px=document["mm_per_px"], source=document["source"], uncertainty=document["uncertainty"])


def _encode_patch(patch: RoadPatch) -> schema.RoadPatchJson:
    return {
        "pixels": encode_array(patch.pixels),
        "start_row": patch.start_row,
        "start_column": patch.start_column,
        "mm_per_px": patch.mm_per_px,
    }


def _decode_patch(document: schema.RoadPatchJson) -> RoadPatch:
    pixels = decode_array(document["pixels"])
    return RoadPatch(pixels, document["start_row"], document["start_column"], document["mm_per_px"])


def _encode_polyline(polyline: TrackedPolyline) -> str:
    return encode_array(np.column_stack([polyline.road_points_mm, polyline.observation_ids, polyline.crack_numbers]))


def _decode_polyline(encoded_array: str) -> TrackedPolyline:
    columns = decode_array(encoded_array)
    return TrackedPolyline(
        road_points_mm=columns[:, :3],
        observation_ids=columns[:, 3].astype(int),
        crack_numbers=columns[:, 4].astype(int),
    )


def _encode_points(points: np.ndarray) -> str:
    return encode_array(points[:, 0] + 1j * points[:, 1])


def _decode_points(encoded_array: str) -> np.ndarray:
    complex_points = decode_array(encoded_array)
    return np.column_stack([complex_points.real, complex_points.imag])
