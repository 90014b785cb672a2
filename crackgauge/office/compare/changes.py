"""The table of changes: one row for each later crack, and for each earlier crack without a counterpart."""

from dataclasses import dataclass, fields

import numpy as np

from crackgauge.office.compare.observations import MATCHED, OBSERVATION_DTYPE, SUPERSEDED, UNMATCHED, UNREGISTERED
from crackgauge.office.compare.uncertainty import estimate_uncertainties
from crackgauge.office.inventory import Inventory
from crackgauge.office.survey_data import SurveyData

CHANGES = ("new", "grown", "unchanged", "gone", "not_compared")
NEW, GROWN, UNCHANGED, GONE, NOT_COMPARED = range(len(CHANGES))
MAX_UNDETECTED_FRACTION = 0.5


@dataclass(frozen=True, eq=False)
class ChangeTable:
    """Each array has shape (row_count,). The later survey's cracks come first, and each side is in row order."""

    change: np.ndarray  # Index into `CHANGES`.
    reason: np.ndarray  # Text or None.
    after_row: np.ndarray  # Into `Comparison.after.cracks`, or -1.
    before_row: np.ndarray  # Into `Comparison.before.cracks`, or -1.
    length_change_mm: np.ndarray  # This and the next three are NaN unless the crack is matched.
    length_change_uncertainty_mm: np.ndarray
    width_change_mm: np.ndarray
    width_change_uncertainty_mm: np.ndarray
    before_length_m: np.ndarray  # This and the next count only road that both surveys show.
    after_length_m: np.ndarray
    survey_index: np.ndarray  # Into `Comparison.after.surveys`; this and the next two are valid if it is compared.
    survey_from_m: np.ndarray
    survey_to_m: np.ndarray

    def __len__(self) -> int:
        return len(self.change)

    def select_rows(self, mask: np.ndarray) -> "ChangeTable":
        return ChangeTable(*(getattr(self, field.name)[mask] for field in fields(self)))


class ObservedSide:
    """The first conclusive observation of each crack of one inventory."""

    def __init__(self, inventory: Inventory) -> None:
        self.inventory = inventory
        self.observations = np.zeros(len(inventory.cracks), OBSERVATION_DTYPE)
        self.observations["counterpart_row"] = -1  # Here, a row of the other inventory.
        self.after_survey_indices = np.zeros(len(inventory.cracks), int)

    def to_inventory_rows(self, survey_data: SurveyData, survey_rows: np.ndarray) -> np.ndarray:
        """Return -1 for a row of -1, and for a crack that is not on a selected road."""
        table_rows = self.inventory.survey_slices[self.inventory.surveys.index(survey_data)]
        table_ids = self.inventory.cracks.id[table_rows]
        if not len(table_ids):
            return np.full(len(survey_rows), -1)
        row_ids = survey_data.cracks.id[survey_rows]
        indices = np.minimum(np.searchsorted(table_ids, row_ids), len(table_ids) - 1)
        return np.where((survey_rows >= 0) & (table_ids[indices] == row_ids), table_rows.start + indices, -1)

    def add_observations(self, survey_data: SurveyData, observations: np.ndarray, after_survey_index: int) -> None:
        rows = self.to_inventory_rows(survey_data, observations["row"])
        observations = observations[rows >= 0]
        rows = rows[rows >= 0]
        previous_statuses = self.observations["status"][rows]
        is_better = (previous_statuses < UNMATCHED) & (observations["status"] > previous_statuses)
        self.observations[rows[is_better]] = observations[is_better]
        self.after_survey_indices[rows[is_better]] = after_survey_index


