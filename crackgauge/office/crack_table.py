"""Typed column tables of cracks: as one survey stored them, and graded and located on roads."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from edge.store.corrections import VERDICTS

UNREVIEWED, ACCEPTED, REJECTED = map(VERDICTS.index, ("cleared", "accepted", "rejected"))


@dataclass(frozen=True, eq=False)
class SurveyCracks:
    """One survey's cracks with its corrections applied, sorted by `id`.

    Each array has shape (crack_count,). A size that is unknown is NaN.
    """

    id: np.ndarray
    survey_chainage_m: np.ndarray  # The center of the bounding box, in the distance that the survey recorded.
    survey_from_m: np.ndarray
    survey_to_m: np.ndarray
    offset_m: np.ndarray  # The center of the bounding box, right of the vehicle's path.
    length_mm: np.ndarray
    width_mean_mm: np.ndarray
    width_uncertainty_mm: np.ndarray
    area_m2: np.ndarray
    fragment_mm: np.ndarray
    confidence: np.ndarray
    detected_type: np.ndarray  # Index into `CRACK_TYPES`, before corrections.
    type: np.ndarray  # Index into `CRACK_TYPES`, after corrections.
    verdict: np.ndarray  # `UNREVIEWED`, `ACCEPTED` or `REJECTED`.
    reason: np.ndarray  # Index into `REJECTION_REASONS`; valid only where `verdict` is `REJECTED`.

    def __len__(self) -> int:
        return len(self.id)


@dataclass(frozen=True, eq=False)
class CrackTable:
    """Graded cracks in road chainage, sorted by survey and then by `id`.

    Each array has shape (crack_count,). Columns without a comment are as in `SurveyCracks`.
    """

    id: np.ndarray
    survey_index: np.ndarray  # Index into `Inventory.surveys`.
    road_index: np.ndarray  # Index into `Inventory.roads`.
    chainage_m: np.ndarray  # The center of the bounding box.
    from_m: np.ndarray  # At most `to_m`, in either direction of travel.
    to_m: np.ndarray
    length_mm: np.ndarray
    width_mean_mm: np.ndarray
    width_uncertainty_mm: np.ndarray
    fragment_mm: np.ndarray
    confidence: np.ndarray
    detected_type: np.ndarray
    type: np.ndarray
    verdict: np.ndarray
    reason: np.ndarray
    severity: np.ndarray  # Index into the standard's severities; their count means ungraded or unsettled.
    min_severity: np.ndarray  # The lowest and the highest severity within the width uncertainty.
    max_severity: np.ndarray
    damaged_area_m2: np.ndarray
    counted_fraction: np.ndarray  # 0 if the crack is rejected; otherwise the fraction that no later pass measured.

    def __len__(self) -> int:
        return len(self.id)


def concatenate_tables(tables: Sequence[CrackTable]) -> CrackTable:
    """Concatenate the rows of one or more tables."""
    columns = (np.concatenate([getattr(table, field.name) for table in tables]) for field in fields(CrackTable))
    return CrackTable(*columns)


def group_rows(labels: np.ndarray, label_count: int) -> list[np.ndarray]:
    """For each label from 0 to `label_count` - 1, return the ascending indices of the rows that have it."""
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.searchsorted(labels[order], range(1, label_count)))[:label_count]
