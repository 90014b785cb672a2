"""Connected crack polylines that have been accumulated over several frames and are not yet stored."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from calibration.scale import Scale
from crackgauge_core.imaging.polyline import split_at_offsets
from crackgauge_core.jit import compile_kernel
from edge.store.records import FramePose
from edge.survey.frame_analysis import CrackCrop

# Column indices of a polyline in frame or road coordinates.
RIGHT = 0
AHEAD = 1
WIDTH = 2

UNASSIGNED_CRACK_NUMBER = 0  # Crack numbers start at 1.


@dataclass(frozen=True)
class CrackObservation:
    """The attributes of one crack as measured in one frame."""

    pose: FramePose
    scale: Scale | None
    confidence: float
    width_uncertainty_px: float
    below_resolution: bool
    crop: CrackCrop
    is_filled: bool = False


@dataclass(frozen=True)
class TrackedPolyline:
    """An unbranched polyline in road coordinates, with the source of each point."""

    road_points_mm: np.ndarray  # (N, 3): right, chainage, width
    observation_ids: np.ndarray  # (N,): keys of `CrackCluster.observations`
    crack_numbers: np.ndarray  # (N,): UNASSIGNED_CRACK_NUMBER until a segment of the point's crack is stored

    @classmethod
    def from_observation(cls, road_points_mm: np.ndarray, observation_id: int) -> "TrackedPolyline":
        point_count = len(road_points_mm)
        return cls(road_points_mm, np.full(point_count, observation_id), np.full(point_count, UNASSIGNED_CRACK_NUMBER))

    @classmethod
    def concatenate(cls, polylines: Sequence["TrackedPolyline"]) -> "TrackedPolyline":
        return cls(
            np.concatenate([polyline.road_points_mm for polyline in polylines]),
            np.concatenate([polyline.observation_ids for polyline in polylines]),
            np.concatenate([polyline.crack_numbers for polyline in polylines]),
        )

    def __len__(self) -> int:
        return len(self.road_points_mm)

    def __getitem__(self, indices: slice | list[int] | np.ndarray) -> "TrackedPolyline":
        return TrackedPolyline(self.road_points_mm[indices], self.observation_ids[indices], self.crack_numbers[indices])

    @property
    def chainages_mm(self) -> np.ndarray:
        return self.road_points_mm[:, AHEAD]


@dataclass
class CrackCluster:
    """Connected polylines. Two polylines that touch each have a point at identical coordinates."""

    polylines: list[TrackedPolyline] = field(default_factory=list)
    observations: dict[int, CrackObservation] = field(default_factory=dict)  # by observation ID
    stored_segment_counts: dict[int, int] = field(default_factory=dict)  # by crack number

    def extend(self, other: "CrackCluster") -> None:
        self.polylines += other.polylines
        self.observations |= other.observations
        self.stored_segment_counts |= other.stored_segment_counts


def compute_edge_lengths(points: np.ndarray) -> np.ndarray:
    """Return the N - 1 distances between consecutive rows of `points`, using the first two columns."""
    return np.hypot(*np.diff(points[:, :2], axis=0).T)


def snap_endpoints(polylines: Sequence[np.ndarray], tolerance: float) -> list[np.ndarray]:
    """Return copies of `polylines` with each endpoint moved to the first endpoint within `tolerance` of it."""
    points = np.concatenate(polylines, dtype=np.float64)
    offsets = np.cumsum([0, *map(len, polylines)])
    endpoint_indices = np.column_stack([offsets[:-1], offsets[1:] - 1]).ravel()
    _snap_points(points, endpoint_indices, float(tolerance))
    return split_at_offsets(points, offsets)


@compile_kernel
def _snap_points(points: np.ndarray, indices: np.ndarray, tolerance: float) -> None:
    """Iterate backward, so that each point is compared with points that have not moved yet."""
    for index in indices[::-1]:
        for other_index in indices:
            right_offset = points[other_index, RIGHT] - points[index, RIGHT]
            ahead_offset = points[other_index, AHEAD] - points[index, AHEAD]
            if right_offset**2 + ahead_offset**2 < tolerance**2:
                points[index, RIGHT] = points[other_index, RIGHT]
                points[index, AHEAD] = points[other_index, AHEAD]
                break


def find_true_runs(mask: np.ndarray) -> list[tuple[int, int]]:
    """Return the (start, stop) slice bounds of each run of True in a one-dimensional `mask`."""
    padded_mask = np.zeros(len(mask) + 2, bool)  # `np.diff` with `prepend` takes five times as long.
    padded_mask[1:-1] = mask
    transitions = (padded_mask[1:] != padded_mask[:-1]).nonzero()[0].tolist()
    return list(zip(transitions[::2], transitions[1::2], strict=True))
