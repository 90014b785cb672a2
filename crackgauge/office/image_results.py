"""The result of `measure` for one image. The field names of both result classes are the keys of `--json`."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from calibration.rig import Rig
from calibration.scale import Scale
from crackgauge.office.grading import Standard
from edge.measure.classification import classify_crack
from edge.measure.crack import Crack, compute_width_uncertainty_mm, describe_interior
from edge.measure.pipeline import Measurement
from edge.measure.polylines import measure_polylines

BLUR_WARNING = "the image is blurred: widths are less certain and fine cracks may be missed; check focus and exposure"


class _KeyAccessMixin:
    """Allows `result["field"]` as well as `result.field`, to match the parsed JSON."""

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]


@dataclass(frozen=True, kw_only=True)
class CrackResult(_KeyAccessMixin):
    type: str
    severity: str | None = None
    confidence: float
    bbox: list[int]  # (left, top, right, bottom) in image pixels.
    length_px: float
    width_mean_px: float
    width_max_px: float
    width_uncertainty_px: float
    length_mm: float | None = None
    width_mean_mm: float | None = None
    width_max_mm: float | None = None
    width_uncertainty_mm: float | None = None
    below_resolution: bool
    interior: str  # "open" or "filled"
    damaged_area_m2: float | None = None
    area_m2: float | None = None
    fragment_mm: float | None = None
    severity_range: str | None = None


@dataclass(frozen=True)
class ImageResult(_KeyAccessMixin):
    image: str
    mm_per_px: float | None = None
    scale_source: str | None = None
    spots: list[dict[str, float]] = field(default_factory=list)
    cracks: list[CrackResult] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    error: str | None = None


def build_image_result(image_name: str, measurement: Measurement, rig: Rig, standard: Standard) -> ImageResult:
    """Classify and grade the measured cracks, and round every value to its output precision."""
    scale = measurement.scale_estimate.scale
    warnings = list(measurement.scale_estimate.warnings)
    if measurement.cracks and measurement.cracks[0].is_blurred:
        warnings.append(BLUR_WARNING)
    return ImageResult(
        image=image_name,
        mm_per_px=float(f"{scale.mm_per_px:.7g}") if scale else None,
        scale_source=scale.source if scale else None,
        spots=[
            {"x": round(float(spot.x), 2), "y": round(float(spot.y), 2)} for spot in measurement.scale_estimate.spots
        ],
        cracks=[_build_crack_result(crack, measurement.shape, scale, rig, standard) for crack in measurement.cracks],
        warnings=warnings,
    )


def _compute_bbox(crack: Crack, image_shape: tuple[int, int]) -> list[int]:
    """Return (left, top, right, bottom) in pixels, including the crack's width and clipped to the image."""
    sample_points = np.concatenate(crack.polylines)
    centers = sample_points[:, :2]
    half_widths = sample_points[:, 2:] / 2
    corners = np.array([np.floor((centers - half_widths).min(axis=0)), np.ceil((centers + half_widths).max(axis=0))])
    return np.clip(corners, 0, image_shape[::-1]).astype(int).ravel().tolist()


def _build_crack_result(
    crack: Crack, image_shape: tuple[int, int], scale: Scale | None, rig: Rig, standard: Standard
) -> CrackResult:
    size_px = measure_polylines(crack.polylines)
    road_polylines = crack.project_to_road(image_shape, rig, scale.mm_per_px if scale else 1)
    pattern = classify_crack(road_polylines, in_mm=scale is not None)
    scaled_fields: dict[str, Any] = {}
    if scale:
        size_mm = measure_polylines(road_polylines)
        local_mm_per_px = size_mm.width_mean / size_px.width_mean
        width_uncertainty_mm = compute_width_uncertainty_mm(
            size_mm.width_mean, crack.width_uncertainty_px, local_mm_per_px, scale.uncertainty
        )
        length_mm = round(size_mm.length, 2)
        width_mm = round(size_mm.width_mean, 4)
        area_m2 = None if pattern.area is None else round(pattern.area / 1e6, 6)
        fragment_mm = None if pattern.fragment_size is None else round(pattern.fragment_size, 1)
        grade = standard.grade_crack(pattern.type, width_mm, length_mm, area_m2, fragment_mm, width_uncertainty_mm)
        scaled_fields = {
            "severity": grade.severity,
            "severity_range": grade.severity_range,
            "length_mm": length_mm,
            "width_mean_mm": width_mm,
            "width_max_mm": round(size_mm.width_max, 4),
            "width_uncertainty_mm": round(width_uncertainty_mm, 4),
            "damaged_area_m2": None if grade.damaged_area_m2 is None else round(grade.damaged_area_m2, 6),
            "area_m2": area_m2,
            "fragment_mm": fragment_mm,
        }
    return CrackResult(
        type=pattern.type,
        confidence=round(crack.confidence, 3),
        bbox=_compute_bbox(crack, image_shape),
        length_px=round(size_px.length, 1),
        width_mean_px=round(size_px.width_mean, 3),
        width_max_px=round(size_px.width_max, 3),
        width_uncertainty_px=round(crack.width_uncertainty_px, 3),
        below_resolution=crack.below_resolution,
        interior=describe_interior(crack.is_filled),
        **scaled_fields,
    )