def build_change_table(before: ObservedSide, after: ObservedSide) -> ChangeTable:
    """Return the rows of the cracks that the selection counts and that are not superseded."""
    after_rows = np.arange(len(after.observations))
    before_rows = np.flatnonzero(before.observations["status"] != MATCHED)
    observations = np.concatenate([after.observations, before.observations[before_rows]])
    is_after = np.arange(len(observations)) < len(after_rows)
    counterpart_rows = np.r_[after.observations["counterpart_row"], before_rows]
    is_matched = observations["status"] == MATCHED
    is_unmatched = observations["status"] == UNMATCHED

    pair_rows = np.flatnonzero(is_matched & (counterpart_rows >= 0))
    pairs = observations[pair_rows]
    metrics = np.full((4, len(observations)), np.nan)
    length_change_mm, width_change_mm, length_uncertainty_mm, width_uncertainty_mm = metrics
    length_change_mm[pair_rows] = 1e3 * (pairs["length_m"] - pairs["other_length_m"] - pairs["undetected_m"])
    width_change_mm[pair_rows] = pairs["width_mm"] - pairs["other_width_mm"]
    metrics[2:, pair_rows] = estimate_uncertainties(
        before.inventory, counterpart_rows[pair_rows], after.inventory, pair_rows, pairs
    )

    is_longer = length_change_mm > length_uncertainty_mm
    is_wider = width_change_mm > width_uncertainty_mm
    is_undetected = is_unmatched & (observations["undetected_m"] >= MAX_UNDETECTED_FRACTION * observations["length_m"])
    is_extension = np.r_[_find_new_segments(after), np.zeros(len(before_rows), bool)]
    has_no_scale = np.isnan(np.r_[after.inventory.cracks.length_mm, before.inventory.cracks.length_mm[before_rows]])
    rules = [
        (is_longer & is_wider, GROWN, "longer and wider"),
        (is_longer, GROWN, "longer"),
        (is_wider, GROWN, "wider"),
        (is_matched, UNCHANGED, None),
        (is_undetected, UNCHANGED, "detected once, images alike"),
        (is_extension, GROWN, "longer"),
        (is_unmatched & is_after, NEW, None),
        (is_unmatched, GONE, None),
        (has_no_scale, NOT_COMPARED, "no scale"),
        (observations["status"] == UNREGISTERED, NOT_COMPARED, "not registered"),
        (np.ones(len(observations), bool), NOT_COMPARED, "seen by one survey"),
    ]
    conditions, changes, reasons = zip(*rules, strict=True)
    rule_indices = np.argmax(conditions, axis=0)
    lengths_m = observations["length_m"] * (is_matched | is_unmatched)
    table = ChangeTable(
        change=np.array(changes)[rule_indices],
        reason=np.array(reasons, object)[rule_indices],
        after_row=np.r_[after_rows, np.full(len(before_rows), -1)],
        before_row=counterpart_rows,
        length_change_mm=length_change_mm,
        length_change_uncertainty_mm=length_uncertainty_mm,
        width_change_mm=width_change_mm,
        width_change_uncertainty_mm=width_uncertainty_mm,
        before_length_m=np.where(is_after, observations["other_length_m"], lengths_m),
        after_length_m=lengths_m * is_after,
        survey_index=np.r_[after.after_survey_indices, before.after_survey_indices[before_rows]],
        survey_from_m=observations["from_m"],
        survey_to_m=observations["to_m"],
    )
    is_counted = np.r_[after.inventory.counted_mask, before.inventory.counted_mask[before_rows]]
    return table.select_rows(is_counted & (observations["status"] != SUPERSEDED))


def _find_new_segments(side: ObservedSide) -> np.ndarray:
    """Return the mask of the unmatched segments of long cracks that have a matched segment."""
    statuses = side.observations["status"]
    is_extension = np.zeros(len(statuses), bool)
    for survey_data in side.inventory.surveys:
        for row_ids in survey_data.segment_groups:
            survey_rows = np.searchsorted(survey_data.cracks.id, row_ids)
            rows = side.to_inventory_rows(survey_data, survey_rows[survey_rows < len(survey_data.cracks)])
            rows = rows[rows >= 0]
            is_extension[rows] = (statuses[rows] == UNMATCHED) & (statuses[rows] == MATCHED).any()
    return is_extension
