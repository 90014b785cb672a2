"""The technician's part of the page: a camera's annotated images, and its focus and exposure aids."""

import base64
from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np
import simplejpeg

from calibration.rig import Rig
from calibration.scale import ScaleEstimate, estimate_scale
from crackgauge_core.imaging.color import to_gray, to_srgb
from crackgauge_core.imaging.image_io import decode_image
from edge.daemon.preview_channel import MeasuredMessage
from edge.doctor import camera_checks
from edge.doctor.check_result import CheckResult

MAX_IMAGE_SIDE_PX = 720
ZOOM_SIZE_PX = 360
JPEG_QUALITY = 75
FOCUS_REGION_SIZE_PX = 128
EXPOSURE_SAMPLE_COUNT = 50_000
HISTOGRAM_BIN_COUNT = 32
SPOT_MARGIN_PX = 6
SPOT_COLOR_BGR = (80, 255, 80)
CRACK_COLOR_BGR = (0, 200, 255)
SATURATION_COLOR_BGR = (200, 0, 255)


@dataclass(frozen=True)
class CameraAids:
    checks: list[CheckResult]  # Focus, exposure and spots, with the limits of `doctor`.
    region_blurs_px: list[float | None]  # A 3 x 3 grid, by rows. None where the image has no detail.
    max_blur_px: float
    histogram: list[float]  # Each bin relative to the largest.


def compute_aids(pixels: np.ndarray, scale_estimate: ScaleEstimate, rig: Rig) -> CameraAids:
    blur_by_region = camera_checks.measure_region_blur(pixels, scale_estimate, FOCUS_REGION_SIZE_PX)
    stride = max(round((pixels.shape[0] * pixels.shape[1] / EXPOSURE_SAMPLE_COUNT) ** 0.5), 1)
    samples = to_gray(np.ascontiguousarray(pixels[::stride, ::stride]))
    checks = [
        camera_checks.evaluate_focus(blur_by_region),
        camera_checks.check_exposure(samples, ScaleEstimate(None), rig),
    ]
    if rig.lasers:
        checks.append(camera_checks.check_spots([scale_estimate], pixels.shape[:2], rig))
    counts = np.bincount(to_srgb(samples, rig.tone).ravel(), minlength=256).reshape(HISTOGRAM_BIN_COUNT, -1).sum(axis=1)
    return CameraAids(
        checks=checks,
        region_blurs_px=[blur_by_region.get(name) for name in camera_checks.REGION_NAMES],
        max_blur_px=camera_checks.MAX_BLUR_PX,
        histogram=(counts / counts.max()).round(3).tolist(),
    )


def locate_spots(pixels: np.ndarray, rig: Rig) -> ScaleEstimate:
    return estimate_scale(pixels, rig) if rig.lasers else ScaleEstimate(None)


def _create_canvas(pixels: np.ndarray, rig: Rig) -> tuple[np.ndarray, int]:
    """Return a downscaled sRGB image as BGR gray, on which annotations stand out, and its downscale factor."""
    gray_image = to_gray(pixels)
    downscale_factor = 1
    while max(gray_image.shape) > MAX_IMAGE_SIDE_PX and min(gray_image.shape) > 1:
        gray_image = cv2.resize(gray_image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        downscale_factor *= 2
    return cv2.cvtColor(to_srgb(gray_image, rig.tone), cv2.COLOR_GRAY2BGR), downscale_factor


def _draw_spots(canvas: np.ndarray, spots: Iterable[tuple[float, float, float]], downscale_factor: int) -> None:
    for spot in spots:
        x, y, radius_px = (round(value / downscale_factor) for value in spot)
        cv2.circle(canvas, (x, y), radius_px + SPOT_MARGIN_PX, SPOT_COLOR_BGR, 2, cv2.LINE_AA)


def _encode_data_url(canvas: np.ndarray) -> str:
    jpeg = simplejpeg.encode_jpeg(canvas, JPEG_QUALITY, "BGR", "420", fastdct=True)
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"


def render_live_image(pixels: np.ndarray, scale_estimate: ScaleEstimate, rig: Rig) -> str:
    """Return a data URL of the frame, with its spots circled and its saturated pixels colored."""
    canvas, downscale_factor = _create_canvas(pixels, rig)
    canvas[canvas[..., 0] >= camera_checks.SATURATION_INTENSITY] = SATURATION_COLOR_BGR
    _draw_spots(canvas, [(spot.x, spot.y, spot.radius_px) for spot in scale_estimate.spots], downscale_factor)
    return _encode_data_url(canvas)


def render_zoomed_image(pixels: np.ndarray, region_index: int, rig: Rig) -> str:
    """Return a data URL of one region of the focus grid, at full resolution."""
    region = camera_checks.crop_regions(pixels, ZOOM_SIZE_PX)[region_index]
    return _encode_data_url(_create_canvas(np.ascontiguousarray(region), rig)[0])


def render_measured_image(message: MeasuredMessage, encoded_image: bytes, rig: Rig) -> str:
    """Return a data URL of a measured frame, with its spots and its cracks."""
    canvas, downscale_factor = _create_canvas(decode_image(encoded_image), rig)
    polylines = [(np.array(polyline) / downscale_factor).round().astype(np.int32) for polyline in message.polylines]
    cv2.polylines(canvas, polylines, False, CRACK_COLOR_BGR, 2, cv2.LINE_AA)
    _draw_spots(canvas, message.spots, downscale_factor)
    return _encode_data_url(canvas)
