"""The classical segmenter: it runs the stages on each tile of each pyramid level."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, product
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from engines.classical.candidates import find_candidates, is_marking, is_paint
from engines.classical.debug_images import DebugImages
from engines.classical.enhancement import enhance_image
from engines.classical.intensity import compute_contrast_map, compute_intensity_map
from engines.classical.linking import KERNEL_3X3, link_candidates, render_label_image, select_reachable_candidates
from engines.classical.pyramid import (
    LevelResult,
    accumulate_level,
    iterate_pyramid,
    remove_adjacent_cracks,
    remove_duplicates,
)
from engines.classical.ridge_filter import compute_darkness, compute_ridge_response, normalize_illumination
from engines.segmentation import LineFilter, SegmentationResult

MIN_COARSE_LEVEL = 2  # From this pyramid level on, a ridge is wider than the aggregate, and may be a pole's shadow.
BRIGHT_PASS_LEVEL = 2  # Dust-filled cracks are searched for at this pyramid level only.
MIN_CRACK_LENGTH_PX = 24
MIN_CRACK_LENGTH_FRACTION = 0.01  # of the image's shorter side
DEFAULT_MAX_TILE_PX = 1400
TILE_OVERLAP_PX = 160


@dataclass(frozen=True)
class _PassConfig:
    """The settings of one pass over a pyramid level."""

    evidence_gain: float  # Tuned for a low false positive rate on the crack-free training images.
    is_coarse: bool = False  # Weight the evidence by depth, and reject shadows.
    detects_bright_lines: bool = False


_FINE_PASS = _PassConfig(evidence_gain=1.15)
_COARSE_PASS = _PassConfig(evidence_gain=1, is_coarse=True)
_BRIGHT_PASS = _PassConfig(evidence_gain=0.95, detects_bright_lines=True)


class _TileInterval(NamedTuple):
    """The extent of a tile along one axis. The core is the tile without its overlap."""

    tile_in_image: slice
    core_in_image: slice
    core_in_tile: slice


def _split_axis(size_px: int, max_tile_px: int) -> list[_TileInterval]:
    """Divide an axis into equal cores of at most `max_tile_px`."""
    boundaries = np.linspace(0, size_px, math.ceil(size_px / max_tile_px) + 1).astype(int).tolist()
    intervals = []
    for core_start, core_end in pairwise(boundaries):
        tile_start = max(core_start - TILE_OVERLAP_PX, 0)
        intervals.append(
            _TileInterval(
                tile_in_image=slice(tile_start, core_end + TILE_OVERLAP_PX),
                core_in_image=slice(core_start, core_end),
                core_in_tile=slice(core_start - tile_start, core_end - tile_start),
            )
        )
    return intervals


def _run_stages(gray_tile: np.ndarray, image_area_px: int, config: _PassConfig) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the name and output image of each stage. Stop after screening if the tile has no candidate."""
    # The stages detect dark lines.
    input_tile = cv2.bitwise_not(gray_tile) if config.detects_bright_lines else gray_tile
    normalized_tile = normalize_illumination(input_tile)
    response = compute_ridge_response(compute_darkness(normalized_tile))
    yield "screening", response
    depth_image = normalized_tile if config.is_coarse else None
    candidates = find_candidates(response, image_area_px, config.evidence_gain, depth_image)
    candidates = [candidate for candidate in candidates if not is_marking(candidate, input_tile, config.is_coarse)]
    if config.detects_bright_lines:
        candidates = [candidate for candidate in candidates if not is_paint(candidate, gray_tile)]
    candidates = select_reachable_candidates(candidates, gray_tile.shape)
    if not candidates:
        return
    roi_mask = cv2.dilate((render_label_image(candidates, gray_tile.shape) > 0).view(np.uint8), KERNEL_3X3)
    enhanced_tile = enhance_image(normalized_tile, roi_mask)
    yield "enhanced", enhanced_tile
    intensity_map = compute_intensity_map(enhanced_tile, roi_mask)
    yield "intensity", intensity_map
    contrast_map = compute_contrast_map(input_tile, intensity_map)
    yield "contrast", contrast_map
    yield "linked", link_candidates(candidates, intensity_map, contrast_map)


