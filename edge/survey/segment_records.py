"""Conversion of a segment to store records: its measurements, WGS 84 geometry, width profile and image."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely

from crackgauge_core.antimeridian import split_at_antimeridian
from crackgauge_core.geodesy import (
    apply_offset,
    heading_to_unit_vector,
    vehicle_to_east_north,
    wrap_angle_deg,
)
from edge.measure.crack import compute_width_uncertainty_mm, describe_interior
from edge.measure.polylines import measure_polylines
from edge.store.records import CrackImage, FramePose, Profile, StoredCrack, pack_polylines
from edge.survey.clusters import AHEAD, RIGHT, WIDTH, CrackObservation, TrackedPolyline
from edge.survey.scale_interpolation import SCALE_SOURCES_BY_ACCURACY
from edge.survey.segments import Segment

SIMPLIFICATION_TOLERANCE_MM = 1.0
PROFILE_POINT_STRIDE = 2
UNSCALED_LINE_LENGTH_MM = 10.0  # Without a scale, the stored line only marks the center of the frame.
MAJORITY_FRACTION = 0.5


@dataclass(frozen=True)
class _SegmentGeometry:
    """The bounding box in road coordinates and, if any frame has a position, the geometry in WGS 84."""

    min_road_mm: np.ndarray
    max_road_mm: np.ndarray
    lon: float | None = None
    lat: float | None = None
    line_wkb: bytes | None = None
    outline_wkb: bytes | None = None


def create_segment_records(segment: Segment, row_id: int, survey_id: str) -> tuple[StoredCrack, Profile, CrackImage]:
    """Return the three records of `segment`. Each observation is weighted by the points that it contributed."""
    points = TrackedPolyline.concatenate(segment.polylines)
    observation_indices = np.searchsorted(list(segment.observations), points.observation_ids)
    weights = np.bincount(observation_indices) / len(points)
    # The observation that contributed the largest crack area supplies the image and the timestamp.
    width_sums_mm = np.bincount(observation_indices, points.road_points_mm[:, WIDTH])
    primary_observation = list(segment.observations.values())[int(width_sums_mm.argmax())]

    crop = primary_observation.crop
    crop_mm_per_px = primary_observation.scale.mm_per_px * crop.downscale_factor if primary_observation.scale else None
    return (
        _create_crack_record(segment, weights, primary_observation, row_id, survey_id),
        _create_profile_record(segment, row_id),
        CrackImage(row_id, crop.jpeg, crop.packed_polylines, crop_mm_per_px),
    )


def _create_crack_record(
    segment: Segment, weights: np.ndarray, primary_observation: CrackObservation, row_id: int, survey_id: str
) -> StoredCrack:
    observations = list(segment.observations.values())
    scales = [observation.scale for observation in observations if observation.scale]
    size = measure_polylines([polyline.road_points_mm for polyline in segment.polylines])

    def compute_weighted_mean(values: Sequence[float]) -> float:
        return float(weights @ values)

    def to_metric(value: float | None, divisor: float = 1.0) -> float | None:
        """Without a scale, `value` is in pixels and has no metric equivalent."""
        return float(value) / divisor if scales and value is not None else None

    mm_per_px = compute_weighted_mean([scale.mm_per_px for scale in scales]) if scales else None
    width_uncertainty_mm = None
    if mm_per_px:  # Camera and rig errors are systematic, so the uncertainty does not decrease with more frames.
        width_uncertainty_mm = compute_width_uncertainty_mm(
            size.width_mean,
            compute_weighted_mean([observation.width_uncertainty_px for observation in observations]),
            mm_per_px,
            compute_weighted_mean([scale.uncertainty for scale in scales]),
        )
    filled_fraction = compute_weighted_mean([observation.is_filled for observation in observations])
    unresolved_fraction = compute_weighted_mean([observation.below_resolution for observation in observations])

    poses = [observation.pose for observation in observations if observation.pose.lon is not None]
    poses.sort(key=lambda pose: pose.chainage_m)
    least_accurate_pose = max(
        poses, key=lambda pose: pose.position_uncertainty_m or 0.0, default=primary_observation.pose
    )
    geometry = _compute_geometry(segment, poses, primary_observation.pose, has_scale=bool(scales))
    center_road_mm = (geometry.min_road_mm + geometry.max_road_mm) / 2

    return StoredCrack(
        id=row_id,
        crack_id=f"{survey_id}-{segment.crack_number}",
        segment=segment.segment_index,
        time_ns=primary_observation.pose.time_ns,
        frame=primary_observation.pose.frame_index,
        type=segment.pattern.type,
        confidence=compute_weighted_mean([observation.confidence for observation in observations]),
        chainage_m=float(center_road_mm[AHEAD]) / 1e3,
        from_m=float(geometry.min_road_mm[AHEAD]) / 1e3,
        to_m=float(geometry.max_road_mm[AHEAD]) / 1e3,
        offset_m=to_metric(center_road_mm[RIGHT], 1e3),
        length_mm=to_metric(size.length),
        width_mean_mm=to_metric(size.width_mean),
        width_max_mm=to_metric(size.width_max),
        width_uncertainty_mm=width_uncertainty_mm,
        below_resolution=unresolved_fraction > MAJORITY_FRACTION,
        length_px=size.length / (mm_per_px or 1.0),
        width_mean_px=size.width_mean / (mm_per_px or 1.0),
        mm_per_px=mm_per_px,
        scale_source=max((scale.source for scale in scales), key=SCALE_SOURCES_BY_ACCURACY.index, default=None),
        area_m2=to_metric(segment.pattern.area, 1e6),
        fragment_mm=to_metric(segment.pattern.fragment_size),
        lon=geometry.lon,
        lat=geometry.lat,
        fix=least_accurate_pose.fix,
        position_uncertainty_m=least_accurate_pose.position_uncertainty_m,
        line=geometry.line_wkb,
        outline=geometry.outline_wkb,
        interior=describe_interior(filled_fraction > MAJORITY_FRACTION),
    )


def _create_profile_record(segment: Segment, row_id: int) -> Profile:
    """Subsample each polyline, always including its last point, relative to the start of the segment."""
    origin_mm = (0, segment.start_chainage_mm, 0)
    polylines_mm = [polyline.road_points_mm - origin_mm for polyline in segment.polylines]
    subsampled_mm = [np.vstack([points[:-1:PROFILE_POINT_STRIDE], points[-1:]]) for points in polylines_mm]
    return Profile(row_id, pack_polylines(subsampled_mm))


def _compute_geometry(
    segment: Segment, poses: Sequence[FramePose], primary_pose: FramePose, has_scale: bool
) -> _SegmentGeometry:
    """`poses` are the segment's poses that have a position, sorted by chainage."""
    if has_scale:
        polylines_mm = [polyline.road_points_mm[:, :2] for polyline in segment.polylines]
        road_points_mm = np.concatenate(polylines_mm)
        min_road_mm = road_points_mm.min(axis=0)
        max_road_mm = road_points_mm.max(axis=0)
    else:
        min_road_mm = np.array([0.0, 1e3 * primary_pose.chainage_m])
        max_road_mm = min_road_mm
        polylines_mm = [min_road_mm + np.array([[0, 0], [0, UNSCALED_LINE_LENGTH_MM]])]
    if not poses:
        return _SegmentGeometry(min_road_mm, max_road_mm)

    center_road_mm = (min_road_mm + max_road_mm) / 2
    lon, lat = _road_to_lon_lat(center_road_mm[None], poses)[0].tolist()
    line_indices = np.repeat(np.arange(len(polylines_mm)), [len(points) for points in polylines_mm])
    lines = shapely.linestrings(np.concatenate(polylines_mm), indices=line_indices)
    lines = shapely.simplify(lines, SIMPLIFICATION_TOLERANCE_MM, preserve_topology=False)
    line_wkb = _road_to_wkb(lines[0] if len(lines) == 1 else shapely.multilinestrings(lines), poses)
    outline_wkb = None
    if has_scale and segment.pattern.outline is not None:
        outline_road_mm = segment.pattern.outline + np.array([0, segment.start_chainage_mm])
        outline_wkb = _road_to_wkb(shapely.polygons(outline_road_mm), poses)
    return _SegmentGeometry(min_road_mm, max_road_mm, wrap_angle_deg(lon), lat, line_wkb, outline_wkb)


