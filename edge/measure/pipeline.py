"""The single-frame pipeline behind `measure`, `run`, `demo` and `reprocess`."""

from dataclasses import dataclass

import numpy as np

from calibration.rig import Rig
from calibration.scale import ScaleEstimate, estimate_scale
from crackgauge_core.imaging.color import to_gray, to_srgb
from crackgauge_core.imaging.despeckling import remove_impulse_noise
from edge.measure.crack import Crack
from edge.measure.extraction import measure_cracks
from engines.segmentation import SegmentationResult, Segmenter


@dataclass(frozen=True)
class Measurement:
    shape: tuple[int, int]  # rows, columns
    scale_estimate: ScaleEstimate
    segmentation: SegmentationResult
    cracks: tuple[Crack, ...]  # longest first


def measure_frame(pixels: np.ndarray, rig: Rig, segmenter: Segmenter) -> Measurement:
    """Measure a uint8 gray (rows, columns) or BGR (rows, columns, 3) frame. Thread-safe."""
    scale_estimate = estimate_scale(pixels, rig)
    gray_image = remove_impulse_noise(to_srgb(to_gray(pixels), rig.tone))
    segmentation = segmenter.segment_image(gray_image, scale_estimate.scale.mm_per_px if scale_estimate.scale else None)
    cracks = measure_cracks(gray_image, segmentation, scale_estimate.glare_circles, rig)
    return Measurement((gray_image.shape[0], gray_image.shape[1]), scale_estimate, segmentation, cracks)
