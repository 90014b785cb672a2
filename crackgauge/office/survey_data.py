"""One survey loaded into arrays, with its corrections applied. All distances are in survey chainage."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from crackgauge.office.corrected_cracks import CRACK_COLUMNS, CorrectedCracks, apply_decisions, build_corrected_cracks
from crackgauge.office.crack_chunks import CrackChunks, PackedProfile, build_chunks
from crackgauge.office.crack_table import REJECTED, SurveyCracks
from crackgauge.office.lane_position import LanePosition, fit_lane
from crackgauge.office.roads import intervals
from crackgauge.office.roads.linear_referencing import LinearReference
from edge.store.corrections import Correction, ManualCrack, read_corrections, save_correction
from edge.store.crack_queries import build_membership_filter, read_numeric_columns, read_segment_groups
from edge.store.reader import Store, Survey
from edge.store.records import Gap, LaneMarking, Profile, StoredCrack, StripGap, TrackPoint

MAX_TRACK_STEP_M = 50.0  # The position between two track points that are further apart is unknown.
MAX_EXTRAPOLATION_M = 5
STATIONARY_MARGIN_M = 0.01
UNFINISHED_REASON = "survey not finished"
UNFINISHED_LENGTH_M = 20.0  # Cracks this close to the last frame can still be in the checkpoint.
UNSCALED_MARGIN_M = 10.0  # The scale is taken to be missing this far on each side of a crack without one.


class SurveyData:
    """Each array is read from the store on first use."""

    def __init__(self, store: Store, survey: Survey) -> None:
        self.store = store
        self.survey = survey
        self.metadata = survey.drive.heading
        self.progress = survey.drive.progress
        self._lanes_by_default_width: dict[float, LanePosition] = {}

    @cached_property
    def corrections(self) -> list[Correction]:
        """The saved corrections of all editions, oldest first."""
        return read_corrections(self.store.root, self.survey.id)

    @cached_property
    def _detected_rows(self) -> np.ndarray:
        return read_numeric_columns(self.store, self.survey, StoredCrack, CRACK_COLUMNS)

    @cached_property
    def _corrected(self) -> CorrectedCracks:
        return build_corrected_cracks(self.store, self.survey, self._detected_rows, self.corrections)

    @property
    def cracks(self) -> SurveyCracks:
        return self._corrected.cracks

    @property
    def manual_cracks(self) -> dict[int, ManualCrack]:
        """The rows of `cracks` that a reviewer added or split off, by id."""
        return self._corrected.manual_cracks

    @cached_property
    def chunks(self) -> CrackChunks:
        stored_batches = self.store.batches(self.survey, Profile, ("id", "packed"))
        return build_chunks(self.cracks, chain(stored_batches, self.read_profile_batches(list(self.manual_cracks))))

    def read_profile_batches(self, row_ids: Sequence[int]) -> Iterator[list[PackedProfile]]:
        """Yield the row id and the packed polylines of each of `row_ids` that has a profile."""
        yield from self.store.batches(self.survey, Profile, ("id", "packed"), *build_membership_filter("id", row_ids))
        if manual_ids := sorted(self.manual_cracks.keys() & row_ids):
            yield [(row_id, self.manual_cracks[row_id].profile.packed_polylines) for row_id in manual_ids]

    def read_crack_batches(
        self, field_names: Sequence[str], row_ids: Sequence[int] | None = None
    ) -> Iterator[list[tuple[Any, ...]]]:
        """Yield fields of `StoredCrack` for `row_ids`. None selects all, including any that `cracks` omits."""
        condition, parameters = ("1", ()) if row_ids is None else build_membership_filter("id", row_ids)
        yield from self.store.batches(self.survey, StoredCrack, field_names, condition, parameters)
        if manual_ids := sorted(self.manual_cracks if row_ids is None else self.manual_cracks.keys() & row_ids):
            records = [self.manual_cracks[row_id].record for row_id in manual_ids]
            yield [tuple(getattr(record, name) for name in field_names) for record in records]

    @cached_property
    def segment_groups(self) -> list[list[int]]:
        """The row ids of each crack that has more than one segment."""
        manual_groups: dict[str, list[int]] = {}
        for row_id, crack in self.manual_cracks.items():
            manual_groups.setdefault(crack.record.crack_id, []).append(row_id)
        groups = [*read_segment_groups(self.store, self.survey), *manual_groups.values()]
        groups = [[row_id for row_id in group if row_id not in self._corrected.omitted_ids] for group in groups]
        return [group for group in groups if len(group) > 1]

    def count_unrejected_cracks(self) -> int:
        """Count a crack that has several segments once."""
        row_ids = set(self.cracks.id[self.cracks.verdict != REJECTED].tolist())
        return len(row_ids) - sum(max(len(row_ids.intersection(group)) - 1, 0) for group in self.segment_groups)

    def get_segment_ids(self, row_id: int) -> list[int]:
        """Return the row ids of all segments of the crack that contains `row_id`."""
        group = next((group for group in self.segment_groups if row_id in group), [row_id])
        return np.intersect1d(group, self.cracks.id).tolist()  # A running survey may have added segments.

    def save_corrections(self, corrections: Sequence[Correction]) -> None:
        """Save the corrections of one action, and apply them to `cracks`."""
        cracks = self.cracks  # Loaded before saving, so that a read error leaves the store unchanged.
        # They must sort last even if this computer's clock is behind another reviewer's.
        time_ns = max(time.time_ns(), self.corrections[-1].time_ns + 1 if self.corrections else 0)
        corrections = [replace(correction, time_ns=time_ns) for correction in corrections]
        save_correction(self.store.root, *corrections)
        self.corrections.extend(corrections)
        if any(correction.manual_crack or correction.verdict == "removed" for correction in corrections):
            for name in ("_corrected", "chunks", "segment_groups"):
                vars(self).pop(name, None)
        else:
            apply_decisions(corrections, cracks)

    @cached_property
    def gaps(self) -> list[Gap]:
        """The stored gaps and, if the survey is not finished, the road whose cracks may not be stored yet."""
        gaps = self.store.gaps(self.survey)
        if self.survey.results.progress.finished or self.extent is None:
            return gaps
        from_m, to_m = self.extent
        pending = np.array([(max(from_m, to_m - UNFINISHED_LENGTH_M), to_m)])
        stored = intervals.merge_intervals([(gap.from_m, gap.to_m) for gap in gaps])
        pending = intervals.subtract_intervals(pending, stored)
        return gaps + [Gap(start_m, end_m, UNFINISHED_REASON) for start_m, end_m in pending.tolist()]

    @cached_property
    def strip_gaps(self) -> list[StripGap]:
        return self.store.strip_gaps(self.survey)

    @cached_property
    def unscaled_intervals(self) -> np.ndarray:
        """The interval set in which cracks were, or would have been, measured without a scale."""
        if self.progress.width_m is None:
            return intervals.merge_intervals(self.extent or [])
        chainage_m = self.cracks.survey_chainage_m[np.isnan(self.cracks.length_mm)]
        return intervals.merge_intervals(chainage_m[:, None] + (-UNSCALED_MARGIN_M, UNSCALED_MARGIN_M))

    @cached_property
    def view_widths(self) -> tuple[np.ndarray, np.ndarray]:
        """Ascending chainages, and the width of road in view at each; NaN if the survey has no scale."""
        chainage_m, width_m = self._track_points[~np.isnan(self._track_points[:, 4])][:, [0, 4]].T
        if self.progress.width_m is None or not len(chainage_m):
            return np.zeros(1), np.array([self.progress.width_m], float)
        return chainage_m, width_m

    def get_lane(self, default_width_m: float) -> LanePosition:
        """Return the lane fitted to the survey's markings. `default_width_m` applies where they give no width."""
        if default_width_m not in self._lanes_by_default_width:
            markings = read_numeric_columns(self.store, self.survey, LaneMarking, ("chainage_m", "right_m", "length_m"))
            self._lanes_by_default_width[default_width_m] = fit_lane(markings, default_width_m)
        return self._lanes_by_default_width[default_width_m]

    @cached_property
    def extent(self) -> tuple[float, float] | None:
        """(from_m, to_m), or None if the vehicle did not move and there is no crack."""
        from_m = self.progress.from_m
        to_m = self.progress.to_m
        if from_m is not None and to_m is not None and to_m > from_m:
            return from_m, to_m
        chainage_m = self.cracks.survey_chainage_m
        if not len(chainage_m):
            return None
        return chainage_m.min() - STATIONARY_MARGIN_M, chainage_m.max() + STATIONARY_MARGIN_M

    @cached_property
    def _track_points(self) -> np.ndarray:
        """Rows of (chainage_m, lon, lat, time_ns, width_m) in strictly ascending chainage."""
        columns = ("chainage_m", "lon", "lat", "time_ns", "width_m")
        rows = read_numeric_columns(self.store, self.survey, TrackPoint, columns)
        _, unique_indices = np.unique(rows[:, 0], return_index=True)
        return rows[unique_indices]

    def get_time_ns(self, chainage_m: float) -> float:
        """Return the UTC time of the first track point at or after `chainage_m`, or of the last one."""
        if not len(self._track_points):
            return self.progress.started_ns or 0
        index = int(np.searchsorted(self._track_points[:, 0], chainage_m))
        return self._track_points[min(index, len(self._track_points) - 1), 3]

    @cached_property
    def track(self) -> LinearReference:
        """The camera's trajectory, with a break at each long GNSS outage."""
        vertices = self._track_points[~np.isnan(self._track_points[:, 1]), :3]
        vertices[:, 1] = np.unwrap(vertices[:, 1], period=360)
        break_indices = np.flatnonzero(np.diff(vertices[:, 0]) > MAX_TRACK_STEP_M) + 1
        parts = [part for part in np.split(vertices, break_indices) if len(part) > 1]
        if parts and self.extent:
            # The track ends at a frame center, but the measured road extends to the frame edge.
            parts[0] = _extrapolate_end(parts[0][::-1], self.extent[0])[::-1]
            parts[-1] = _extrapolate_end(parts[-1], self.extent[1])
        return LinearReference(parts)


def _extrapolate_end(vertices: np.ndarray, end_m: float) -> np.ndarray:
    """Append a vertex at `end_m` to rows of (chainage_m, lon, lat), if it lies shortly beyond the last row."""
    direction = vertices[-1] - vertices[-3:][0]
    remaining_m = end_m - vertices[-1, 0]
    if remaining_m / direction[0] > 0 and abs(remaining_m) < MAX_EXTRAPOLATION_M:
        return np.vstack([vertices, vertices[-1] + direction * remaining_m / direction[0]])
    return vertices