def _road_to_wkb(road_geometry: shapely.Geometry, poses: Sequence[FramePose]) -> bytes:
    geometry = shapely.transform(road_geometry, lambda road_points_mm: _road_to_lon_lat(road_points_mm, poses))
    return bytes(shapely.to_wkb(split_at_antimeridian(geometry)))


def _road_to_lon_lat(road_points_mm: np.ndarray, poses: Sequence[FramePose]) -> np.ndarray:
    """Convert road points of shape (N, 2) to (lon, lat), each relative to the pose nearest in chainage.

    Longitudes are unwrapped around the first pose, so they may exceed ±180°.
    """
    pose_chainages_m = np.array([pose.chainage_m for pose in poses])
    right_m, chainages_m = road_points_mm.T / 1e3
    pose_indices = np.searchsorted((pose_chainages_m[1:] + pose_chainages_m[:-1]) / 2, chainages_m)

    right_ahead_m = np.column_stack([right_m, chainages_m - pose_chainages_m[pose_indices]])
    forward_east_north = np.array([heading_to_unit_vector(pose.heading_deg or 0.0) for pose in poses])[pose_indices]
    origin_lons = np.array([pose.lon for pose in poses])[pose_indices]
    origin_lats = np.array([pose.lat for pose in poses])[pose_indices]
    lons, lats = apply_offset(origin_lons, origin_lats, vehicle_to_east_north(right_ahead_m, forward_east_north))

    reference_lon = poses[0].lon or 0.0
    return np.column_stack([lons - 360 * np.round((lons - reference_lon) / 360), lats])
