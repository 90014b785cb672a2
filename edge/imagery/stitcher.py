"""Incremental stitching of a survey's frames into road tiles. Each camera is stitched independently."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

from edge.imagery.markings import detect_markings
from edge.imagery.patch import FramePlacement, RoadPatch, project_thumbnail
from edge.imagery.seam import blend_patches
from edge.imagery.thumbnail import Thumbnail, select_mm_per_px
from edge.store.records import LaneMarking, RoadTile
from edge.store.road_image import encode_tiles


@dataclass
class RoadStitcher:
    """All fields are saved in the checkpoint."""

    pending_patches: dict[int, RoadPatch] = field(default_factory=dict)  # the last frame's far half, by camera index

    def add_frame(
        self, thumbnail: Thumbnail, placement: FramePlacement, camera_index: int = 0, camera_count: int = 1
    ) -> tuple[list[RoadTile], list[LaneMarking]]:
        """Return the camera's tiles up to the center of this frame, and the markings in the frame."""
        previous_patch = self.pending_patches.get(camera_index)
        thumbnail_mm_per_px = thumbnail.downscale_factor * placement.mm_per_px
        swath_width_mm = camera_count * thumbnail.pixels.shape[1] * thumbnail_mm_per_px
        mm_per_px = max(select_mm_per_px(swath_width_mm), math.floor(thumbnail_mm_per_px))
        if (
            previous_patch and abs(previous_patch.mm_per_px - mm_per_px) <= 1
        ):  # Suspension travel must not change the grid.
            mm_per_px = previous_patch.mm_per_px
        patch = project_thumbnail(thumbnail, placement, mm_per_px)
        if (
            previous_patch
            and patch.mm_per_px == previous_patch.mm_per_px
            and patch.center_row <= previous_patch.start_row
        ):
            return [], []
        self.pending_patches[camera_index] = patch.slice_rows(patch.center_row, patch.end_row)
        tiles = [tile for part in _join_patches(previous_patch, patch) for tile in _encode_patch(part, camera_index)]
        return tiles, detect_markings(patch)

    def pop_remaining_tiles(self) -> list[RoadTile]:
        """Return the far half of each camera's last frame. Call once, at the end of the survey."""
        patches = self.pending_patches
        self.pending_patches = {}
        return [tile for camera_index, patch in patches.items() for tile in _encode_patch(patch, camera_index)]


def _join_patches(previous_patch: RoadPatch | None, current_patch: RoadPatch) -> list[RoadPatch]:
    """Return the road from the start of `previous_patch` to the center of `current_patch`, omitting any gap."""
    near_half = current_patch.slice_rows(current_patch.start_row, current_patch.center_row)
    if previous_patch is None:
        return [near_half]
    if previous_patch.mm_per_px != current_patch.mm_per_px or previous_patch.end_row <= current_patch.start_row:
        return [previous_patch, near_half]
    return [blend_patches(previous_patch, current_patch)]


def _encode_patch(patch: RoadPatch, camera_index: int) -> Iterator[RoadTile]:
    from_m = patch.start_row * patch.mm_per_px / 1e3
    left_m = patch.start_column * patch.mm_per_px / 1e3
    return encode_tiles(patch.pixels[::-1], from_m, left_m, patch.mm_per_px, camera_index)
