"""A reviewer's actions on a store, and their undo history."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from crackgauge.office.crack_geometry import read_polylines
from crackgauge.office.crack_table import REJECTED
from crackgauge.office.manual_cracks import draw_crack, split_crack
from crackgauge.office.survey_data import SurveyData
from crackgauge_core.crack_types import CRACK_TYPES
from crackgauge_core.errors import SetupError
from edge.store.corrections import REJECTION_REASONS, VERDICTS, Correction, ManualCrack
from edge.store.road_image import RoadWindow

MAX_STRETCH_CRACK_COUNT = 20_000


@dataclass(frozen=True)
class Action:
    description: str  # For example "rejected as joint".
    survey_data: SurveyData
    row_id: int  # The crack that was acted on, or the first of several.
    chainage_m: float  # Of that crack, in the survey.
    inverse_corrections: list[Correction]


class CrackEditor:
    """Each method saves one file or, if it raises `SetupError`, nothing."""

    def __init__(self) -> None:
        self._history: list[Action] = []

    def decide_crack(
        self, survey_data: SurveyData, row_id: int, verdict: str, reason: str | None, crack_type: str | None
    ) -> Action:
        """Decide all segments of a crack. Accepting without a `crack_type` retains a previously corrected type."""
        if verdict == "removed":
            raise SetupError("verdict 'removed' is not a decision; reject the crack instead")
        previous_decisions = [
            _get_decision(survey_data, segment_id) for segment_id in survey_data.get_segment_ids(row_id)
        ]
        corrections = [
            _create_correction(
                survey_data, item.crack, verdict, reason, crack_type or (item.type if verdict == "accepted" else None)
            )
            for item in previous_decisions
        ]
        qualifier = f" as {reason or crack_type}" if reason or crack_type else ""
        return self._save_action(f"crack {verdict}{qualifier}", survey_data, row_id, corrections, previous_decisions)

    def reject_stretch(self, survey_data: SurveyData, box: RoadWindow, reason: str) -> Action:
        """Reject each crack segment that lies entirely inside `box`. An unscaled one is tested by chainage only."""
        cracks = survey_data.cracks
        is_candidate = (cracks.survey_from_m >= box.from_m) & (cracks.survey_to_m <= box.to_m)
        row_ids = cracks.id[is_candidate & (cracks.verdict != REJECTED)].tolist()
        if len(row_ids) > MAX_STRETCH_CRACK_COUNT:
            raise SetupError(f"the stretch has {len(row_ids)} cracks; the limit is {MAX_STRETCH_CRACK_COUNT}")
        outside_ids = {
            row_id
            for row_id, polylines in read_polylines(survey_data, row_ids).items()
            if any(line[:, 0].min() < 1000 * box.left_m or line[:, 0].max() > 1000 * box.right_m for line in polylines)
        }
        if not (row_ids := [row_id for row_id in row_ids if row_id not in outside_ids]):
            raise SetupError("no unrejected crack lies entirely inside the box")
        corrections = [_create_correction(survey_data, row_id, "rejected", reason) for row_id in row_ids]
        previous_decisions = [_get_decision(survey_data, row_id) for row_id in row_ids]
        description = f"{len(row_ids)} crack{'s' * (len(row_ids) > 1)} rejected as {reason}"
        return self._save_action(description, survey_data, row_ids[0], corrections, previous_decisions)

    def add_crack(self, survey_data: SurveyData, points_m: np.ndarray, width_mm: float) -> Action:
        segments = draw_crack(survey_data, points_m, width_mm)
        corrections = [_create_correction(survey_data, item.record.id, "accepted", crack=item) for item in segments]
        return self._save_creations("crack added", survey_data, corrections)

    def split_crack(self, survey_data: SurveyData, row_id: int, box: RoadWindow) -> Action:
        """Each part inherits its parent's verdict, and is classified again."""
        corrections = []
        for part in split_crack(survey_data, row_id, box):
            parent = _get_decision(survey_data, part.parent_id or 0)
            corrections.append(
                _create_correction(survey_data, part.record.id, parent.verdict, parent.reason, crack=part)
            )
        return self._save_creations("crack split in two", survey_data, corrections)

    def undo_action(self) -> Action:
        """Revert and return the latest action that is not undone yet."""
        if not self._history:
            raise SetupError("there is no action to undo")
        action = self._history[-1]
        action.survey_data.save_corrections(action.inverse_corrections)
        return self._history.pop()

    def _save_creations(self, description: str, survey_data: SurveyData, corrections: list[Correction]) -> Action:
        removals = [_create_correction(survey_data, correction.crack, "removed") for correction in corrections]
        return self._save_action(description, survey_data, corrections[0].crack, corrections, removals)

    def _save_action(
        self,
        description: str,
        survey_data: SurveyData,
        row_id: int,
        corrections: Sequence[Correction],
        inverse_corrections: list[Correction],
    ) -> Action:
        survey_data.save_corrections(corrections)
        chainage_m = survey_data.cracks.survey_chainage_m[np.searchsorted(survey_data.cracks.id, row_id)]
        self._history.append(Action(description, survey_data, row_id, float(chainage_m), inverse_corrections))
        return self._history[-1]


def _create_correction(
    survey_data: SurveyData,
    row_id: int,
    verdict: str,
    reason: str | None = None,
    crack_type: str | None = None,
    crack: ManualCrack | None = None,
) -> Correction:
    survey = survey_data.survey
    try:
        return Correction(survey.id, survey.results.name, row_id, verdict, reason, crack_type, manual_crack=crack)
    except ValueError as error:
        raise SetupError(str(error)) from None


def _get_decision(survey_data: SurveyData, row_id: int) -> Correction:
    """Return the correction that sets the crack's current verdict, reason and type."""
    cracks = survey_data.cracks
    row = np.searchsorted(cracks.id, row_id)
    reason = REJECTION_REASONS[cracks.reason[row]] if cracks.verdict[row] == REJECTED else None
    crack_type = CRACK_TYPES[cracks.type[row]] if cracks.type[row] != cracks.detected_type[row] else None
    return _create_correction(survey_data, row_id, VERDICTS[cracks.verdict[row]], reason, crack_type)