@dataclass(frozen=True)
class ClassicalSegmenter:
    """Segments cracks with filters and thresholds. It has no mutable state, so it is thread-safe."""

    debug_directory: Path | None = None  # If set, it receives the stage images of the most recent input.
    max_tile_px: int = DEFAULT_MAX_TILE_PX  # Tiling bounds the working memory.

    @property
    def name(self) -> str:
        return "classical"

    def segment_image(self, gray_image: np.ndarray, mm_per_px: float | None = None) -> SegmentationResult:
        """Segment a uint8 image of shape (height, width)."""
        debug_images = DebugImages(gray_image, self.debug_directory) if self.debug_directory else None
        probability = np.zeros_like(gray_image)
        finer_result: LevelResult | None = None  # all previous levels, at the current level's resolution
        level_images = list(iterate_pyramid(gray_image))
        for pyramid_level, level_image in enumerate(level_images):
            if finer_result is not None:
                finer_result = finer_result.downscale_by_two()
            config = _COARSE_PASS if pyramid_level >= MIN_COARSE_LEVEL else _FINE_PASS
            result = self._segment_level(level_image, pyramid_level, config, debug_images)
            if result is None:
                continue
            if finer_result is None:
                accumulate_level(probability, result.probability, pyramid_level)
                finer_result = result
            else:
                accumulate_level(probability, remove_duplicates(result, finer_result), pyramid_level)
                finer_result = result.merge_with(finer_result)
        if len(level_images) > BRIGHT_PASS_LEVEL:
            self._add_bright_cracks(probability, level_images[BRIGHT_PASS_LEVEL])
        if debug_images:
            debug_images.write_images(probability)
        min_length_px = max(MIN_CRACK_LENGTH_PX, MIN_CRACK_LENGTH_FRACTION * min(gray_image.shape))
        line_filter = LineFilter(min_length_px=min_length_px, min_branch_evidence_px=min_length_px)
        return SegmentationResult(probability if cv2.countNonZero(probability) else None, line_filter=line_filter)

    def _add_bright_cracks(self, probability: np.ndarray, level_image: np.ndarray) -> None:
        """Add the dust-filled cracks to `probability`, except the bright edges of the dark cracks that it contains."""
        if result := self._segment_level(level_image, BRIGHT_PASS_LEVEL, _BRIGHT_PASS, debug_images=None):
            level_probability = remove_adjacent_cracks(result.probability, probability, BRIGHT_PASS_LEVEL)
            accumulate_level(probability, level_probability, BRIGHT_PASS_LEVEL)

    def _segment_level(
        self, level_image: np.ndarray, pyramid_level: int, config: _PassConfig, debug_images: DebugImages | None
    ) -> LevelResult | None:
        """Return the cracks of one pyramid level, or None if it has none."""
        result = LevelResult(np.zeros(level_image.shape, np.uint8), np.zeros(level_image.shape, np.uint8))
        has_cracks = False
        height, width = level_image.shape
        for rows, columns in product(_split_axis(height, self.max_tile_px), _split_axis(width, self.max_tile_px)):
            gray_tile = level_image[rows.tile_in_image, columns.tile_in_image]
            core_region = (rows.core_in_image, columns.core_in_image)
            outputs = {}
            for stage_name, stage_output in _run_stages(gray_tile, level_image.size, config):
                outputs[stage_name] = stage_output[rows.core_in_tile, columns.core_in_tile]
                if debug_images:
                    debug_images.add_tile(stage_name, outputs[stage_name], pyramid_level, core_region)
            if "linked" in outputs and outputs["linked"].any():
                has_cracks = True
                result.probability[core_region] = outputs["linked"]
                result.intensity[core_region] = cv2.convertScaleAbs(outputs["intensity"]) * (outputs["linked"] > 0)
        return result if has_cracks else None
